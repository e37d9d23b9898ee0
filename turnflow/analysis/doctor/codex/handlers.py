"""Will Codex's call of an MCP tool go through, and what can its guards not see?"""

from collections.abc import Iterator, Mapping, Sequence

from turnflow.analysis.doctor.consequences import consequence
from turnflow.analysis.doctor.finding import DoctorFinding, Site
from turnflow.analysis.doctor.options import unknown_placeholder
from turnflow.config.hookset import ListedHook
from turnflow.config.servers import McpServer
from turnflow.hooks.handler import Handler, McpTarget
from turnflow.hosts import CODEX
from turnflow.hosts.codex.blind_spots import AGAINST_UNSEEN_TYPING, UNSEEN_TYPING, guards_commands


def mcp_findings(
    site: Site, hook: Handler, target: McpTarget, servers: Mapping[str, McpServer] | None
) -> Iterator[DoctorFinding]:
    """`servers` is None when the file is checked alone."""
    if servers is not None and target.server not in servers:
        message = f'No enabled MCP server is named "{target.server}". {consequence(CODEX, hook)}'
        fix = f"Configure [mcp_servers.{target.server}], or name one of: {', '.join(servers) or '(none)'}."
        yield (site / "server").finding("error", "mcp-server-missing", message, fix)
    fields = CODEX.events[hook.event].stdin
    if name := unknown_placeholder(target, fields):
        message = f"{hook.event} has no field {name} to fill its placeholder. {consequence(CODEX, hook)}"
        yield (site / "input").finding("error", "unknown-placeholder", message, f"Use: {', '.join(fields)}.")


def recorder_findings(site: Site, hook: ListedHook) -> Iterator[DoctorFinding]:
    if hook.recorder == "missing":
        message = "This hook is wrapped, but the recorder is gone. It runs, and nothing of that is kept."
        fix = "Run `turnflow hooks wrap` to bring it back, or `turnflow hooks unwrap`."
        yield site.finding("warning", "recorder-missing", message, fix, cause="recorder")
    elif hook.recorder == "foreign":
        message = "This hook is wrapped in a recorder that is not yours. That script runs first, unchecked."
        fix = "Name this file to `turnflow hooks unwrap`, or to `turnflow hooks wrap` for your own recorder."
        yield site.finding("warning", "recorder-foreign", message, fix, cause="recorder")


def way_round_guards(hooks: Sequence[ListedHook]) -> Iterator[DoctorFinding]:
    """One note, at the first hook that can guard shell commands."""
    guard = next((hook for hook in hooks if hook.enabled and guards_commands(hook.definition)), None)
    if guard:
        site = Site.of_hook(guard)
        message = f"This {guard.definition.event} hook {UNSEEN_TYPING}."
        yield site.finding("note", "typing-unguarded", message, f"{AGAINST_UNSEEN_TYPING}.")

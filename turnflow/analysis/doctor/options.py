"""The last links: will an MCP call go through, and do the timeout and the mode mean what was meant?"""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from turnflow.analysis.doctor.consequences import consequence
from turnflow.analysis.doctor.finding import DoctorFinding, Site
from turnflow.config.declarations import Declaration
from turnflow.config.hookset import ListedHook
from turnflow.config.servers import McpServer
from turnflow.hooks.handler import Handler, McpTarget
from turnflow.hosts.codex.blind_spots import AGAINST_UNSEEN_TYPING, UNSEEN_TYPING, guards_commands
from turnflow.hosts.codex.events import EVENTS
from turnflow.hosts.template import expand

_ALWAYS_SUCCEEDS = re.compile(r"""(\|\||;) ?\s*(true|:|exit 0)[;'"\s]*$""")
_HOUR = 3600


def mcp_findings(
    site: Site, hook: Handler, target: McpTarget, servers: Mapping[str, McpServer] | None
) -> Iterator[DoctorFinding]:
    """`servers` is None when the file is checked alone."""
    if servers is not None and target.server not in servers:
        message = f'No enabled MCP server is named "{target.server}". {consequence(hook)}'
        fix = f"Configure [mcp_servers.{target.server}], or name one of: {', '.join(servers) or '(none)'}."
        yield (site / "server").finding("error", "mcp-server-missing", message, fix)
    fields = EVENTS[hook.event].stdin
    try:
        expand(_whole_fields(target.input), dict.fromkeys(fields, ""))
    except KeyError as error:
        message = f"{hook.event} has no field {error.args[0]} to fill its placeholder. {consequence(hook)}"
        yield (site / "input").finding("error", "unknown-placeholder", message, f"Use: {', '.join(fields)}.")


def _whole_fields(template: Mapping[str, Any]) -> str:
    """`${tool_input}` for `${tool_input.command}`: what lies within a field depends on the call."""
    return re.sub(r"(\$\{[^{}.]+)\.[^{}]*\}", r"\1}", repr(template))


def timeout_findings(site: Site, hook: Declaration) -> Iterator[DoctorFinding]:
    given = hook.written.get("timeout")
    if given == 0:
        message = f"A timeout of 0 is not unlimited: this {hook.event} hook is killed after {hook.timeout} s."
        yield (site / "timeout").finding(
            "warning", "timeout-zero", message, "Give the seconds that it needs."
        )
    # Whole hours up to a day were more likely meant as written.
    elif given == hook.timeout >= 1000 and (given > 24 * _HOUR or (given % 500 == 0 and given % _HOUR)):
        span = f"{given / _HOUR:,.1f} hours" if given >= 2 * _HOUR else f"{given // 60} minutes"
        message = (
            f"timeout is in seconds, and {given} looks like milliseconds: "
            f"if this {hook.event} hook hangs, it is killed only after {given} s ({span})."
        )
        fix = f"Set timeout to {-(-given // 1000)}."
        yield (site / "timeout").finding("warning", "timeout-in-milliseconds", message, fix)


def blocking_findings(site: Site, hook: Handler) -> Iterator[DoctorFinding]:
    rules = EVENTS[hook.event]
    if hook.is_async and (rules.exit_2_blocks or rules.can_stop):
        message = (
            f"This {hook.event} hook is async, so it cannot block, stop or rewrite. That is often meant."
        )
        yield (site / "async").finding("note", "async-cannot-block", message, "If it must, remove async.")
    elif rules.exit_2_blocks and (ending := _ALWAYS_SUCCEEDS.search((hook.command or "")[-100:])):
        words = f"{ending[1]} {ending[2]}"
        message = (
            f"The command ends in `{words}`, so this {hook.event} hook cannot block by its exit code, "
            "and hides its failures. That is often meant."
        )
        yield (site / "command").finding(
            "note", "exit-code-hidden", message, f"If it must, remove `{words}`."
        )


def way_round_guards(hooks: Sequence[ListedHook]) -> Iterator[DoctorFinding]:
    """One note, at the first hook that can guard shell commands."""
    guard = next((hook for hook in hooks if hook.enabled and guards_commands(hook.definition)), None)
    if guard:
        site = Site(guard.file.document, guard.declaration.place)
        message = f"This {guard.definition.event} hook {UNSEEN_TYPING}."
        yield site.finding("note", "typing-unguarded", message, f"{AGAINST_UNSEEN_TYPING}.")

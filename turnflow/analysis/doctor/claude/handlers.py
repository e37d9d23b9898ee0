"""Will Claude Code start the handler, and do its options mean what was meant?"""

import os
import re
from collections.abc import Iterator, Mapping

from turnflow.analysis.doctor.bashisms import bashism_in
from turnflow.analysis.doctor.commands import command_findings
from turnflow.analysis.doctor.consequences import consequence
from turnflow.analysis.doctor.finding import DoctorFinding, Severity, Site
from turnflow.analysis.doctor.options import unknown_placeholder
from turnflow.analysis.doctor.setting import Setting
from turnflow.config.claude.handlers import header_variables
from turnflow.config.hookset import ListedHook
from turnflow.config.projects import checkout_root
from turnflow.config.servers import McpServer
from turnflow.hooks.handler import Handler, HttpTarget, McpTarget
from turnflow.hosts import CLAUDE

_NEEDS_A_SHELL = re.compile(
    r"^~/|\$(?!\{(?:CLAUDE_PROJECT_DIR|CLAUDE_PLUGIN_\w+|user_config\.\w+)\})\{?[A-Z_]+\}?/"
)
_IN_THE_PROJECT = re.compile(r"""\$\{?CLAUDE_PROJECT_DIR(?::-[^}]*)?\}?"?/([\w.][\w./-]*)""")


def handler_findings(
    site: Site, hook: ListedHook, setting: Setting, servers: Mapping[str, McpServer] | None
) -> Iterator[DoctorFinding]:
    """`servers` is None when the file is checked alone."""
    handler = hook.definition
    if handler.http:
        yield from _http(site, hook, handler.http)
    elif handler.mcp:
        yield from _mcp(site, handler, handler.mcp, servers)
    elif hook.declaration.written.get("shell") != "powershell":
        yield from list(_unstartable(site, handler, setting)) or command_findings(
            site / "command", handler, setting
        )
        yield from _from_a_subfolder(site / "command", handler, setting)


def _from_a_subfolder(site: Site, hook: Handler, setting: Setting) -> Iterator[DoctorFinding]:
    """Unlike the shared file, the local one is read in a subfolder too, which then counts as the project."""
    path = site.document.path
    if path == setting.cwd / ".claude" / "settings.local.json" and checkout_root(setting.cwd) == setting.cwd:
        named = _IN_THE_PROJECT.search(hook.label)
        if named and os.path.exists(setting.cwd / named[1]):
            message = (
                "If Claude Code starts in a subfolder, it still reads this file, but $CLAUDE_PROJECT_DIR is "
                f"that subfolder, so this {hook.event} hook does not find {named[1]}."
            )
            fix = f"If you start it there, write {setting.cwd} in place of the variable."
            yield site.finding("note", "relative-path", message, fix, str(path))


def _unstartable(site: Site, hook: Handler, setting: Setting) -> Iterator[DoctorFinding]:
    command, fails = hook.command or "", consequence(CLAUDE, hook)
    if refusal := setting.launch(hook).refusal:
        message = f"Claude Code does not start the command, as {refusal}. {fails}"
        fix = 'Start the path from "${CLAUDE_PROJECT_DIR}", or install the plugin.'
        yield (site / "command").finding(
            "error", "plugin-variable-outside-plugin", message, fix, str(site.document.path)
        )
    elif hook.args is None:
        yield from _bash_only(site / "command", hook, setting)
    elif re.match(r"[\w.-]+\s|[\"']", command):
        message = (
            f"With args there is no shell, so all of `{command}` is taken for the name of a program. {fails}"
        )
        fix = "Leave only the program in command, without quotes, and move its other words into args."
        yield (site / "command").finding("error", "args-without-shell", message, fix)
    elif word := next((word for word in (command, *hook.args[:1]) if _NEEDS_A_SHELL.match(word)), None):
        message = f"With args there is no shell, so {word} is not expanded, and the hook cannot find it."
        fix = "Write ${CLAUDE_PROJECT_DIR} with its braces, or a full path, or remove args."
        yield (site / "args").finding("error", "args-without-shell", message, fix)


def _bash_only(site: Site, hook: Handler, setting: Setting) -> Iterator[DoctorFinding]:
    if bashism := bashism_in(hook.command or ""):
        fails_here = setting.on_this_machine and not os.path.realpath("/bin/sh").endswith("bash")
        severity: Severity = "error" if fails_here and bashism.is_fatal else "warning"
        message = (
            f"Claude Code runs the command with /bin/sh, and `{bashism.text}` is bash's. "
            f"Where /bin/sh is dash, as on Debian and Ubuntu, {bashism.effect}."
        )
        if bashism.is_fatal:
            message += f" {consequence(CLAUDE, hook, 2, 'Syntax error')}"
        fix = "Move the command into a script that bash runs."
        yield site.finding(severity, "bash-syntax", message, fix, bashism.text)


def _http(site: Site, hook: ListedHook, target: HttpTarget) -> Iterator[DoctorFinding]:
    handler, written = hook.definition, hook.declaration.written
    if hook.is_passed_over:
        message = f"Claude Code calls no http hook on {handler.event}, so this one never runs."
        yield site.finding(
            "error", "handler-skipped", message, 'Rewrite it as a "command" hook that runs curl.'
        )
    elif not target.is_allowed:
        message = f"allowedHttpHookUrls does not list this URL. {consequence(CLAUDE, handler)}"
        yield (site / "url").finding("error", "url-not-allowed", message, "Add it there; * is a wildcard.")
    for header, text in written.get("headers", {}).items():
        if unlisted := [
            name for name in header_variables(text) if name not in written.get("allowedEnvVars", ())
        ]:
            message = f"allowedEnvVars does not list {unlisted[0]}, so it is empty in the header {header}."
            fix = f'Add "{unlisted[0]}" to the allowedEnvVars of this hook.'
            yield (site / "headers" / header).finding("warning", "header-variable-unlisted", message, fix)


def _mcp(
    site: Site, hook: Handler, target: McpTarget, servers: Mapping[str, McpServer] | None
) -> Iterator[DoctorFinding]:
    if servers is not None and target.server not in servers:
        message = (
            f'No config file has an MCP server named "{target.server}". '
            "Unless a flag or your account adds it, the call fails. "
        )
        fix = f"Add it to .mcp.json, or name one of: {', '.join(servers) or '(none)'}."
        yield (site / "server").finding(
            "warning", "mcp-server-missing", message + consequence(CLAUDE, hook), fix
        )
    stdin = CLAUDE.events[hook.event].stdin
    if name := unknown_placeholder(target, stdin):
        message = f"{hook.event} has no field {name}, so its placeholder gives an empty string."
        yield (site / "input").finding("warning", "unknown-placeholder", message, f"Use: {', '.join(stdin)}.")


def option_findings(site: Site, hook: ListedHook) -> Iterator[DoctorFinding]:
    handler = hook.definition
    if handler.fails_closed and not CLAUDE.events[handler.event].can_fail_closed:
        message = f'Claude Code ignores onFailure: "block" on {handler.event}, so a failure blocks nothing.'
        fix = "Remove it. To block, have the script catch its own errors and exit 2."
        yield (site / "onFailure").finding("warning", "setting-ignored", message, fix)
    if hook.declaration.written.get("once") and not hook.file.plugin:
        message = "Claude Code ignores once outside a skill, so this hook runs every time."
        yield (site / "once").finding(
            "warning", "setting-ignored", message, "Keep a marker file in the script."
        )

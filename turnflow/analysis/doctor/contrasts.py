"""How a hook that both hosts load behaves differently on them, as far as its declaration tells."""

import re
import shlex
from collections.abc import Iterator

from turnflow.analysis.doctor.advice import JOIN_ARGUMENTS, READ_BOTH_EDITS
from turnflow.analysis.doctor.answers import HookAnswer, contrast_in_answer
from turnflow.analysis.doctor.bashisms import bashism_in
from turnflow.analysis.doctor.finding import Contrast
from turnflow.hooks.handler import Handler
from turnflow.hooks.moments import CALLS
from turnflow.hosts import CLAUDE, CODEX
from turnflow.lifecycle.host import Host

# What the model does, the tool that does it in Claude Code and in Codex, and a matcher for both.
_ACTIONS = (
    ("a shell command", "Bash", "exec_command", "Bash"),
    ("an edit", "Edit", "apply_patch", "Edit|Write"),
    ("a new file", "Write", "apply_patch", "Edit|Write"),
    ("a subagent's start", "Agent", "collaborationspawn_agent", "Agent|.*spawn_agent"),
)
_FILE_PATH, _COMMAND = (re.compile(rf"tool_input\W+(?:get\W+)?{name}") for name in ("file_path", "command"))
_LITERAL = r"""'[^'\\]*'|"(?:[^"\\$`]|\\")*"|\w[\w.,:!-]*(?: [\w.,:!-]+)*"""
_ECHO = rf"echo (?P<text>{_LITERAL})(?P<to_stderr> 1>&2| ?>&2)?(?: ?; ?| && |$)"
_ECHO_AND_EXIT = re.compile(rf"(?:{_ECHO})?(?:exit (?P<code>\d{{1,3}}))?")


def contrasts_between(claude: Handler, codex: Handler) -> Iterator[Contrast]:
    """Of one declaration as each host reads it. Those that cost a guard its effect come first."""
    if (answer := _fixed_answer(claude)) and not (claude.is_async or codex.is_async):
        yield from filter(None, [contrast_in_answer(claude, codex, answer)])
    if claude.args and claude.command == codex.command:
        yield Contrast(
            claude="passes args to the program",
            codex=f"ignores args, and runs only `{codex.command}`",
            fix=JOIN_ARGUMENTS,
            about="args",
        )
    if CLAUDE.events[claude.event].moment in CALLS:
        yield from _in_calls(claude, codex)
    yield from _in_options(claude, codex)


def _fixed_answer(hook: Handler) -> HookAnswer | None:
    """A command that only echoes and exits has one answer, which each host's rules can read."""
    found = _ECHO_AND_EXIT.fullmatch((hook.command or "").strip())
    if not (found and found[0]) or hook.args is not None:
        return None
    text = " ".join(shlex.split(found["text"] or ""))
    return HookAnswer(int(found["code"] or 0) % 256, *(("", text) if found["to_stderr"] else (text, "")))


def _in_calls(claude: Handler, codex: Handler) -> Iterator[Contrast]:
    for action, claudes_tool, codexs_tool, both in _ACTIONS:
        if _selects(CLAUDE, claude, claudes_tool) != _selects(CODEX, codex, codexs_tool):
            yield Contrast(
                on=action,
                claude=_selection(CLAUDE, claude, claudes_tool),
                codex=_selection(CODEX, codex, codexs_tool),
                fix=f'Have the matcher cover "{both}".',
                about="matcher",
            )
    if _selects(CLAUDE, claude, "Read") and not _selects(CODEX, codex, "exec_command"):
        yield Contrast(
            on="reading a file",
            claude="runs it",
            codex="does not run it, as the model reads through Bash",
            fix='Have the matcher cover "Read|Bash", and test both file_path and command.',
            about="matcher",
        )
    reads_only_a_path = _FILE_PATH.search(claude.label) and not _COMMAND.search(claude.label)
    if reads_only_a_path and _selects(CODEX, codex, "apply_patch"):
        yield Contrast(
            on="an edit",
            claude="gives it the path in tool_input.file_path",
            codex="sends no file_path, but a patch in tool_input.command",
            fix=READ_BOTH_EDITS,
        )


def _selects(host: Host, hook: Handler, tool: str) -> bool:
    return host.matches(hook.matcher, host.tools.hook_names(tool))


def _selection(host: Host, hook: Handler, tool: str) -> str:
    missed = f"does not run it, as the matcher misses {host.tools.hook_names(tool)[0]}"
    return "runs it" if _selects(host, hook, tool) else missed


def _in_options(claude: Handler, codex: Handler) -> Iterator[Contrast]:
    rules = CLAUDE.events[claude.event]
    if claude.condition:
        yield Contrast(
            on=f"a call that does not fit `{claude.condition}`",
            claude="does not run it",
            codex='ignores "if", and runs it',
            fix="Test the call in the script too.",
            about="if",
        )
    if claude.wakes:
        yield Contrast(
            claude="runs it in the background, and wakes the model on exit 2",
            codex="ignores asyncRewake, and " + ("wakes nobody" if codex.is_async else "waits for it"),
            fix="",
            about="asyncRewake",
        )
    if codex.fails_closed and claude.fails_closed and not rules.can_fail_closed:
        yield Contrast(
            on="a failure",
            claude='ignores onFailure: "block", and goes on',
            codex="blocks",
            fix="Have the script catch its own errors and exit 2 with a reason.",
            about="onFailure",
        )
    if claude.args is None and (bashism := bashism_in(claude.command or "")):
        yield Contrast(
            on=f"`{bashism.text}`",
            claude=f"runs it with /bin/sh; where that is dash, {bashism.effect}",
            codex="runs it with the account's shell",
            fix="Move the command into a script that bash runs.",
            about="command",
        )
    longest = CODEX.events[codex.event].max_timeout
    if (
        codex.timeout == longest
        and claude.timeout > codex.timeout
        and claude.timeout != rules.default_timeout
    ):
        yield Contrast(
            on="a slow run",
            claude=f"kills it after {claude.timeout} s",
            codex=f"kills it after {longest} s",
            fix="Hand slow work to a detached process.",
            about="timeout",
        )

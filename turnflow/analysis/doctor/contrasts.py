"""How a hook that both hosts load behaves differently on them, as far as its declaration tells."""

import re
import shlex
from collections.abc import Iterator, Sequence

from attrs import frozen

from turnflow.analysis.doctor.bashisms import bashism_in
from turnflow.analysis.doctor.finding import DoctorFinding
from turnflow.config.hookset import ListedHook
from turnflow.hooks.handler import Handler
from turnflow.hooks.moments import Moment
from turnflow.hosts.claude import CLAUDE
from turnflow.hosts.codex import CODEX
from turnflow.lifecycle.host import Host

# What the model does, the tool that does it in Claude Code and in Codex, and a matcher for both.
_ACTIONS = (
    ("a shell command", "Bash", "exec_command", "Bash"),
    ("an edit", "Edit", "apply_patch", "Edit|Write"),
    ("a new file", "Write", "apply_patch", "Edit|Write"),
    ("a subagent's start", "Agent", "collaborationspawn_agent", "Agent|.*spawn_agent"),
)
_FIXED_ANSWER = re.compile(
    r"""(?:echo +(?P<text>'[^'\\]*'|"(?:[^"\\$`]|\\")*"|[\w .,:!-]+?) *(?P<to_stderr>1?>&2)? *(?:;|&&|$) *)?(?:exit +(?P<code>\d{1,3}))?"""
)


@frozen(kw_only=True)
class Contrast:
    on: str = ""
    """The input on which the hosts differ. Empty if it is any."""
    claude: str
    codex: str
    fix: str
    """What works on both. Empty if nothing does."""
    about: str | None = None
    """The key whose own findings this one replaces."""
    codes: tuple[str, ...] = ()
    """Those findings' codes."""

    def explains(self, finding: DoctorFinding) -> bool:
        return finding.place[-1:] == (self.about,) and finding.code in self.codes


def contrast_between(claude: ListedHook, codex: ListedHook, listed: Sequence[ListedHook]) -> Contrast | None:
    """The first difference. `listed` holds all of Claude Code's hooks."""
    ours, theirs = claude.definition, codex.definition
    contrasts = (
        *_in_keys(ours, theirs),
        *_in_answer(ours, theirs),
        *_in_calls(ours, theirs),
        *_in_copies(claude, codex, listed),
    )
    return contrasts[0] if contrasts else None


def _in_keys(ours: Handler, theirs: Handler) -> Iterator[Contrast]:
    ignored = ("unknown-key", "setting-ignored", "timeout-clamped")
    if ours.args and ours.command == theirs.command:
        yield Contrast(
            claude="passes args to the program",
            codex=f"ignores args, and runs only `{theirs.command}`",
            fix="Put the arguments into command, and remove args.",
            about="args",
            codes=ignored,
        )
    if ours.condition:
        yield Contrast(
            on=f"a call that does not fit `{ours.condition}`",
            claude="does not run it",
            codex='ignores "if", and runs it',
            fix="Test the call in the script too.",
            about="if",
            codes=ignored,
        )
    if ours.wakes:
        yield Contrast(
            claude="runs it in the background, and wakes the model on exit 2",
            codex="runs it in the background, and wakes nobody"
            if theirs.is_async
            else "ignores asyncRewake, and waits for it",
            fix="",
            about="asyncRewake",
            codes=ignored,
        )
    if theirs.fails_closed and ours.fails_closed and not CLAUDE.events[ours.event].can_fail_closed:
        yield Contrast(
            on="a failure",
            claude='ignores onFailure: "block", and goes on',
            codex="blocks",
            fix="Have the script catch its own errors and exit 2 with a reason.",
            about="onFailure",
            codes=ignored,
        )
    if ours.args is None and (bashism := bashism_in(ours.command or "")):
        yield Contrast(
            on=f"`{bashism.text}`",
            claude=f"runs it with /bin/sh; where that is dash, {bashism.effect}",
            codex="runs it with the account's shell",
            fix="Move the command into a script that bash runs.",
            about="command",
            codes=("bash-syntax",),
        )
    if (
        longest := CODEX.events[theirs.event].max_timeout
    ) and theirs.timeout == longest < ours.timeout != CLAUDE.events[ours.event].default_timeout:
        yield Contrast(
            on="a slow run",
            claude=f"kills it after {ours.timeout} s",
            codex=f"kills it after {longest} s",
            fix="Hand slow work to a detached process.",
            about="timeout",
            codes=ignored,
        )


def _in_answer(ours: Handler, theirs: Handler) -> Iterator[Contrast]:
    """A command that only echoes and exits has one answer, which each host's rules can read."""
    found = _FIXED_ANSWER.fullmatch((ours.command or "").strip())
    if not (found and found[0]) or ours.is_async or theirs.is_async:
        return
    text = " ".join(shlex.split(found["text"] or ""))
    answer = (int(found["code"] or 0), *(("", text) if found["to_stderr"] else (text, "")))
    (claude, why_not), (codex, why) = _effect(CLAUDE, ours, *answer), _effect(CODEX, theirs, *answer)
    if claude != codex:
        example = CODEX.events[theirs.event].valid_answer
        is_context = "context" in claude + codex and CODEX.events[theirs.event].takes_context
        if is_context and CLAUDE.events[ours.event].takes_context:
            example = (
                f'{{"hookSpecificOutput": {{"hookEventName": "{ours.event}", "additionalContext": "..."}}}}'
            )
        is_shared = example and _effect(CLAUDE, ours, 0, example, "") == _effect(
            CODEX, theirs, 0, example, ""
        )
        yield Contrast(
            claude=why_not + claude,
            codex=why + codex,
            fix=f"Both hosts honour {example}" if is_shared else "",
        )


def _effect(host: Host, hook: Handler, exit_code: int, stdout: str, stderr: str) -> tuple[str, str]:
    """What comes of an answer, and the words to put first if that is because the host rejects it."""
    verdict = host.interpret(hook, exit_code, stdout, stderr)
    effects = {
        "stops": verdict.status == "stopped",
        "blocks": verdict.status == "blocked",
        "asks the user": verdict.asks,
        "defers the call": verdict.defers,
        "allows the call": verdict.allows,
        "rewrites": verdict.rewrite is not None,
        # Before a compaction, Claude Code hands any text to the summariser.
        "adds context": bool(verdict.context)
        and host.events[hook.event].moment is not Moment.AFTER_COMPACTION,
    }
    effect = " and ".join(words for words, holds in effects.items() if holds) or "goes on as without the hook"
    return effect, "rejects the answer, and " * (verdict.fault is not None)


def _in_calls(ours: Handler, theirs: Handler) -> Iterator[Contrast]:
    if CLAUDE.events[ours.event].matches_on != "tool_name":
        return
    about = ("matcher-misses-subagents", "matcher-partly-dead")
    for action, our_tool, their_tool, both in _ACTIONS:
        here, there = _selects(CLAUDE, ours, our_tool), _selects(CODEX, theirs, their_tool)
        if here != there:
            words = {True: "runs it", False: "does not run it, as the matcher misses "}
            yield Contrast(
                on=action,
                claude=words[here] + our_tool * (not here),
                codex=words[there] + CODEX.tools.hook_names(their_tool)[0] * (not there),
                fix=f'Have the matcher cover "{both}".',
                about="matcher",
                codes=about,
            )
    if _selects(CLAUDE, ours, "Read") and not _selects(CODEX, theirs, "exec_command"):
        yield Contrast(
            on="reading a file",
            claude="runs it",
            codex="does not run it, as the model reads through Bash",
            fix='Have the matcher cover "Read|Bash", and test both file_path and command.',
            about="matcher",
            codes=about,
        )
    if "file_path" in ours.label and ".command" not in ours.label and _selects(CODEX, theirs, "apply_patch"):
        yield Contrast(
            on="an edit",
            claude="gives it the path in tool_input.file_path",
            codex="sends no file_path, but a patch in tool_input.command",
            fix="Where file_path is absent, take the paths from the patch's `*** Update File:` and `*** Add File:` lines.",
        )


def _selects(host: Host, hook: Handler, tool: str) -> bool:
    return host.matches(hook.matcher, host.tools.hook_names(tool))


def _in_copies(claude: ListedHook, codex: ListedHook, listed: Sequence[ListedHook]) -> Iterator[Contrast]:
    if claude.file.document.path != codex.file.document.path:
        return
    for other in listed[: listed.index(claude)]:
        if other.file is claude.file and other.summary() == claude.summary():
            yield Contrast(
                claude=f"runs it once, as line {other.line} declares the same",
                codex="runs it twice",
                fix="Remove one of the two.",
            )

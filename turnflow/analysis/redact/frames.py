"""The wordings from which the readers and `why` tell what a text is, each taken from where they define it.

Only what a pattern spells out survives. Whatever it lets pass is content, and goes.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from turnflow.analysis.redact.literals import literal_spans
from turnflow.analysis.why import calls, launchers
from turnflow.hosts.codex.tools import PATCH_IN_SHELL
from turnflow.sources.claude import calls as claude_calls
from turnflow.sources.claude import hook_runs, origins, queue, stops, transcript
from turnflow.sources.codex import calls as codex_calls
from turnflow.sources.codex import messages, outputs
from turnflow.sources.streams.claude_rows import STEP_LIMIT


class Frame(NamedTuple):
    pattern: str
    keeps_counts: bool = False
    """Its number is an exit code or a limit."""


class Cut(NamedTuple):
    """A stretch of a text that survives. An empty one only parts two contents."""

    start: int
    end: int


def _frame(pattern: re.Pattern[str] | str, *, keeps_counts: bool = False) -> Frame:
    """Its flag moves inside, so that frames can be joined."""
    if isinstance(pattern, re.Pattern):
        pattern = "(?s)" * bool(pattern.flags & re.DOTALL) + pattern.pattern
    return Frame(f"(?s:{pattern[4:]})" if pattern.startswith("(?s)") else pattern, keeps_counts)


def _phrase(text: str) -> Frame:
    return Frame(re.escape(text))


# The first that fits counts. What follows it may start with another.
_OPENINGS = (
    _frame(messages.HOOK_PROMPT),
    _frame(messages.FROM_AUTOMATION),
    _frame(f"(?s){re.escape(messages.NOTIFICATION)}.*</"),
    _frame(origins.FROM_HOOK),
    _frame(origins.FROM_TEAMMATE),
    _frame(transcript.COMMAND),
    _frame(f"{re.escape(claude_calls.INTERRUPTED)}[^\\]]*\\]"),
    *map(_phrase, (*messages.GOAL, messages.V2_TASK, messages.TURN_ABORTED, messages.SHELL_COMMAND)),
    *map(_phrase, (*origins.NOTICES, *claude_calls.HOSTS_NOTES, claude_calls.REJECTED, queue.QUEUED_TASK)),
    *map(_phrase, (*transcript.COMMAND_OUTPUT, *transcript.EDITOR_CONTEXT, transcript.SHELL_INPUT)),
    *map(_phrase, (transcript.PROMPT_STOPPED, transcript.PROMPT_BLOCKED, transcript.TOKEN_LIMIT)),
    *map(_phrase, (transcript.NO_CONTENT, stops.FEEDBACK, hook_runs.FAILED, outputs.MISFIT_PATCH)),
    *map(_phrase, (outputs.SCRIPT_COMPLETED, outputs.SCRIPT_FAILED, codex_calls.SCRIPT_ERROR)),
    _frame(messages.INJECTED),
    _frame(outputs.BLOCK),
    _frame(f"(?s)(?={outputs.NOT_STARTED}).*{outputs.REJECTION.pattern}"),
    *map(_frame, (outputs.ABORTED, outputs.REJECTED, outputs.NOT_STARTED, outputs.UNKNOWN_TOOL)),
    _frame(codex_calls.RUNNING),
    _frame(f"(?s)(?:{outputs.HEADER_COMMAND})?{outputs.HEADER_LINE}", keeps_counts=True),
    _frame(outputs.HEADER_END),
    _frame(claude_calls.EXIT_CODE, keeps_counts=True),
    *map(_frame, (claude_calls.BLOCKED, claude_calls.FORBIDDEN)),
    *map(_frame, (stops.FROM_COMMAND, calls.SLEEP)),
    _frame(PATCH_IN_SHELL),
)
_BROKEN_HOOKS = tuple(map(_frame, (*launchers.FAILURES, *launchers.CRASHES)))

_PHRASES_WITHIN = (
    *(origins.NOTICE_END, origins.REMINDER_END, transcript.ORIGINAL_PROMPT, transcript.CAP_VARIABLE),
    *(claude_calls.INTERRUPTED, claude_calls.USER_SAID, codex_calls.SCRIPT_ERROR, calls.PATCH_START),
)
# Each is looked for only in a text that holds its cue.
_WITHIN = (
    (transcript.CAP_VARIABLE, _frame(stops.CAP, keeps_counts=True)),
    ("Reached maximum number of turns", _frame(STEP_LIMIT, keeps_counts=True)),
    ("objective>", _frame(messages.OBJECTIVE)),
    *((phrase, _phrase(phrase)) for phrase in _PHRASES_WITHIN),
)


def _any_of(frames: tuple[Frame, ...]) -> re.Pattern[str]:
    """The last group of a match names the frame by its place."""
    return re.compile("|".join(f"(?:{each.pattern})(?P<f{place}>)" for place, each in enumerate(frames)))


_ANY_OPENING, _ANY_BROKEN_HOOK = _any_of(_OPENINGS), _any_of(_BROKEN_HOOKS)


def cuts_in(text: str) -> list[Cut]:
    """What survives of the outermost frame, in order. The rest may hold more frames."""
    if found := _ANY_OPENING.match(text):
        return _cuts(_OPENINGS[int(str(found.lastgroup)[1:])], found)
    if len(text) <= launchers.LONGEST_ERROR and " " in text and (found := _ANY_BROKEN_HOOK.match(text)):
        return _cuts(_BROKEN_HOOKS[int(str(found.lastgroup)[1:])], found)
    for cue, frame in _WITHIN:
        if cue in text and (cuts := list(_cuts_within(frame, text))):
            return cuts
    return []


def _cuts_within(frame: Frame, text: str) -> Iterator[Cut]:
    for found in re.finditer(frame.pattern, text):
        yield from _cuts(frame, found)


def _cuts(frame: Frame, found: re.Match[str]) -> list[Cut]:
    spans = literal_spans(frame.pattern, found.string, found.start(), with_counts=frame.keeps_counts)
    return [*map(Cut._make, spans), Cut(found.end(), found.end())]

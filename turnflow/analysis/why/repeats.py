"""Tells whether a call, with its result, is news or has been seen before."""

import re
from typing import NamedTuple

from turnflow.analysis.why import calls
from turnflow.sources.traces import CallTrace

_REMEMBERED_CALLS = 20_000
_UNCOMPARED_CALLS = 64
_LONGEST_MASKED = 20_000
_DIGITS = b"0123456789"
# The digits in a name or a path, as in `part3` or `logs/3.txt`, tell one thing from another.
_NUMBER = re.compile(r"\d(?<![\w/.]\d)\d*+(?:\.\d+)?+(?!\.[A-Za-z]|/)")
_WRITES_A_FILE = re.compile(
    r"\bsed -i|\bperl -p?i|\| ?tee |\b(?:echo|printf|cat) [^\n|;&>]{0,500}>>? ?(?!/dev/)[^&>\s]"
)
_VOLATILE = re.compile(
    r'[\d"](?:(?<=")(?:chunk_id|wall_time_seconds|session_id)": ?[^,}]{1,60}'
    r"|(?<!\")(?<![\d.]\d)(?:\d*+(?:\.\d+)?+ ?(?:[mµn]?s|m|h|sec|seconds)\b|\d:\d\d:\d\d[\d.]*))"
)
"""What differs between two runs of one command: times, durations and the ids of Codex's processes."""


class Sighting(NamedTuple):
    is_new: bool
    """Neither the very call has been made, nor one that differs in numbers and gave this result."""
    repeats: int = 0
    """How often before it had this outcome. All its failures are alike, as are all calls with one error."""
    is_needless: bool = False
    """It gave this result before, and nothing that could have changed the result came in between."""


_NEWS = Sighting(is_new=True)


class CallMemory:
    """Comparing results is dear, so that waits until a second call looks like an earlier one."""

    def __init__(self) -> None:
        self._exact: set[int] = set()
        self._first_of_shape: dict[int, tuple[CallTrace, str, int] | None] = {}
        """The latest few. None once it has been compared."""
        self._outcomes: dict[int, tuple[int, int]] = {}
        """How often each has come, and how many changes had been made when it last did."""
        self._changes = 0

    def forget(self) -> None:
        self._exact.clear()
        self._first_of_shape.clear()
        self._outcomes.clear()

    def note_change(self) -> None:
        """Something happened that gives a reason to ask again."""
        self._changes += 1

    def take_as_new(self) -> Sighting:
        """The file holds too little of a call to tell it from others."""
        self.note_change()
        return _NEWS

    def see(self, call: CallTrace) -> Sighting:
        if len(self._exact) > _REMEMBERED_CALLS:
            self.forget()
        tool = call.made.name
        subject = calls.subject_of(call.made.args)
        exact = hash((tool, subject))
        is_known = exact in self._exact
        self._exact.add(exact)
        is_edit = calls.is_edit(tool, subject)
        shape = exact if is_edit else hash((tool, subject.encode(errors="ignore").translate(None, _DIGITS)))
        changes_before = self._changes
        self._changes += not calls.only_reads(tool)
        repeats, changes_then = self._compare(call, subject, shape)
        is_needless = repeats > 0 and changes_then == changes_before
        is_new = not (is_known or repeats)
        if call.has_failed and (error := _output_of(call).strip()):
            repeats = max(repeats, self._count(hash(_masked(_VOLATILE, error)), self._changes)[0])
        return _NEWS if is_new and not repeats else Sighting(is_new, repeats, is_needless)

    def _compare(self, call: CallTrace, subject: str, shape: int) -> tuple[int, int]:
        firsts = self._first_of_shape
        if shape not in firsts:
            firsts[shape] = call, subject, self._changes
            if len(firsts) > _UNCOMPARED_CALLS:
                del firsts[next(iter(firsts))]
            return 0, 0
        if first := firsts.pop(shape):
            self._count(_outcome(*first[:2]), first[2])
        firsts[shape] = None
        return self._count(_outcome(call, subject), self._changes)

    def _count(self, outcome: int, changes: int) -> tuple[int, int]:
        before = self._outcomes.get(outcome, (0, 0))
        self._outcomes[outcome] = before[0] + 1, changes
        return before


def _outcome(call: CallTrace, subject: str) -> int:
    tool = call.made.name
    if call.result is None and not call.inner and not call.result_text:
        return hash((tool, subject))  # With no result on record, only the very call is a repeat.
    if not (calls.is_edit(tool, subject) or _WRITES_A_FILE.search(subject)):
        subject = _masked(_NUMBER, subject)
    if call.has_failed:
        return hash((tool, subject, "failed"))
    has_inner_results = bool(call.inner) and all(inner.result for inner in call.inner)
    result = "".join(_output_of(each) for each in (call.inner if has_inner_results else (call,)))
    return hash((tool, subject, result if calls.only_reads(tool) else _masked(_VOLATILE, result)))


def _output_of(call: CallTrace) -> str:
    """A hook that puts one text in place of every output does not make the calls alike."""
    return call.result.output if call.result else call.result_text


def _masked(pattern: re.Pattern[str], text: str) -> str:
    return pattern.sub("#", text) if len(text) <= _LONGEST_MASKED else text

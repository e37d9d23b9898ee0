"""Tells whether a call, with its result, is news or has been seen before."""

from typing import NamedTuple

from xxhash import xxh3_64_intdigest

from turnflow.analysis.why import calls, masks
from turnflow.sources.recent import digest_of
from turnflow.sources.traces import CallTrace

_REMEMBERED_OUTCOMES = 40_000
_UNCOMPARED_CALLS = 64
_DIGITS = b"0123456789"


class Sighting(NamedTuple):
    repeats: int = 0
    """How often it gave this result before, be it with other numbers in the call."""
    like_failures: int = 0
    """How often another call has failed with the very same error."""
    own_failures: int = 0
    """How often the very call has failed before, with whatever error."""
    is_needless: bool = False
    """It is a repeat, and nothing that could have changed the result came in between."""


NEWS = Sighting()


class _Seen(NamedTuple):
    call: CallTrace
    subject: str
    result: str
    changes: int


class CallMemory:
    """Masking is dear, so it waits until a second call looks like an earlier one."""

    def __init__(self) -> None:
        self._first_of_shape: dict[int, _Seen | None] = {}
        """The latest few. None once it has been compared."""
        self._outcomes: dict[int, tuple[int, int]] = {}
        """How often each has come, and how many changes had been made when it last did."""
        self._changes = 0

    def forget(self) -> None:
        self._first_of_shape.clear()
        self._outcomes.clear()

    def note_change(self) -> None:
        """Something happened that gives a reason to ask again."""
        self._changes += 1

    def see(self, call: CallTrace, *, is_comparable: bool) -> Sighting:
        """A call is not comparable if the file holds too little of it to tell it from others."""
        if len(self._outcomes) > _REMEMBERED_OUTCOMES:
            self.forget()
        tool, changes_before = call.made.name, self._changes
        self._changes += not calls.only_reads(tool)
        if not is_comparable or (call.result and call.result.media):
            return NEWS
        seen = _Seen(call, *_subject_and_result(call), self._changes)
        repeats, changes_then = max(
            self._count(digest_of(f"{tool}\0{seen.subject}\1{seen.result}"), seen), self._compare(seen)
        )
        if call.has_failed:
            error = masks.without_stamps(seen.result.strip())
            like = self._count(digest_of(error), seen)[0] if error else 0
            own = self._count(digest_of(f"{tool}\2{seen.subject}"), seen)[0]
            return Sighting(repeats, like, own, repeats > 0 and changes_then == changes_before)
        return Sighting(repeats, is_needless=changes_then == changes_before) if repeats else NEWS

    def _compare(self, seen: _Seen) -> tuple[int, int]:
        tool, firsts = seen.call.made.name, self._first_of_shape
        if calls.is_edit(tool, seen.subject):
            shape = digest_of(seen.subject)
        else:
            words = seen.subject.encode(errors="ignore").translate(None, _DIGITS)
            shape = xxh3_64_intdigest(tool.encode(errors="ignore") + words, seed=seen.result.count("\n"))
        if shape not in firsts:
            firsts[shape] = seen
            if len(firsts) > _UNCOMPARED_CALLS:
                del firsts[next(iter(firsts))]
            return 0, 0
        if first := firsts.pop(shape):
            self._count_masked(first)
        firsts[shape] = None
        return self._count_masked(seen)

    def _count_masked(self, seen: _Seen) -> tuple[int, int]:
        """The very call may differ more in its result than one with other numbers, as in a benchmark."""
        call, subject, result, _ = seen
        tool = call.made.name
        steady = loose = result
        if not calls.only_reads(tool):
            steady = masks.without_stamps(result)
            loose = masks.without_digits(steady) if call.has_failed else masks.without_durations(steady)
        before = self._count(digest_of(f"very call {tool}\0{subject}\1{loose}"), seen)
        if call.result is None or calls.is_edit(tool, subject):
            return before
        like_call = f"like call {tool}\0{masks.without_numbers(subject)}\1{steady}"
        return max(before, self._count(digest_of(like_call), seen))

    def _count(self, outcome: int, seen: _Seen) -> tuple[int, int]:
        before = self._outcomes.get(outcome, (0, 0))
        self._outcomes[outcome] = before[0] + 1, seen.changes
        return before


def _subject_and_result(call: CallTrace) -> tuple[str, str]:
    """A script is what its calls do, if the file holds all that."""
    if call.inner and all(each.result and each.made.args for each in call.inner):
        subjects, results = zip(*map(_subject_and_result, call.inner), strict=True)
        return "\0".join(subjects), "\0".join(results)
    # A hook that puts one text in place of every output does not make the calls alike.
    return calls.subject_of(call.made.args), call.result.output if call.result else call.result_text

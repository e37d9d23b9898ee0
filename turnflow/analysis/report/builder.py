"""Where marks are begun, ended and remembered."""

from collections.abc import Callable
from itertools import count
from weakref import WeakKeyDictionary

from attrs import define, field

from turnflow.analysis.report.budget import SizeLimiter
from turnflow.analysis.report.marks import Kind, Link, Mark, Status
from turnflow.lifecycle.events import Event, Record
from turnflow.sources.traces import CallTrace, RunTrace

Describe = Callable[[Event], str]
"""Says in a line what an event means, if anything. It is asked at once, since events are not kept."""
STORY = "story"
"""The name of the texts that `Describe` gave."""
_SUBJECT_LENGTH = 60
_REMEMBERED = 2000


@define
class Scope:
    """What one agent has under way."""

    start: Mark | None = None
    """The mark of the turn's start, until the prompt has come."""
    latest: Mark | None = None
    """What a hook that starts now is about, unless it names a call."""
    step: Mark | None = None
    last_call: Mark | None = None
    request: Mark | None = None
    compaction: Mark | None = None
    runs: dict[str, Mark] = field(factory=dict)
    """Each hook's last run."""


class TimelineBuilder:
    def __init__(self, limiter: SizeLimiter, describe: Describe) -> None:
        self.note = limiter.note
        self.describe = describe
        self._add = limiter.add
        self._ticks = count(1)
        self.marks: WeakKeyDictionary[CallTrace | RunTrace, Mark] = WeakKeyDictionary()
        """The mark of each call and run that the assembler still knows."""
        self._causes: dict[tuple[str, int], list[int]] = {}

    def begin(
        self, record: Record, kind: Kind, name: str = "", subject: str = "", after: Mark | None = None
    ) -> Mark:
        mark = Mark(next(self._ticks), kind, record.event.agent, record.line, record.time, record.inferred)
        mark.name, mark.subject = first_words(name), first_words(subject)
        if after:
            mark.causes = (Link(after.id, after.line),)
        self._add(mark)
        return mark

    def end(self, mark: Mark, record: Record, status: Status = "ok") -> Mark:
        """A mark that has ended already keeps that end, and only takes the status."""
        if mark.end is None:
            mark.end, mark.end_line, mark.end_time = next(self._ticks), record.line, record.time
        mark.status = status
        return mark

    def mark_of(self, trace: CallTrace | None) -> Mark | None:
        return self.marks.get(trace) if trace else None

    def tell(self, mark: Mark, record: Record) -> None:
        if line := self.describe(record.event):
            self.note(mark, STORY, line)

    def register_cause(self, mark: Mark, kind: str, line: int) -> None:
        """A later step may name this kind of cause at this line."""
        self._causes.setdefault((kind, line), []).append(mark.id)
        if len(self._causes) > _REMEMBERED:
            del self._causes[next(iter(self._causes))]

    def has_cause(self, kind: str, line: int) -> bool:
        return (kind, line) in self._causes

    def take_cause(self, kind: str, line: int) -> int | None:
        marks = self._causes.get((kind, line))
        if marks is None:
            return None
        if len(marks) == 1:
            del self._causes[kind, line]
        return marks.pop(0)


def first_words(text: str) -> str:
    words = " ".join(text[: _SUBJECT_LENGTH * 2].split())
    return words if len(words) <= _SUBJECT_LENGTH else words[: _SUBJECT_LENGTH - 1] + "…"

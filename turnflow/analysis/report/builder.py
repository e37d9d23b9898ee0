"""Where marks are begun, ended and remembered."""

from collections.abc import Callable, Iterable
from itertools import count
from weakref import WeakKeyDictionary

from attrs import define, field

from turnflow.analysis.report.budget import SizeLimiter
from turnflow.analysis.report.marks import Kind, Link, Mark, Status
from turnflow.analysis.report.texts import Text, TextForm
from turnflow.lifecycle.events import Event, Record
from turnflow.sources.assembler import Assembler
from turnflow.sources.traces import CallTrace, RunTrace

Describe = Callable[[Event], str]
"""Says in a line what an event means, if anything. It is asked at once, since events are not kept."""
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
    last_call: CallTrace | None = None
    """The call of the latest event that was about one."""
    request: Mark | None = None
    compaction: Mark | None = None
    runs: dict[str, RunTrace] = field(factory=dict)
    """Each hook's last run."""
    effects: dict[str, Mark] = field(factory=dict)
    """By account, the hooks that have shown only by their effect since the last step."""
    accounted: dict[str, tuple[int, int]] = field(factory=dict)
    """The steps and tokens in each of the turn's accounts, as of the last step."""


class TimelineBuilder:
    def __init__(self, limiter: SizeLimiter, describe: Describe) -> None:
        self.describe = describe
        self.assembler = Assembler()
        """It gives way to the session's own with the first record."""
        self._limiter = limiter
        # The odd ticks stay free for subagents, of which a file may tell only when they have finished.
        self._ticks = count(2, 2)
        self.marks: WeakKeyDictionary[CallTrace | RunTrace, Mark] = WeakKeyDictionary()
        """The mark of each call and run that is still known."""
        self._causes: dict[tuple[str, int], list[int]] = {}

    def begin(
        self, record: Record, kind: Kind, name: str = "", subject: str = "", after: Mark | None = None
    ) -> Mark:
        mark = Mark(next(self._ticks), kind, record.event.agent, record.line, record.time, record.inferred)
        mark.name, mark.subject = first_words(name), first_words(subject)
        if after:
            mark.causes = (Link(after.id, after.line),)
        self._limiter.add(mark)
        return mark

    def end(self, mark: Mark, record: Record, status: Status = "ok") -> Mark:
        """A mark that has ended already keeps that end, and only takes the status."""
        if mark.end is None:
            mark.end, mark.end_line, mark.end_time = next(self._ticks), record.line, record.time
        mark.status = status
        return mark

    def mark_of(self, trace: CallTrace | RunTrace | None) -> Mark | None:
        return self.marks.get(trace) if trace else None

    def note(self, mark: Mark, name: str, text: str | None, form: TextForm = "code") -> None:
        self.note_all(mark, [Text(name, text, form)])

    def note_all(self, mark: Mark, texts: Iterable[Text]) -> None:
        for text in texts:
            # A hook's stdin holds ids that differ from one run to the next.
            if text.name != "stdin":
                mark.fingerprint = hash((mark.fingerprint, text.name, text.text))
            self._limiter.note(mark, text)

    def tell(self, mark: Mark, record: Record) -> None:
        if line := self.describe(record.event):
            self.note(mark, "", line, "story")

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

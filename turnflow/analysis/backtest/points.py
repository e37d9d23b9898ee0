"""The points of a session at which Codex would have run hooks, and what all ways of finding them share."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Container, Iterable, Iterator
from typing import Any

from attrs import Factory, define

from turnflow.analysis.backtest.outcome import Outcome, Run, outcome_of, passed
from turnflow.analysis.backtest.survey import Source, turn_key
from turnflow.analysis.backtest.transcripts import Lines, Transcripts
from turnflow.hooks import tools
from turnflow.hooks.protocol import EVENTS, HookEvent
from turnflow.lifecycle import events as e
from turnflow.lifecycle.state import State
from turnflow.lifecycle.values import Call

LOOK_AHEAD = 2000
"""The most points and transcript lines that wait behind a point whose recorded outcome is still to come."""


@define
class Point:
    event: HookEvent
    line: int
    time: str
    cwd: str
    """Where the session was recorded."""
    stdin: dict[str, Any] = Factory(dict)
    call: Call | None = None
    stated: Outcome | None = None
    """What became of it, from a file that holds the effects of hooks and not their runs."""
    runs: list[Run] = Factory(list)
    """The hooks that ran here, if the file holds them."""
    async_cut_short: bool = False
    """An async hook was killed here, so whether it would have failed is not on record."""
    lacks: str | None = None
    """Why it cannot be rebuilt."""
    fired: bool = True
    """False once it turns out that Codex showed no hook this call."""
    awaits: int = 0
    """How many pieces of its recorded outcome are still to come."""

    @property
    def names(self) -> tuple[str, ...]:
        """What matchers are tried on."""
        if self.call:
            return tools.hook_names(self.call.name)
        field = EVENTS[self.event].matches_on
        return (self.stdin[field],) if field else ()

    @property
    def before(self) -> Outcome:
        if self.stated:
            return self.stated
        return outcome_of(self.event, self.call, self.runs) if self.runs else passed(self.event)


class Rebuilder(ABC):
    """Turns one file's records into points, and into the transcript lines that lie between them."""

    state: State

    def __init__(self, source: Source, transcripts: Transcripts, events: Container[HookEvent]) -> None:
        self.source = source
        self.transcripts = transcripts
        self.events = events
        """Only these need a stdin."""
        self._queue: deque[Point | Lines] = deque()
        self._copying: dict[str | None, bool] = {}
        self._time = source.began

    @abstractmethod
    def take(self, record: e.Record) -> None: ...

    def finish(self) -> None:  # noqa: B027
        """The file has ended."""

    def rebuild(self, records: Iterable[e.Record]) -> Iterator[Point | Lines]:
        queue = self._queue
        for record in records:
            event = record.event
            # A point's runs start right after it, so until another event comes it may get more.
            if not isinstance(event, e.HookDue | e.HookSkipped):
                while queue and (not queue[0].awaits or len(queue) > LOOK_AHEAD):
                    yield queue.popleft()
            if type(event) is e.TurnStarted:
                is_elsewhere = turn_key(self.state.opening, record, event) in self.source.copies
                self._copying[event.agent] = event.inherited or is_elsewhere
            self._time = record.time or self._time
            self.take(record)
        self.finish()
        yield from queue

    def add_point(
        self, event: HookEvent, record: e.Record, *, call: Call | None = None, lacks: str | None = None
    ) -> Point:
        point = Point(
            event, record.line, record.time or self._time, self.state.opening.cwd, call=call, lacks=lacks
        )
        if not self._copying.get(record.event.agent):
            self._queue.append(point)
        return point

    def add_lines(self, record: e.Record) -> None:
        if lines := self.transcripts.lines(record, self._time):
            self._queue.append(lines)

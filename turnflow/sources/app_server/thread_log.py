"""One thread's events on their way into its log. None gets there that could not be read back."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

from turnflow.errors import IllegalMoveError
from turnflow.hosts import new_state
from turnflow.lifecycle import events as e
from turnflow.lifecycle.evolve import evolve
from turnflow.lifecycle.machines import OBSERVED
from turnflow.lifecycle.state import TurnState
from turnflow.lifecycle.step import RULES_VERSION
from turnflow.log.codec import as_logged
from turnflow.log.line import FORMAT_VERSION
from turnflow.sources.moves import force_move
from turnflow.sources.rows import Row


class StreamMessage(NamedTuple):
    method: str
    params: Row
    time: float
    """When it passed, in seconds since the epoch."""


class Sink(Protocol):
    def write(self, event: e.Event, time: float) -> None: ...

    def close(self) -> None: ...


OpenSink = Callable[[e.SessionOpened], Sink]


class CheckedLog:
    """The log begins with the first event, so a thread in which nothing happens has none."""

    def __init__(self, opening: e.SessionOpened, open_sink: OpenSink) -> None:
        self.opening = opening
        self.state = new_state(OBSERVED)
        self.time = 0.0
        """The time of the message that is being handled."""
        self._open_sink = open_sink
        self._sink: Sink | None = None

    @property
    def turn(self) -> TurnState:
        return self.state.main.turn

    @property
    def in_turn(self) -> bool:
        return bool(self.state.busy)

    @property
    def next_seq(self) -> int:
        self._begin()
        return self.state.seq + 1

    def emit(self, event: e.Event) -> None:
        """Raises ValueError if a field has the wrong type, and IllegalMoveError if even a gap is no help."""
        event, sink = as_logged(event), self._begin()
        try:
            evolve(self.state, event)
        except IllegalMoveError:
            forced = list(force_move(self.state, event))
            for each in forced:
                sink.write(each, self.time)
            if event not in forced:
                raise
        else:
            sink.write(event, self.time)

    def close(self) -> None:
        if self._sink:
            self.emit(e.SessionClosed())
            self._sink.close()

    def _begin(self) -> Sink:
        if self._sink is None:
            self._sink = self._open_sink(self.opening)
            self.emit(e.LogStarted(format=FORMAT_VERSION, rules=RULES_VERSION, origin="recording"))
            self.emit(self.opening)
        return self._sink

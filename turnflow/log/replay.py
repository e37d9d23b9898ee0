"""Decides a log's inputs again, and compares. It runs nothing."""

from collections.abc import Iterable, Iterator
from itertools import takewhile

from turnflow.errors import IllegalMoveError, TurnflowError
from turnflow.lifecycle.decide import decide
from turnflow.lifecycle.events import Event, Record
from turnflow.lifecycle.evolve import evolve
from turnflow.lifecycle.points import HookPoint
from turnflow.lifecycle.state import State


class DivergenceError(TurnflowError):
    """Today's rules give another event than the log holds. A side whose batch had ended is None."""

    def __init__(self, line: int, input: Event, recorded: Event | None, replayed: Event | None) -> None:
        super().__init__(line, input, recorded, replayed)
        self.line = line
        self.input = input
        self.recorded = recorded
        self.replayed = replayed

    def __str__(self) -> str:
        return f"replay diverged at line {self.line}"


def decide_again(batches: Iterable[list[Record]], state: State) -> Iterator[Record]:
    """Yields each record once it has been confirmed, with `state` as it was right after it."""
    for batch in batches:
        first = batch[0]
        recorded = iter(batch)
        try:
            for replayed in decide(state, first.event):
                if isinstance(replayed, HookPoint):
                    continue
                record = next(recorded, None)
                if record is None:
                    raise DivergenceError(batch[-1].line + 1, first.event, None, replayed)
                if not (record.event is replayed or record.event == replayed):
                    raise DivergenceError(record.line, first.event, record.event, replayed)
                evolve(state, replayed)
                yield record
        except IllegalMoveError:
            raise DivergenceError(first.line, first.event, first.event, None) from None
        if left := next(recorded, None):
            raise DivergenceError(left.line, first.event, left.event, None)


def with_points(
    batches: Iterable[list[Record]], state: State
) -> Iterator[Record | HookPoint | DivergenceError]:
    """The records, with the hook points that today's rules put between them.

    Where those rules depart from the log, that is yielded, and the rest of the batch comes without points.
    """
    for batch in batches:
        decided = decide(state, batch[0].event)
        for record in batch:
            while isinstance(replayed := next(decided, None), HookPoint):
                yield replayed
            if replayed is not None and replayed != record.event:
                yield DivergenceError(record.line, batch[0].event, record.event, replayed)
                decided = iter(())
            evolve(state, record.event)
            yield record
        yield from takewhile(lambda item: isinstance(item, HookPoint), decided)

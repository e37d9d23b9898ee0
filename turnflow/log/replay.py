"""Decides a log's inputs again, and compares. It runs nothing."""

from collections.abc import Iterable, Iterator
from itertools import zip_longest

from turnflow.errors import IllegalMoveError, TurnflowError
from turnflow.lifecycle.decide import advance
from turnflow.lifecycle.events import Event, Record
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
        try:
            for record, replayed in zip_longest(batch, advance(state, first.event)):
                if record is None:
                    raise DivergenceError(batch[-1].line + 1, first.event, None, replayed)
                if not record.event == replayed:
                    raise DivergenceError(record.line, first.event, record.event, replayed)
                yield record
        except IllegalMoveError:
            raise DivergenceError(first.line, first.event, first.event, None) from None

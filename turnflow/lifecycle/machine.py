"""A flat `transitions` machine built from a table of moves."""

from collections.abc import Iterable
from enum import StrEnum
from functools import cached_property
from types import SimpleNamespace
from typing import Any, Generic, NamedTuple, TypeVar

import transitions

from turnflow.errors import IllegalMoveError
from turnflow.lifecycle.events import Event

Phase = TypeVar("Phase", bound=StrEnum)


class Move(NamedTuple, Generic[Phase]):
    source: Phase
    on: type[Event]
    to: Phase


def moves(sources: Iterable[Phase], *on: type[Event], to: Phase | None = None) -> list[Move[Phase]]:
    """A move from each source on each event. Without `to` the phase stays."""
    return [Move(source, event, to or source) for source in sources for event in on]


class Machine(dict[tuple[Phase, type[Event]], Phase]):
    """`machine[phase, event_type]` is the next phase.

    Guards live in `decide`, so a move depends on those two alone. Firing a trigger costs ten times what
    parsing an event does; hence each is fired once and remembered. The keys are the moves made so far.
    """

    def __init__(self, name: str, table: Iterable[Move[Phase]]) -> None:
        self.name = name
        self.table = tuple(table)

    @cached_property
    def definition(self) -> transitions.Machine:
        phases = type(self.table[0].source)
        rows: list[Any] = [[move.on.__name__, move.source, move.to] for move in self.table]
        return transitions.Machine(
            model=None, states=phases, initial=next(iter(phases)), transitions=rows, auto_transitions=False
        )

    def __missing__(self, key: tuple[Phase, type[Event]]) -> Phase:
        phase, event = key
        cursor = SimpleNamespace(state=phase)
        try:
            self.definition.events[event.__name__].trigger(cursor)
        except (KeyError, transitions.MachineError):
            raise IllegalMoveError(f"{event.__name__} cannot come while the {self.name} is {phase}") from None
        target: Phase = cursor.state
        self[key] = target
        return target

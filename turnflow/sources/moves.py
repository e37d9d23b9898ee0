"""Takes in an event that another program's file shows, and that the lifecycle has no move for."""

from collections.abc import Iterator

from turnflow.errors import IllegalMoveError
from turnflow.lifecycle.events import Event, Gap
from turnflow.lifecycle.evolve import evolve
from turnflow.lifecycle.state import State


def force_move(state: State, event: Event) -> Iterator[Event]:
    """Yields a gap, which makes the turn's phase unknown, and then the event if it can come now.

    Each is applied before it is yielded. No bytes were lost, so this gap exempts no turn from the invariants.
    """
    evolve(state, gap := Gap(code="out_of_order"))
    yield gap
    try:
        evolve(state, event)
    except IllegalMoveError:
        return
    yield event

"""The way to hear of a session while it is explained."""

from collections.abc import Collection
from typing import Any, NamedTuple

from turnflow.analysis.why.loops import Loop
from turnflow.analysis.why.turn import Continuation, ExplainedTurn
from turnflow.lifecycle.events import Record
from turnflow.sources.assembler import Assembler, Trace


class TurnPlace(NamedTuple):
    """How far the main agent has got."""

    started: int
    """The number of its latest turn."""
    answered: int
    """That of the latest with a model step."""
    closings: int
    """See `LoopWatch`."""


class Listener:
    """Hears of a session as it is read, and chooses what its explanation keeps. This one keeps it all."""

    wants_continuations = True
    wants_records = False
    left_out: Collection[str] = ()
    """The ids of turns to pass over, like those that a fork inherited."""
    view: str | None = None
    """Listeners that share it share the index in the cache. Without one, every record is read."""
    memory: Any = None
    """All that it has gathered and still needs after a jump. It is saved and restored with the index."""
    seeks_turns = True
    """If not, it only ever jumps to the end."""

    def can_miss(self, here: TurnPlace, there: TurnPlace, last: TurnPlace) -> bool:
        """Whether it can do without the records between two places. The index reaches up to `last`."""
        return True

    def would_keep(self, turn: ExplainedTurn) -> bool:
        """As `ended`, for a turn that has ended within the records that it missed."""
        return False

    def took(self, record: Record, trace: Trace | None, assembler: Assembler) -> None:
        """With `wants_records`, each record comes here once it has been explained."""

    def started(self, turn: ExplainedTurn) -> None:
        pass

    def continued(self, turn: ExplainedTurn, continuation: Continuation) -> None:
        turn.continuations.append(continuation)

    def ran_away(self, turn: ExplainedTurn, loop: Loop) -> None:
        pass

    def ended(self, turn: ExplainedTurn) -> bool:
        """Whether to keep the turn. The main agent's last and its last with a step are kept anyway."""
        return True

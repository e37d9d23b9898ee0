"""The way to hear of a session while it is explained."""

from collections.abc import Container

from turnflow.analysis.why.loops import Loop
from turnflow.analysis.why.turn import Continuation, ExplainedTurn
from turnflow.lifecycle.events import Record
from turnflow.sources.assembler import Assembler, Trace


class Listener:
    """Hears of a session as it is read, and chooses what its explanation keeps. This one keeps it all."""

    wants_continuations = True
    wants_records = False
    left_out: Container[str] = ()
    """The ids of turns to pass over, like those that a fork inherited."""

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

"""Ways to read a session of any size in little memory."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

import orjson

from turnflow.analysis.why.listener import Listener, TurnPlace
from turnflow.analysis.why.turn import Continuation, ExplainedTurn

_HELD_IN_MEMORY = 2**20


class Choice(Listener):
    """Keeps what the text needs for one turn (by default the last with a model step) or for `every` turn."""

    wants_continuations = False
    view = "why"

    def __init__(self, number: int | None = None, *, every: bool = False) -> None:
        self.number = number
        self.every = every

    def ended(self, turn: ExplainedTurn) -> bool:
        return turn.agent is not None or (self.every and turn.stands_out) or turn.number == self.number

    def can_miss(self, here: TurnPlace, there: TurnPlace, last: TurnPlace) -> bool:
        """A snapshot holds the latest turn."""
        return not self.every and (self.number is None or not here.started <= self.number < there.started)

    def would_keep(self, turn: ExplainedTurn) -> bool:
        return turn.number == self.number


class JsonChoice(Choice):
    """Writes the chosen turns' JSON aside as they go by, so that nothing is printed if reading fails."""

    wants_continuations = True

    def __init__(self, number: int | None = None, *, every: bool = False) -> None:
        from tempfile import SpooledTemporaryFile

        super().__init__(number, every=every)
        self._held: ExplainedTurn | None = None
        # Each holds one JSON value a line.
        self._turns = SpooledTemporaryFile(_HELD_IN_MEMORY)  # noqa: SIM115
        self._continuations = SpooledTemporaryFile(_HELD_IN_MEMORY)  # noqa: SIM115

    def continued(self, turn: ExplainedTurn, continuation: Continuation) -> None:
        if turn.agent is not None:
            super().continued(turn, continuation)
        elif self._is_chosen(turn):
            self._make_room(turn)
            self._continuations.write(orjson.dumps(continuation.to_json(), option=orjson.OPT_APPEND_NEWLINE))

    def ended(self, turn: ExplainedTurn) -> bool:
        if self._is_chosen(turn):
            self._make_room(turn)
            self._turns.write(orjson.dumps(turn.summary_json(), option=orjson.OPT_APPEND_NEWLINE))
        return turn.agent is not None or turn.number == self.number

    def can_miss(self, here: TurnPlace, there: TurnPlace, last: TurnPlace) -> bool:
        """It must hear the chosen turn from its start."""
        number = self.number or last.answered or last.started
        return not self.every and not here.started <= number <= there.started

    def _make_room(self, turn: ExplainedTurn) -> None:
        if not self.every and turn is not self._held:
            self._held = turn
            for spool in (self._turns, self._continuations):
                spool.seek(0)
                spool.truncate()

    def turns(self) -> Iterator[dict[str, Any]]:
        """Use up each turn's `continuations` before asking for the next turn."""
        self._turns.seek(0)
        self._continuations.seek(0)
        for summary in map(orjson.loads, self._turns):
            lines = islice(self._continuations, max(summary["model_steps"] - 1, 0))
            yield {"continuations": (orjson.Fragment(line.rstrip()) for line in lines), **summary}

    def close(self) -> None:
        self._turns.close()
        self._continuations.close()

    def _is_chosen(self, turn: ExplainedTurn) -> bool:
        if turn.agent is not None:
            return False
        if self.every or self.number is not None:
            return self.every or turn.number == self.number
        return turn.model_steps > 0 or not (self._held and self._held.model_steps)

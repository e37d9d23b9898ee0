"""Ways to read a session of any size in little memory."""

from typing import IO

import orjson

from turnflow.analysis.why.explanation import Explanation
from turnflow.analysis.why.tracker import Listener
from turnflow.analysis.why.turn import Continuation, Turn

_HELD_IN_MEMORY = 2**21


class Choice(Listener):
    """Keeps what the text needs for one turn (the last, if `number` is None) or for `every` turn."""

    wants_continuations = False

    def __init__(self, number: int | None = None, *, every: bool = False) -> None:
        self.number = number
        self.every = every

    def ended(self, turn: Turn) -> bool:
        return turn.agent is not None or (self.every and turn.stands_out) or turn.number == self.number


class JsonSpool(Choice):
    """Writes the chosen turns' JSON aside as they go by, so that nothing is printed if reading fails."""

    wants_continuations = True

    def __init__(self, number: int | None = None, *, every: bool = False) -> None:
        from tempfile import SpooledTemporaryFile

        super().__init__(number, every=every)
        self._spool = SpooledTemporaryFile(_HELD_IN_MEMORY)  # noqa: SIM115

    def started(self, turn: Turn) -> None:
        if not self._is_chosen(turn):
            return
        if not self.every:
            self._spool.seek(0)
            self._spool.truncate()
        self._spool.write(b',{"continuations":[' if self._spool.tell() else b'{"continuations":[')

    def continued(self, turn: Turn, continuation: Continuation) -> None:
        if turn.agent is not None:
            super().continued(turn, continuation)
        elif self._is_chosen(turn):
            self._spool.write(b"," * (continuation.step > 2) + orjson.dumps(continuation.to_json()))

    def ended(self, turn: Turn) -> bool:
        if self._is_chosen(turn):
            self._spool.write(b"]," + orjson.dumps(turn.summary_json())[1:])
        return turn.agent is not None or turn.number == self.number

    def write(self, explanation: Explanation, out: IO[bytes]) -> None:
        """Write what `explanation.to_json()` would give for the chosen turns."""
        out.write(b'{"turns":[')
        self._spool.seek(0)
        while chunk := self._spool.read(_HELD_IN_MEMORY):
            out.write(chunk)
        out.write(b"]," + orjson.dumps(explanation.summary_json())[1:] + b"\n")

    def close(self) -> None:
        self._spool.close()

    def _is_chosen(self, turn: Turn) -> bool:
        return turn.agent is None and (self.every or self.number in (None, turn.number))

"""Follows one file on a thread of its own, as the readers wait for more where a file ends."""

import os
import threading
from collections.abc import Callable
from pathlib import Path

from attrs import frozen

from turnflow.analysis.watch.updates import SessionStatus
from turnflow.analysis.why import ExplainedTurn, Listener, Loop
from turnflow.analysis.why.explanation import Preview, explain_file
from turnflow.errors import InputError
from turnflow.sources import SessionFile, open_session

_PIECE_BYTES = 2**20


@frozen
class Sight:
    """What `why` would say of the file as it is now."""

    status: SessionStatus
    runaways: list[Loop]
    old_lines: int
    """How many of its lines were there before the watch began."""


class _StoppedError(Exception):
    pass


class _LatestTurn(Listener):
    wants_continuations = False
    view = "watch"
    seeks_turns = False

    def ended(self, turn: ExplainedTurn) -> bool:
        return False


class Follower:
    """It reads when it is woken, and leaves a new `sight` each time that it has caught up."""

    def __init__(self, path: Path, old_size: int, *, cache: bool) -> None:
        self.path = path
        self.stat: os.stat_result | None = None
        """The file's, when the follower was last woken."""
        self.sight: Sight | None = None
        self.error: Exception | None = None
        """What ended it."""
        self._old_size = old_size
        self._old_lines = None if old_size else 0
        self._bytes_read = 0
        self._cache = cache
        self._look: Callable[[], None] = lambda: None
        self._is_due = self._is_reading = self._is_stopped = False
        self._turn_taking = threading.Condition()
        self._thread = threading.Thread(target=self._run, daemon=True)

    def wake(self, stat: os.stat_result) -> None:
        with self._turn_taking:
            is_first, self.stat = self.stat is None, stat
            self._is_due, self._is_reading = not is_first, True
            self._turn_taking.notify_all()
        if is_first:
            self._thread.start()

    def await_sight(self, seconds: float) -> None:
        with self._turn_taking:
            self._turn_taking.wait_for(lambda: not self._is_reading or self.error, seconds)

    def stop(self) -> None:
        with self._turn_taking:
            self._is_stopped = True
            self._turn_taking.notify_all()

    def join(self, seconds: float) -> None:
        """On its way out, a follower saves its place in the index."""
        self._thread.join(seconds)

    def _run(self) -> None:
        try:
            with open_session(self.path, follow=self._wait, advance=self._advance) as file:

                def attach(preview: Preview) -> None:
                    self._look = lambda: self._take_sight(file, preview)

                explain_file(file, _LatestTurn(), cache=self._cache, attach=attach)
            raise InputError(f"{self.path}: it is compressed or one JSON array, so it cannot be followed")
        except Exception as error:  # The thread that owns the follower decides what it means.
            with self._turn_taking:
                self.error = error
                self._turn_taking.notify_all()

    def _advance(self, size: int) -> None:
        self._bytes_read += size
        if self._is_stopped:
            raise _StoppedError

    def _wait(self) -> bool:
        self._look()
        with self._turn_taking:
            self._is_reading = self._is_due
            self._turn_taking.notify_all()
            self._turn_taking.wait_for(lambda: self._is_due or self._is_stopped)
            self._is_due = False
        if self._is_stopped:
            raise _StoppedError
        return True

    def _take_sight(self, file: SessionFile, preview: Preview) -> None:
        assert self.stat
        if self._old_lines is None:
            starts = range(self._old_size, self._bytes_read, _PIECE_BYTES)
            pieces = (file.bytes_at(start, min(_PIECE_BYTES, self._bytes_read - start)) for start in starts)
            self._old_lines = file.lines_read - sum(piece.count(b"\n") for piece in pieces)
        seen, traced = preview()
        if status := SessionStatus.of(self.path, seen, traced, self.stat.st_mtime):
            self.sight = Sight(status, seen.runaways, self._old_lines)

"""Takes copies of the bytes that pass, and logs them on a thread of its own, out of the session's way."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from queue import SimpleQueue

from turnflow.errors import TurnflowError
from turnflow.runtime.record.logs import LogFolder
from turnflow.sources.app_server import StreamReader

MAX_BACKLOG_BYTES = 256 << 20
"""Of bytes that wait to be read, and of one line. Past it, recording stops and the session goes on."""
CLOSING_SECONDS = 10.0


class LineSplitter:
    """Cuts a stream of chunks into lines."""

    def __init__(self) -> None:
        self.rest = bytearray()

    def add(self, chunk: bytes) -> list[bytes]:
        """The lines that `chunk` completes, without their ends."""
        *whole, rest = chunk.split(b"\n")
        if whole and self.rest:
            whole[0] = b"".join((self.rest, whole[0]))
            self.rest.clear()
        self.rest += rest
        return whole


class Recorder:
    def __init__(self, folder: Path) -> None:
        self.problems: list[str] = []
        """Why something was not recorded."""
        self.folder = LogFolder(folder, self.problems)

    @contextmanager
    def connection(self) -> Iterator["Tap"]:
        tap = Tap(StreamReader(self.folder.open, self.problems), self.problems)
        try:
            yield tap
        finally:
            tap.close()


class Tap:
    """The two directions of one connection. Feeding it never blocks and never fails."""

    def __init__(self, reader: StreamReader, problems: list[str]) -> None:
        self._reader = reader
        self._problems = problems
        self._queue: SimpleQueue[tuple[bool, bytes, float] | None] = SimpleQueue()
        # By direction, so that each count has one thread that changes it.
        self._given, self._read = [0, 0], [0, 0]
        self._stopped = False
        self._worker = threading.Thread(target=self._work, daemon=True)
        self._worker.start()

    def from_client(self, chunk: bytes) -> None:
        self._put(False, chunk)

    def from_server(self, chunk: bytes) -> None:
        self._put(True, chunk)

    def close(self) -> None:
        self._queue.put(None)
        self._worker.join(CLOSING_SECONDS)
        if self._worker.is_alive():
            self._problems.append("the end of the session was not recorded, as the disk does not answer")

    def _put(self, from_server: bool, chunk: bytes) -> None:
        self._given[from_server] += len(chunk)
        if self._given[from_server] - self._read[from_server] > MAX_BACKLOG_BYTES:
            self._stop(f"more than {MAX_BACKLOG_BYTES >> 20} MiB were waiting to be read")
        if not self._stopped:
            self._queue.put((from_server, chunk, time.time()))

    def _stop(self, why: str) -> None:
        if not self._stopped:
            self._stopped = True
            self._problems.append(f"recording stopped early: {why}")

    def _work(self) -> None:
        lines = (LineSplitter(), LineSplitter())
        try:
            for from_server, chunk, moment in iter(self._queue.get, None):
                for line in lines[from_server].add(chunk):
                    self._reader.read(line, moment, from_server=from_server)
                    self._read[from_server] += len(line) + 1
            self._reader.read(bytes(lines[True].rest), time.time(), from_server=True)
            self._reader.close(time.time(), cut_short=self._stopped)
        except Exception as error:  # whatever it is, it must not reach the session
            self._stop(str(error) if isinstance(error, TurnflowError) else repr(error))

"""Appends batches to a log. It never overwrites a file, and holds a lock so that it is the only writer."""

import errno
import fcntl
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from io import FileIO
from itertools import count
from pathlib import Path

from turnflow.errors import InputError, LogWriteError
from turnflow.lifecycle.events import Event, Record
from turnflow.log.arrays import starts_array
from turnflow.log.blocks import MAX_LINE_BYTES
from turnflow.log.codec import to_fields
from turnflow.log.line import BATCH_LIMIT, FIRST_CHECKSUM, LINE_LIMIT, encode_body, is_too_large, seal
from turnflow.log.packing import is_compressed
from turnflow.log.reader import LogReader, read_log
from turnflow.places import open_private


class LogWriter:
    def __init__(self, path: Path, file: FileIO, seq: int = 0, checksum: int = FIRST_CHECKSUM) -> None:
        self.path = path
        self.seq = seq
        self.torn_tail: Path | None = None
        """Where reopening put an incomplete last batch."""
        self._file = file
        self._durable = True
        self._checksum = checksum
        self._location = os.path.abspath(path)

    @classmethod
    def create(cls, path: Path, *, durable: bool = True) -> "LogWriter":
        """A log that is not `durable` is never synced, which suits one that a test throws away."""
        if os.path.lexists(path):
            raise InputError(f"{path} exists already, and a log is never overwritten. Name a new file.")
        if blocker := next((above for above in path.parents if os.path.isfile(above)), None):
            raise InputError(f"{path}: cannot put the log there, as {blocker} is not a folder")
        with _writing(path):
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            writer = cls(path, _lock(path, FileIO(path, "x", opener=open_private)))
        writer._durable = durable
        if durable:
            with writer._or_stop():
                _sync_folder(path.parent)
        return writer

    @classmethod
    def reopen(cls, path: Path, restore: Callable[[LogReader], None], *, durable: bool = True) -> "LogWriter":
        """Lock the log, let `restore` read all of it, and go on after its last whole batch."""
        with _writing(path):
            file = _lock(path, FileIO(path, "r+"))
        try:
            with _writing(path), read_log(path) as reader:
                if is_compressed(start := file.read(64)):
                    raise InputError(f"{path}: the log is compressed. Unpack it to go on with it.")
                if starts_array(start):
                    raise InputError(
                        f"{path}: it is a JSON array. Split it with `jq -c .[]` to go on with it."
                    )
                restore(reader)
                writer = cls(path, file, reader.seq, reader.checksum)
                writer._durable = durable
                writer._cut_after(reader.size)
        except BaseException:
            file.close()
            raise
        return writer

    def append(
        self, events: Sequence[Event], cause: int | None = None, at: datetime | None = None
    ) -> list[Record]:
        """Write an input, which `cause` brought about, and what follows from it, in one write."""
        time = (at or datetime.now(UTC)).isoformat(timespec="milliseconds").replace("+00:00", "Z")
        first, last = self.seq + 1, self.seq + len(events)
        checksum, data, records = self._checksum, bytearray(), []
        for seq, event in enumerate(events, first):
            record = Record(seq, seq, time, event, cause if seq == first else first)
            body = encode_body(seq, type(event).__name__, time, record.cause, to_fields(event), seq == last)
            end, checksum = seal(body, checksum)
            data += body
            data += end
            records.append(record)
            if len(body) + len(end) > MAX_LINE_BYTES or is_too_large(len(data), len(records)):
                problem = f"what follows from {type(events[0]).__name__} is too large to log"
                raise LogWriteError(f"{self.path}: {problem}: {LINE_LIMIT}, and {BATCH_LIMIT}")
        with self._or_stop():
            self._check_in_place()
            _write_all(self._file, data)
        self.seq, self._checksum = last, checksum
        return records

    def sync(self) -> None:
        if self._durable:
            with self._or_stop():
                _flush_to_disk(self._file.fileno())

    @property
    def closed(self) -> bool:
        return self._file.closed

    def close(self) -> None:
        self._file.close()

    @contextmanager
    def _or_stop(self) -> Iterator[None]:
        """After a failure the end of the file is unknown, so nothing more may be added to it."""
        if self._file.closed:
            raise LogWriteError(f"{self.path}: the log is closed")
        try:
            with _writing(self.path):
                yield
        except LogWriteError:
            self._file.close()
            raise

    def _check_in_place(self) -> None:
        """Writing on would succeed, into a file that nobody can open or at the wrong place in it."""
        try:
            found = os.stat(self._location)
        except (FileNotFoundError, NotADirectoryError):
            change = "deleted or moved"
        else:
            if not os.path.samestat(found, os.fstat(self._file.fileno())):
                change = "replaced"
            elif found.st_size != self._file.tell():
                change = "changed"
            else:
                return
        raise LogWriteError(f"{self.path}: another program has {change} the log, so the session has stopped")

    def _cut_after(self, size: int) -> None:
        self._file.seek(size)
        if (tail := self._file.readall()).strip():
            self.torn_tail = self._keep_aside(tail)
        self._file.truncate(size)
        self._file.seek(max(size - 1, 0))
        if self._file.read(1) not in (b"\n", b""):
            _write_all(self._file, b"\n")
        self.sync()

    def _keep_aside(self, tail: bytes) -> Path:
        names = (self.path.with_name(f"{self.path.name}.torn-{number}") for number in count(1))
        aside = next(name for name in names if not os.path.lexists(name))
        with FileIO(aside, "x", opener=open_private) as file:
            _write_all(file, tail)
            _flush_to_disk(file.fileno())
        _sync_folder(aside.parent)
        return aside


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise LogWriteError(f"{path}: cannot write the log: {error.strerror or error}") from None


def _lock(path: Path, file: FileIO) -> FileIO:
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        file.close()
        raise LogWriteError(f"{path}: another session is writing this log") from None
    return file


def _write_all(file: FileIO, data: bytes | bytearray) -> None:
    rest = memoryview(data)
    while rest:
        rest = rest[os.write(file.fileno(), rest) :]


def _sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        _flush_to_disk(descriptor)
    finally:
        os.close(descriptor)


def _flush_to_disk(descriptor: int) -> None:
    """On macOS, `fsync` leaves the data in the drive's cache."""
    if (command := getattr(fcntl, "F_FULLFSYNC", None)) is not None:
        try:
            fcntl.fcntl(descriptor, command)
            return
        except OSError as error:
            # Some file systems lack it. Any other error means that the data may be lost.
            if error.errno not in (errno.ENOTSUP, errno.EOPNOTSUPP, errno.EINVAL, errno.ENOTTY):
                raise
    os.fsync(descriptor)

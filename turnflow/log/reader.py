"""Reads one of our logs batch by batch, and verifies every line on the way."""

import math
from codecs import BOM_UTF8
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from os import PathLike
from typing import Any

import orjson
from attrs import frozen

from turnflow.errors import InputError, LogDamagedError
from turnflow.lifecycle.events import Record
from turnflow.log.blocks import TOO_LONG, Unreadable, read_blocks
from turnflow.log.codec import UnknownNameError, from_fields
from turnflow.log.line import (
    BATCH_LIMIT,
    FIRST_CHECKSUM,
    FORMAT_VERSION,
    LINE_LIMIT,
    SUM_LENGTH,
    encode_body,
    is_too_large,
    seal,
)


@frozen
class TornTail:
    """An incomplete batch at the end. None of its effects had started."""

    line: int
    size: int


def is_log_line(row: Any) -> bool:
    """Whether a parsed line has our envelope."""
    return isinstance(row, dict) and "seq" in row and "sum" in row


class LogReader:
    """Iterating raises LogDamagedError at the first line that was changed, removed or moved."""

    def __init__(self, path: str | PathLike[str], lines: Iterable[bytes]) -> None:
        """`lines` are split at LF alone and keep it, as those of a binary file do."""
        self.path = path
        self.lines = iter(lines)
        self.has_ended = False
        # Where the last whole batch ends, which is where a writer goes on:
        self.seq = 0
        self.checksum = FIRST_CHECKSUM
        self.size = 0
        self.line = 0
        self.torn_tail: TornTail | None = None
        self.resaved_line: int | None = None
        """The first line whose content is intact but whose bytes are not those that we wrote."""

    def __iter__(self) -> Iterator[Record]:
        for batch in self.batches():
            yield from batch

    def __getstate__(self) -> dict[str, Any]:
        """A snapshot holds where it stands. Whoever resumes it gives it a path and the lines from there."""
        return vars(self) | {"path": "", "lines": None}

    def batches(self, enough: float = math.inf) -> Iterator[list[Record]]:
        """It pauses once the whole batches come to `enough` bytes, and another call goes on from there."""
        batch: list[Record] = []
        seq, checksum, size = self.seq + 1, self.checksum, self.size
        self.has_ended = True
        for number, line in enumerate(self.lines, self.line + 1):
            size += len(line)
            try:
                row = orjson.loads(line if number > 1 else line.removeprefix(BOM_UTF8))
                pop = row.pop
                stated, kind, time, cause = pop("seq"), pop("type"), pop("time"), pop("cause")
                stated_sum, last = pop("sum"), pop("last", False)
            except orjson.JSONDecodeError as error:
                if line is TOO_LONG:
                    raise InputError(f"{self.path}:{number}: the log is too large: {LINE_LIMIT}") from None
                if isinstance(line, Unreadable):
                    raise self._damage(number, line.decode()) from None
                if not line.removeprefix(BOM_UTF8).strip():
                    self.resaved_line = self.resaved_line or number
                    continue
                if not _is_torn(line, seq):
                    raise self._damage(number, f"the line is not JSON ({error.msg})") from None
                self.torn_tail = TornTail(batch[0].line if batch else number, size - self.size)
                return
            except (KeyError, AttributeError, TypeError):
                raise self._damage(number, "the line lacks part of its envelope") from None
            if stated != seq:
                problem = f"event {seq} should come here, not {stated}: a line was removed, moved or changed"
                raise self._damage(number, problem)
            previous = checksum
            end, checksum = seal(line[:-SUM_LENGTH], previous)
            if not line.endswith(end):
                # An editor or `jq` may have saved the line with other spacing or key order.
                checksum = _checksum_of((stated, kind, time, cause, row, last is True), previous)
                if stated_sum != f"{checksum:08x}" or type(last) is not bool:
                    raise self._damage(number, "the line does not match its checksum, so it was changed")
                self.resaved_line = self.resaved_line or number
            if seq == 1 and row.get("format") not in range(1, FORMAT_VERSION + 1):
                raise InputError(f"{self.path}: log format {row.get('format')} needs a newer turnflow")
            if batch and is_too_large(size - self.size, len(batch) + 1):
                raise InputError(f"{self.path}:{batch[0].line}: the log is too large: {BATCH_LIMIT}")
            try:
                batch.append(Record(seq, number, time, from_fields(kind, row), cause))
            except UnknownNameError as error:
                problem = f"the log needs a newer turnflow, as this one does not know {error}"
                raise InputError(f"{self.path}:{number}: {problem}") from None
            except ValueError as error:
                raise self._damage(number, str(error)) from None
            if last:
                self.seq, self.checksum, self.size, self.line = seq, checksum, size, number
                yield batch
                if size >= enough:
                    self.has_ended = False
                    return
                batch = []
            seq += 1
        if batch:
            self.torn_tail = TornTail(batch[0].line, size - self.size)

    def _damage(self, line: int, problem: str) -> LogDamagedError:
        return LogDamagedError(self.path, line, problem)


@contextmanager
def read_log(path: str | PathLike[str]) -> Iterator[LogReader]:
    with open(path, "rb") as file:
        yield LogReader(path, chain.from_iterable(read_blocks(file)))


def _checksum_of(content: tuple[Any, ...], previous: int) -> int:
    """That of a line as we would have written it; -1 if we could not have."""
    try:
        return seal(encode_body(*content), previous)[1]
    except orjson.JSONEncodeError:
        return -1


def _is_torn(line: bytes, seq: int) -> bool:
    """A crash leaves the start of a line, or zeros. A whole line whose line feed was changed is damage."""
    if b"\n" in line or b"\r" in line or (seq == 1 and not b'{"seq":1,'.startswith(line[:9].rstrip(b"\0"))):
        return False
    try:
        return not is_log_line(orjson.loads(line[:-1]))
    except orjson.JSONDecodeError:
        return True

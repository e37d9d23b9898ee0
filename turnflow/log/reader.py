"""Reads one of our logs batch by batch, and verifies every line on the way."""

from codecs import BOM_UTF8
from collections.abc import Iterable, Iterator
from os import PathLike
from typing import Any

import orjson
from attrs import frozen

from turnflow.errors import InputError, LogDamagedError
from turnflow.lifecycle.events import Record
from turnflow.log.codec import from_fields
from turnflow.log.line import FIRST_CHECKSUM, FORMAT_VERSION, SUM_LENGTH, encode_body, seal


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
        self._lines = lines
        # Where the last whole batch ends, which is where a writer goes on:
        self.seq = 0
        self.checksum = FIRST_CHECKSUM
        self.size = 0
        self.torn_tail: TornTail | None = None
        self.resaved_line: int | None = None
        """The first line whose content is intact but whose bytes are not those that we wrote."""

    def __iter__(self) -> Iterator[Record]:
        for batch in self.batches():
            yield from batch

    def batches(self) -> Iterator[list[Record]]:
        batch: list[Record] = []
        seq, checksum, size, number = 0, FIRST_CHECKSUM, 0, 0
        for number, line in enumerate(self._lines, 1):
            size += len(line)
            try:
                row = orjson.loads(line.removeprefix(BOM_UTF8) if number == 1 else line)
            except orjson.JSONDecodeError as error:
                if not line.removeprefix(BOM_UTF8).strip():
                    self.resaved_line = self.resaved_line or number
                    continue
                if _is_torn(line, seq + 1):
                    self.torn_tail = TornTail(batch[0].line if batch else number, size - self.size)
                    return
                raise LogDamagedError(self.path, number, f"the line is not JSON ({error.msg})") from None
            seq += 1
            record, last, checksum = self._verify(number, line, row, seq, checksum)
            batch.append(record)
            if last:
                self.seq, self.checksum, self.size = seq, checksum, size
                yield batch
                batch = []
        if batch:
            self.torn_tail = TornTail(batch[0].line, size - self.size)

    def _verify(
        self, number: int, line: bytes, row: Any, seq: int, previous: int
    ) -> tuple[Record, bool, int]:
        try:
            stated, kind, time, cause = row.pop("seq"), row.pop("type"), row.pop("time"), row.pop("cause")
            stated_sum, last = row.pop("sum"), row.pop("last", None)
        except (KeyError, AttributeError, TypeError):
            raise LogDamagedError(self.path, number, "the line lacks part of its envelope") from None
        if stated != seq:
            problem = f"event {seq} should come here, not {stated}: a line was removed, moved or changed"
            raise LogDamagedError(self.path, number, problem)
        end, checksum = seal(line[:-SUM_LENGTH], previous)
        if not line.endswith(end):
            checksum = self._verify_content(
                number, previous, stated_sum, (stated, kind, time, cause, row), last
            )
        if seq == 1 and row.get("format") != FORMAT_VERSION:
            raise InputError(f"{self.path}: log format {row.get('format')} needs a newer turnflow")
        try:
            event = from_fields(kind, row)
        except ValueError as error:
            raise LogDamagedError(self.path, number, str(error)) from None
        return Record(seq, number, time, event, cause), last is True, checksum

    def _verify_content(
        self, number: int, previous: int, stated: Any, content: tuple[Any, ...], last: Any
    ) -> int:
        """An editor or `jq` may have saved the line with other spacing or key order."""
        try:
            _, checksum = seal(encode_body(*content, last=last is True), previous)  # type: ignore[misc]
        except orjson.JSONEncodeError:
            checksum = -1
        if stated != f"{checksum:08x}" or last not in (None, True):
            raise LogDamagedError(
                self.path, number, "the line does not match its checksum, so it was changed"
            )
        self.resaved_line = self.resaved_line or number
        return checksum


def _is_torn(line: bytes, seq: int) -> bool:
    """A crash leaves the start of a line, or zeros. A whole line whose line feed was changed is damage."""
    if line.endswith(b"\n") or (seq == 1 and not b'{"seq":1,'.startswith(line[:9].rstrip(b"\0"))):
        return False
    try:
        return not is_log_line(orjson.loads(line[:-1]))
    except orjson.JSONDecodeError:
        return True

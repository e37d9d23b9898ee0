"""What the readers of other programs' files share: the way from lines to checked events."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from orjson import JSONDecodeError, loads

from turnflow.errors import IllegalMoveError
from turnflow.lifecycle.events import Gap, Record
from turnflow.lifecycle.evolve import evolve
from turnflow.lifecycle.state import State
from turnflow.log.blocks import TOO_LONG
from turnflow.sources.bulk import thinned
from turnflow.sources.narrator import Narrator
from turnflow.sources.problems import Problems
from turnflow.sources.rows import Row, salvage

SKIM_ABOVE_BYTES = 2048
"""A shorter line is parsed faster than it is skimmed."""
_MAX_UNKNOWN_TYPES = 200
_MAX_TYPE_LENGTH = 80
_UNPARSED: Row = {}


class Reader(ABC):
    def __init__(self, problems: Problems, unknown_types: Counter[str], *, detail: bool) -> None:
        self.detail = detail
        self.problems = problems
        self.narrator = Narrator()
        self.damaged = False
        """A line has been lost."""
        self._unknown_types = unknown_types

    @abstractmethod
    def skim(self, line: bytes) -> Row | None:
        """All that matters of a long line, if its two ends tell that. Otherwise it is parsed."""

    @abstractmethod
    def take(self, row: Row) -> None:
        """A row of the wrong shape may raise whatever its use raises."""

    @abstractmethod
    def finish(self) -> None:
        """The file has ended."""

    def lose_line(self) -> None:
        self.damaged = True

    def count_unknown(self, kind: Any) -> None:
        name = str(kind)[:_MAX_TYPE_LENGTH]
        is_listed = name in self._unknown_types or len(self._unknown_types) < _MAX_UNKNOWN_TYPES
        self._unknown_types[name if is_listed else "(others)"] += 1

    def read(self, blocks: Iterable[list[bytes]], state: State) -> Iterator[Iterator[Record]]:
        """The records of each block in turn. `state` is as of the last record yielded.

        Each stage goes through a whole block, which is faster than taking each line through them all.
        """
        for lines in blocks:
            yield _evolved(self._take_all(lines, self._parse_all(lines)), state)
        self.finish()
        yield _evolved(self.narrator.ready, state)

    def _parse_all(self, lines: list[bytes]) -> list[Any]:
        if not self.detail:
            lines[0] = thinned(lines[0])
        rows, skim = [], self.skim
        for line in lines:
            try:
                rows.append((len(line) > SKIM_ABOVE_BYTES and skim(line)) or loads(line))
            except JSONDecodeError:
                rows.append(_UNPARSED)
        return rows

    def _take_all(self, lines: list[bytes], rows: list[Any]) -> list[Record]:
        narrator, take = self.narrator, self.take
        ready, unsettled, first = narrator.ready, narrator.unsettled, narrator.line + 1
        records: list[Record] = []
        for narrator.line, row in enumerate(rows, first):
            narrator.row = row
            try:
                if row is _UNPARSED:
                    self._take_damaged(lines[narrator.line - first])
                else:
                    take(row)
            except _WRONG_SHAPE:
                self._refuse_row()
            if ready and not unsettled:
                records += ready
                ready.clear()
        return records

    def _take_damaged(self, line: bytes) -> None:
        rows, problem = salvage(line)
        if problem:
            self.problems.add(self.narrator.line, problem)
        if problem and not rows:
            self.narrator.row = {}
            self.lose_line()
            self.narrator.gap("long_line" if line is TOO_LONG else "damaged_line")
        for self.narrator.row in rows:
            try:
                self.take(self.narrator.row)
            except _WRONG_SHAPE:
                self._refuse_row()

    def _refuse_row(self) -> None:
        self.problems.add(self.narrator.line, "the record lacks the fields of its type and was passed over")
        self.narrator.row = {}
        self.lose_line()
        self.narrator.gap("damaged_line")


def _evolved(records: list[Record], state: State) -> Iterator[Record]:
    for record in records:
        try:
            evolve(state, record.event)
        except IllegalMoveError:
            gap = Gap(code="out_of_order")
            evolve(state, gap)
            yield Record(record.line, record.line, record.time, gap)
            try:
                evolve(state, record.event)
            except IllegalMoveError:
                continue
        yield record


_WRONG_SHAPE = (AttributeError, LookupError, RecursionError, TypeError, ValueError)

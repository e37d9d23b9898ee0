"""What the readers of other programs' files share: the way from lines to checked events."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

from orjson import JSONDecodeError, loads

from turnflow.errors import IllegalMoveError
from turnflow.lifecycle.events import Record
from turnflow.lifecycle.evolve import evolve
from turnflow.lifecycle.state import State
from turnflow.log.blocks import TOO_LONG
from turnflow.sources.bulk import thinned
from turnflow.sources.emitter import LOOK_AHEAD, EventEmitter
from turnflow.sources.moves import force_move
from turnflow.sources.problems import Problems
from turnflow.sources.rows import MalformedRowError, Row, salvage

_MAX_UNKNOWN_TYPES = 200
_MAX_TYPE_LENGTH = 80
_UNPARSED: Row = {}


class Reader(ABC):
    def __init__(self, problems: Problems, unknown_types: Counter[str], *, keeps_whole_texts: bool) -> None:
        self._keeps_whole_texts = keeps_whole_texts
        self.problems = problems
        self.emitter = EventEmitter()
        self.damaged = False
        """A line has been lost."""
        self.is_following = False
        """Someone waits for each record, so none should be held back longer than it must."""
        self.has_hook_runs = False
        """The runs that the recorder kept will be joined to its records."""
        self._unknown_types = unknown_types

    @abstractmethod
    def take(self, row: Row) -> None:
        """Raises MalformedRowError for a row of the wrong shape."""

    @abstractmethod
    def finish(self) -> None:
        """The file has ended."""

    def lose_line(self) -> None:
        self.damaged = True

    def release(self, records: list[Record]) -> list[Record]:
        """The records that can be passed on, now that these have been emitted."""
        return records

    def count_unknown(self, kind: Any) -> None:
        name = str(kind)[:_MAX_TYPE_LENGTH]
        is_listed = name in self._unknown_types or len(self._unknown_types) < _MAX_UNKNOWN_TYPES
        self._unknown_types[name if is_listed else "(others)"] += 1

    def read(
        self, lines: list[bytes] | None, state: State, amend: Callable[[list[Record]], list[Record]] = list
    ) -> Iterator[Record]:
        """The records of a block, or with None those at the end. `state` is as of the last one yielded.

        Each stage goes through a whole block, which is faster than taking each line through them all.
        """
        if lines is not None:
            return self._applied(amend(self.release(self._take_all(lines, self._parse_all(lines)))), state)
        self.finish()
        return self._applied(amend(self.release(self.emitter.ready)), state)

    def _parse_all(self, lines: list[bytes]) -> list[Any]:
        if not self._keeps_whole_texts:
            lines[0] = thinned(lines[0])
        rows = []
        for line in lines:
            try:
                rows.append(loads(line))
            except JSONDecodeError:
                rows.append(_UNPARSED)
        return rows

    def _take_all(self, lines: list[bytes], rows: list[Any]) -> list[Record]:
        emitter, take = self.emitter, self.take
        ready, unsettled, first = emitter.ready, emitter.unsettled, emitter.line + 1
        records: list[Record] = []
        for emitter.line, row in enumerate(rows, first):
            emitter.row = row
            try:
                if row is _UNPARSED:
                    self._take_damaged(lines[emitter.line - first])
                elif type(row) is dict:
                    take(row)
                else:
                    raise MalformedRowError("it is no object")
            except MalformedRowError as error:
                self._refuse_row(error)
            if len(ready) > LOOK_AHEAD:
                emitter.settle()
            if ready and not unsettled:
                records += ready
                ready.clear()
        return records

    def _take_damaged(self, line: bytes) -> None:
        rows, problem = salvage(line)
        if problem:
            self.problems.add(self.emitter.line, problem)
        if problem and not rows:
            self.emitter.row = {}
            self.lose_line()
            self.emitter.gap("long_line" if line is TOO_LONG else "damaged_line")
        for self.emitter.row in rows:
            try:
                self.take(self.emitter.row)
            except MalformedRowError as error:
                self._refuse_row(error)

    def _refuse_row(self, error: MalformedRowError) -> None:
        self.problems.add(
            self.emitter.line, f"the record lacks the fields of its type ({error}) and was passed over"
        )
        self.emitter.row = {}
        self.lose_line()
        self.emitter.gap("damaged_line")

    def _applied(self, records: list[Record], state: State) -> Iterator[Record]:
        for record in records:
            try:
                evolve(state, record.event)
            except IllegalMoveError as error:
                self.problems.add(record.line, f"the record is out of order: {error}")
                events = force_move(state, record.event)
                yield from (
                    record if each is record.event else Record(record.seq, record.line, record.time, each)
                    for each in events
                )
            else:
                yield record

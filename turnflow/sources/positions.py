"""Turns the `seq` by which one event names another into a line of the file."""

from array import array
from bisect import bisect_right

from turnflow.lifecycle.events import Record


class LineIndex:
    """The two differ only in one of our logs that was saved again with blank lines."""

    def __init__(self) -> None:
        self._seqs = array("q", [0])
        self._shifts = array("q", [0])

    def note(self, record: Record) -> None:
        """Each record whose line is not its `seq` must be noted."""
        if (shift := record.line - record.seq) != self._shifts[-1]:
            self._seqs.append(record.seq)
            self._shifts.append(shift)

    def line_of(self, seq: int) -> int:
        return seq + self._shifts[bisect_right(self._seqs, seq) - 1]

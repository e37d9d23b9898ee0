"""The marks of one file for one view: when they still hold, where to put one, and which to jump to."""

import os
from collections.abc import Callable
from itertools import takewhile
from typing import TYPE_CHECKING, Any, Generic, Self, TypeVar

from xxhash import xxh3_128

from turnflow.sources.session import SessionFile
from turnflow.stamps import stamp_of

if TYPE_CHECKING:
    from turnflow.sources.index.store import CacheEntry

SMALLEST_FILE = 4 * 2**20
"""A smaller one is read in less time than its marks would take."""
SPACING = 32
"""Two marks lie this many times a snapshot's size apart. That bounds their cost in time and room."""
LAST_SPACING = 4
"""That of the last mark, which is the one that is used most."""
_SAMPLES = 64
_SAMPLE_BYTES = 2**14

Fold = TypeVar("Fold")
Label = TypeVar("Label")

_Mark = tuple[int, Any, list[str], int]
"""Its offset in the file, its label, the names of its snapshot's parts, and the snapshot's size."""


class SessionIndex(Generic[Fold, Label]):
    """Between two parts of the file, call `mark` and then `jump`. Close it before the file.

    A `Fold` is all that a view has made of the records so far. A `Label` tells the view whether it can do
    without the records that lead up to a mark. With no `view`, or a file that cannot be resumed, the index
    does nothing.
    """

    def __init__(self, file: SessionFile, view: object, *, last_only: bool = False, density: int = 1) -> None:
        """Readings with an equal `view` must come to equal folds. With `last_only`, one mark is kept.

        A view that is slow to read the way from a mark can ask for `density` times as many.
        """
        self._density = density
        self._file = file
        self._last_only = last_only
        self._marks: list[_Mark] = []
        self._entry: CacheEntry | None = None
        self._has_changed = False
        self._is_writable = True
        found = file.plain_stat
        if view and found and found.st_size >= SMALLEST_FILE:
            self._entry = _entry_of(file, view)
        if found and self._entry:
            samples, side_files = self._samples(found.st_size), dict(file.side_files)
            self._version = stamp_of(found), found.st_ino, found.st_size, samples, side_files
            version, marks = self._entry.load_table() or (None, [])
            if version and self._only_grew_since(found, *version):
                self._marks = marks
            self._has_changed = version is not None and version != self._version
        self._stored = {name for mark in self._marks for name in mark[2]}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.save()

    @property
    def last_label(self) -> Label | None:
        return self._marks[-1][1] if self._marks else None

    def jump(self, can_pass: Callable[[Label], bool]) -> Fold | None:
        """Moves the file on over all the marks that can be passed, if any, and returns the fold there."""
        offset = self._file.offset
        if self._entry is None or offset is None or not self._marks or self._marks[-1][0] <= offset:
            return None
        ahead = (mark for mark in self._marks if mark[0] > offset)
        passed = list(takewhile(lambda mark: can_pass(mark[1]), ahead))
        if not passed:
            return None
        snapshot = self._entry.load_snapshot(passed[-1][2])
        if snapshot is None:
            self._marks, self._stored, self._has_changed = [], set(), True
            # Marks that began in the middle of the file would have labels with a hole in them.
            self._is_writable = offset == 0
            return None
        progress, fold = snapshot
        self._file.resume(passed[-1][0], progress)
        return fold  # type: ignore[no-any-return]

    def mark(self, fold: Fold, label: Callable[[], Label]) -> None:
        """Puts a mark here if one is due. Only then is `label` called, before the fold is saved."""
        offset, file = self._file.offset, self._file
        if self._entry is None or not offset or not self._is_writable:
            return
        last, _, _, size = self._marks[-1] if self._marks else (0, None, None, 1)
        if file.is_in_last_block:
            is_due = offset - last >= size * LAST_SPACING
        else:
            is_due = (offset - last) * self._density >= size * SPACING and not self._last_only
        if is_due:
            try:
                mark = offset, label(), *self._entry.save_snapshot((file.progress, fold), self._stored)
            except Exception:  # The disk may be full, or a value nested too deep to be saved.
                self._is_writable = False
            else:
                self._marks, self._has_changed = [mark] if self._last_only else [*self._marks, mark], True

    def save(self) -> None:
        if self._entry and self._has_changed:
            parts = (name for mark in self._marks for name in mark[2])
            self._entry.save_table((self._version, self._marks), parts)
            self._has_changed = False

    def _only_grew_since(
        self, now: os.stat_result, stamp: object, inode: int, size: int, samples: str, side_files: object
    ) -> bool:
        if side_files != self._file.side_files or None in self._file.side_files.values():
            return False
        if stamp and (stamp, inode, size, samples, side_files) == self._version:
            return True
        return inode == now.st_ino and size < now.st_size and samples == self._samples(size)

    def _samples(self, size: int) -> str:
        """A digest of pieces from all over the file's first `size` bytes, the first and the last included."""
        digest, length = xxh3_128(), min(_SAMPLE_BYTES, size)
        for start in sorted({(size - length) * number // _SAMPLES for number in range(_SAMPLES + 1)}):
            digest.update(self._file.bytes_at(start, length))
        return digest.hexdigest()


def _entry_of(file: SessionFile, view: object) -> "CacheEntry | None":
    from turnflow.sources.index.store import CacheEntry, cache_root

    root = cache_root()
    return CacheEntry(root, file.path, (view, file.way_of_reading)) if root else None

"""Reads a file or a pipe that another program is still writing."""

import io
import os
import select
from pathlib import Path
from typing import Any

from turnflow.errors import InputError
from turnflow.log.blocks import Follow

_TAIL_BYTES = 4096
_PIECE_BYTES = 2**20
_PIPE_WAIT_SECONDS = 0.02


class FileRewrittenError(InputError):
    """A followed file no longer holds what has been read from it."""


class FollowedFile(io.RawIOBase):
    """It goes on in a file that takes its place, if that begins with all that has been read."""

    def __init__(self, path: Path, file: io.FileIO) -> None:
        self.name = path
        self._location = path.absolute()
        self._file = file
        self._size = 0
        self._tail = b""

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._size

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._file.seek(self._size)
        self._size = self._file.seek(offset, whence)
        start = self._file.seek(max(self._size - _TAIL_BYTES, 0))
        self._tail = self._file.read(self._size - start)
        return self._size

    def close(self) -> None:
        self._file.close()
        super().close()

    def readinto(self, buffer: Any) -> int:
        # One read takes the last known bytes along with the new ones, so no rewrite can fall between them.
        self._file.seek(self._size - len(self._tail))
        data = self._file.read(len(self._tail) + len(buffer))
        if not data.startswith(self._tail):
            raise self._rewritten("rewritten")
        new = data[len(self._tail) :]
        if not new and self._is_replaced():
            self._change_over()
            return self.readinto(buffer)
        buffer[: len(new)] = new
        self._size += len(new)
        self._tail = data[-_TAIL_BYTES:]
        return len(new)

    def _is_replaced(self) -> bool:
        """A file that was only moved, as when Codex archives it, is still the session's."""
        ours = os.fstat(self._file.fileno())
        try:
            return not os.path.samestat(ours, self._location.stat())
        except FileNotFoundError:
            if ours.st_nlink:
                return False
            raise InputError(f"{self.name}: the file was deleted while it was being followed") from None

    def _change_over(self) -> None:
        with self._file as old:
            self._file = io.FileIO(self._location)
            old.seek(0)
            for start in range(0, self._size, _PIECE_BYTES):
                size = min(self._size - start, _PIECE_BYTES)
                if self._file.read(size) != old.read(size):
                    raise self._rewritten("replaced")

    def _rewritten(self, change: str) -> FileRewrittenError:
        return FileRewrittenError(
            f"{self.name}: the file was {change} while it was being followed, and no longer holds what "
            "was read. Run the command again to follow what it holds now."
        )


class FollowedPipe(io.RawIOBase):
    """It calls `follow` while the pipe is silent, and ends when the writer closes it."""

    def __init__(self, file: io.FileIO, follow: Follow) -> None:
        self.name = file.name
        self._file = file
        self._follow = follow
        self._is_given_up = False

    def readable(self) -> bool:
        return True

    def close(self) -> None:
        self._file.close()
        super().close()

    def readinto(self, buffer: Any) -> int:
        while not self._is_given_up:
            # Windows cannot ask a pipe whether it has data, so there the read waits.
            if os.name != "posix" or select.select([self._file], [], [], _PIPE_WAIT_SECONDS)[0]:
                return self._file.readinto(buffer) or 0
            self._is_given_up = not self._follow()
        return 0

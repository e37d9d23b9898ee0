"""A file's lines, split at LF alone, in bounded memory. The file may be compressed, or still growing."""

import io
from collections.abc import Callable, Iterator
from functools import partial
from typing import IO, Any

from turnflow.errors import InputError

MAX_LINE_BYTES = 256 * 2**20
_PIECE_BYTES = 4 * 2**20
BLOCK_BYTES = 2**20
ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
_ZSTD_FEED_BYTES = 256  # which can unpack to 8 MiB

Follow = Callable[[], bool]


class Unreadable(bytes):
    """Stands in for a line that could not be had. Its text says why."""


TOO_LONG = Unreadable(b"the line is longer than 256 MiB and was passed over")
_BROKEN = Unreadable(b"the compressed data is damaged or cut short, so nothing can be read from here on")


def is_compressed(start: bytes) -> bool:
    return start.startswith(ZSTD_MAGIC)


def read_blocks(file: io.BufferedReader, follow: Follow | None = None) -> Iterator[list[bytes]]:
    """Lines with their LF, as many at a time as are at hand. A very long line comes alone.

    At the end of the file, reading goes on for as long as `follow` returns True.
    """
    try:
        stream = file
        if is_compressed(file.peek(len(ZSTD_MAGIC))):
            stream, follow = io.BufferedReader(_Unpacked(file)), None
        read = partial(stream.readline, _PIECE_BYTES)
        begun = b""
        while (lines := io.BytesIO(stream.read1(BLOCK_BYTES)).readlines()) or begun or (follow and follow()):
            if begun:
                lines[:1] = [begun + b"".join(lines[:1])]
            begun = lines.pop() if lines and not lines[-1].endswith(b"\n") else b""
            if lines:
                yield lines
            elif begun:  # The line is longer than a block, or the file ends in it.
                lines, ended = _complete(begun + read(), read, follow)
                begun = b""
                if lines:
                    yield lines
                if ended:
                    return
    except EOFError:
        yield [_BROKEN]
    except OSError as error:
        raise InputError(f"{file.name}: cannot be read: {error.strerror}") from None


def _complete(piece: bytes, read: Callable[[], bytes], follow: Follow | None) -> tuple[list[bytes], bool]:
    """The line that `piece` begins, and whether the file ends with it."""
    if piece.endswith(b"\n"):
        return [piece], False
    from tempfile import SpooledTemporaryFile

    # A long line waits on disk until it is known to be within the limit.
    with SpooledTemporaryFile(2 * _PIECE_BYTES) as spool:
        size = 0
        while piece or (follow and follow()):
            size += len(piece)
            if size <= MAX_LINE_BYTES + len(b"\r\n"):
                spool.write(piece)
            if piece.endswith(b"\n"):
                break
            piece = read()
        if follow and not piece:
            return [], True  # half-written, which is no damage
        if size > spool.tell():
            return [TOO_LONG], not piece
        spool.seek(0)
        return [spool.read()], not piece


class _Unpacked(io.RawIOBase):
    """Raises EOFError at a broken frame. The library's own stream takes a cut frame for a clean end."""

    def __init__(self, file: IO[bytes]) -> None:
        import zstandard

        self._file = file
        self._error = zstandard.ZstdError
        self._new_frame = zstandard.ZstdDecompressor().decompressobj
        self._frame = self._new_frame()
        self._unpacked = io.BytesIO()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while not (size := self._unpacked.readinto(buffer)):
            packed = self._frame.unused_data or self._file.read(_ZSTD_FEED_BYTES)
            if self._frame.eof:
                if not packed:
                    break
                self._frame = self._new_frame()
            elif not packed:
                raise EOFError
            try:
                self._unpacked = io.BytesIO(self._frame.decompress(packed))
            except self._error:
                raise EOFError from None
        return size

"""A file's lines, split at LF alone, in bounded memory. The file may be compressed, or still growing."""

import io
from collections.abc import Callable, Iterator
from functools import partial

from turnflow.errors import InputError
from turnflow.log.arrays import BrokenArrayError, array_blocks, starts_array
from turnflow.log.packing import unpacked

MAX_LINE_BYTES = 256 * 2**20
_PIECE_BYTES = 4 * 2**20
BLOCK_BYTES = 2**17
"""The rows of a larger block no longer fit the processor's cache."""

Follow = Callable[[], bool]


class Unreadable(bytes):
    """Stands in for a line that could not be had. Its text says why."""


TOO_LONG = Unreadable(b"the line is longer than 256 MiB and was passed over")
_BROKEN = Unreadable(b"the compressed data is damaged or cut short, so nothing can be read from here on")


def read_blocks(
    file: io.BufferedReader, follow: Follow | None = None, *, or_array: bool = False, is_plain: bool = False
) -> Iterator[list[bytes]]:
    """Lines with their LF, as many at a time as are at hand. A very long line comes alone.

    At the end of the file, reading goes on for as long as `follow` returns True. With `or_array`, a file
    that is one JSON array gives a line for each element. A file that `is_plain` is read from any line on.
    """
    try:
        while follow and not file.peek(1):  # Its first bytes tell what form the file has.
            if not follow():
                return
        stream = file if is_plain else unpacked(file)
        if or_array and not is_plain and starts_array(stream.peek(1)):
            yield from array_blocks(stream, BLOCK_BYTES, MAX_LINE_BYTES)
        else:
            yield from _line_blocks(stream, follow if stream is file else None)
    except BrokenArrayError as error:
        yield [Unreadable(f"{error}, so nothing can be read from here on".encode())]
    except EOFError:
        yield [_BROKEN]
    except OSError as error:
        raise InputError(f"{file.name}: cannot be read: {error.strerror}") from None


def _line_blocks(stream: io.BufferedReader, follow: Follow | None) -> Iterator[list[bytes]]:
    read = partial(stream.readline, _PIECE_BYTES)
    begun = b""

    def read_block() -> bytes:
        """In a file on disk a block depends only on where it starts, so a reading can be resumed exactly."""
        return stream.read(BLOCK_BYTES - len(begun)) if stream.seekable() else stream.read1(BLOCK_BYTES)

    while (lines := io.BytesIO(read_block()).readlines()) or begun or (follow and follow()):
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

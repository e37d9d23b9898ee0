"""Unpacks a file that zstd or gzip has compressed, in bounded memory."""

import io
import zlib
from collections.abc import Callable
from functools import partial
from typing import IO, Any

_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
_GZIP_MAGIC = b"\x1f\x8b"
# Either amount unpacks to 8 MiB at most.
_ZSTD_FEED_BYTES = 256
_GZIP_FEED_BYTES = 8192


def is_compressed(start: bytes) -> bool:
    return start.startswith((_ZSTD_MAGIC, _GZIP_MAGIC))


def unpacked(file: io.BufferedReader) -> io.BufferedReader:
    """The file itself, unless it is compressed. Reading raises EOFError at a broken frame."""
    start = file.peek(len(_ZSTD_MAGIC))
    if start.startswith(_GZIP_MAGIC):
        new_member = partial(zlib.decompressobj, wbits=16 + zlib.MAX_WBITS)
        return io.BufferedReader(_Frames(file, new_member, zlib.error, _GZIP_FEED_BYTES))
    if start.startswith(_ZSTD_MAGIC):
        import zstandard

        new_frame = zstandard.ZstdDecompressor().decompressobj
        return io.BufferedReader(_Frames(file, new_frame, zstandard.ZstdError, _ZSTD_FEED_BYTES))
    return file


class _Frames(io.RawIOBase):
    """The stream that `zstandard` offers takes a cut frame for a clean end, and this one does not."""

    def __init__(
        self, file: IO[bytes], new_frame: Callable[[], Any], error: type[Exception], feed_bytes: int
    ) -> None:
        self._read = partial(file.read, feed_bytes)
        self._error = error
        self._new_frame = new_frame
        self._frame = new_frame()
        self._unpacked = io.BytesIO()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while not (size := self._unpacked.readinto(buffer)):
            packed = self._frame.unused_data or self._read()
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

"""One line of the log: an envelope, the event's fields, and the checksum of all before it."""

import zlib

import orjson

from turnflow.log.codec import Json

FORMAT_VERSION = 1
FIRST_CHECKSUM = 0
_SUM = b',"sum":"%08x"}\n'
SUM_LENGTH = len(_SUM % 0)


def encode_body(seq: int, kind: str, time: str | None, cause: int | None, fields: Json, last: bool) -> bytes:
    """A line up to its checksum. The same content always gives the same bytes."""
    envelope = orjson.dumps({"seq": seq, "type": kind, "time": time, "cause": cause})
    rest = b"," + orjson.dumps(fields, option=orjson.OPT_SORT_KEYS)[1:-1] if fields else b""
    return b"%b%b%b" % (envelope[:-1], rest, b',"last":true' if last else b"")


def seal(body: bytes, previous: int) -> tuple[bytes, int]:
    """The end of the line, and the checksum that the next line chains to."""
    checksum = zlib.crc32(body, previous)
    return _SUM % checksum, checksum

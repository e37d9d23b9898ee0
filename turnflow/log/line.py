"""One line of the log: an envelope, the event's fields, and the checksum of all before it."""

import zlib

import orjson

from turnflow.log.blocks import MAX_LINE_BYTES
from turnflow.log.codec import Json

FORMAT_VERSION = 2
"""A log of an earlier format is one of this format too."""
# The writer and the reader share these limits, so that whatever is written can be read.
MAX_BATCH_BYTES = 512 * 2**20
MAX_BATCH_EVENTS = 250_000
LINE_LIMIT = f"a line is at most {MAX_LINE_BYTES // 2**20} MiB"
BATCH_LIMIT = f"a batch is at most {MAX_BATCH_BYTES // 2**20} MiB and {MAX_BATCH_EVENTS:,} events"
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


def is_too_large(batch_bytes: int, batch_events: int) -> bool:
    return batch_bytes > MAX_BATCH_BYTES or batch_events > MAX_BATCH_EVENTS

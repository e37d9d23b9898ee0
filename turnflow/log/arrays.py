"""The elements of a JSON array, each as a line, without holding the array."""

import codecs
import io
import re
from collections.abc import Iterator

_START = re.compile(rb"(?:\xef\xbb\xbf)?\s*\[\s*(?:[{\]]|\Z)")
# Arrays may follow one another, as when the output of several runs is appended to one file.
_BETWEEN_ELEMENTS = re.compile(r"[\s,\[\]\ufeff]*")
_LONGEST_TOKEN = len(r"\ud83d\ude00")
_LINE_ENDS_TO_SPACES = bytes.maketrans(b"\r\n", b"  ")


class BrokenArrayError(Exception):
    """The array cannot be read any further. The text says why."""


def starts_array(start: bytes) -> bool:
    return _START.match(start) is not None


def array_blocks(stream: io.BufferedReader, block_bytes: int, max_bytes: int) -> Iterator[list[bytes]]:
    """The elements as they are spelt, since a log's checksums depend on that, and a block at a time."""
    decode = codecs.getincrementaldecoder("utf-8")("surrogateescape").decode
    text, is_closed = "", False
    while True:
        # An element that is not whole is parsed again, so each try gets twice as much.
        piece = stream.read(min(len(text), max_bytes + 1 - len(text))) if len(text) > block_bytes else None
        piece = piece or stream.read1(block_bytes)
        text += decode(piece, not piece)
        lines, end, is_damaged = _whole_elements(text)
        if lines:
            yield lines
        passed, text = text[:end].rstrip(), text[end:]
        is_closed = passed.endswith("]") if passed else is_closed
        if len(text) > max_bytes:
            raise BrokenArrayError(f"the array has an element over {max_bytes // 2**20} MiB")
        if is_damaged or (not piece and (text or not is_closed)):
            raise BrokenArrayError("the JSON array is damaged or cut short")
        if not piece:
            return


def _whole_elements(text: str) -> tuple[list[bytes], int, bool]:
    """Those that `text` starts with, where the rest begins, and whether no further text could mend that."""
    import json

    # Only the end of each element is wanted, so no object or number is built.
    skip = json.JSONDecoder(strict=False, object_pairs_hook=len, parse_int=len, parse_float=len).raw_decode
    lines: list[bytes] = []
    start = 0
    while (start := _after_separators(text, start)) < len(text):
        try:
            _, end = skip(text, start)
        except json.JSONDecodeError as error:
            is_cut = error.msg.startswith("Unterminated") or error.pos >= len(text) - _LONGEST_TOKEN
            return lines, start, not is_cut
        except RecursionError:
            return lines, start, True
        element = text[start:end].encode(errors="surrogateescape")
        lines.append(element.translate(_LINE_ENDS_TO_SPACES) + b"\n")
        start = end
    return lines, start, False


def _after_separators(text: str, start: int) -> int:
    found = _BETWEEN_ELEMENTS.match(text, start)
    return found.end() if found else start

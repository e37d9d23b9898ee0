"""Cuts the middle out of a huge line's longest strings, as parsing takes three times a line's size."""

import re

HUGE_BYTES = 32 * 2**20
_KEPT_AT_EACH_END = 2**19
_STRING = rb'"[^"\\]*+(?:\\.[^"\\]*+)*+"?'
# Where nothing is open: after six plain characters, or at the start of a UTF-8 sequence or of an escape.
_SAFE_PLACE = rb"[ -\[\]-~]{6}|(?=[\xc2-\xf4])|[^\\](?=\\(?!u[dD][c-fC-F]))"


def thinned(line: bytes) -> bytes:
    if len(line) <= HUGE_BYTES:
        return line

    def thin(string: re.Match[bytes]) -> bytes:
        start, end = string.span()
        if end - start > 4 * _KEPT_AT_EACH_END:
            head = safe_place(line, start + _KEPT_AT_EACH_END, start + 2 * _KEPT_AT_EACH_END)
            tail = safe_place(line, end - _KEPT_AT_EACH_END, end - 1)
            if head and tail:
                return line[start : head.end()] + "…".encode() + line[tail.end() : end]
        return string[0]

    safe_place = re.compile(_SAFE_PLACE).search
    return re.sub(_STRING, thin, line)

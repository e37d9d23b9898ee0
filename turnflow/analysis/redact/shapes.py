"""Stand-ins that still differ only in a number where their texts did.

`why` takes such calls for repeats. This shows where a text's lines and numbers are, so it is used only for a
file whose runaways would otherwise be lost.
"""

import re
from collections.abc import Iterator

from turnflow.analysis.redact.placeholders import Placeholders, as_wide_as
from turnflow.analysis.why import masks

_DIGITS = re.compile(r"[0-9]+")
_VARYING = re.compile(
    f"(?:{masks.STAMP})(?P<stamp>)|{masks.DURATION}(?P<duration>)"
    f"|{masks.NUMBER}(?P<number>)|{_DIGITS.pattern}(?P<digits>)|\n(?P<line>)",
    re.ASCII,
)
_SHORTEST_TIME = len("00:00:00")


class ShapedPlaceholders(Placeholders):
    def text(self, text: str) -> str:
        if text.isdecimal() or not _VARYING.search(text):
            return super().text(text)
        # The numbers in a call that writes a file are its work, so they must not come to look free.
        numbers_are_free = not re.search(masks.WRITES_A_FILE, text)
        return "\n".join(self._line(*line, numbers_are_free) for line in _lines_of(text))

    def _line(self, fixed: list[str], varying: list[re.Match[str]], numbers_are_free: bool) -> str:
        skeleton = "\0".join(fixed)
        letters, context = self.letters(skeleton, sum(map(len, fixed))), self.noise(skeleton, 8).hex()
        stands_apart = [
            found.lastgroup != "digits" and (numbers_are_free or found.lastgroup != "number")
            for found in varying
        ]
        pieces, used = [], 0
        for index, part in enumerate(fixed):
            stand_in, used = letters[used : used + len(part)], used + len(part)
            if part and part[0].isascii() and index and stands_apart[index - 1]:
                stand_in = " " + stand_in[1:]
            if part and index < len(varying) and stands_apart[index]:
                stand_in = stand_in[:-1] + " "
            pieces.append(as_wide_as(part, stand_in))
            if index < len(varying):
                pieces.append(self._varying(varying[index], f"{context} {index}"))
        return "".join(pieces)

    def _varying(self, found: re.Match[str], context: str) -> str:
        if found.lastgroup != "stamp":
            return _DIGITS.sub(lambda digits: self.digits(digits[0], f"{context} {digits.start()}"), found[0])
        # A stamp may hold any text, so another kind of stamp takes its place: a time, or a short id.
        size = len(found[0].encode())
        digits = "".join(str(byte % 10) for byte in self.noise(f"{context} {found[0]}", size))
        return f"{digits[:2]}:{digits[3:5]}:{digits[6:]}" if size >= _SHORTEST_TIME else f"a{digits[1:]}"


def _lines_of(text: str) -> Iterator[tuple[list[str], list[re.Match[str]]]]:
    """Each line's fixed parts, and what varies between them."""
    fixed: list[str] = []
    varying: list[re.Match[str]] = []
    end = 0
    for found in _VARYING.finditer(text):
        fixed.append(text[end : found.start()])
        end = found.end()
        if found.lastgroup == "line":
            yield fixed, varying
            fixed, varying = [], []
        else:
            varying.append(found)
    yield [*fixed, text[end:]], varying

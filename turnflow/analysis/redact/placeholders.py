"""Stand-ins for texts and numbers, drawn with a secret key that is never stored.

A text is replaced whole and not word by word, since a cipher of words yields to counting them.
"""

import os
import re
from functools import lru_cache
from hashlib import shake_128
from itertools import count
from string import ascii_letters, digits

_KEY_BYTES = 32
# These spell no word, no hexadecimal id and no unit of time, so that no reader finds a meaning in them.
_LETTERS = "gjklpqrtvwxz"
_SURELY_UNIQUE = 12
"""Two longer stand-ins are all but never equal by chance."""
_PLAIN_TRIES, _MOST_TRIES = 8, 256
_LONGEST_PERMUTED = 8
"""Longer numbers are drawn, which is quicker."""
_ROUNDS = 8
_REMEMBERED_NUMBERS = 4096
_NUMERAL = re.compile(r"([0-9]+)(\.?)([0-9]*)")
# Added to an ASCII character, each gives a character of 1, 2, 3 or 4 bytes.
_WIDENINGS = [{code: code + shift for code in range(128)} for shift in (0, 0x100, 0xFEE0, 0x1D3B9)]


def _spelling(alphabet: str) -> bytes:
    """A table that turns any byte into a character of the alphabet."""
    return (alphabet.encode() * 256)[:256]


_AS_LETTERS, _AS_ANY_LETTERS = _spelling(_LETTERS), _spelling(ascii_letters)
_AS_DIGITS = _spelling(digits)


class Placeholders:
    """Equal texts get equal stand-ins, of as many characters and bytes. Other texts get other ones."""

    def __init__(self) -> None:
        self._key = os.urandom(_KEY_BYTES)
        self._short: dict[tuple[str, int], str] = {}
        self._taken: set[str] = set()
        self.digits = lru_cache(_REMEMBERED_NUMBERS)(self._digits)

    def text(self, text: str) -> str:
        if numeral := _NUMERAL.fullmatch(text):
            return self._numeral(numeral)
        return as_wide_as(text, self.letters(text, len(text)))

    def number(self, number: int | float) -> int | float:
        numeral = _NUMERAL.fullmatch(repr(abs(number)))
        hidden = type(number)(self._numeral(numeral)) if numeral else 0.0
        # JSON readers take no larger integer.
        return hidden % 2**63 if number >= 0 else -(hidden % 2**63)

    def letters(self, seed: str, length: int) -> str:
        if length > _SURELY_UNIQUE:
            return self.noise(seed, length).translate(_AS_LETTERS).decode()
        if (known := self._short.get((seed, length))) is not None:
            return known
        for tries in count():
            spelling = _AS_LETTERS if tries < _PLAIN_TRIES else _AS_ANY_LETTERS
            drawn = self.noise(f"{tries} {seed}", length).translate(spelling).decode()
            if drawn not in self._taken or tries == _MOST_TRIES:
                break
        self._short[seed, length] = drawn
        self._taken.add(drawn)
        return drawn

    def _digits(self, number: str, context: str = "") -> str:
        """A secret permutation of the numbers of this length, and another one in each context."""
        if len(number) == 1:
            weights = self.noise(f"order {context}", 40)
            return str(sorted(range(10), key=lambda digit: weights[digit::10])[int(number)])
        hidden = self._permuted(number, context)
        while hidden[0] == "0" != number[0]:
            hidden = self._permuted(hidden, context)
        return hidden

    def noise(self, seed: str, size: int) -> bytes:
        return shake_128(self._key + seed.encode()).digest(size)

    def _numeral(self, numeral: re.Match[str]) -> str:
        point, hidden = len(numeral[1]), self.digits(numeral[1] + numeral[3])
        return hidden[:point] + numeral[2] + hidden[point:]

    def _permuted(self, number: str, context: str) -> str:
        if len(number) > _LONGEST_PERMUTED:
            return self.noise(f"{number} {context}", len(number)).translate(_AS_DIGITS).decode()
        # A Feistel network needs no table of the numbers that it has given out.
        left, right = number[: len(number) // 2], number[len(number) // 2 :]
        for turn in range(_ROUNDS):
            shift = int.from_bytes(self.noise(f"{turn} {len(number)} {right} {context}", 8))
            left, right = right, str((int(left) + shift) % 10 ** len(left)).zfill(len(left))
        return left + right


def as_wide_as(text: str, stand_in: str) -> str:
    """An ASCII stand-in of the text's length, with its first characters widened to make up the bytes."""
    if text.isascii():
        return stand_in
    extra = len(text.encode()) - len(text)
    width = -(-extra // len(text))
    whole, rest = divmod(extra, width)
    return (
        stand_in[:whole].translate(_WIDENINGS[width])
        + stand_in[whole : whole + 1].translate(_WIDENINGS[rest])
        + stand_in[whole + 1 :]
    )

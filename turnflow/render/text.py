"""Small pieces of terminal text. Whatever comes from a session, a hook or a config goes through `safe`."""

import os
import re
import sys
from bisect import bisect_left
from collections.abc import Iterable
from itertools import accumulate
from typing import Literal
from unicodedata import east_asian_width

Tone = Literal["strong", "faint", "good", "bad", "warn"]
_CODES: dict[Tone, str] = {"strong": "1", "faint": "2", "good": "32", "bad": "31", "warn": "33"}
# Control characters, line separators, the marks that reorder text, and lone surrogates.
_UNSAFE = "[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]"


def safe(text: object) -> str:
    """One line that a terminal shows and does not obey."""
    # Line breaks and tabs are by far the most common, and replacing them first spares most texts the search.
    line = str(text).replace("\n", "\\n").replace("\t", "\\t")
    if line.isprintable():
        return line
    return re.sub(_UNSAFE, lambda found: found[0].encode("unicode_escape").decode(), line)


def clip(text: str, width: int = 100) -> str:
    """`safe`, and at most about `width` characters."""
    return safe(text) if len(text) <= width else safe(text[: width - 1]) + "…"


def terminal_columns() -> int | None:
    """None for a pipe, which takes lines of any length."""
    if not sys.stdout.isatty():
        return None
    import shutil

    return shutil.get_terminal_size().columns


def fit(line: str, columns: int | None) -> str:
    """A safe line without colour, cut to at most `columns` cells of a terminal."""
    if columns is None or (line.isascii() and len(line) <= columns):
        return line
    head = line[: max(columns, 0) + 1]
    ends = list(accumulate(2 if east_asian_width(character) in "WF" else 1 for character in head))
    return line if ends[-1:] <= [columns] else line[: bisect_left(ends, columns)] + "…"


def plural(count: int, noun: str, nouns: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else nouns or noun + 's'}"


def paint(text: str, tone: Tone | None) -> str:
    """Colour, if stdout is a terminal that wants it."""
    if (
        tone is None
        or not sys.stdout.isatty()
        or os.environ.get("NO_COLOR")
        or os.environ.get("TERM") == "dumb"
    ):
        return text
    return f"\x1b[{_CODES[tone]}m{text}\x1b[0m"


def wrapped(text: str, indent: str = "  ") -> list[str]:
    """Prose, broken between words on a terminal. A pipe gets one line, for grep."""
    if (columns := terminal_columns()) is None:
        return [indent + text]
    import textwrap

    width = max(columns - len(indent), 40)
    lines = textwrap.wrap(text, width, break_long_words=False, break_on_hyphens=False)
    return [indent + line for line in lines]


def labelled(rows: Iterable[tuple[str, str]], indent: str = "  ") -> list[str]:
    """Rows of a label and a value, with the values aligned."""
    rows = list(rows)
    width = max((len(label) for label, _ in rows), default=0)
    return [f"{indent}{paint(label.ljust(width), 'faint')}  {value}" for label, value in rows]

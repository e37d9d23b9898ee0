"""Gives the lines of `why` a structure, so that the page says what the terminal says."""

import re
from itertools import groupby
from typing import Literal, NamedTuple

from turnflow.analysis.why import Explanation
from turnflow.render.why import render_why

_COLOUR = re.compile(r"\x1b\[\d+m")
_LABELLED = re.compile(r"  (\S.*?)? {2,}(\S.*)")
_COST_TABLE = re.compile(r"  cause +steps\b")
Form = Literal["facts", "prose", "command"]


class AnswerPart(NamedTuple):
    form: Form
    rows: list[tuple[str, str]]
    """Labels and values. Only facts have labels."""


class Answer(NamedTuple):
    headline: str
    blocks: list[AnswerPart]


def answer_for(explanation: Explanation, turn: int | None) -> Answer:
    headline, *lines = (_COLOUR.sub("", line) for line in render_why(explanation, turn))
    blocks = []
    for filled, group in groupby(lines, key=bool):
        paragraph = list(group)
        # The chart takes the place of the table.
        if filled and not _COST_TABLE.match(paragraph[0]):
            for form, parts in groupby(map(_parse, paragraph), key=lambda part: part[0]):
                blocks.append(AnswerPart(form, [(label, value) for _, label, value in parts]))
    return Answer(headline, blocks)


def _parse(line: str) -> tuple[Form, str, str]:
    if found := _LABELLED.fullmatch(line):
        return "facts", found[1] or "", found[2]
    return "command" if line.startswith(" ") else "prose", "", line.strip()

"""Gives the lines of `why` a structure, so that the page says what the terminal says."""

import re
from collections.abc import Container, Iterable, Iterator
from itertools import groupby
from typing import Literal, NamedTuple

from turnflow.analysis.why import ExplainedTurn, Explanation
from turnflow.render.why import render_turn, render_why
from turnflow.render.why.session import session_lines

_COLOUR = re.compile(r"\x1b\[\d+m")
_LABELLED = re.compile(r"  (\S.*?)? {2,}(\S.*)")
_COST_TABLE = re.compile(r"  cause +steps\b")
_CITATION = re.compile(r"\b(lines? (\d+)(?: to \d+)?)")
_CITING = ("where", "turns", "ended", "gap", "failures", "cache")
"""Under these labels no text of the session's own can be taken for a citation."""
_SHOWN_BESIDE_A_TURN = ("file", "turn", "parent", "fork of", "subagent")
Form = Literal["facts", "prose", "command"]


class AnswerPart(NamedTuple):
    form: Form
    rows: list[tuple[str, str]]
    """Labels and values. Only facts have labels."""


class Answer(NamedTuple):
    headline: str
    blocks: list[AnswerPart]


def answer_for(explanation: Explanation, turn: int | None) -> Answer:
    """Without the lines on subagents and the closing lines on the session, of which the page says more."""
    lines, closing = render_why(explanation, turn), session_lines(explanation)
    return _structured(lines[: -len(closing)] if lines[-len(closing) :] == closing else lines, ("subagent",))


def facts_of_turn(explanation: Explanation, turn: ExplainedTurn) -> list[AnswerPart]:
    return _structured(render_turn(explanation, turn), _SHOWN_BESIDE_A_TURN).blocks


def cited(label: str, value: str) -> list[tuple[str, int | None]]:
    """The value in pieces, each with the line that it cites."""
    first, *rest = _CITATION.split(value) if label in _CITING else [value]
    pieces: list[tuple[str, int | None]] = [(first, None)]
    for words, line, after in zip(rest[::3], rest[1::3], rest[2::3], strict=True):
        pieces += [(words, int(line)), (after, None)]
    return pieces


def _structured(text: list[str], left_out: Container[str]) -> Answer:
    headline, *lines = (_COLOUR.sub("", line) for line in text)
    blocks = []
    for filled, group in groupby(lines, key=bool):
        paragraph = list(group)
        # The chart takes the place of the table.
        if filled and not _COST_TABLE.match(paragraph[0]):
            for form, parts in groupby(map(_parse, paragraph), key=lambda part: part[0]):
                rows = _without(left_out, ((label, value) for _, label, value in parts))
                blocks.append(AnswerPart(form, list(rows)))
    return Answer(headline, blocks)


def _parse(line: str) -> tuple[Form, str, str]:
    if found := _LABELLED.fullmatch(line):
        return "facts", found[1] or "", found[2]
    return "command" if line.startswith(" ") else "prose", "", line.strip()


def _without(labels: Container[str], rows: Iterable[tuple[str, str]]) -> Iterator[tuple[str, str]]:
    """A row without a label goes on with the row before it."""
    is_kept = True
    for label, value in rows:
        is_kept = label not in labels if label else is_kept
        if is_kept:
            yield label, value

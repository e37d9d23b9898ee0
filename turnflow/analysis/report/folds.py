"""Finds the stretches of a timeline that say the same again and again.

A loop keeps its first and last round in view, so that one sees how it began and how it ended.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from turnflow.analysis.report.marks import Mark, Section, Tally

FEWEST_ROUNDS = 5
_LONGEST_PERIOD = 4
REPEAT = "repeat"
"""The trigger of a fold whose rounds merely make the very same calls, with the very same results."""


class Fold(NamedTuple):
    trigger: str
    agent: str | None
    """The main agent's fold holds all marks from the first to the last; a subagent's only its own."""
    first: Mark
    last: Mark
    rounds: int
    tally: Tally


def find_folds(section: Section) -> list[Fold]:
    # Compactions are part of any long turn, so they fold only when they ran away.
    triggers = ["goal", "stop_hook", *({"compaction"} & section.runaways)]
    by_agent: dict[str | None, list[Mark]] = {None: section.marks}
    for mark in section.marks:
        if mark.agent is not None:
            by_agent.setdefault(mark.agent, []).append(mark)
    folds = [fold for agent, marks in by_agent.items() for fold in _loops(marks, agent, triggers)]
    return sorted(folds, key=lambda fold: fold.first.id)


def _loops(marks: Sequence[Mark], agent: str | None, triggers: Sequence[str]) -> Iterator[Fold]:
    """Each kind of loop is sought in what the kinds before it have left in view."""
    if not triggers:
        yield from _repeats(marks, agent)
        return
    trigger, *others = triggers
    shown = 0
    for starts in _rounds(marks, agent, trigger):
        if len(starts) >= FEWEST_ROUNDS:
            inside = marks[starts[1] : starts[-1]]
            tally = Tally().add(inside)
            yield from _loops(marks[shown : starts[1]], agent, others)
            yield Fold(trigger, agent, inside[0], inside[-1], tally.rounds[agent, trigger], tally)
            shown = starts[-1]
    yield from _loops(marks[shown:], agent, others)


def _rounds(marks: Sequence[Mark], agent: str | None, trigger: str) -> Iterator[list[int]]:
    """Where the rounds of each loop start. The user's words end a loop, so no fold hides them."""
    starts: list[int] = []
    for place, mark in enumerate(marks):
        if mark.agent != agent:
            continue
        if mark.kind == "input":
            yield starts
            starts = []
        elif trigger in mark.triggers:
            starts.append(place)
    yield starts


def _repeats(marks: Sequence[Mark], agent: str | None) -> Iterator[Fold]:
    starts = [place for place, mark in enumerate(marks) if mark.kind == "step" and mark.agent == agent]
    shapes = [_shape(marks[start:end]) for start, end in pairwise(starts)]
    at = 0
    while at < len(shapes):
        for period in range(1, _LONGEST_PERIOD + 1):
            end = at + period
            while end < len(shapes) and shapes[end] == shapes[end - period]:
                end += 1
            if (rounds := (end - at) // period) >= FEWEST_ROUNDS:
                inside = marks[starts[at + period] : starts[at + period * (rounds - 1)]]
                yield Fold(REPEAT, agent, inside[0], inside[-1], rounds - 2, Tally().add(inside))
                at += period * rounds
                break
        else:
            at += 1


def _shape(marks: Sequence[Mark]) -> list[tuple[str, str, int, str]]:
    """A step and what followed it, apart from the model's words."""
    return [(m.kind, m.name, 0 if m.kind == "step" else m.fingerprint, m.status) for m in marks]

"""Folds a turn's replies into loops, and unfolds them again. Nothing is lost on the way."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

from attrs import asdict, evolve, fields_dict

from turnflow.analysis.rerun.recording import Progression, SavedReplies, SavedReply, SavedUsage, Series

_LONGEST_CYCLE = 8
_FEWEST_REWORDED_ROUNDS = 3


def folded(replies: Sequence[SavedReply]) -> Iterator[SavedReplies]:
    """Rounds are alike if they differ only in their lines, their tokens and the model's words."""
    shapes = list(map(_shape_of, replies))
    at = 0
    while at < len(replies):
        options = ((period, _rounds_from(shapes, at, period)) for period in range(1, _LONGEST_CYCLE + 1))
        period, rounds = max(options, key=lambda option: option[0] * option[1] * (option[1] > 1))
        places = [replies[at + place : at + period * rounds : period] for place in range(period)]
        if rounds < _FEWEST_REWORDED_ROUNDS and any(each[0].say != each[-1].say for each in places):
            period, rounds, places = 1, 1, [replies[at : at + 1]]
        cycle = tuple(map(_merged, places))
        only = asdict(cycle[0], recurse=False) if period == 1 else {"cycle": cycle}
        yield SavedReplies(**only, repeat=rounds)
        at += period * rounds


def unfolded(entries: Sequence[SavedReplies]) -> Iterator[tuple[SavedReply, int]]:
    """Each reply, with the number of its round from 0."""
    for entry in entries:
        for number in range(entry.repeat):
            yield from ((reply, number) for reply in entry.cycle or (entry,))


def term(series: Series, number: int) -> int:
    if isinstance(series, Progression):
        return series.first + series.plus * number
    return series if isinstance(series, int) else series[number]


def _shape_of(reply: SavedReply) -> SavedReply:
    return evolve(reply, line=0, usage=reply.usage and SavedUsage(), say=reply.say and "words")


def _rounds_from(shapes: Sequence[SavedReply], start: int, period: int) -> int:
    end = start + period
    while end < len(shapes) and shapes[end] == shapes[end - period]:
        end += 1
    return max((min(end, len(shapes)) - start) // period, 1)


def _merged(rounds: Sequence[SavedReply]) -> SavedReply:
    first = rounds[0]
    texts: tuple[Any, ...] = tuple(reply.say for reply in rounds)
    usage = first.usage and SavedUsage(
        **{
            name: _series([getattr(reply.usage, name) for reply in rounds])
            for name in fields_dict(SavedUsage)
        }
    )
    lines = _series([reply.line for reply in rounds])
    return evolve(first, line=lines, usage=usage, say=texts if len(set(texts)) > 1 else first.say)


def _series(numbers: Sequence[Any]) -> Series:
    gains = {later - earlier for earlier, later in pairwise(numbers)}
    if gains <= {0}:
        return int(numbers[0])
    return Progression(first=numbers[0], plus=gains.pop()) if len(gains) == 1 else tuple(numbers)

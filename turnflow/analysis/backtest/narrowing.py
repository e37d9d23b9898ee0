"""Finds the part of a long command that a change is about."""

import re
from collections.abc import Awaitable, Callable

LONG = 100
"""A command of up to this many characters is shown whole."""

_STATEMENT = re.compile(r"[^\s;&|](?:[^\n;&|]|(?<=[<>])&|&(?=>))*")
_WORD = re.compile(r"\S+")
_TERM = re.compile(r"--?\w[\w-]*|[\w./~-]*\w")
_CONTEXT = 30
_SHORTEST_MATCH = 4

Span = tuple[int, int]


async def objectionable_part(command: str, objects: Callable[[str], Awaitable[bool]]) -> Span | None:
    """A stretch that a hook objects to by itself, found by halving: first in statements, then in words."""
    if not await objects(command):
        return None
    span = await _narrowed(command, (0, len(command)), _STATEMENT, objects)
    if span[1] - span[0] <= LONG:
        return span
    start, end = await _narrowed(command, span, _WORD, objects)
    return max(span[0], start - _CONTEXT), min(span[1], end + _CONTEXT)


async def _narrowed(
    command: str, span: Span, unit: re.Pattern[str], objects: Callable[[str], Awaitable[bool]]
) -> Span:
    units, (start, end) = [found.span() for found in unit.finditer(command, *span)], span
    low, high = 0, len(units) - 1
    while low < high:
        if await objects(command[start : units[middle := (low + high) // 2][1]]):
            high, end = middle, units[middle][1]
        else:
            low = middle + 1
    low = 0
    while low < high:
        if await objects(command[units[middle := (low + high + 1) // 2][0] : end]):
            low, start = middle, units[middle][0]
        else:
            high = middle - 1
    return start, end


def named_part(command: str, reason: str) -> Span | None:
    """For a hook that cannot be asked: the statement that shares the most with its reason."""
    terms = set(_TERM.findall(reason.replace(command, "").lower()))

    def shared(statement: re.Match[str]) -> dict[str, int]:
        found = _TERM.finditer(command, *statement.span())
        return {term[0].lower(): term.start() for term in found if term[0].lower() in terms}

    best = max(_STATEMENT.finditer(command), key=lambda each: len("".join(shared(each))), default=None)
    if best is None or len("".join(places := shared(best))) < _SHORTEST_MATCH:
        return None
    is_short = len(best[0]) <= LONG
    return best.start() if is_short else max(
        best.start(), places[max(places, key=len)] - _CONTEXT
    ), best.end()


def marked(command: str, span: Span) -> str:
    """The part, with a mark where something is left out."""
    start, end = span
    return (
        "… " * bool(command[:start].strip()) + command[start:end].strip() + " …" * bool(command[end:].strip())
    )


def from_first_difference(one: str, other: str) -> tuple[str, str]:
    same = next(
        (at for at, pair in enumerate(zip(one, other, strict=False)) if pair[0] != pair[1]),
        min(len(one), len(other)),
    )
    start = same - _CONTEXT if same > LONG - _CONTEXT else 0
    return marked(one, (start, len(one))), marked(other, (start, len(other)))

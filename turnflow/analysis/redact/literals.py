"""Finds the parts of a text that a regular expression spells out, as opposed to those that it lets pass."""

import re
from functools import cache
from itertools import count

_QUANTIFIER = r"(?:(?:[*+?]|\{\d*,?\d*\})[+?]?)?"
_SYNTAX = rf"\(\?P<\w+>|\(\?P=\w+\)|\(\?[a-zA-Z]*[:)]|\(\?<?[=!]|\(\?>|[(|^$]|\){_QUANTIFIER}"
# A set is spelled out if it lists its characters one by one.
_LITERAL = r"\\[^a-zA-Z0-9]|\\[nt]|\[(?:\\[^a-zA-Z0-9]|[^\]\\^-])+\]|[^\\.\[()|^$*+?]"
_WILDCARD = rf"(?:\[(?:\\.|[^\]\\])+\]|\\.|\.){_QUANTIFIER}"
_COUNT = r"\\d\{1,\d+\}"


def literal_spans(pattern: str, text: str, start: int, *, with_counts: bool) -> list[tuple[int, int]]:
    """Where the literals of a pattern that matches at `start` lie, in order. They may overlap.

    Of a group that repeats, only the last round is found. `with_counts` takes a bounded run of digits for a
    literal too.
    """
    found = _capturing(pattern, with_counts).match(text, start)
    groups = [name for name in found.re.groupindex if name.startswith("_")] if found else []
    return sorted(found.span(name) for name in groups if found and found[name])


@cache
def _capturing(pattern: str, with_counts: bool) -> re.Pattern[str]:
    """The same pattern, with a group around each run of literals."""
    literal = f"(?:{_LITERAL}){_QUANTIFIER}" + (f"|{_COUNT}" if with_counts else "")
    # A reference to a group of literals is as literal as that group.
    references = {f"(?P={name})" for name in re.findall(rf"\(\?P<(\w+)>(?:{literal})+\)", pattern)}
    numbers = count()

    def captured(token: re.Match[str]) -> str:
        if token[0] == r"\b":  # The mark that ends a word must stay for the word to end there.
            return rf"\b(?=(?P<_{next(numbers)}>[ -/:-@]?))"
        return f"(?P<_{next(numbers)}>{token[0]})" if token["literal"] or token[0] in references else token[0]

    return re.compile(re.sub(f"{_SYNTAX}|(?P<literal>(?:{literal})+)|{_WILDCARD}", captured, pattern))

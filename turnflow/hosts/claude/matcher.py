"""Matchers: everything, a list of exact names, or an unanchored JavaScript regex."""

import re
from collections.abc import Callable
from functools import lru_cache

_NAME_LIST = re.compile(r"[A-Za-z0-9_|, -]+")


def listed_names(matcher: str) -> list[str] | None:
    """None if the matcher is a regex."""
    return [name.strip() for name in re.split("[|,]", matcher)] if _NAME_LIST.fullmatch(matcher) else None


@lru_cache(maxsize=4096)
def matches(matcher: str | None, names: tuple[str, ...]) -> bool:
    """Whether `matcher` selects one of `names`. An event without names ignores matchers."""
    if not names or matcher is None or matcher in ("", "*"):
        return True
    if (listed := listed_names(matcher)) is not None:
        return not set(filter(None, listed)).isdisjoint(names)
    find = _compile(matcher)
    return not isinstance(find, str) and any(find(name) is not None for name in names)


def matcher_problem(matcher: str) -> str | None:
    """Why the regex does not compile. It then matches nothing, and Claude Code warns nobody."""
    find = None if matcher in ("", "*") or listed_names(matcher) else _compile(matcher)
    return find if isinstance(find, str) else None


@lru_cache(maxsize=1024)
def _compile(pattern: str) -> Callable[[str], object] | str:
    from regress import Regex, RegressError

    try:
        return Regex(pattern).find
    except RegressError as error:
        return str(error)

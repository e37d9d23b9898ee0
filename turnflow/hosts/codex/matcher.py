"""Matchers: everything, a list of exact names, or an unanchored Rust regex."""

import re
from collections.abc import Callable
from functools import lru_cache

_NAME_LIST = re.compile(r"[A-Za-z0-9_|]+")


def is_name_list(matcher: str) -> bool:
    return _NAME_LIST.fullmatch(matcher) is not None


@lru_cache(maxsize=4096)
def matches(matcher: str | None, names: tuple[str, ...]) -> bool:
    """Whether `matcher` selects one of `names`. An event without names ignores matchers."""
    if not names or matcher is None or matcher in ("", "*"):
        return True
    if is_name_list(matcher):
        return not set(matcher.split("|")).isdisjoint(names)
    search = _compile(matcher)
    return not isinstance(search, str) and any(map(search, names))


def matcher_problem(matcher: str) -> str | None:
    """Why Codex cannot compile `matcher`, if it cannot."""
    if matcher in ("", "*") or is_name_list(matcher):
        return None
    search = _compile(matcher)
    return search if isinstance(search, str) else None


@lru_cache(maxsize=1024)
def _compile(pattern: str) -> Callable[[str], bool] | str:
    # pydantic-core carries the regex engine that Codex uses; Python's accepts other patterns.
    from pydantic_core import SchemaError, SchemaValidator, core_schema

    try:
        validator = SchemaValidator(core_schema.str_schema(pattern=pattern, regex_engine="rust-regex"))
    except SchemaError as error:
        return str(error).splitlines()[-1].strip().removeprefix("error: ")
    return validator.isinstance_python

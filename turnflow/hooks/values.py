"""Which values can pass unchanged from a model to its hooks, its tools and the log, all of which is JSON."""

import json
import math
from collections.abc import Callable
from typing import Any

MAX_NESTING = 127
"""Codex's JSON parser refuses deeper values."""


def nesting(value: object) -> int:
    """How many lists and objects lie inside one another in a JSON value. Counting stops past the limit."""
    depth = 0
    level: list[Any] = [value]
    while depth <= MAX_NESTING:
        # By id, as a list that holds itself twice would double the level each time.
        containers = {id(item): item for item in level if isinstance(item, dict | list | tuple)}
        if not containers:
            break
        depth += 1
        level = [
            child
            for item in containers.values()
            for child in (item.values() if isinstance(item, dict) else item)
        ]
    return depth


def inexact_part(value: object) -> str | None:
    """Names the first part of a value that our JSON would change or lose. It must not be nested too deep."""
    if isinstance(value, dict):
        odd_keys = (f"the key {key!r:.80}" for key in value if not isinstance(key, str))
        return next(odd_keys, None) or inexact_part([*value, *value.values()])
    if isinstance(value, list | tuple):
        return next(filter(None, map(inexact_part, value)), None)
    if isinstance(value, str):
        return None if value.isascii() or value == encodable(value) else "half of a surrogate pair"
    if isinstance(value, int):
        return None if -(2**63) <= value < 2**64 else "an integer of more than 64 bits"
    if isinstance(value, float):
        return None if math.isfinite(value) else f"the number {value}"
    return None if value is None else f"a value of type {type(value).__name__}"


def encodable(text: str) -> str:
    """`text` with U+FFFD for each lone surrogate, which UTF-8 cannot hold."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def parse_exactly(text: str) -> Any:
    """orjson would round a large integer in silence. Raises ValueError, or RecursionError."""
    return json.loads(text)


def map_texts(value: Any, change: Callable[[str], str]) -> Any:
    """A JSON value with each string and key changed."""
    if isinstance(value, dict):
        return {map_texts(key, change): map_texts(item, change) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [map_texts(item, change) for item in value]
    return change(value) if isinstance(value, str) else value


def count_tokens(text: str) -> int:
    """An estimate: one token for each four bytes."""
    return -(-(len(text) if text.isascii() else len(text.encode())) // 4)

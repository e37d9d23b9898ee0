"""The whole texts that an event carries, each under the name of its field."""

from collections.abc import Iterator
from typing import Any

import attrs
import orjson

from turnflow.lifecycle import events as e

# Ids link events to one another. Causes and a reply's raw calls repeat what other events say.
_NO_CONTENT = frozenset(
    {
        "agent",
        "call",
        "parent",
        "run",
        "group",
        "input",
        "request",
        "turn_id",
        "response_id",
        "causes",
        "calls",
    }
)


def contents_of(event: e.Event, *, texts_only: bool = False) -> Iterator[tuple[str, str]]:
    """A nested value is named by its path, as in `args.cmd`. Fields that have their default are left out."""
    for name, value in _fields(event):
        if name not in _NO_CONTENT or isinstance(value, e.Event):
            for path, leaf in _leaves(name, value):
                if isinstance(leaf, str):
                    yield path, leaf
                elif not texts_only:
                    yield path, orjson.dumps(leaf).decode()


def _fields(value: Any) -> Iterator[tuple[str, Any]]:
    for field in attrs.fields(type(value)):
        if (held := getattr(value, field.name)) != field.default and held is not None:
            yield field.name, held


def _leaves(path: str, value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, list | tuple) and value:
        for index, item in enumerate(value):
            yield from _leaves(f"{path}[{index}]", item)
    elif (isinstance(value, dict) and value) or attrs.has(type(value)):
        for name, item in value.items() if isinstance(value, dict) else _fields(value):
            yield from _leaves(f"{path}.{name}", item)
    else:
        yield path, value

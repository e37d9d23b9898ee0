"""Checks the values in a config file against the types that a host wants."""

import json
from collections.abc import Callable, Mapping
from math import isfinite
from typing import Any

from attrs import frozen

from turnflow.config.documents import Number, ShapeError
from turnflow.config.lines import Place

_MAY_BE_SECRET = ("env", "headers", "http_headers")


@frozen
class Kind:
    name: str
    accepts: Callable[[Any], bool]

    @property
    def or_null(self) -> "Kind":
        return Kind(self.name, lambda value: value is None or self.accepts(value))

    def __or__(self, other: "Kind") -> "Kind":
        return Kind(f"{self.name} or {other.name}", lambda value: self.accepts(value) or other.accepts(value))


def one_of(*words: str) -> Kind:
    return Kind(" or ".join(f'"{word}"' for word in words), lambda value: value in words)


TEXT = Kind("a string", lambda value: isinstance(value, str))
FLAG = Kind("true or false", lambda value: isinstance(value, bool))
COUNT = Kind("a whole number, 0 or more", lambda value: type(value) is int and 0 <= value < 2**63)
LIST = Kind("a list", lambda value: isinstance(value, list))
TABLE = Kind("an object", lambda value: isinstance(value, dict))
TEXTS = Kind("a list of strings", lambda value: LIST.accepts(value) and all(map(TEXT.accepts, value)))
# Not checked value by value, so that no message quotes a secret.
TEXT_TABLE = Kind(
    "an object of strings", lambda value: TABLE.accepts(value) and all(map(TEXT.accepts, value.values()))
)
NUMBER = Kind(
    "a number",
    lambda value: isinstance(value, int | float) and not isinstance(value, bool) and isfinite(value),
)
POSITIVE = Kind("a number above 0", lambda value: NUMBER.accepts(value) and value > 0)


def record(value: Any, place: Place, kinds: Mapping[str, Kind], *required: str) -> Mapping[str, Any]:
    """`fields`, as Codex reads them: an empty list is an empty record, and a repeated key is a fault."""
    if value == [] and not required:
        return {}
    for key in getattr(value, "repeated", ()):
        if key in kinds:
            raise ShapeError((*place, key), f'the key "{key}" is given twice', "Merge the two.")
    return fields(value, place, kinds, *required)


def fields(value: Any, place: Place, kinds: Mapping[str, Kind], *required: str) -> Mapping[str, Any]:
    """`value`, if it is an object whose fields are of their `kinds`. Other keys may hold anything."""
    table: Mapping[str, Any] = expect(value, place, TABLE)
    for key, kind in kinds.items():
        if key in table:
            expect(table[key], (*place, key), kind)
        elif key in required:
            raise ShapeError(place, f'{name_of(place)} has no "{key}"', f'Add "{key}": {kind.name}.')
    return table


def expect(value: Any, place: Place, kind: Kind) -> Any:
    if kind.accepts(value):
        return value
    found = next(
        (other.name for other in (TABLE, LIST) if other.accepts(value)),
        value.text if isinstance(value, Number) else json.dumps(value, default=str, ensure_ascii=False)[:60],
    )
    if place and place[-1] in _MAY_BE_SECRET and isinstance(value, str):
        found = TEXT.name
    raise ShapeError(place, f"{name_of(place)} is {found}", f"Make it {kind.name}.")


def name_of(place: Place) -> str:
    steps = (f"[{step}]" if isinstance(step, int) else f".{step}" for step in place)
    return "".join(steps).removeprefix(".") or "the whole file"

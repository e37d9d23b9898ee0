"""`define` and `frozen` for the modules that every command loads.

They make the same classes as those of `attrs`, which compiles `__eq__`, `__hash__` and `__repr__` anew for
each class. That is up to half of the time that a definition takes, so here all classes share one of each.
A class that is compared for every record is better off with `attrs` itself, whose `__eq__` is faster.
"""

from collections.abc import Callable
from functools import cache, partial
from operator import attrgetter
from reprlib import recursive_repr
from typing import TYPE_CHECKING, Any

import attrs

__all__ = ["define", "frozen"]


@cache
def _compared_values_of(kind: Any) -> Callable[[object], object]:
    return attrgetter("__class__", *(each.name for each in attrs.fields(kind) if each.eq))


def _equals(self: Any, other: Any) -> Any:
    if type(other) is not type(self):
        return NotImplemented
    values = _compared_values_of(self.__class__)
    return values(self) == values(other)


def _hash(self: Any) -> int:
    return hash(_compared_values_of(self.__class__)(self))


@recursive_repr()
def _repr(self: Any) -> str:
    shown = (f"{each.name}={getattr(self, each.name)!r}" for each in attrs.fields(type(self)) if each.repr)
    return f"{type(self).__name__}({', '.join(shown)})"


def _define(kind: Any = None, *, eq: bool = True, repr: bool = True, **options: Any) -> Any:
    if kind is None:
        return partial(_define, eq=eq, repr=repr, **options)
    made: Any = attrs.define(kind, eq=False, repr=False, **options)
    if eq and "__eq__" not in vars(kind):
        made.__eq__, made.__hash__ = _equals, _hash if options.get("frozen") else None
    if repr and "__repr__" not in vars(kind):
        made.__repr__ = _repr
    return made


if TYPE_CHECKING:
    from attrs import define, frozen
else:
    define, frozen = _define, partial(_define, frozen=True)

"""Pickles a state into bytes that are both its key and a copy from which to go on.

It knows no field of the core or of an invariant, so none can be forgotten. What never changes, such as an
event, is a leaf: it is pickled once, and all copies share it.
"""

import re
from collections import deque
from collections.abc import Callable, Iterable
from enum import Enum
from io import BytesIO
from operator import attrgetter
from pickle import Pickler, PicklingError, Unpickler
from sys import intern
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any, NamedTuple

import attrs

from turnflow.errors import InputError
from turnflow.lifecycle import events as e
from turnflow.lifecycle.host import Host
from turnflow.lifecycle.machines import Machines
from turnflow.lifecycle.points import HookPoint

_CONSTANTS = (Enum, type, FunctionType, BuiltinFunctionType, ModuleType, re.Pattern, Host, Machines)
_NEVER_CHANGED = (e.Record, HookPoint)


class _Leaf(NamedTuple):
    value: Any
    shape: bytes
    seqs: tuple[int, ...] = ()


class Snapshot(NamedTuple):
    skeleton: bytes
    leaves: list[_Leaf]

    @property
    def shape(self) -> bytes:
        """All but the values of its seqs."""
        return self.skeleton + b"".join([leaf.shape for leaf in self.leaves])

    @property
    def seqs(self) -> list[int]:
        return [seq for leaf in self.leaves for seq in leaf.seqs]


class _Lazy(dict[Any, Any]):
    def __init__(self, make: Callable[[Any], Any]) -> None:
        self._make = make

    def __missing__(self, key: Any) -> Any:
        return self.setdefault(key, self._make(key))


class Snapshots:
    """It gives pickle each object's stand-in: a leaf's index, a constant's negative number, or None."""

    def __init__(self, seq_type: type[int], constants: Iterable[object]) -> None:
        """The `constants` are the same objects in every copy, as are classes and functions."""
        self._known: dict[int, _Leaf] = {}
        """By identity, the leaves of the state in hand."""
        self._leaves: list[_Leaf] = []
        self._numbers: dict[int, int] = {}
        self._loaded = _Lazy(lambda text: text)
        self._openings: dict[bytes, bytes] = {}
        self._reducers: dict[type, Any] = {deque: _reduce_deque}
        stand_ins = _Lazy(self._stand_in_for)
        # Pickle tells equal strings apart by their identity.
        stand_ins |= {str: intern, seq_type: self._seq, dict: self._derived}
        stand_ins |= {type(each): self._constant for each in constants}
        stand_in = staticmethod(lambda value: (find := stand_ins[type(value)]) and find(value))
        self._pickler = type(
            "Taker", (Pickler,), {"persistent_id": stand_in, "dispatch_table": self._reducers}
        )
        self._unpickler = type("Restorer", (Unpickler,), {"persistent_load": self._loaded.__getitem__})

    def take(self, values: object, *, derived: Iterable[object] = ()) -> Snapshot:
        """The dicts in `derived` never change and follow from other values, so they are not looked into."""
        for value in derived:
            self._known[id(value)] = _Leaf(value, b"")
        try:
            return self._pickled(values)
        except (TypeError, PicklingError) as error:
            raise InputError(f"an invariant keeps a value that cannot be copied: {error}") from None

    def restorer(self, snapshot: Snapshot) -> Callable[[], Any]:
        """Each call of the result gives a new copy of the values, until the next restorer is made."""
        self._known = {id(leaf.value): leaf for leaf in snapshot.leaves}
        self._loaded.update(enumerate([leaf.value for leaf in snapshot.leaves]))
        return lambda: self._unpickler(BytesIO(snapshot.skeleton)).load()

    def _pickled(self, values: object) -> Snapshot:
        leaves: list[_Leaf] = []
        outer, self._leaves = self._leaves, leaves
        self._pickler(file := BytesIO(), protocol=4).dump(values)
        self._leaves = outer
        return Snapshot(file.getvalue(), leaves)

    def _stand_in_for(self, kind: Any) -> Callable[[Any], int] | None:
        if issubclass(kind, _CONSTANTS) or kind is object:
            return self._constant
        if not (attrs.has(kind) and kind.__module__.startswith("turnflow.")):
            return None
        fields = attrgetter("__class__", *(field.name for field in attrs.fields(kind)))
        if kind in _NEVER_CHANGED or attrs.inspect(kind).is_frozen:
            return lambda value: self._add(self._known.get(id(value)) or self._new_leaf(value, fields(value)))
        self._reducers[kind] = lambda value: (kind, fields(value)[1:])
        return None

    def _new_leaf(self, value: object, fields: object) -> _Leaf:
        inner = self._pickled(fields)
        shape = inner.shape
        if type(value) is e.SessionOpened:  # It is long, and every hook run refers to it.
            shape = self._openings.setdefault(shape, b"opening %d." % len(self._openings))
        leaf = self._known[id(value)] = _Leaf(value, shape, tuple(inner.seqs))
        return leaf

    def _add(self, leaf: _Leaf) -> int:
        self._leaves.append(leaf)
        return len(self._leaves) - 1

    def _seq(self, seq: int) -> int:
        return self._add(self._known.get(id(seq)) or _Leaf(seq, b"seq.", (int.__index__(seq),)))

    def _derived(self, table: object) -> int | None:
        return self._add(self._known[id(table)]) if id(table) in self._known else None

    def _constant(self, value: object) -> int:
        if (number := self._numbers.get(id(value))) is None:
            number = self._numbers[id(value)] = ~len(self._numbers)
            self._loaded[number] = value
        return number


def _reduce_deque(items: deque[Any]) -> tuple[type, tuple[Any, ...]]:
    """A deque's own way is much slower, and a state holds many that are empty."""
    return deque, (list(items), items.maxlen) if items or items.maxlen is not None else ()

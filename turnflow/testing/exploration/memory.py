"""Takes what the invariants remember out of a checker, and puts it back."""

from collections import deque
from typing import Any

from turnflow.errors import InputError
from turnflow.lifecycle.invariants import INVARIANTS, Checker, Invariant


class Memory:
    def __init__(self, checker: Checker) -> None:
        self._scene, self._all = checker.scene, checker.invariants
        # Those of our own that start without state never get any.
        self._keepers = [each for each in self._all if vars(each) or type(each) not in INVARIANTS]
        self._slots = [
            (each, name)
            for each in self._all
            for kind in type(each).__mro__
            for name, member in vars(kind).items()
            if kind is not Invariant and type(member) is type(Invariant.scene)
        ]
        self._in_classes = self._class_attributes()

    def get(self) -> list[Any]:
        scene = self._scene
        slots = [getattr(each, name, None) for each, name in self._slots]
        return [scene.opening, scene.turns, scene.runs, scene.let_go, *slots, *map(vars, self._keepers)]

    def put(self, values: list[Any]) -> None:
        scene = self._scene
        scene.opening, scene.turns, scene.runs, scene.let_go, *rest = values
        for (each, name), value in zip(self._slots, rest, strict=False):
            setattr(each, name, value)
        for each, fields in zip(self._keepers, rest[len(self._slots) :], strict=True):
            each.__dict__ = fields

    def check_classes(self) -> None:
        for name, value in self._class_attributes().items():
            if value != self._in_classes.get(name):
                raise InputError(f"{name} has changed, and all orders share it. Set it in __init__, on self.")

    def _class_attributes(self) -> dict[str, str]:
        return {
            f"{kind.__name__}.{name}": repr(value)
            for each in self._all
            for kind in type(each).__mro__
            for name, value in vars(kind).items()
            if isinstance(value, list | dict | set | deque | int) and not name.startswith("__")
        }

"""A stream states some facts of a turn only later, so its reader holds the records that they belong to."""

from abc import ABC
from collections import Counter
from typing import Any

from turnflow.lifecycle.events import Record
from turnflow.sources.emitter import LOOK_AHEAD
from turnflow.sources.problems import Problems
from turnflow.sources.reader import Reader


class HoldingReader(Reader, ABC):
    def __init__(self, problems: Problems, unknown_types: Counter[str], *, keeps_whole_texts: bool) -> None:
        super().__init__(problems, unknown_types, keeps_whole_texts=keeps_whole_texts)
        self._held: dict[int, Record] = {}
        """Records compare by value, so the keys are their identities."""
        self._waiting: list[Record] = []

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _held={id(record): record for record in state["_held"].values()})

    def hold(self, record: Record) -> None:
        """It and all after it wait until it is let go, or until too many wait."""
        self._held[id(record)] = record

    def is_held(self, record: Record) -> bool:
        """Whether it can still be changed."""
        return id(record) in self._held

    def let_go(self, record: Record) -> None:
        self._held.pop(id(record), None)

    def release(self, records: list[Record]) -> list[Record]:
        waiting = self._waiting + records
        for place, record in enumerate(waiting):
            if self.is_held(record) and len(waiting) - place <= LOOK_AHEAD and not self.is_following:
                self._waiting = waiting[place:]
                return waiting[:place]
            self.let_go(record)
        self._waiting = []
        return waiting

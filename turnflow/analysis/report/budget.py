"""Keeps a session of any size within fixed limits, as it streams by.

The longest texts give way first, and then the oldest. A subagent's own file gives way before the session's.
"""

import heapq
import sys
from collections import deque
from itertools import count
from typing import Self

import orjson
from attrs import define, frozen

from turnflow.analysis.report.marks import Mark, Section, Tally
from turnflow.analysis.report.texts import Text
from turnflow.analysis.why import ExplainedTurn

# What a text, a mark and a link weigh beyond their own characters.
_TEXT_BYTES = 30
_MARK_BYTES = 260
_LINK_BYTES = 40
_SPARED_PART = 5

_Rank = tuple[bool, bool, int]


@frozen(kw_only=True)
class Budget:
    """With these limits a page stays under 20 MB."""

    text_length: int = 4000
    """The characters that are left of a prompt, an output or a stdin whose middle has to be cut."""
    text_bytes: int = 10_000_000
    """Of all texts. Spared turns may keep a fifth as much again."""
    turn_marks: int = 10_000
    """A turn with more marks than this has its middle cut."""
    mark_bytes: int = 5_000_000
    turns: int = 1000
    """That are listed at all."""

    @classmethod
    def unlimited(cls) -> Self:
        most = sys.maxsize
        return cls(text_length=most, text_bytes=most, turn_marks=most, mark_bytes=most, turns=most)


@define
class _HeldText:
    mark: Mark
    place: int
    section: Section | None
    weight: int


class SizeLimiter:
    def __init__(self, budget: Budget) -> None:
        self.budget = budget
        self.section: Section | None = None
        self._file = 0
        self._order = count()
        self._head: list[Mark] = []
        self._cut: Mark | None = None
        self._tail: deque[Mark] = deque()
        self._own_texts: deque[_HeldText] = deque()
        self._subagents_texts: deque[_HeldText] = deque()
        self._text_bytes = self._spared_bytes = self._mark_bytes = 0
        # Heaps, with the next to give way on top.
        self._long_texts: list[tuple[int, int, _HeldText]] = []
        self._listed: list[tuple[_Rank, Section]] = []
        self._drawn: list[tuple[_Rank, Section, int]] = []

    def open_section(self, turn: ExplainedTurn) -> Section:
        """Marks that came before the first turn join it."""
        self._close_section()
        self.section = Section(turn, turn, self._file)
        return self.section

    def end_file(self) -> int:
        """Returns the number that its sections bear. The session's own file is the first, with 0."""
        if self.section and not self._file:
            self.section.spared = True
        self._close_section()
        self.section, self._head, self._cut, self._tail = None, [], None, deque()
        self._file += 1
        return self._file - 1

    def sections(self) -> list[Section]:
        return [section for _, section in sorted(self._listed, key=lambda entry: entry[0][-1])]

    def add(self, mark: Mark) -> None:
        half = self.budget.turn_marks // 2
        if len(self._head) < half:
            self._head.append(mark)
            return
        self._tail.append(mark)
        if len(self._tail) > half:
            gone = self._tail.popleft()
            cut = self._cut = self._cut or Mark(gone.id, "cut", None, gone.line, gone.time, end=gone.id)
            cut.left_out = (cut.left_out or Tally()).add([gone])
            cut.end_line, cut.end_time = gone.line, gone.time
            gone.texts = None

    def note(self, mark: Mark, text: Text) -> None:
        if mark.texts is None:
            return
        held = _HeldText(mark, len(mark.texts), self.section, _weigh_text(text))
        mark.texts.append(text)
        self._text_bytes += held.weight
        (self._subagents_texts if self._file else self._own_texts).append(held)
        if len(text.text or "") > self.budget.text_length:
            heapq.heappush(self._long_texts, (-held.weight, next(self._order), held))
        while self._text_bytes > self.budget.text_bytes:
            if self._long_texts:
                self._shorten(heapq.heappop(self._long_texts)[-1])
            else:
                self._drop((self._subagents_texts or self._own_texts).popleft())

    def _shorten(self, held: _HeldText) -> None:
        texts = held.mark.texts
        if self._release(held) or texts is None:
            return
        whole, half = texts[held.place].text or "", self.budget.text_length // 2
        cut = len(whole) - 2 * half
        ends = f"{whole[:half]}\n[… {cut:,} characters cut …]\n{whole[len(whole) - half :]}"
        text = texts[held.place] = texts[held.place]._replace(text=ends, cut=cut)
        held.weight = _weigh_text(text)
        self._text_bytes += held.weight

    def _drop(self, held: _HeldText) -> None:
        if held.weight and not self._release(held):
            held.mark.texts = None

    def _release(self, held: _HeldText) -> bool:
        """Takes a text off the budget. Returns whether the room for spared turns has taken it in."""
        weight, held.weight = held.weight, 0
        self._text_bytes -= weight
        has_room = self._spared_bytes + weight <= self.budget.text_bytes // _SPARED_PART
        is_spared = bool(has_room and held.mark.texts and held.section and held.section.spared)
        self._spared_bytes += weight * is_spared
        return is_spared

    def _close_section(self) -> None:
        section = self.section
        if section is None:
            return
        marks = [*self._head, *filter(None, [self._cut]), *self._tail]
        section.marks = sorted(marks, key=lambda mark: mark.id)
        self._head, self._cut, self._tail = [], None, deque()
        weight = _weigh("".join(mark.name + mark.subject for mark in marks))
        weight += sum(_MARK_BYTES * (1 + bool(mark.hook)) + _LINK_BYTES * len(mark.causes) for mark in marks)
        rank = section.spared, not section.file, next(self._order)
        self._mark_bytes += weight
        heapq.heappush(self._drawn, (rank, section, weight))
        while self._mark_bytes > self.budget.mark_bytes:
            _, oldest, weight = heapq.heappop(self._drawn)
            self._mark_bytes -= weight
            oldest.marks = []
        heapq.heappush(self._listed, (rank, section))
        if len(self._listed) > self.budget.turns:
            heapq.heappop(self._listed)[1].marks = []


def _weigh_text(text: Text) -> int:
    return _TEXT_BYTES + len(text.name) + _weigh(text.text or "")


def _weigh(text: str) -> int:
    """Its bytes as JSON inside a page, where `<` must be escaped."""
    return len(orjson.dumps(text)) + 5 * text.count("<")

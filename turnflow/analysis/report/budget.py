"""Keeps a session of any size within fixed limits, as it streams by. The oldest gives way first."""

import heapq
from collections import deque
from typing import Any

import orjson
from attrs import frozen

from turnflow.analysis.report.marks import Mark, Section, Tally
from turnflow.analysis.why import ExplainedTurn

# What a text, a mark and a link weigh beyond their own characters.
_TEXT_BYTES = 100
_MARK_BYTES = 220
_LINK_BYTES = 50


@frozen(kw_only=True)
class Budget:
    """With these limits a page stays under 20 MB."""

    text_length: int = 4000
    """Characters of one prompt, output or stdin. Its middle is cut."""
    text_bytes: int = 6_000_000
    """Of the latest texts. Spared turns may keep a third as much again."""
    turn_marks: int = 4000
    """A turn with more marks than this has its middle cut."""
    mark_bytes: int = 8_000_000
    turns: int = 1000
    """That are listed at all."""


class SizeLimiter:
    def __init__(self, budget: Budget) -> None:
        self.budget = budget
        self.section: Section | None = None
        self._count = 0
        self._head: list[Mark] = []
        self._cut: Mark | None = None
        self._tail: deque[Mark] = deque()
        self._texts: deque[tuple[Mark, Section | None, int]] = deque()
        self._text_bytes = self._spared_bytes = self._mark_bytes = 0
        # Heaps, with the next to give way on top.
        self._listed: list[tuple[bool, int, Section]] = []
        self._drawn: list[tuple[bool, int, Section, int]] = []

    def open_section(self, turn: ExplainedTurn) -> Section:
        """Marks that came before the first turn join it."""
        self._close_section()
        self.section = Section(turn, turn)
        return self.section

    def finish(self) -> list[Section]:
        if self.section:
            self.section.spared = True
        self._close_section()
        return [section for _, _, section in sorted(self._listed, key=lambda entry: entry[1])]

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

    def note(self, mark: Mark, name: str, value: Any) -> None:
        """Attach a text, or data as JSON. None says that the file does not hold it."""
        if mark.texts is None:
            return
        text = None if value is None else self._shorten(value if isinstance(value, str) else _as_json(value))
        mark.texts.append((name, text))
        weight = _TEXT_BYTES + _weigh(text or "")
        self._texts.append((mark, self.section, weight))
        self._text_bytes += weight
        while self._text_bytes > self.budget.text_bytes:
            oldest, section, weight = self._texts.popleft()
            self._text_bytes -= weight
            has_room = self._spared_bytes + weight <= self.budget.text_bytes // 3
            if has_room and oldest.texts and section and section.spared:
                self._spared_bytes += weight
            else:
                oldest.texts = None

    def _shorten(self, text: str) -> str:
        half = self.budget.text_length // 2
        if len(text) <= 2 * half:
            return text
        return f"{text[:half]}\n[… {len(text) - 2 * half:,} characters cut …]\n{text[-half:]}"

    def _close_section(self) -> None:
        section = self.section
        if section is None:
            return
        section.marks = [*self._head, *filter(None, [self._cut]), *self._tail]
        self._head, self._cut, self._tail = [], None, deque()
        weight = _weigh("".join(mark.name + mark.subject for mark in section.marks))
        weight += sum(_MARK_BYTES + _LINK_BYTES * len(mark.causes) for mark in section.marks)
        self._count += 1
        self._mark_bytes += weight
        heapq.heappush(self._drawn, (section.spared, self._count, section, weight))
        while self._mark_bytes > self.budget.mark_bytes:
            _, _, oldest, weight = heapq.heappop(self._drawn)
            self._mark_bytes -= weight
            oldest.marks = []
        heapq.heappush(self._listed, (section.spared, self._count, section))
        if len(self._listed) > self.budget.turns:
            heapq.heappop(self._listed)[2].marks = []


def _weigh(text: str) -> int:
    """Its bytes as JSON inside a page, where `<` must be escaped."""
    return len(orjson.dumps(text)) + 5 * text.count("<")


def _as_json(value: Any) -> str:
    try:
        return orjson.dumps(value, option=orjson.OPT_INDENT_2).decode()
    except orjson.JSONEncodeError:
        return "[… nested too deeply to show …]"

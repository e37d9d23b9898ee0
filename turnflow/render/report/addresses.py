"""The addresses of turns and items. They go by the file's lines, so they still hold when a session grows."""

import re
from collections import Counter

from turnflow.analysis.report import Outline
from turnflow.analysis.report.marks import Mark
from turnflow.analysis.report.traced import TracedFile

_BORROWING_A_LINE = ("ending", "subagent", "cut")
"""These are often told at a line that belongs to something else."""


def subagent_address(agent: str) -> str:
    return "subagent-" + re.sub(r"[^0-9A-Za-z_-]", "_", agent[:64])


def prefix_of(file: TracedFile) -> str:
    return f"{subagent_address(file.agent)}/" if file.agent else ""


class Addresses:
    def __init__(self, outline: Outline) -> None:
        self._prefixes = {file.agent: prefix_of(file) for file in outline.files}
        self._subagents = {file.agent for file in outline.subagents if file.sections}
        self._repeats: dict[Mark, int] = {}
        for file in outline.files:
            seen: Counter[int] = Counter()
            for mark in sorted(file.marks, key=lambda mark: mark.kind in _BORROWING_A_LINE):
                seen[mark.line] += 1
                if seen[mark.line] > 1:
                    self._repeats[mark] = seen[mark.line]

    def of_line(self, agent: str | None, line: int) -> str:
        """An agent with no file of its own has its lines in the session's."""
        return f"{self._prefixes.get(agent, '')}line-{line}"

    def of_subagent(self, agent: str | None) -> str | None:
        """None unless the page has turns from that agent's own file."""
        return subagent_address(agent) if agent and agent in self._subagents else None

    def place_on_line(self, mark: Mark) -> int | None:
        """The second item of line 7 is `line-7.2`. The first has no such number."""
        return self._repeats.get(mark)

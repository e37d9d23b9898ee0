"""Gives each subagent that has a file of its own a place in its parent's timeline."""

from bisect import insort
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import cache

from turnflow.analysis.report.marks import Link, Mark, Section
from turnflow.analysis.report.traced import TracedFile
from turnflow.analysis.why.times import moment

_NEVER = datetime(9000, 1, 1, tzinfo=UTC)


def place_subagents(main: TracedFile, children: Sequence[TracedFile]) -> None:
    sections = [section for file in (main, *children) for section in file.sections]
    spawns = {
        mark.child: (section, mark)
        for section in reversed(sections)
        for mark in reversed(section.marks)
        if mark.kind == "subagent"
    }
    homes = {section: section for section in main.sections}
    timed_ticks = cache(_timed_ticks)
    # In order of time, so that a subagent has its place before its own subagents ask for it.
    for child in sorted(children, key=lambda child: _start_of(child) or _NEVER):
        section, spawn = spawns.get(child.agent) or _by_time_and_task(main, child)
        child.spawn, child.home = spawn, homes.get(section) if section else None
        if child.home:
            homes |= dict.fromkeys(child.sections, child.home)
        if section and spawn and child.sections:
            first = child.sections[0].last
            _stretch(spawn, timed_ticks(section), first.end_time or child.explanation.last_time)


def _start_of(child: TracedFile) -> datetime | None:
    return moment(child.sections[0].first.time) if child.sections else None


def _by_time_and_task(main: TracedFile, child: TracedFile) -> tuple[Section | None, Mark | None]:
    """A call that never got its result does not name its subagent, but it holds that agent's prompt."""
    start = _start_of(child)
    earlier = (
        section
        for section in reversed(main.sections)
        if start and (began := moment(section.first.time)) and began <= start
    )
    section = next(earlier, None)
    first_marks = child.sections[0].marks if child.sections else ()
    prompt = next((mark for mark in first_marks if mark.kind == "start"), None)
    tasks = {text.text for text in prompt.texts or () if text.text} if prompt else set()
    if section is None or prompt is None:
        return section, None
    for call in section.marks:
        if call.kind == "call" and not call.child and any(text.text in tasks for text in call.texts or ()):
            spawn = Mark(call.id + 1, "subagent", call.agent, call.line, call.time, inferred=True)
            spawn.subject, spawn.status, spawn.end = prompt.subject, "ok", spawn.id
            spawn.causes, spawn.child, call.child = (Link(call.id, call.line),), child.agent, child.agent
            insort(section.marks, spawn, key=lambda mark: mark.id)
            return section, spawn
    return section, None


def _timed_ticks(section: Section) -> list[tuple[int, datetime]]:
    marks = [mark for mark in section.marks if mark.kind != "subagent"]
    ticks = [(mark.id, mark.time) for mark in marks] + [(mark.end, mark.end_time) for mark in marks]
    return [(tick, when) for tick, time in ticks if tick and (when := moment(time))]


def _stretch(spawn: Mark, ticks: list[tuple[int, datetime]], end_time: str | None) -> None:
    """The mark reaches as far as the parent had got when the subagent's first turn ended."""
    if (end := moment(end_time)) is None:
        return
    later = [tick for tick, when in ticks if when > end and tick > spawn.id]
    if later:
        spawn.end = max(spawn.end or 0, min(later) - 1)
    elif ticks:
        spawn.end = None
    spawn.end_time = end_time

"""A walk through a session: its timeline, the lines that a search found, or one event in full."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from turnflow.analysis.contents import contents_of
from turnflow.analysis.walk import Entry, Hit, Walk
from turnflow.lifecycle import events as e
from turnflow.render.replay import record_json
from turnflow.render.text import fit, paint, plural, safe
from turnflow.render.timeline import Timeline
from turnflow.sources.traces import CallTrace, RunTrace

_HITS_ON_A_TERMINAL = 3


def walk_lines(walk: Walk, columns: int | None = None) -> Iterator[str]:
    """With `columns`, each line of a listing is cut to fit. An event in full never is."""
    if walk.show is not None:
        return _shown(walk)
    return _timeline(walk, columns) if walk.pattern is None else _found(walk, columns)


def _timeline(walk: Walk, columns: int | None) -> Iterator[str]:
    timelines: dict[tuple[str, ...], Timeline] = {}
    path = None
    for entry in walk.entries():
        if (timeline := timelines.get(entry.subagents)) is None:
            timeline = timelines[entry.subagents] = Timeline(whole=True, columns=columns)
        if not entry.is_chosen:
            timeline.pass_over(entry.record.event, entry.trace)
        elif (line := timeline.line(entry.record, "| " * len(entry.subagents))) is not None:
            yield from _change_of_file(entry, path)
            path = entry.path
            yield line


def _change_of_file(entry: Entry, before: Path | None) -> Iterator[str]:
    """Numbers count in one file, so a reader must know which."""
    if entry.path != before and (before or entry.subagents):
        yield paint(f"{'Subagent' if entry.subagents else 'Back in'} {safe(entry.path)}", "faint")


def _found(walk: Walk, columns: int | None) -> Iterator[str]:
    events = lines = 0
    path = None
    for entry in walk:
        yield from _change_of_file(entry, path)
        path, events, lines = entry.path, events + 1, lines + len(entry.hits)
        lead = f"{entry.record.seq:>5}  {f'turn {entry.turn}' if entry.turn else '':<8}  {_title(entry)}"
        hits = entry.hits[: _HITS_ON_A_TERMINAL if columns else None]
        yield from (_hit_line(f"{lead}, {safe(hit.field)}: ", hit, columns) for hit in hits)
        if more := len(entry.hits) - len(hits):
            yield paint(
                fit(f"{'':17}and {plural(more, 'more line')}: --show {entry.record.seq}", columns), "faint"
            )
    yield f"Found in {plural(lines, 'line')} of {plural(events, 'event')}." if events else "Found nowhere."


def _hit_line(lead: str, hit: Hit, columns: int | None) -> str:
    if columns is None:
        return lead + safe(hit.line)
    lead, line = fit(lead, columns * 2 // 3), hit.line.lstrip()
    room, start = columns - len(lead), hit.start - (len(hit.line) - len(line))
    # The match stands a third of the way in, unless the line's start or end comes first.
    if (skipped := min(start - room // 3, len(line) - room + 1)) > 1:
        line = "…" + line[skipped:]
    return fit(lead + safe(line[:columns]), columns)


def _title(entry: Entry) -> str:
    """The event's type, with the tool or the hook that it is about."""
    trace, event = entry.trace, entry.record.event
    about = ""
    if isinstance(trace, CallTrace):
        about = trace.made.name
    elif isinstance(trace, RunTrace):
        about = trace.due.event
    return safe(f"{'subagent ' * bool(event.agent)}{type(event).__name__} {about}".rstrip())


def _shown(walk: Walk) -> Iterator[str]:
    for entry in walk:
        record, trace = entry.record, entry.trace
        facts = [
            f"turn {entry.turn}" if entry.turn else "",
            safe(record.time or ""),
            "inferred" * record.inferred,
        ]
        yield paint(f"{record.seq}  {_title(entry)}", "strong") + "".join(
            f", {fact}" for fact in facts if fact
        )
        contents = entry.contents
        # The timeline has one line for a hook's run, which stands for its raw result too.
        is_verdict = isinstance(record.event, e.HookCompleted)
        if is_verdict and isinstance(trace, RunTrace) and trace.result and trace.finished != record.seq:
            contents += contents_of(trace.result)
        for name, text in contents:
            yield from _field_lines(paint(f"  {safe(name)}:", "faint"), text)


def _field_lines(label: str, text: str) -> Iterator[str]:
    lines = [safe(line.removesuffix("\r").expandtabs()) for line in text.removesuffix("\n").split("\n")]
    if len(lines) == 1:
        yield f"{label} {lines[0]}"
    else:
        yield label
        yield from (f"    {line}" for line in lines)


def entry_json(entry: Entry) -> dict[str, Any]:
    found = record_json(entry.record) | {"turn": entry.turn or None}
    if entry.subagents:
        found |= {"file": safe(entry.path), "subagents": entry.subagents}
    if entry.hits:
        found["hits"] = [hit._asdict() for hit in entry.hits]
    return found

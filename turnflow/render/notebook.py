"""Results in a notebook: the text that the commands print, and flat rows for a data frame.

`import turnflow` loads this in IPython, so it imports nothing of ours until a result is shown.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from turnflow.analysis.backtest import Backtest
    from turnflow.analysis.replay import Replay
    from turnflow.analysis.scan import ScanResult
    from turnflow.analysis.walk import Walk
    from turnflow.analysis.why import ExplainedTurn, Explanation
    from turnflow.lifecycle.events import Record
    from turnflow.render.timeline import Timeline
    from turnflow.runtime.player import Played

Row = dict[str, Any]
_COLUMNS = 160


def rows(result: Any) -> list[Row]:
    """Flat rows: the turns of `why`, the continuations of a turn, the sessions of `scan`, the changes of
    `backtest`, or the events of a replay, a walk, a run or any records."""
    from turnflow.analysis.replay import Replay
    from turnflow.analysis.walk import Walk
    from turnflow.analysis.why import ExplainedTurn

    if isinstance(result, Walk):
        return list(_entry_rows(result))
    if isinstance(result, ExplainedTurn):
        return list(_continuation_rows(result))
    if isinstance(result, Replay):
        # A replay keeps no events, and runs once.
        return list(_event_rows(Replay(result.path, until=result.until, history=False)))
    if hasattr(result, "rows"):
        return list(result.rows())
    return list(_event_rows(getattr(result, "records", result)))


def _continuation_rows(turn: "ExplainedTurn") -> Iterator[Row]:
    for each in turn.continuations:
        cause = next(cause for cause in each.causes if cause.kind == each.charged_to)
        yield {
            "step": each.step,
            "line": each.line,
            "cause": cause.kind,
            "hook": cause.hook and str(cause.hook),
            "tool": cause.tool,
            "text": cause.text,
            "tokens": each.usage and each.usage.input + each.usage.output,
        }


def _event_rows(records: Iterable["Record"]) -> Iterator[Row]:
    from turnflow.render.timeline import Timeline

    timeline = Timeline()
    return (_event_row(record, timeline) for record in records)


def _entry_rows(walk: "Walk") -> Iterator[Row]:
    from turnflow.render.timeline import Timeline

    timelines: dict[object, Timeline] = defaultdict(lambda: Timeline(whole=True))
    for entry in walk.entries():
        row = _event_row(entry.record, timelines[entry.path])
        if entry.is_chosen:
            hits = "\n".join(hit.line for hit in entry.hits) or None
            yield row | {"turn": entry.turn or None, "file": str(entry.path), "hits": hits}


def _event_row(record: "Record", timeline: "Timeline") -> Row:
    told = timeline.row(record.event)
    return {
        "seq": record.seq,
        "time": record.time,
        "type": type(record.event).__name__,
        "agent": record.event.agent,
        "cause": record.cause,
        "inferred": record.inferred,
        "lane": told and told.lane,
        "text": told and told.text,
    }


def _why(explanation: "Explanation") -> Iterable[str]:
    from turnflow.render.why import render_why

    return render_why(explanation)


def _scan(result: "ScanResult") -> Iterable[str]:
    from turnflow.render.scan import render_scan

    return render_scan(result)


def _backtest(result: "Backtest") -> Iterable[str]:
    from turnflow.render.backtest import render_backtest

    return render_backtest(result)


def _replay(replay: "Replay") -> Iterable[str]:
    from turnflow.render.replay import state_lines, verdict_lines
    from turnflow.render.text import safe

    if not (replay.events or replay.failure):
        return [f"{safe(replay.path)}: nothing is replayed yet. Iterate over it to step through its events."]
    return verdict_lines(replay) if replay.until is None or replay.failure else state_lines(replay, _COLUMNS)


def _walk(walk: "Walk") -> Iterator[str]:
    from turnflow.render.replay import state_lines, verdict_lines
    from turnflow.render.text import safe
    from turnflow.render.walk import walk_lines

    yield from walk_lines(walk, _COLUMNS)
    yield from map(safe, walk.unread)
    if not walk.replay.ok:
        yield from verdict_lines(walk.replay)
    elif walk.until is not None:
        yield from state_lines(walk.replay, _COLUMNS)


def _run(played: "Played") -> Iterable[str]:
    from turnflow.render.timeline import Timeline

    return Timeline().lines(played.records)


VIEWS: dict[str, Callable[[Any], Iterable[str]]] = {
    "turnflow.analysis.why.explanation.Explanation": _why,
    "turnflow.analysis.scan.result.ScanResult": _scan,
    "turnflow.analysis.backtest.result.Backtest": _backtest,
    "turnflow.analysis.replay.Replay": _replay,
    "turnflow.analysis.walk.Walk": _walk,
    "turnflow.runtime.player.Played": _run,
}


def register(shell: Any) -> None:
    """Teach an IPython shell our results. Plain text shows in every front end, and stays text."""
    for name, view in VIEWS.items():
        shell.display_formatter.formatters["text/plain"].for_type(
            name, lambda result, printer, _, view=view: printer.text("\n".join(view(result)))
        )

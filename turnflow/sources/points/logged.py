"""The points in one of our logs. The core reports them as it decides the log's inputs again."""

from collections.abc import Iterator

from turnflow.hooks.moments import Moment
from turnflow.lifecycle import events as e
from turnflow.lifecycle.events import Record
from turnflow.lifecycle.points import HookPoint
from turnflow.sources.assembler import Assembler
from turnflow.sources.points.seen import SeenPoint
from turnflow.sources.session import SessionFile
from turnflow.sources.traces import RunTrace


def logged_points(session: SessionFile) -> Iterator[SeenPoint | Record]:
    assembler = Assembler()
    latest: SeenPoint | None = None
    before = Record(0, 0, None, e.Event())
    for item in session.with_points():
        if isinstance(item, HookPoint):
            # A guard's point is cited where the model made the call.
            is_guard = item.moment is Moment.BEFORE_TOOL
            call = assembler.call_of(item.agent, item.call.id) if item.call and is_guard else None
            yield (latest := SeenPoint(item, call.record if call else before))
            continue
        trace, before = assembler.take(item), item
        # The runs of a point begin right after it.
        if isinstance(trace, RunTrace) and trace.record is item and latest:
            latest.runs.append(trace)
        elif not isinstance(item.event, e.HookSkipped):
            latest = None
        yield item

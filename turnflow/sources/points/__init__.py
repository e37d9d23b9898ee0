"""The hook points of a session file, each with what the file shows of how it turned out."""

from collections import deque
from collections.abc import Iterator

from turnflow.lifecycle import events as e
from turnflow.lifecycle.events import Record
from turnflow.lifecycle.host import Host
from turnflow.sources.points.inferred import Family, InferredPoints
from turnflow.sources.points.logged import logged_points
from turnflow.sources.points.seen import SeenPoint
from turnflow.sources.points.translation import Translator
from turnflow.sources.session import SessionFile

__all__ = ["Family", "SeenPoint", "points_in"]

LOOK_AHEAD = 2000
"""The most points and records that wait behind a point whose outcome is still to come."""


def points_in(session: SessionFile, family: Family, host: Host) -> Iterator[SeenPoint | Record]:
    """The points at which `host` would have run hooks, with each call in the terms of its tools."""
    return Translator(session, host).all(_own_points(session, family))


def _own_points(session: SessionFile, family: Family) -> Iterator[SeenPoint | Record]:
    """Each point comes once its outcome is known, after the records that its hooks could see and no others.

    A log's points are those that the core reports. Any other file shows its points only by their effects.
    """
    found = logged_points(session) if session.holds_inputs else InferredPoints(session, family).all()
    waiting: deque[SeenPoint | Record] = deque()
    settled = 0
    for item in found:
        waiting.append(item)
        # Until the model answers or the turn ends, a point may still get runs or feedback.
        if isinstance(item, Record) and isinstance(item.event, e.ModelResponded | e.TurnEnded):
            settled = len(waiting)
        while waiting and ((settled and _is_complete(waiting[0])) or len(waiting) > LOOK_AHEAD):
            settled = max(settled - 1, 0)
            yield waiting.popleft()
    yield from waiting


def _is_complete(item: SeenPoint | Record) -> bool:
    if isinstance(item, Record):
        return True
    return all(run.has_ended for run in item.runs) and (item.call is None or item.call.ending is not None)

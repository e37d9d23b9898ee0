"""A hook point in a session that is over."""

from attrs import Factory, define

from turnflow.lifecycle.events import Record
from turnflow.lifecycle.points import HookPoint
from turnflow.lifecycle.values import Block
from turnflow.sources.traces import CallTrace, RunTrace


@define
class SeenPoint:
    point: HookPoint
    record: Record
    """The one to cite."""
    lacks: str | None = None
    """Why the file cannot supply its stdin."""
    lines_seen: int = 0
    """How many lines of the file were written by then, if that is known."""
    runs: list[RunTrace] = Factory(list)
    """The hooks that ran here, if the file holds them."""
    call: CallTrace | None = None
    """In a file that holds the effects of hooks and not all their runs, this and `blocks` show them."""
    blocks: tuple[Block, ...] = ()
    recorded: HookPoint | None = None
    """The point in the terms of the host that ran the session, if `point` is in another's."""

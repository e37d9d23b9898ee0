"""The core's one entrance: an input goes in, and a batch of events and work comes out.

docs/reference/theory.md explains how the pieces fit together.
"""

from attrs import frozen

from turnflow.lifecycle import events as e
from turnflow.lifecycle.decide import decide
from turnflow.lifecycle.evolve import evolve
from turnflow.lifecycle.points import HookPoint
from turnflow.lifecycle.state import State
from turnflow.lifecycle.work import AskModel, Work, WorkId, work_about

RULES_VERSION = 2
"""Raise it whenever the same inputs can lead to other events."""

_STARTS_WORK = (
    *(e.HookStarted, e.ModelRequested, e.SummaryRequested),
    *(e.CheckAsked, e.PolicyAsked, e.ApprovalAsked, e.ToolStarted, e.TurnEnding),
)
_ENDS_WORK = (
    e.HookCancelled,
    e.RequestCancelled,
    e.ApprovalWithdrawn,
    e.ToolAborted,
    e.ToolReturned,
    e.TurnEnded,
)
_MUST_BE_ON_DISK = (e.ToolStarted, e.TurnEnded, e.SessionClosed)


@frozen
class Batch:
    """All that follows from one input. Its fields are in the order of their duties."""

    events: tuple[e.Event, ...]
    """Append these to the log first. The input leads them."""
    must_sync: bool
    """Whether they must be on disk before anything else happens."""
    start: tuple[Work, ...]
    """Start these in order, and feed each one's result back as an input."""
    cancel: tuple[WorkId, ...]
    """Stop these. A result that comes all the same is logged as late, and changes nothing."""
    points: tuple[HookPoint, ...]
    """Each moment at which hooks could run, whether or not any did. They are never logged."""


def step(state: State, input: e.Input) -> Batch:
    """Move `state` on by one input. One that cannot come now raises IllegalMoveError and changes nothing."""
    events: list[e.Event] = []
    start: dict[WorkId, Work] = {}
    cancel: list[WorkId] = []
    points: list[HookPoint] = []
    for event in decide(state, input):
        if isinstance(event, HookPoint):
            points.append(event)
            continue
        # The input is the result of its own work, which therefore needs no cancelling.
        if events and isinstance(event, _ENDS_WORK) and (ended := work_about(state, event)):
            # A request counts as sent even if its own batch cancels it. Other work then never starts.
            if ended.id in start and not isinstance(ended, AskModel):
                del start[ended.id]
            else:
                cancel.append(ended.id)
        evolve(state, event)
        events.append(event)
        if isinstance(event, _STARTS_WORK) and (work := work_about(state, event)):
            start[work.id] = work
    must_sync = any(isinstance(event, _MUST_BE_ON_DISK) for event in events)
    return Batch(tuple(events), must_sync, tuple(start.values()), tuple(cancel), tuple(points))

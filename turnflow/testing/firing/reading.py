"""Picks one event's hook runs, and what followed from them, out of a session that the core decided."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

from attrs import evolve, field, frozen

from turnflow.analysis.untested import Untested
from turnflow.config.hookset import HookSet
from turnflow.errors import InputError
from turnflow.hooks.handler import Handler, Withheld
from turnflow.hooks.moments import Moment
from turnflow.hooks.values import map_texts
from turnflow.hooks.verdict import Verdict
from turnflow.hosts import HOSTS, new_state
from turnflow.lifecycle import events as e
from turnflow.lifecycle.history import Histories, Item
from turnflow.lifecycle.points import HookPoint
from turnflow.lifecycle.step import Batch, step
from turnflow.lifecycle.work import RunHook
from turnflow.runtime.scratch import Workspace

Outcome = Literal["blocked", "stopped", "deferred", "rewritten", "asks", "allowed", "refused", "goes_on"]


@frozen(kw_only=True)
class FiredRun:
    handler: Handler
    stdin: Mapping[str, Any]
    mode: e.RunMode
    result: e.HookExited | e.HookErrored | None
    """None if the session's end cancelled it."""
    verdict: Verdict | None
    is_late: bool = False
    """The host had decided without it."""


@frozen(kw_only=True)
class Firing:
    """All paths are the user's real ones, even where a hook was given those of the scratch copy."""

    event: str
    host: e.HostName
    cwd: Path
    in_place: bool
    stdin: Mapping[str, Any]
    """What the event sends, whether or not any hook ran."""
    runs: tuple[FiredRun, ...]
    unmatched: tuple[Handler, ...]
    """The event's hooks that this input did not select."""
    withheld: tuple[Withheld, ...]
    before: tuple[e.Event, ...] = field(repr=False)
    """The session up to the event."""
    then: tuple[e.Event, ...]
    """What the core decided from there on, up to the next request to the model or the end of the turn."""
    told: tuple[Item, ...]
    """What that added to the model's history."""
    places: Mapping[str, str] = field(factory=dict, repr=False)
    untested: tuple[Untested, ...] = ()
    warnings: tuple[str, ...] = ()
    left_out: tuple[str, ...] = ()
    """What the scratch copy lacked."""

    @property
    def outcome(self) -> Outcome:
        """A name for the weightiest event in `then`."""
        found = set(map(_outcome_of, self.then))
        return next((name for name in _BY_WEIGHT if name in found), "goes_on")


_BY_WEIGHT: tuple[Outcome, ...] = (
    "blocked",
    "stopped",
    "deferred",
    "refused",
    "rewritten",
    "asks",
    "allowed",
)


def _outcome_of(event: e.Event) -> Outcome | None:
    match event:
        case e.ToolBlocked() | e.ToolDenied(by="hook") | e.StopBlocked() | e.PromptRejected():
            return "blocked"
        case e.CompactionSkipped(code="blocked") | e.ToolFinished(feedback=str()):
            return "blocked"
        case e.TurnCompleted(reason="hook_stopped" | "start_stopped" | "tool_hook_stopped"):
            return "stopped"
        case e.TurnInterrupted(by="compaction_hook"):
            return "stopped"
        case e.ToolDeferred():
            return "deferred"
        case e.ToolDenied() | e.ToolRefused():
            return "refused"
        case e.ToolRewritten():
            return "rewritten"
        case e.ApprovalAnswered():
            return "asks"
        case e.ToolStarted(allowed_by="hook"):
            return "allowed"
    return None


def read_firing(
    records: Sequence[e.Record],
    hooks: HookSet,
    moment: Moment,
    is_meant: Callable[[HookPoint], bool],
    workspace: Workspace,
) -> Firing:
    """Raises InputError if the session never came to the moment."""
    host, events = HOSTS[hooks.host], [record.event for record in records]
    batches = list(_batches(events))
    points = [
        (at, point)
        for at, batch in batches
        for point in batch.points
        if point.moment is moment and is_meant(point)
    ]
    if not points:
        raise InputError(
            f"{host.title} would not fire {host.event_at[moment]} on this input{_why_not(events)}."
        )
    (first, point), (last, _) = points[0], points[-1]
    started = (work for at, batch in batches if at >= first for work in batch.start)
    works = [work for work in started if isinstance(work, RunHook) and work.agent == point.agent]
    events = [workspace.restored_event(event) for event in events]
    runs = tuple(_run(work, events, hooks, workspace) for work in works)
    begin, end = _aftermath(events, first, last, works, point)
    histories, told = Histories(HOSTS), list[Item]()
    for at, event in enumerate(events[:end]):
        added = histories.apply(event)
        told += added if at >= begin else ()
    ran = {work.handler.id for work in works}
    return Firing(
        event=host.event_at[moment],
        host=host.name,
        cwd=Path(workspace.restored(str(workspace.cwd))),
        in_place=not workspace.root,
        stdin=runs[0].stdin if runs else map_texts(host.stdin(point), workspace.restored),
        runs=runs,
        unmatched=tuple(hook for hook in hooks.handlers if hook.id not in ran),
        withheld=hooks.withheld,
        before=tuple(events[:begin]),
        then=tuple(events[begin:end]),
        told=tuple(told),
    )


def _batches(events: Sequence[e.Event]) -> Iterator[tuple[int, Batch]]:
    """A log holds neither stdin nor hook points, so the core is asked again. A batch comes with its index."""
    state, at = new_state(), 0
    while at < len(events):
        event = events[at]
        given = event.input if isinstance(event, e.ArrivedLate) else event
        assert isinstance(given, e.Input)
        batch = step(state, given)
        yield at, batch
        at += len(batch.events)


def _why_not(events: Sequence[e.Event]) -> str:
    for event in reversed(events):
        match event:
            case e.ToolRefused():
                return f", as it refuses the call first ({event.code.replace('_', ' ')})"
            case e.ToolBlocked():
                return ", as a hook blocked an earlier call"
            case e.ToolReturned(is_error=True):
                return ", as the call failed"
            case e.ToolStarted(allowed_by="policy"):
                return ", as the call needs no approval and does not fail"
    return ""


def _aftermath(
    events: Sequence[e.Event], first: int, last: int, works: Sequence[RunHook], point: HookPoint
) -> tuple[int, int]:
    """The range of events that the hooks had a say in. `first` and `last` are the inputs that fired them."""
    waited = {work.run for work in works if work.mode == "sync"}
    ends = [
        at
        for at, event in enumerate(events)
        if isinstance(event, e.HookCompleted | e.HookReleased) and event.run in waited
    ]
    begin, decided = (ends[0], ends[-1]) if ends else (first + 1, last)
    for at in range(decided + 1, len(events)):
        event = events[at]
        if isinstance(event, e.CloseRequested) and point.moment is not Moment.SESSION_END:
            return begin, at
        if (
            isinstance(event, e.ModelRequested | e.SummaryRequested | e.TurnEnded)
            and event.agent == point.agent
        ):
            return begin, at + 1
    return begin, len(events)


def _run(work: RunHook, events: Sequence[e.Event], hooks: HookSet, workspace: Workspace) -> FiredRun:
    host = HOSTS[hooks.host]
    own = [event for event in events if isinstance(event, e.RunEvent) and event.run == work.run]
    result = next((event for event in own if isinstance(event, e.HookExited | e.HookErrored)), None)
    is_async = work.mode == "async" or any(isinstance(event, e.HookBackgrounded) for event in own)
    stdin = workspace.stdin_for(host, work.handler, work.stdin) if workspace.root else work.stdin
    return FiredRun(
        handler=work.handler,
        stdin=map_texts(stdin, workspace.restored),
        mode="async" if is_async else work.mode,
        result=result,
        verdict=host.verdict_of(evolve(work.handler, is_async=is_async), result) if result else None,
        is_late=any(isinstance(event, e.HookReleased) for event in own),
    )

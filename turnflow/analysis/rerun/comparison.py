"""Compares one stretch under the new hooks with the same stretch under the recorded answers."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from turnflow.analysis.rerun.feeder import HookedFeeder
from turnflow.analysis.rerun.outcome import DepartureKind
from turnflow.analysis.why.launchers import is_launch_failure
from turnflow.hooks.event_rules import HookEvent
from turnflow.hooks.handler import GOAL_CHECK
from turnflow.hooks.moments import STOPS
from turnflow.hooks.values import map_texts
from turnflow.hooks.verdict import Fault
from turnflow.hosts import MOMENT_OF
from turnflow.lifecycle import events as e
from turnflow.sources.recorded import RecordedCall, Stretch

_STOPPED = (e.ToolBlocked, e.ToolDenied, e.ToolDeferred)


def parting(
    stretch: Stretch, old: HookedFeeder, new: HookedFeeder, as_recorded: Callable[[str], str]
) -> dict[str, Any] | None:
    """The fields of a `Departure` that say what differs. `as_recorded` puts back the recorded paths."""
    for call, outer in ((each, made) for made in stretch.calls for each in (*made.inner, made)):
        kind = _parting_at(call, old, new, as_recorded)
        if kind is None and call is not outer and _has_feedback(old, call) != _has_feedback(new, call):
            kind = "script_differs"
        if kind:
            command = new.state.host.tools.command_of(call.call.name, call.call.args)
            return {"kind": kind, "subject": command or call.call.name, **_objector(new, call.call.id)}
    if old.ruled.request and new.ruled.ending:
        return {"kind": "ends_earlier", **_objector(new)}
    if new.ruled.request and old.ruled.ending:
        return {"kind": "goes_on", **_objector(new)}
    if old.ruled.compactions > new.ruled.compactions:
        return {"kind": "not_compacted", **_objector(new)}
    if _count(old, e.PromptRejected) != _count(new, e.PromptRejected):
        return {"kind": "input_differs", **_objector(new)}
    return None


def objections(feeder: HookedFeeder) -> set[tuple[HookEvent, str | None, bool]]:
    """Where a hook objected: the event, the call, and whether it ended a turn that was to stop."""
    return {
        (run.event, call, MOMENT_OF[run.event] in STOPS and run.verdict.status == "stopped")
        for run, call in _runs(feeder)
        if _objects(run)
    }


def failures(feeder: HookedFeeder) -> Iterator[tuple[e.HookCompleted, Fault]]:
    for run, _ in _runs(feeder):
        reason = run.verdict.reason or ""
        if fault := run.verdict.fault or (is_launch_failure(reason) and Fault("exit_code", reason, 2)):
            yield run, fault


def words_for_the_model(feeder: HookedFeeder) -> set[str]:
    verdicts = (run.verdict for run, _ in _runs(feeder))
    return {text.strip() for verdict in verdicts for text in (verdict.reason, verdict.context) if text}


def _parting_at(
    call: RecordedCall, old: HookedFeeder, new: HookedFeeder, as_recorded: Callable[[str], str]
) -> DepartureKind | None:
    before, after = (feeder.ruled.fates.get(call.call.id) for feeder in (old, new))
    was_stopped, is_stopped = (
        isinstance(fate, _STOPPED) or getattr(fate, "code", None) == "bad_rewrite" for fate in (before, after)
    )
    about = [event for event in new.events if _is_about(event, call.call.id)]
    if is_stopped and not was_stopped:
        return "call_stopped"
    if after is None and about and isinstance(about[-1], e.ApprovalAsked):
        return "user_asked"
    if was_stopped and not is_stopped and any(isinstance(event, e.ToolStarted) for event in about):
        return "call_runs"
    had, has = (_final_arguments(feeder.events, call, as_recorded) for feeder in (old, new))
    return "call_rewritten" if about and not is_stopped and had != has else None


def _has_feedback(feeder: HookedFeeder, call: RecordedCall) -> bool:
    return getattr(feeder.ruled.fates.get(call.call.id), "feedback", None) is not None


def _is_about(event: e.Event, call: str) -> bool:
    """The id of a patch in a shell call starts with that call's."""
    return isinstance(event, e.CallEvent) and event.call.partition("-")[0] == call


def _final_arguments(
    events: Iterable[e.Event], call: RecordedCall, as_recorded: Callable[[str], str]
) -> list[Any]:
    """Those of the call and of any patch in it. A host fills in flags that are off, so those do not count."""
    made = (event for event in events if isinstance(event, e.ToolCalled | e.ToolRewritten))
    final = {event.call: event.args for event in made if _is_about(event, call.call.id)}
    return [
        {name: value for name, value in args.items() if value is not False}
        if isinstance(args, dict)
        else args
        for args in map_texts(list(final.values()), as_recorded)
    ]


def _runs(feeder: HookedFeeder) -> Iterator[tuple[e.HookCompleted, str | None]]:
    """Each run of a user's hook, with its call."""
    calls = {event.run: event.call for event in feeder.events if isinstance(event, e.HookDue)}
    for event in feeder.events:
        if isinstance(event, e.HookCompleted) and feeder.state.handlers[event.hook].source != GOAL_CHECK:
            call = calls.get(event.run)
            yield event, call and call.partition("-")[0]


def _objects(run: e.HookCompleted) -> bool:
    sends_back = MOMENT_OF[run.event] in STOPS and run.verdict.context
    return run.verdict.status in ("blocked", "stopped") or bool(sends_back)


def _objector(feeder: HookedFeeder, call: str | None = None) -> dict[str, Any]:
    for run, about in reversed(list(_runs(feeder))):
        verdict = run.verdict
        if call in (None, about) and (
            _objects(run) or (call and (verdict.asks or verdict.defers or verdict.rewrite))
        ):
            reason = verdict.reason or verdict.stop_reason or verdict.context
            return {"hook": feeder.state.handlers[run.hook].label, "reason": reason}
    return {}


def _count(feeder: HookedFeeder, kind: type[e.Event]) -> int:
    return sum(isinstance(event, kind) for event in feeder.events)


def tokens_of(stretches: Sequence[Stretch]) -> int:
    """Of their replies and their summaries."""
    usages = [stretch.reply.usage for stretch in stretches if stretch.reply]
    usages += (compaction.usage for stretch in stretches for compaction in stretch.compactions)
    return sum(usage.input + usage.output for usage in usages if usage)

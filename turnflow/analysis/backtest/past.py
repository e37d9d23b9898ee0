"""What became of a point when the session really ran."""

from turnflow.analysis.backtest.outcome import (
    APPROVED,
    UNKNOWN,
    Outcome,
    RunVerdict,
    objected,
    outcome_of,
    rewrote,
)
from turnflow.hooks.handler import Handler
from turnflow.hooks.moments import Moment
from turnflow.hooks.verdict import Verdict
from turnflow.hosts import HOSTS
from turnflow.lifecycle import events as e
from turnflow.lifecycle.host import Host
from turnflow.lifecycle.values import Call
from turnflow.sources.points import SeenPoint
from turnflow.sources.traces import CallTrace, RunTrace


def past_runs(seen: SeenPoint, host: Host) -> list[RunVerdict]:
    return [
        RunVerdict(str(run.hook), verdict, run.finished, is_async=run.due.mode == "async")
        for run in seen.runs
        if (verdict := run.verdict if seen.recorded else _whole_verdict(run, host))
    ]


def _whole_verdict(run: RunTrace, host: Host) -> Verdict | None:
    """A transcript says only that a hook succeeded, but keeps what it printed."""
    result, is_awaited = run.result, run.call is not None and run.due.mode != "async"
    if is_awaited and run.verdict == Verdict(status="completed") and isinstance(result, e.HookExited):
        verdict = host.verdict_of(Handler(id="", event=run.due.event), result)
        return run.verdict if verdict.fault else verdict
    return run.verdict


def past_outcome(seen: SeenPoint, host: Host) -> Outcome:
    """What the effects in the file show, or else what its hook runs come to, in the words for `host`."""
    point = seen.point
    if seen.blocks:
        reason = "\n\n".join(block.reason for block in seen.blocks)
        return objected(host, point.moment, reason, seen.blocks[0].hook)
    shown = seen.call and point.call and _SHOWN_BY_CALL[point.moment](host, seen, seen.call)
    return shown or outcome_of(_writer(seen, host), seen.recorded or point, past_runs(seen, host), host)


def _writer(seen: SeenPoint, host: Host) -> Host:
    """The host that ran the session."""
    return next(other for other in HOSTS.values() if other is not host) if seen.recorded else host


def was_unseen(seen: SeenPoint) -> bool:
    """Whether it turned out that the host showed no hook this call."""
    ending = seen.call.ending if seen.call else None
    return isinstance(ending, e.ToolRefused) and ending.code != "bad_rewrite"


def _by_guards(host: Host, seen: SeenPoint, trace: CallTrace) -> Outcome | None:
    match trace.ending:
        case e.ToolBlocked(reason=reason, hook=hook):
            return objected(host, Moment.BEFORE_TOOL, reason, hook)
        case e.ToolRefused():
            return Outcome("refused")
        case e.ToolAborted(outcome_unknown=True) if trace.made.parent:
            # Its script may have caught a block, which leaves no trace.
            return Outcome(UNKNOWN)
    if trace.rewrite is None:
        return None
    made = Call(id=trace.made.call, name=trace.made.name, args=trace.made.args)
    return rewrote(_writer(seen, host), made, [trace.args] * 2, trace.rewrite.hook)


def _by_approvers(host: Host, seen: SeenPoint, trace: CallTrace) -> Outcome | None:
    if isinstance(denial := trace.ending, e.ToolDenied):
        return (
            objected(host, Moment.APPROVAL, denial.reason, denial.hook)
            if denial.by in ("hook", "policy")
            else None
        )
    return None if trace.ruling == "needs_approval" else Outcome(APPROVED if seen.runs else UNKNOWN)


def _by_result_hooks(host: Host, seen: SeenPoint, trace: CallTrace) -> Outcome | None:
    # A file without hook runs names the hook of a block, and of no other context.
    if blocks := [context for context in trace.contexts if context.hook and not trace.runs]:
        return objected(host, seen.point.moment, blocks[-1].text, blocks[-1].hook)
    feedback = getattr(trace.ending, "feedback", None)
    return None if feedback is None else objected(host, seen.point.moment, feedback)


_SHOWN_BY_CALL = {
    Moment.BEFORE_TOOL: _by_guards,
    Moment.APPROVAL: _by_approvers,
    Moment.AFTER_TOOL: _by_result_hooks,
    Moment.TOOL_FAILED: _by_result_hooks,
}

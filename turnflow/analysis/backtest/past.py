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
from turnflow.hooks.moments import Moment
from turnflow.lifecycle import events as e
from turnflow.lifecycle.values import Call
from turnflow.sources.points import SeenPoint
from turnflow.sources.traces import CallTrace


def past_runs(seen: SeenPoint) -> list[RunVerdict]:
    return [
        RunVerdict(str(run.hook), run.verdict, run.finished, is_async=run.due.mode == "async")
        for run in seen.runs
        if run.verdict
    ]


def past_outcome(seen: SeenPoint) -> Outcome:
    """What the effects in the file show, or else what its hook runs come to."""
    point = seen.point
    if seen.blocks:
        return objected(point.moment, "\n\n".join(block.reason for block in seen.blocks), seen.blocks[0].hook)
    shown = seen.call and point.call and _SHOWN_BY_CALL[point.moment](seen, seen.call, point.call)
    return shown or outcome_of(point, past_runs(seen))


def was_unseen(seen: SeenPoint) -> bool:
    """Whether it turned out that the host showed no hook this call."""
    ending = seen.call.ending if seen.call else None
    return isinstance(ending, e.ToolRefused) and ending.code != "bad_rewrite"


def _by_guards(seen: SeenPoint, trace: CallTrace, call: Call) -> Outcome | None:
    match trace.ending:
        case e.ToolBlocked(reason=reason, hook=hook):
            return objected(Moment.BEFORE_TOOL, reason, hook)
        case e.ToolRefused():
            return rewrote(call, [None])
        case e.ToolAborted(outcome_unknown=True) if trace.made.parent:
            # Its script may have caught a block, which leaves no trace.
            return Outcome(UNKNOWN)
    return rewrote(call, [trace.args] * 2, trace.rewrite.hook) if trace.rewrite else None


def _by_approvers(seen: SeenPoint, trace: CallTrace, call: Call) -> Outcome | None:
    if isinstance(denial := trace.ending, e.ToolDenied):
        return (
            objected(Moment.APPROVAL, denial.reason, denial.hook) if denial.by in ("hook", "policy") else None
        )
    return None if trace.ruling == "needs_approval" else Outcome(APPROVED if seen.runs else UNKNOWN)


def _by_result_hooks(seen: SeenPoint, trace: CallTrace, call: Call) -> Outcome | None:
    # A file without hook runs names the hook of a block, and of no other context.
    if blocks := [context for context in trace.contexts if context.hook and not trace.runs]:
        return objected(Moment.AFTER_TOOL, blocks[-1].text, blocks[-1].hook)
    feedback = getattr(trace.ending, "feedback", None)
    return None if feedback is None else objected(Moment.AFTER_TOOL, feedback)


_SHOWN_BY_CALL = {
    Moment.BEFORE_TOOL: _by_guards,
    Moment.APPROVAL: _by_approvers,
    Moment.AFTER_TOOL: _by_result_hooks,
}

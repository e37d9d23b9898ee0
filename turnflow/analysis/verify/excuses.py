"""When a file holds too little for a verdict. Such a turn is neither verified nor blamed."""

from collections.abc import Mapping

from turnflow.analysis.verify.feeder import Ruled
from turnflow.analysis.verify.verdicts import TurnDifference, Unchecked
from turnflow.hooks.moments import Moment
from turnflow.hosts import HOSTS
from turnflow.lifecycle import events as e
from turnflow.sources.kinds import SourceKind
from turnflow.sources.recorded import Lack, RecordedTurn, Stretch, raw_answers_in

_FATAL_LACKS: Mapping[Lack, Unchecked] = {"lines": "lost_lines", "start": "no_start", "room": "too_large"}


def obstacle_in(turn: RecordedTurn, stretch: Stretch) -> Unchecked | None:
    """Why the stretch cannot be played at all."""
    for lack in turn.lacks:
        if lack in _FATAL_LACKS:
            return "copied" if _is_partial_copy(turn) and lack == "start" else _FATAL_LACKS[lack]
    if len({call.call.id for call in stretch.calls}) < len(stretch.calls):
        return "lost_lines"
    if turn.start.started_by == "command" and not (
        isinstance(turn.ending, e.TurnCompleted) or raw_answers_in(stretch)
    ):
        return "command"
    return None


def _is_partial_copy(turn: RecordedTurn) -> bool:
    """A subagent is given its parent's history without the calls. A fork is given all of it."""
    return turn.start.inherited and turn.opening.parent is not None


def excuse_for(
    difference: TurnDifference, turn: RecordedTurn, stretch: Stretch, ruled: Ruled, kind: SourceKind
) -> Unchecked | None:
    """Why the difference may come from what the file leaves out, and not from what the agent did."""
    recorded, replayed = difference.recorded, difference.replayed
    if _is_partial_copy(turn):
        return "copied"
    if not all(raw.is_listed for raw in raw_answers_in(stretch)):
        return "hook_settings"
    if isinstance(recorded, e.TurnCompleted) and recorded.reason in ("turn_limit", "budget"):
        return "limit"
    if isinstance(recorded, e.TurnAbandoned):
        return "no_end"
    is_blocked = any(cause.kind == "stop_hook" for cause in getattr(replayed, "causes", ()))
    if isinstance(recorded, e.TurnCompleted) and turn.is_end_inferred and is_blocked:
        return "no_end"
    # A hook's `continue: false` beats every block, and leaves no trace in a rollout.
    may_be_overruled = Moment.BEFORE_STOP in ruled.lacks_runs and any(each.raw for each in stretch.answers)
    if isinstance(recorded, e.TurnCompleted) and is_blocked and may_be_overruled:
        return "no_run"
    if isinstance(recorded, e.TurnInterrupted | e.TurnFailed) and stretch.reply and not stretch.calls:
        return "cut_short"
    if isinstance(recorded, e.HistoryCompacted) and ruled.has_too_little_history:
        return "no_history"
    # Real transcripts often lack the result that came last before a compaction.
    if isinstance(replayed, e.ToolStarted) and (stretch.compactions or not kind.holds_all_results):
        return "no_result"
    if isinstance(replayed, e.ToolRefused):
        return "arguments"
    if "cause" in turn.lacks and not kind.holds_stop_blocks:
        return "no_cause"
    if ruled.was_nudged and turn.opening.version != HOSTS[turn.host].version:
        return "other_version"
    return None

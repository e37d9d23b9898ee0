"""Words for how a turn ended."""

from turnflow.analysis.why import ExplainedTurn
from turnflow.lifecycle import events as e
from turnflow.render.hooks import hook_name
from turnflow.render.text import clip
from turnflow.render.why.words import Rows, duration, excerpt
from turnflow.sources.kinds import KINDS

_COMPLETIONS = {
    "answered": "the model gave its answer",
    "compacted": "history was compacted",
    "hook_stopped": "a Stop hook ended it with continue: false",
    "prompt_rejected": "a hook refused the prompt",
    "start_stopped": "a hook stopped it at its start",
    "tool_hook_stopped": "a hook ended it after a tool call",
}
_INTERRUPTIONS = {
    "user": "it was interrupted",
    "approval": "the user cancelled it at an approval",
    "compaction_hook": "a hook stopped its compaction",
    "parent": "its parent closed the subagent",
    "close": "the session was closed",
}


def reason_of(turn: ExplainedTurn) -> str | None:
    return turn.end.reason if isinstance(turn.end, e.TurnCompleted) else None


def how_it_ended(turn: ExplainedTurn) -> str:
    end = turn.end
    if isinstance(end, e.TurnCompleted):
        if end.reason == "cap":
            cap = "the cap on" if end.cap is None else f"the cap of {end.cap}"
            return f"{cap} Stop continuations overruled the hook"
        if end.reason == "answered" and not turn.model_steps:
            return "it needed no answer from the model"
        if end.reason == "prompt_rejected" and turn.prompt:
            return "a hook refused input that came later"
        return _COMPLETIONS[end.reason]
    if isinstance(end, e.TurnFailed):
        return "a model request failed"
    if isinstance(end, e.TurnInterrupted):
        return _INTERRUPTIONS[end.by]
    return "it has no end on record"


def ending_rows(turn: ExplainedTurn, *, is_last: bool) -> Rows:
    end = turn.end
    if turn.status == "unfinished":
        guess = "it is still running, or the agent was killed" if is_last else "the agent was probably killed"
        return [("ended", f"no end is on record: {guess}")]
    place = f"line {turn.end_line}" + (", inferred" if turn.end_inferred else "")
    if (seconds := turn.seconds) and seconds >= 60:
        place += f", after {duration(seconds)}"
    rows = [("ended", f"{how_it_ended(turn)} ({place})")]
    hooks: tuple[str, ...] = ()
    said = None
    if isinstance(end, e.TurnCompleted) and end.reason != "cap":
        hooks, said = end.hooks, end.text
    elif isinstance(end, e.TurnInterrupted) and end.hook:
        hooks = (end.hook,)
    rows += [("by", clip(hook_name(hook), 300)) for hook in hooks]
    if said:
        rows.append(("reason", excerpt(said, 160)))
    if isinstance(end, e.TurnFailed):
        rows.append(("error", excerpt(end.error or "(the file does not hold it)", 160)))
    return rows


def ending_advice(turn: ExplainedTurn, opening: e.SessionOpened | None) -> list[str]:
    advice = KINDS[opening.program].raising_the_cap if opening and reason_of(turn) == "cap" else None
    return [advice] if advice else []

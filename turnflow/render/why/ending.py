"""Words for how a turn ended."""

from turnflow.analysis.why import ExplainedTurn
from turnflow.analysis.why.breaker import breakers_cause
from turnflow.lifecycle import events as e
from turnflow.render.hooks import hook_name
from turnflow.render.text import clip
from turnflow.render.why.words import Rows, duration, excerpt
from turnflow.sources.kinds import KINDS

_COMPLETIONS = {
    "answered": "the model gave its answer",
    "compacted": "history was compacted",
    "budget": "it had used up its budget",
    "hook_stopped": "a Stop hook ended it with continue: false",
    "prompt_rejected": "a hook refused the prompt",
    "start_stopped": "a hook stopped it at its start",
    "tool_hook_stopped": "a hook ended it after a tool call",
    "tool_deferred": "a hook put a call off until the session is resumed",
}
_INTERRUPTIONS = {
    "user": "it was interrupted",
    "approval": "the user cancelled it at an approval",
    "approval_hook": "a hook denied a call and interrupted it",
    "compaction_hook": "a hook stopped its compaction",
    "parent": "its parent closed the subagent",
    "close": "the session was closed",
    "new_task": "a new task replaced it",
    "cap": "`record` interrupted it at --max-stop-continuations",
    "unknown": "it was aborted, perhaps by a compaction hook",
}
_WITHOUT_ANSWER = {
    "empty": "it ended with no answer on record: the last reply has no text",
    "commentary": "the model stopped without an answer: its last message was only commentary",
    "cut_off": "it ended without an answer: the last reply was cut off",
    "refusal": "it ended without an answer: the model refused",
    "calls": "it ended after a tool call, with no answer on record",
}


def how_it_ended(turn: ExplainedTurn) -> str:
    end = turn.end
    if isinstance(end, e.TurnCompleted):
        if breakers_cause(end):
            return "turnflow's breaker ended it"
        if end.reason == "cap":
            cap = "the cap on" if end.cap is None else f"the cap of {end.cap}"
            return f"{cap} Stop continuations overruled the hook"
        if end.reason == "max_steps":
            return f"it reached the limit {f'of {end.cap}' if end.cap else 'on'} model steps (max_steps)"
        if end.reason == "turn_limit":
            return f"it reached the limit {f'of {end.cap}' if end.cap else 'on'} model steps (max turns)"
        if turn.reason == "no_answer":
            return _WITHOUT_ANSWER[turn.last_reply or "empty"]
        if end.reason == "answered" and not turn.model_steps:
            return "it needed no answer from the model"
        if end.reason == "prompt_rejected" and turn.model_steps and not turn.end_inferred:
            return "a hook refused input that came later"
        if end.reason in ("prompt_rejected", "start_stopped") and turn.model_steps:
            doubt = ", perhaps because a hook stopped it" if turn.end_inferred else ": a hook stopped it"
            return f"the model was not asked again{doubt}"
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
        hooks, said = end.hooks, breakers_cause(end) or end.text
    elif isinstance(end, e.TurnInterrupted) and end.hook:
        hooks = (end.hook,)
    commands = {each.hook: each.command for each in turn.hooks.values()}
    for hook in hooks:
        rows.append(("by", clip(hook_name(hook), 300)))
        if command := commands.get(hook):
            rows.append(("command", clip(command, 300)))
    if said:
        rows.append(("reason", excerpt(said, 160)))
    if isinstance(end, e.TurnFailed):
        rows.append(("error", excerpt(end.error or "(the file does not hold it)", 160)))
    return rows


def ending_advice(turn: ExplainedTurn, opening: e.SessionOpened | None) -> list[str]:
    end = turn.end
    if turn.reason == "max_steps":
        return ["The work was cut off. If it was no loop, raise max_steps, or ask the model to go on."]
    if breakers_cause(end):
        return ["If the turn was meant to go on, raise the limit: turnflow hooks breaker --help"]
    if turn.reason == "turn_limit":
        return ["The work was cut off. Raise --max-turns, or resume the session."]
    if turn.reason == "no_answer" and turn.last_reply not in ("calls", "refusal"):
        return ["The work may be unfinished. Ask the model to go on."]
    if isinstance(end, e.TurnInterrupted) and end.by == "unknown":
        return [
            "The file lacks the message that a user's interrupt leaves. A compaction hook that prints",
            "continue: false ends a turn in this way. `turnflow hooks list` shows whether you have one.",
        ]
    if not (opening and isinstance(end, e.TurnCompleted) and end.reason == "cap"):
        return []
    is_hosts = end.cap is not None and end.cap == opening.settings.host_stop_cap
    kind = (
        next(each for each in KINDS.values() if each.host == opening.host)
        if is_hosts
        else KINDS[opening.program]
    )
    advice = kind.raising_the_cap
    return [advice] if advice else []

"""The page's words for marks and turns, where `why` has none."""

from collections.abc import Mapping

from attrs import evolve

from turnflow.analysis.report import Outline
from turnflow.analysis.report.marks import Mark, Section, Tally
from turnflow.analysis.why import ExplainedTurn
from turnflow.analysis.why.times import moment
from turnflow.hooks.moments import Moment
from turnflow.hosts.codex.events import EVENT_AT
from turnflow.lifecycle import events as e
from turnflow.render.text import plural
from turnflow.render.timeline import Timeline, describe_run
from turnflow.render.why.words import CAUSE_NAMES, STARTERS, duration, excerpt, prompt_excerpt, span

_TITLES = {"input": "user input", "compaction": "compaction", "subagent": "subagent", "mail": "message"}
_NAMES = {
    "user": "prompt",
    "parent": "task",
    "hook": "woken by a hook",
    "task_notification": "background task",
    "cap": "ended at the cap",
    "hook_stopped": "ended by a hook",
    "max_steps": "ended at max_steps",
    "turn_limit": "ended at the limit",
    "budget": "out of budget",
    "no_answer": "no answer",
    "nudge": CAUSE_NAMES["nudge"],
    "HostTextAdded": "added by the host",
    "Gap": "gap",
    "CrashNoticed": "crash",
    "ArrivedLate": "late result",
    "OutputSpilled": "spill",
    "TurnReopened": "reopened",
}


class Storyteller:
    """Tells of an event in the words of `replay`."""

    def __init__(self) -> None:
        self._timeline = Timeline()
        self._async_runs: set[int] = set()

    def __call__(self, event: e.Event) -> str:
        # The page shows a hook's name, a reason and an error whole, apart from what happened.
        match event:
            case e.ToolFinished() | e.ModelFailed():
                return ""
            case e.ToolBlocked() | e.ToolDenied():
                event = evolve(event, reason="")
        row = self._timeline.row(event)
        text = row.text.strip(": ") if row else ""
        match event:
            case e.HookDue(mode="async"):
                self._async_runs.add(event.run)
                text = "waits for a free slot" if isinstance(event, e.HookQueued) else ""
            case e.HookCompleted():
                text, _ = describe_run(event, is_async=event.run in self._async_runs)
                text = "" if text == "passed" else text
                self._async_runs.discard(event.run)
            case e.HookCancelled():
                self._async_runs.discard(event.run)
                text = ""
            case e.HookSkipped():
                return text
            case e.ApprovalAnswered():
                text = f"the {event.approver} answers {event.answer}"
        return capitalised(text)


def capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]


def stop_event(*, of_subagent: bool) -> str:
    return EVENT_AT[Moment.BEFORE_SUBAGENT_STOP if of_subagent else Moment.BEFORE_STOP]


def cause_names(*, of_subagent: bool) -> Mapping[str, str]:
    return CAUSE_NAMES | {"stop_hook": f"{stop_event(of_subagent=of_subagent)} hook"}


def session_cause_names(outline: Outline) -> Mapping[str, str]:
    """One row sums the steps that the Stop hooks of all agents caused."""
    events = {
        stop_event(of_subagent=agent.agent is not None or outline.main.is_of_subagent)
        for agent in outline.explanation.session.agents
        if "stop_hook" in agent.costs.by_cause
    }
    return CAUSE_NAMES | {"stop_hook": f"{' or '.join(sorted(events))} hook"}


def mark_title(mark: Mark) -> str:
    if mark.left_out:
        return f"{plural(mark.left_out.steps, 'step')} cut"
    if mark.kind == "step":
        return f"step {mark.number}" if mark.number else "request"
    if mark.kind == "hook":
        return mark.name or "added context"
    if mark.kind == "call":
        return mark.name or "tool"
    if mark.kind == "start" and mark.name == "goal":
        return f"goal, turn {mark.number}"
    return _TITLES.get(mark.kind) or _NAMES.get(mark.name, mark.name)


def section_title(section: Section) -> str:
    return span("Turn", section.first.number, section.last.number)


def gist(prompt: str | None) -> str:
    return prompt_excerpt(prompt or "", 90)


def starter(turn: ExplainedTurn) -> str | None:
    """None for a turn that a person started."""
    if turn.started_by not in STARTERS:
        return None
    return STARTERS[turn.started_by] + (f" ({excerpt(turn.sender, 40)})" if turn.sender else "")


def ending_label(turn: ExplainedTurn) -> str | None:
    """None for a turn that ended well."""
    name = turn.reason if turn.status == "completed" else turn.status
    return None if name in ("answered", "compacted", None) else _NAMES.get(str(name), name)


def tally_lines(tally: Tally) -> list[str]:
    counts = {"step": tally.steps, "call": tally.calls, "block": tally.blocked, "failure": tally.failed}
    happened = ", ".join(plural(count, noun) for noun, count in counts.items() if count)
    return [happened, plural(tally.tokens, "token")] if tally.tokens else [happened]


def time_between(first: str | None, last: str | None) -> str | None:
    start, end = moment(first), moment(last)
    return elapsed((end - start).total_seconds()) if start and end and start <= end else None


def elapsed(seconds: float) -> str:
    if seconds < 1:
        return f"{seconds * 1000:.0f} ms"
    return f"{seconds:.1f} s" if seconds < 120 else duration(seconds)

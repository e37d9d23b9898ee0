"""The timeline as the JSON that the page's script draws. All words for it are chosen here."""

from pathlib import Path
from typing import Any

from turnflow.analysis.report.builder import STORY
from turnflow.analysis.report.folds import REPEAT, Fold, find_folds
from turnflow.analysis.report.marks import Mark, Section, Tally
from turnflow.analysis.why.links import subagent_file
from turnflow.analysis.why.times import moment
from turnflow.lifecycle import events as e
from turnflow.render.hooks import hook_name
from turnflow.render.text import plural, safe
from turnflow.render.timeline import Timeline, describe_run
from turnflow.render.why.words import CAUSE_NAMES, duration, span

Json = dict[str, Any]

_TITLES = {"input": "user input", "compaction": "compaction", "subagent": "spawned", "mail": "message"}
_NAMES = {
    "user": "prompt",
    "parent": "task",
    "task_notification": "background task",
    "cap": "ended at the cap",
    "hook_stopped": "ended by a hook",
    "Gap": "gap",
    "CrashNoticed": "crash",
    "ArrivedLate": "late result",
    "OutputSpilled": "spill",
    "TurnReopened": "reopened",
}
_ROUNDS = {"stop_hook": "Stop loop", "goal": "goal loop", "compaction": "compaction loop", REPEAT: "repeats"}
_SUBAGENT_FILES_SOUGHT = 20


class Storyteller:
    """Tells of an event in the words of `replay`."""

    def __init__(self) -> None:
        self._timeline = Timeline()
        self._async_runs: set[int] = set()

    def describe(self, event: e.Event) -> str:
        row = self._timeline.row(event)
        text = row.text.lstrip(": ") if row else ""
        # The page shows a hook's name apart from what it did.
        match event:
            case e.HookDue(mode="async"):
                self._async_runs.add(event.run)
                text = "waits for a free slot" if isinstance(event, e.HookQueued) else ""
            case e.HookCompleted():
                text, _ = describe_run(event, is_async=event.run in self._async_runs)
                self._async_runs.discard(event.run)
            case e.HookCancelled():
                self._async_runs.discard(event.run)
                text = ""
            case e.HookSkipped():
                return text
            case e.ApprovalAnswered():
                text = f"the {event.approver} answers {event.answer}"
        return text[:1].upper() + text[1:]


def section_json(section: Section, path: Path | None) -> Json:
    agents = {agent: n for n, agent in enumerate(dict.fromkeys([None, *(m.agent for m in section.marks)]))}
    marks = [_mark_json(mark, agents[mark.agent]) for mark in section.marks]
    spawns = [mark for mark in marks if mark["kind"] == "subagent" and mark.get("texts")]
    for spawn in spawns[:_SUBAGENT_FILES_SOUGHT]:
        child = dict(spawn["texts"])["subagent"]
        if path and child not in agents and (file := subagent_file(path, child)):
            spawn["texts"].append(("its file", safe(file)))
    return {"marks": marks, "folds": [_fold_json(fold, agents[fold.agent]) for fold in find_folds(section)]}


def _mark_json(mark: Mark, agent: int) -> Json:
    """Empty fields are left out."""
    texts = mark.texts or ()
    usage = mark.usage
    fields = {
        "id": mark.id,
        "end": mark.end,
        "kind": mark.kind,
        "agent": agent,
        "title": _title(mark),
        "subject": mark.subject,
        "status": mark.status != "ok" and mark.status,
        "mode": mark.mode != "sync" and mark.mode,
        "inferred": mark.inferred,
        "lines": [mark.line, mark.end_line] if mark.end_line > mark.line else [mark.line],
        "time": mark.time and mark.time[:32],
        "took": _took(mark),
        "cause": mark.charged_to,
        "causes": [list(link) if link.kind else [link.mark, link.line] for link in mark.causes],
        "usage": usage and [usage.input, usage.cached, usage.output],
        "story": _tally(mark.left_out) if mark.left_out else [text for name, text in texts if name == STORY],
        "texts": [(n, hook_name(t) if t and n == "hook" else t) for n, t in texts if n != STORY],
        "textsCut": mark.texts is None,
    }
    return {name: value for name, value in fields.items() if value}


def _title(mark: Mark) -> str:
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


def _took(mark: Mark) -> str | None:
    if mark.duration_ms is not None:
        return elapsed(mark.duration_ms / 1000)
    return _between(mark.time, mark.end_time) if mark.end_line > mark.line else None


def _between(first: str | None, last: str | None) -> str | None:
    start, end = moment(first), moment(last)
    return elapsed((end - start).total_seconds()) if start and end and start <= end else None


def elapsed(seconds: float) -> str:
    if seconds < 1:
        return f"{seconds * 1000:.0f} ms"
    return f"{seconds:.1f} s" if seconds < 120 else duration(seconds)


def _fold_json(fold: Fold, agent: int) -> Json:
    return {
        "id": fold.first.id,
        "last": fold.last.id,
        "kind": "fold",
        "agent": agent,
        "cause": fold.trigger if fold.trigger in CAUSE_NAMES else "tool_result",
        "title": f"{fold.rounds:,} more rounds",
        "subject": _ROUNDS[fold.trigger],
        "lines": [fold.first.line, max(fold.last.line, fold.last.end_line)],
        "took": _between(fold.first.time, fold.last.end_time),
        "story": _tally(fold.tally),
    }


def _tally(tally: Tally) -> list[str]:
    counts = {
        "step": tally.steps,
        "call": tally.calls,
        "block": tally.blocked,
        "failure": tally.failed,
    }
    happened = ", ".join(plural(count, noun) for noun, count in counts.items() if count)
    return [happened, plural(tally.tokens, "token")] if tally.tokens else [happened]


def section_title(section: Section) -> str:
    return span("Turn", section.first.number, section.last.number)

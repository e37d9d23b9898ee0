"""A firing as terminal text and as JSON."""

import json
from collections.abc import Iterator
from typing import Any

from attrs import asdict

from turnflow.hosts import HOSTS
from turnflow.lifecycle import events as e
from turnflow.lifecycle.history import HookPrompt, Message, ToolOutput
from turnflow.render.hooks import describe_untested, untested_json
from turnflow.render.text import Tone, clip, labelled, paint, plural, safe
from turnflow.render.timeline import Timeline, describe_run
from turnflow.testing.firing.reading import FiredRun, Firing

_MOST_LINES = 40
_WIDEST = 2000


def firing_lines(firing: Firing) -> Iterator[str]:
    title = HOSTS[firing.host].title
    where = "in" if firing.in_place else "in a scratch copy of"
    yield f"{paint(firing.event, 'strong')} by {title}'s rules, {where} {safe(firing.cwd)}"
    shown = firing.stdin
    yield from _stdin_lines(shown)
    for run in firing.runs:
        if run.stdin != shown:
            yield from _stdin_lines(shown := run.stdin)
        place = firing.places.get(run.handler.id)
        yield ""
        yield paint(clip(run.handler.label, 200), "strong") + (f" ({safe(place)})" if place else "")
        yield from labelled(_run_rows(run, firing))
    if left := list(_not_run(firing)):
        yield from ("", *left)
    yield ""
    yield f"Then {title}" if firing.runs else f"{paint('No hook ran.', 'warn')} Without one, {title}"
    rows = [(lane, paint(text, tone)) for lane, text, tone in _consequences(firing)]
    yield from labelled([*rows, *(row for text in _told(firing) for row in _text_rows("model reads", text))])


def firing_json(firing: Firing) -> dict[str, Any]:
    return {
        "event": firing.event,
        "host": firing.host,
        "in_place": firing.in_place,
        "stdin": firing.stdin,
        "runs": [_run_json(run, firing) for run in firing.runs],
        "outcome": firing.outcome,
        "then": [f"{lane}: {text}" for lane, text, _ in _consequences(firing)],
        "model_reads": list(_told(firing)),
        "not_matched": [hook.label for hook in firing.unmatched],
        "withheld": [{"hook": hook.label, "reason": hook.reason} for hook in firing.withheld],
        "not_tested": list(map(untested_json, firing.untested)),
    }


def _run_json(run: FiredRun, firing: Firing) -> dict[str, Any]:
    exited = run.result if isinstance(run.result, e.HookExited) else None
    return {
        "hook": run.handler.label,
        "hook_id": run.handler.id,
        "mode": run.mode,
        "stdin": run.stdin,
        **{name: exited and getattr(exited, name) for name in ("stdout", "stderr", "exit_code")},
        "duration_ms": run.result and run.result.duration_ms,
        "status": run.verdict.status if run.verdict else "cancelled",
        "fault": asdict(run.verdict.fault) if run.verdict and run.verdict.fault else None,
        "message": _reading(run, firing)[0],
    }


def _stdin_lines(stdin: Any) -> Iterator[str]:
    yield from ("", paint("stdin", "strong"))
    yield from (
        f"  {clip(line, _WIDEST)}" for line in json.dumps(stdin, indent=2, ensure_ascii=False).split("\n")
    )


def _run_rows(run: FiredRun, firing: Firing) -> Iterator[tuple[str, str]]:
    if isinstance(run.result, e.HookExited):
        yield from _text_rows("stdout", run.result.stdout)
        yield from _text_rows("stderr", run.result.stderr)
        yield "exit", str(run.result.exit_code)
    if run.result:
        yield "time", f"{run.result.duration_ms:,} ms"
    yield "verdict", paint(*_reading(run, firing))


def _text_rows(label: str, text: str) -> Iterator[tuple[str, str]]:
    lines = text.removesuffix("\n").split("\n") if text else []
    for at, line in enumerate(lines[:_MOST_LINES]):
        yield "" if at else label, clip(line, _WIDEST)
    if not lines:
        yield label, paint("(nothing)", "faint")
    elif len(lines) > _MOST_LINES:
        yield "", paint(f"({plural(len(lines) - _MOST_LINES, 'more line')}; --json has them all)", "faint")


def _reading(run: FiredRun, firing: Firing) -> tuple[str, Tone | None]:
    if run.verdict is None:
        return "was killed, as the session ended", "warn"
    completed = e.HookCompleted(run=0, hook=run.handler.id, event=firing.event, verdict=run.verdict)
    text, tone = describe_run(completed, host=HOSTS[firing.host], is_async=run.mode == "async")
    if run.is_late:
        return f"ended too late to count: {text}", "warn"
    return text + " (async: the host does not wait for it)" * (run.mode == "async"), tone


def _not_run(firing: Firing) -> Iterator[str]:
    labels = {run.handler.label for run in firing.runs}
    for hook in firing.unmatched:
        filters = (("matcher", hook.matcher), ("if", hook.condition), ("agent", hook.agent_type))
        narrowed = ", ".join(f"{name} {safe(value)}" for name, value in filters if value)
        why = "the same command ran" if hook.label in labels else f"it does not fit this input ({narrowed})"
        yield f"`{clip(hook.label, 80)}` did not run: {why}."
    for held in firing.withheld:
        yield f"`{clip(held.label, 80)}` did not run: it is {held.reason}. To try it, name its file."
    yield from (safe(describe_untested(hook)) for hook in firing.untested)
    if firing.left_out:
        yield f"Left out of the copy: {clip(', '.join(firing.left_out), 300)}."


def _consequences(firing: Firing) -> Iterator[tuple[str, str, Tone | None]]:
    """The timeline's rows, with the user and the model left open, as both were only scripted."""
    timeline = Timeline()
    for event in firing.before:
        timeline.row(event)
    shown = 0
    for event in firing.then:
        row = timeline.row(event)
        if isinstance(event, e.ApprovalAnswered):
            yield "user", "is asked about the call; what follows supposes a yes", "warn"
        elif isinstance(event, e.ModelRequested | e.SummaryRequested):
            yield (
                "model",
                "is asked for a summary" if isinstance(event, e.SummaryRequested) else "is asked to go on",
                None,
            )
        elif row and not isinstance(event, e.RunEvent | e.HookSkipped):
            yield row.lane.rstrip("0123456789 "), row.text, row.tone
        else:
            continue
        shown += 1
    if not shown:
        yield "session", "goes on", None


def _told(firing: Firing) -> Iterator[str]:
    for item in firing.told:
        if isinstance(item, HookPrompt):
            yield from (block.reason for block in item.blocks)
        elif (
            isinstance(item, ToolOutput) or (isinstance(item, Message) and item.kind == "context")
        ) and item.text:
            yield item.text

"""Sets what the new hooks did at a point beside what happened there."""

import sys
from collections import Counter
from collections.abc import Sequence
from typing import Any

import orjson

from turnflow.analysis.backtest.outcome import FAILED, UNKNOWN, Outcome, Run, outcome_of, passed
from turnflow.analysis.backtest.points import Point
from turnflow.analysis.backtest.result import Change
from turnflow.hooks.tools import command_of
from turnflow.hooks.verdict import Fault

MAX_TEXT = 2000
"""The characters of a reason, a subject or a rewrite that a change keeps."""


def compare(file: str, point: Point, runs: Sequence[Run]) -> Change | None:
    before, after = point.before, outcome_of(point.event, point.call, runs)
    undisturbed = passed(point.event)
    if after.word == undisturbed.word:
        counted = [run for run in runs if not (run.is_async and point.async_cut_short)]
        if before.word in (undisturbed.word, UNKNOWN):
            if failure := _failure(counted, point.runs):
                return _change(file, point, before, failure)
            mended = _failure(point.runs, runs) if runs else None
            return _change(file, point, mended, after) if mended else None
        after = _failure(counted, point.runs) or after
    return None if after.matches(before) else _change(file, point, before, after)


def _failure(runs: Sequence[Run], others: Sequence[Run]) -> Outcome | None:
    """The first failure among `runs` that has no like among `others`."""
    known = Counter(_kind(run.verdict.fault) for run in others if run.verdict.fault)
    for run in runs:
        if fault := run.verdict.fault:
            known[_kind(fault)] -= 1
            if known[_kind(fault)] < 0:
                details = (fault.code, fault.exit_code, fault.subject)
                reason = " ".join(str(detail) for detail in details if detail is not None)
                return Outcome(FAILED, f"hook failed: {reason}", run.hook, fault=fault)
    return None


def _kind(fault: Fault) -> str:
    """No finer than this, as a recording has only Codex's word that an output was invalid."""
    return fault.code if fault.code in ("timeout", "exit_code") else "other"


def _change(file: str, point: Point, before: Outcome, after: Outcome) -> Change:
    source = after if after.hook else before
    call, stdin = point.call, point.stdin
    said = stdin.get("prompt") or stdin.get("last_assistant_message") or "".join(point.names)
    return Change(
        file=file,
        line=point.line,
        event=point.event,
        before=before.word,
        after=after.word,
        reason=source.reason and _text(source.reason),
        hook=source.hook,
        is_by_new_hook=source is after,
        fault=source.fault,
        tool=stdin.get("tool_name"),
        subject=_text(command_of(call.name, call.args) or call.args if call else said),
        rewrite=_text(source.rewrites[0]) if source.rewrites else None,
    )


def _text(value: Any) -> str:
    text = value if isinstance(value, str) else orjson.dumps(value).decode()
    return sys.intern(text if len(text) <= MAX_TEXT else text[: MAX_TEXT - 1] + "…")

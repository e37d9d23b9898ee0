"""Sets what the new hooks did at a point beside what happened there."""

import sys
from collections import Counter
from collections.abc import Sequence
from typing import Any

import orjson

from turnflow.analysis.backtest.narrowing import LONG, from_first_difference, marked, named_part
from turnflow.analysis.backtest.outcome import FAILED, UNKNOWN, Outcome, RunVerdict, outcome_of, passed
from turnflow.analysis.backtest.past import past_outcome, past_runs
from turnflow.analysis.backtest.result import Change
from turnflow.hooks.verdict import Fault
from turnflow.lifecycle.host import Host
from turnflow.lifecycle.points import HookPoint
from turnflow.sources.points import SeenPoint

MAX_TEXT = 2000
"""The characters of a reason, a subject or a rewrite that a change keeps."""


def compare(
    host: Host, file: str, seen: SeenPoint, runs: Sequence[RunVerdict], old_runs: Sequence[RunVerdict] | None
) -> Change | None:
    """`old_runs` are those of an older version of the hooks. With None, the file says what happened."""
    after, is_recorded = outcome_of(host, seen.point, runs), old_runs is None
    before = past_outcome(seen, host) if old_runs is None else outcome_of(host, seen.point, old_runs)
    old_runs = past_runs(seen, host) if old_runs is None else old_runs
    undisturbed = passed(seen.point.moment)
    if after.word == undisturbed.word:
        # Whether an async hook that was killed would have failed is not on record.
        async_cut_short = is_recorded and any(
            run.verdict is None and run.due.mode == "async" for run in seen.runs
        )
        counted = [run for run in runs if not (run.is_async and async_cut_short)]
        if before.word in (undisturbed.word, UNKNOWN):
            if failure := _failure(counted, old_runs):
                return _change(host, file, seen, before, failure)
            mended = _failure(old_runs, runs) if runs else None
            return _change(host, file, seen, mended, after) if mended else None
        after = _failure(counted, old_runs) or after
    return None if after.matches(before) else _change(host, file, seen, before, after)


def _failure(runs: Sequence[RunVerdict], others: Sequence[RunVerdict]) -> Outcome | None:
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


def _change(host: Host, file: str, seen: SeenPoint, before: Outcome, after: Outcome) -> Change:
    source = after if after.hook else before
    point, call = seen.point, seen.point.call
    names = host.names(point)
    said = (
        point.prompt
        or point.last_message
        or "".join(names)
        or ", ".join(each.call.name for each in point.batch)
    )
    subject = _as_text(host.tools.command_of(call.name, call.args) or call.args if call else said)
    rewrite, part = _as_text(source.rewrites[0]) if source.rewrites else None, None
    if rewrite and len(subject) > LONG:
        part = " → ".join(_text(text, LONG) for text in from_first_difference(subject, rewrite))
    elif is_long_command(host, point) and source.reason and not source.fault:
        part = (span := named_part(subject, source.reason)) and _text(marked(subject, span))
    return Change(
        file=file,
        line=seen.record.line,
        turn_id=point.turn_id,
        event=host.event_at[point.moment],
        before=before.word,
        after=after.word,
        reason=source.reason and _text(source.reason),
        hook=source.hook,
        is_by_new_hook=source is after,
        fault=source.fault,
        tool=names[0] if call else None,
        subject=_text(subject),
        rewrite=rewrite and _text(rewrite),
        part=part,
    )


def is_long_command(host: Host, point: HookPoint) -> bool:
    call = point.call
    return bool(
        call
        and host.names(point)[0] == "Bash"
        and len(host.tools.command_of(call.name, call.args) or "") > LONG
    )


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else orjson.dumps(value).decode()


def _text(text: str, most: int = MAX_TEXT) -> str:
    return sys.intern(text if len(text) <= most else text[: most - 1] + "…")

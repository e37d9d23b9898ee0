"""A backtest as terminal text and as JSON."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Any, TypeVar

from turnflow.analysis.backtest import Backtest, Change, HookTally
from turnflow.analysis.backtest.narrowing import LONG
from turnflow.analysis.backtest.outcome import FAILED, UNKNOWN
from turnflow.analysis.backtest.result import count_turns
from turnflow.analysis.why.launchers import is_launch_failure
from turnflow.hooks.moments import STOPS, Moment
from turnflow.hosts import HOSTS, MOMENT_OF
from turnflow.render.hooks import (
    after_failure,
    describe_fault,
    describe_untested,
    hook_name,
    unset_variable,
    untested_json,
    valid_form,
)
from turnflow.render.reproduction import unreproduced_lines
from turnflow.render.text import clip, paint, plural, safe
from turnflow.render.why.words import excerpt, listing, paragraphs, table, times
from turnflow.sources.kinds import KINDS

_REASONS_SHOWN = 10
_EXAMPLES_SHOWN = 3
_NOUNS: Mapping[Moment, str] = {
    Moment.BEFORE_TOOL: "call",
    Moment.APPROVAL: "approval request",
    Moment.AFTER_TOOL: "tool result",
    Moment.TOOL_FAILED: "failed call",
    Moment.AFTER_BATCH: "tool round",
    Moment.PROMPT: "prompt",
    Moment.BEFORE_STOP: "stop",
    Moment.BEFORE_SUBAGENT_STOP: "subagent stop",
}
_NEWLY = {
    "ended": "let go",
    "continued": "continued",
    "asked": "left to the user",
    "refused": "refused, as updatedInput does not fit the tool",
}

_K = TypeVar("_K", bound=Hashable)


def backtest_json(result: Backtest) -> dict[str, Any]:
    """The result's own JSON, with each failure put into words."""
    report = result.to_json()
    for row, change in zip(report["changed"], result.changed, strict=True):
        if change.fault and change.after == FAILED:
            row["reason"] = f"{_label(result, change)} {_failure(result, change)}"
    return report | {"not_tested": list(map(untested_json, result.untested))}


def render_backtest(result: Backtest) -> list[str]:
    kinds = _grouped(result.changed, lambda change: (change.event, change.before, change.after))
    blocks = [[_headline(result)], *(_kind_lines(result, changes) for changes in kinds)]
    untested = [paint(safe(describe_untested(hook)), "warn") for hook in result.untested]
    caveat = [
        f"Judged by {HOSTS[result.host].title}'s rules, each point on the history as recorded:",
        "nobody knows what the model would have done after a change.",
    ]
    shared = [
        f"Both versions run the same command in {plural(result.shared_commands, 'hook')}.",
        "To compare the scripts behind it too, give --against a checkout of the old version.",
    ]
    return paragraphs(
        [
            *blocks,
            unreproduced_lines(result.blocks),
            _hook_lines(result),
            untested,
            [paint(line, "warn") for line in shared if result.shared_commands],
            _left_out_lines(result),
            caveat,
        ]
    )


def _headline(result: Backtest) -> str:
    files = listing([plural(count, KINDS[program].title) for program, count in sorted(result.files.items())])
    but = f" Not tested: {plural(len(result.untested), 'hook')}." if result.untested else ""
    if not result.evaluated:
        what = f"{' or '.join(result.events)} point".lstrip()
        return paint(f"No {what} could be judged in {files}.{but}", "warn")
    changes = f"{len(result.changed):,}" if result.changed else "None"
    against = f" against {safe(result.against)}" if result.against else ""
    return paint(
        f"{changes} of {plural(result.evaluated, 'point')} would change{against}, in {files}.{but}", "strong"
    )


def _grouped(changes: Iterable[Change], key: Callable[[Change], _K]) -> list[list[Change]]:
    """The largest group first."""
    groups: dict[_K, list[Change]] = {}
    for change in changes:
        groups.setdefault(key(change), []).append(change)
    return sorted(groups.values(), key=lambda group: -len(group))


def _kind_lines(result: Backtest, changes: list[Change]) -> list[str]:
    lines = [paint(_title(changes), "bad" if changes[0].after == FAILED else "warn")]
    groups = _grouped(changes, lambda change: (change.is_by_new_hook and change.hook, change.reason))
    for group in groups[:_REASONS_SHOWN]:
        lines += _reason_lines(result, group)
    if rest := groups[_REASONS_SHOWN:]:
        more = f"{sum(map(len, rest)):,} more, for {plural(len(rest), 'other reason')}; --json lists all"
        lines.append(paint(f"  and {more}", "faint"))
    return lines


def _title(changes: list[Change]) -> str:
    change = changes[0]
    things = plural(len(changes), _NOUNS.get(MOMENT_OF[change.event], f"{change.event} point"))
    if MOMENT_OF[change.event] in STOPS:
        things += f" in {plural(count_turns(changes), 'turn')}"
    if change.after == FAILED:
        return f"A hook fails on {things} ({change.event}; before: {change.before})"
    if change.before == FAILED:
        return f"A hook no longer fails on {things} ({change.event})"
    if change.before == UNKNOWN:
        return f"{things} {change.after} ({change.event}; the file does not show what happened then)"
    newly = "rewritten differently" if change.before == change.after else f"newly {change.after}"
    return f"{things} {_NEWLY.get(change.after, newly)} ({change.event}; before: {change.before})"


def _reason_lines(result: Backtest, group: list[Change]) -> list[str]:
    first, host = group[0], HOSTS[result.host]
    lines = [f"  {len(group):,} × {_cause(result, first)}"]
    is_broken = first.fault or is_launch_failure(first.reason or "")
    tally = result.hooks.get(first.hook or "") if first.is_by_new_hook else None
    if tally and is_broken and (unset := unset_variable(tally.handler, host)):
        lines.append(paint(f"    {unset}", "bad"))
    if first.is_by_new_hook and is_launch_failure(first.reason or "") and not first.fault:
        lines.append(
            paint("    The hook is broken: its script did not start, and exit 2 counts as a block.", "bad")
        )
    if first.fault and first.is_by_new_hook and (form := valid_form(first.event, first.fault, host.name)):
        lines.append(f"    A valid output is {form}")
    # Examples that differ say more than three of a kind.
    alike = _grouped(group, lambda change: change.part or change.subject)
    alike.sort(key=lambda same: not same[0].part and len(same[0].subject) > LONG)
    for change, *others in alike[:_EXAMPLES_SHOWN]:
        tool = f"{clip(change.tool, 60)}: " if change.tool and change.tool != "Bash" else ""
        rewrite = f" → {excerpt(change.rewrite)}" if change.rewrite else ""
        repeats = paint(f"  ({times(len(others) + 1)})", "faint") if others else ""
        if change.part:
            lines.append(f"      {tool}{excerpt(change.part, 2 * LONG + 10)}{repeats}")
        elif change.subject:
            lines.append(f"      {tool}{excerpt(change.subject)}{rewrite}{repeats}")
        lines.append(paint(f"        {safe(change.file)}:{change.line}", "faint"))
    if rest := alike[_EXAMPLES_SHOWN:]:
        lines.append(paint(f"      and {sum(map(len, rest)):,} more", "faint"))
    return lines


def _cause(result: Backtest, change: Change) -> str:
    label = clip(_label(result, change), 80)
    if change.fault and change.is_by_new_hook:
        return f"{label} {excerpt(_failure(result, change), 300)}"
    if change.fault:
        return f"a hook {excerpt(describe_fault(change.event, change.fault), 300)}"
    said = f'"{excerpt(change.reason, 160)}"' if change.reason else ""
    if change.is_by_new_hook:
        return f"{said} from {label}" if said else f"by {label}"
    return f"no longer {said}" if said else f"no longer {change.before}"


def _label(result: Backtest, change: Change) -> str:
    tally = result.hooks.get(change.hook or "")
    return tally.handler.label if tally else hook_name(change.hook)


def _failure(result: Backtest, change: Change) -> str:
    assert change.fault and change.hook
    handler, host = result.hooks[change.hook].handler, HOSTS[result.host]
    consequence = None if handler.is_async else after_failure(change.event, host.name)
    if handler.fails_closed and host.events[change.event].can_fail_closed:
        consequence = "it blocks, as onFailure says"
    return describe_fault(change.event, change.fault, host.name) + (
        f", so {consequence}" if consequence else ""
    )


def _hook_lines(result: Backtest) -> list[str]:
    if not (result.hooks or result.old_hooks):
        return []
    host = HOSTS[result.host]
    header = ["event", "matcher", "hook", "matched", "median", "p95", "max", "results"]
    rows = [_hook_row(result, tally) for tally in result.hooks.values()]
    rows += [_hook_row(result, tally, "old ") for tally in result.old_hooks.values()]
    lines = table(header, rows, "<<<>>>><")
    for tally in result.hooks.values():
        hook, ignored = tally.handler, tally.statuses["ignored"]
        if (
            ignored
            and (consequence := after_failure(hook.event, host.name))
            and MOMENT_OF[hook.event] not in (Moment.AFTER_TOOL, Moment.TOOL_FAILED)
        ):
            why = (
                "is async, and cannot block or rewrite"
                if hook.is_async
                else f"printed what {host.title} ignores"
            )
            lines.append(
                paint(f"  {clip(hook.label, 60)} {why} ({times(ignored)}), so {consequence}.", "warn")
            )
        if not tally.matched and result.points[hook.event]:
            condition = f" with the condition {clip(hook.condition, 60)}" if hook.condition else ""
            lines.append(
                paint(f"  The matcher {clip(hook.matcher or '*', 60)}{condition} never matched.", "warn")
            )
    return lines


def _hook_row(result: Backtest, tally: HookTally, version: str = "") -> list[str]:
    hook = tally.handler
    latencies = ["" if (ms := tally.latency_ms(share)) is None else f"{ms:,} ms" for share in (0.5, 0.95, 1)]
    results = [f"{count:,} {status}" for status, count in sorted(tally.statuses.items())]
    results += [f"{tally.contexts:,} added context"] if tally.contexts else []
    matched = f"{tally.matched:,} of {result.points[hook.event]:,}"
    return [
        version + hook.event,
        clip(hook.matcher or "*", 24),
        clip(hook.label, 40),
        matched,
        *latencies,
        ", ".join(results),
    ]


def _left_out_lines(result: Backtest) -> list[str]:
    lines = [f"{plural(result.not_rebuilt, 'point')} could not be rebuilt{':' if result.gaps else '.'}"]
    gaps = sorted(result.gaps.items(), key=lambda gap: (-gap[1], gap[0]))
    lines += [f"  {count:,} × {event}: {clip(cause)}" for (event, cause), count in gaps[:_REASONS_SHOWN]]
    if rest := gaps[_REASONS_SHOWN:]:
        lines.append(f"  and {sum(count for _, count in rest):,} more; --json lists all")
    for event, count in sorted(result.unjudged.items()):
        lines.append(
            f"Hooks stepped in {times(count)} at {event}, which was not judged: see --event {event}."
        )
    if result.copied_turns:
        lines.append(
            f"Passed over as copies of another session or file: {plural(result.copied_turns, 'turn')}."
        )
    if result.problems:
        lines.append(f"{plural(len(result.problems), 'problem')} with files or lines went to stderr.")
    return lines

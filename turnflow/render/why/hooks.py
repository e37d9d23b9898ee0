"""What hooks did in a turn, apart from the loops that they made."""

from turnflow.analysis.why import ExplainedTurn
from turnflow.analysis.why.hook_records import HookRecord
from turnflow.hooks.moments import Moment
from turnflow.hosts import MOMENT_OF
from turnflow.render.hooks import after_failure, describe_fault
from turnflow.render.text import plural, safe
from turnflow.render.why.findings import hook_title
from turnflow.render.why.words import Rows, duration, excerpt, times

_NOTICEABLE_MILLISECONDS = 1000
_TIMED_SHOWN = 3
_STDERR_LINES = 6
_AFTER_CALLS = (Moment.AFTER_TOOL, Moment.TOOL_FAILED)


def hook_rows(turn: ExplainedTurn) -> Rows:
    rows = []
    for hook in _answering(turn):
        label, verb = ("broken", "is broken") if hook.is_broken else ("feedback", "answered a call")
        place = f"{times(hook.blocks)}, from line {hook.block_line}"
        rows.append((label, f"{hook_title(hook)} {verb}: {excerpt(hook.reason or '', 200)} ({place})"))
    for hook in turn.troubles:
        place = f"({times(hook.failures or hook.skips)}, from line {hook.trouble_line})"
        if hook.fault is None:
            rows.append(("skipped", f"{hook_title(hook)} is untrusted or disabled, and did not run {place}"))
        else:
            so = f", so {then}" if (then := after_failure(hook.event)) else ""
            what = excerpt(describe_fault(hook.event, hook.fault), 160)
            rows.append(("failed", safe(f"{hook_title(hook)} {what}{so} {place}")))
            rows += _stderr_rows(hook)
    for hook in turn.hooks.values():
        if hook.kills:
            place = f"({times(hook.kills)}, from line {hook.kill_line})"
            rows.append(("killed", safe(f"{hook_title(hook)} was killed before it had answered {place}")))
    timed = sorted(turn.hooks.values(), key=lambda hook: -hook.milliseconds)[:_TIMED_SHOWN]
    for hook in timed:
        if hook.milliseconds >= _NOTICEABLE_MILLISECONDS:
            took = f"{hook_title(hook)} took {duration(hook.milliseconds / 1000)}"
            took += f" in {plural(hook.timed_runs, 'run')}" * (hook.timed_runs > 1)
            printed = f", and printed: {excerpt(hook.output, 80)}" if hook.output and not hook.fault else ""
            rows.append(("time", took + printed))
    return rows


def _stderr_rows(hook: HookRecord) -> Rows:
    """Its last lines, unless the fault has quoted all of it."""
    if not hook.stderr or (hook.fault and hook.stderr == hook.fault.subject):
        return []
    lines = [line for line in hook.stderr.split("\n") if line.strip()][-_STDERR_LINES:]
    return [("" if index else "stderr", excerpt(line, 160)) for index, line in enumerate(lines)]


def broken_outside_loops(turn: ExplainedTurn) -> list[HookRecord]:
    return [hook for hook in _answering(turn) if hook.is_broken]


def _answering(turn: ExplainedTurn) -> list[HookRecord]:
    """The hooks that answered a call after it ran. One that refused a prompt counts only if it is broken."""
    return [
        hook
        for hook in turn.hooks.values()
        if (hook.blocks and MOMENT_OF[hook.event] in _AFTER_CALLS and turn.started_by != "hook")
        or (hook.is_broken and MOMENT_OF[hook.event] is Moment.PROMPT)
    ]

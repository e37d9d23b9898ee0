"""Words for a finding: what it is, the evidence, and what to do."""

from turnflow.analysis.why.findings import Finding
from turnflow.analysis.why.hook_records import HookRecord
from turnflow.hooks.moments import STOPS, Moment
from turnflow.hosts import MOMENT_OF
from turnflow.render.hooks import describe_fault
from turnflow.render.text import plural
from turnflow.render.why import loops
from turnflow.render.why.words import (
    STARTERS,
    call_excerpt,
    duration,
    excerpt,
    named_hook,
    short_id,
    span,
    times,
)

_HABITUAL_TURNS = 5
_MISSES = {
    "pause": (
        "after a pause that outlasted the cache",
        "Before a long pause, compact or plan a new session.",
    ),
    "slow_call": (
        "after a tool call or an approval that outlasted the cache",
        "Run long commands in the background, and allow beforehand what you always approve.",
    ),
    "model_changed": (
        "after a change of model",
        "Change the model at the start of a session, or after compacting.",
    ),
    "unknown": (
        "with no pause or change of model before",
        "Look for tools, settings or instructions that changed then. Some misses are the provider's.",
    ),
}
_UNASKED_TURNS = {
    "schedule": "Each run sends the whole context. Run it less often, or in a session of its own.",
    "teammate": "Each message sends a whole context. Use fewer teammates, and shut down idle ones.",
}
_UNASKED_STEPS = {
    "goal": ("an unmet goal sent the model back", "Check that the goal is still wanted, and can be met."),
    "task_notification": (
        "a background task's notice woke the model",
        "Each notice sends the whole context. Have the model wait for its tasks together.",
    ),
    "subagent": (
        "another agent's message caused a further step",
        "Have the model wait for its subagents before it answers.",
    ),
    "async_hook": ("an async hook sent the model back", "Have it speak only when the model must act."),
    "max_tokens": ("a reply hit the output limit", "Ask for smaller pieces of work, or raise the limit."),
    "model_not_done": ("the model asked to go on", "See what it said there with `turnflow replay`."),
    "nudge": ("the host asked the model again", "See the host's note with `turnflow why --turn N`."),
}
_STEPS_AFTER = {
    "failed_calls": (
        "followed only failed calls",
        "Mend what fails again and again, or say in the project's instructions how to avoid it.",
    ),
    "repeated_calls": (
        "followed only repeats of calls whose results the model had",
        "Tell the model to use the results that it has.",
    ),
    "futile_compactions": (
        "followed a compaction that freed almost nothing",
        "What a compaction keeps nearly fills the context. Go on in a new session, with a narrower task.",
    ),
    "polling": ("followed only polling", "Each poll sends the whole context. Ask for longer waits."),
}


def hook_title(hook: HookRecord) -> str:
    """The label that every command uses for a hook."""
    if hook.hook is None:
        return f"an unnamed {hook.event} hook"
    return named_hook(hook.event, hook.command or hook.hook)


def statement(finding: Finding) -> str:
    """A clause that can stand alone."""
    count, subject = finding.count, finding.subject or ""
    if loop := finding.loop:
        return f"RUNAWAY in {span('turn', loop.first_turn, loop.last_turn)}: {loops.in_brief(loop)}"
    if finding.hook:
        return f"{hook_title(finding.hook)} {_hook_did(finding, finding.hook)}"
    match finding.code:
        case "unasked_turns":
            return f"{STARTERS[subject]}, not a person, started {plural(count, 'turn')}"
        case "unasked_steps":
            return f"{_UNASKED_STEPS[subject][0]} {times(count)}"
        case "cache_misses":
            return f"{plural(count, 'cache miss', 'cache misses')} {_MISSES[subject][0]}"
        case "large_results":
            return f"{plural(count, 'large result')} stayed in the context"
    return f"{plural(count, 'step')} {_STEPS_AFTER[finding.code][0]}"


def _hook_did(finding: Finding, hook: HookRecord) -> str:
    if finding.code == "slow_hook":
        return f"took {duration(hook.milliseconds / 1000)} in {plural(hook.timed_runs, 'run')}"
    if finding.code == "failing_hook":
        return f"failed {times(hook.failures)} without blocking anything"
    if finding.code == "broken_hook":
        return f"is broken, and its error counted as a block {times(hook.blocks)}"
    if hook.blocked_turns == 1:
        blocked = f"blocked {times(hook.blocks)}"
    else:
        blocked = f"blocked {hook.blocked_turns:,} of {plural(finding.out_of, 'turn')}"
        blocked += f" ({times(hook.blocks)})" * (hook.blocks > hook.blocked_turns)
    if hook.idle_turns == hook.blocked_turns:
        return f"{blocked}, and no tool ran after it"
    return f"{blocked}; in {hook.idle_turns:,} no tool ran after it" if hook.idle_turns else blocked


def evidence(finding: Finding, cwd: str) -> str | None:
    """What the hook said, or the commonest example."""
    hook = finding.hook
    if hook and finding.code == "failing_hook" and hook.fault:
        return f"It {excerpt(describe_fault(hook.event, hook.fault), 120)}"
    if hook and finding.code != "slow_hook" and hook.reason:
        return f"It said: {excerpt(hook.reason, 120)}"
    if (loop := finding.loop) and loop.hook:
        return (
            f"{named_hook(loops.stop_event(loop), loop.command or loop.hook)}: {excerpt(loop.text or '', 80)}"
        )
    if finding.code == "large_results":
        return f"The costliest: {call_excerpt(finding.subject or '', cwd, 100)}"
    if finding.subject and finding.subject_count > 1:
        most = f"{times(finding.subject_count)}, from line {finding.subject_line}"
        return f"Most often: {call_excerpt(finding.subject, cwd, 90)} ({most})"
    return None


def advice(finding: Finding) -> str:
    subject = finding.subject or ""
    if finding.loop:
        return " ".join(loops.remedy(finding.loop))
    if finding.hook:
        return _hook_advice(finding, finding.hook)
    match finding.code:
        case "unasked_turns":
            return _UNASKED_TURNS[subject]
        case "unasked_steps":
            return _UNASKED_STEPS[subject][1]
        case "cache_misses":
            return _MISSES[subject][1]
        case "large_results":
            return "Have the model read parts of files, filter long output, or let a subagent do the reading."
    return _STEPS_AFTER[finding.code][1]


def _hook_advice(finding: Finding, hook: HookRecord) -> str:
    if finding.code == "slow_hook":
        each = duration(hook.milliseconds / hook.timed_runs / 1000)
        return f"A run takes {each} on average. Have it skip work when nothing has changed, or make it async."
    if finding.code == "failing_hook":
        return "While it fails, it checks nothing. Repair it or remove it."
    if finding.code == "broken_hook":
        return loops.repair(hook.reason or "")[-1]
    if MOMENT_OF[hook.event] is Moment.PROMPT:
        return "Check that it should refuse these prompts."
    if MOMENT_OF[hook.event] not in STOPS:
        return "Put its rule in the project's instructions, so that the model does not try."
    if hook.idle_turns * 2 > hook.blocked_turns > 1:
        return "The model mostly does nothing about it. Mend what it reports, or have it report only news."
    if hook.blocked_turns >= _HABITUAL_TURNS and hook.blocked_turns * 2 > finding.out_of:
        return (
            "It blocks turn after turn. Put its demand in the project's instructions, or have it block less."
        )
    return "If this work is not worth its cost, have the hook block less often."


def lines_of(finding: Finding) -> str:
    place = span("line", finding.line, max(finding.line, finding.last_line))
    if finding.agent is None:
        return place
    most = f"in {finding.agents:,} subagents, most at " * (finding.agents > 1)
    return f"{most}{place} of subagent {short_id(finding.agent)}"

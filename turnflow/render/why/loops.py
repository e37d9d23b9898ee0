"""Words for a loop: what it is, the evidence, and the remedy."""

from turnflow.analysis.why import Explanation, Loop
from turnflow.analysis.why.launchers import is_launch_failure
from turnflow.analysis.why.links import command_on_disk, guards_on_disk
from turnflow.analysis.why.loops import SENDING_BACK, WAKING
from turnflow.hooks.moments import Moment
from turnflow.hosts.codex.events import EVENT_AT
from turnflow.render.hooks import describe_fault, hook_name
from turnflow.render.text import clip, plural
from turnflow.render.why.words import STARTERS, Rows, excerpt, span, times

_REPEATS_SHOWN = 2
_CALLS_SHOWN = 3
_SUSPECTS = 3
_FEW_STEPS = 3
_ASKERS = {
    "unknown": "something that the file does not show",
    "nudge": "the host",
    "async_hook": "an async hook",
    "model_not_done": "the model's own word that it had not finished",
    "max_tokens": "the output limit",
}
_REMEDIES = {
    "unknown": "If a Stop hook is set up, suspect it first: `turnflow probe` shows whether it lets go.",
    "async_hook": "Each of the hook's texts causes a step that runs it again. Have it say a thing once.",
    "asked_again": "The model is stuck. Interrupt it, and go on with a smaller task or in a new session.",
    "hook": "Each exit 2 of this hook starts a turn, whose end runs it again. Have it exit 0 on a repeat.",
    "schedule": "Each run sends the whole context for nothing. Pause the schedule, or run it less often.",
    "teammate": "Each message sends the whole context again. Shut down the teammates that have no work left.",
    "task_notification": "Each notice sends the whole context. Stop the task, or have it report less often.",
}


def blocked_inside(loop: Loop) -> Loop | None:
    """The call that a hook blocked in most of the loop's rounds."""
    blocked = [inner for inner in loop.inside if inner.kind == "blocked_call"]
    most = max(blocked, key=lambda inner: inner.count, default=None)
    return most if most and most.count > 1 and most.count * 2 >= loop.count else None


def in_brief(loop: Loop) -> str:
    """A clause that can stand alone."""
    count = times(loop.count)
    if loop.kind == "compaction" and loop.futile_rounds * 2 >= loop.stalled_rounds > 0:
        return f"history was compacted {count}, and {loop.futile_rounds:,} of them freed almost nothing"
    if loop.kind == "call_loop":
        return f"the model repeated {_repeated(loop)} {count}, {_with_outcome(loop)}"
    if loop.kind == "asked_again":
        return f"{_ASKERS[loop.subject or 'unknown']} sent the model back {count}, and it made no progress"
    if loop.kind == "hook":
        hook = f"{'broken ' if loop.is_broken else ''}{loop.event or 'background'} hook"
        same = " with the same reason" if loop.count > 1 and _has_one_text(loop) else ""
        return f"a {hook} woke the model {count}{same}"
    if loop.kind in WAKING:
        return f"{STARTERS[loop.kind]} started {plural(loop.stalled_rounds, 'turn')} that made no progress"
    if loop.kind == "compaction":
        part = "" if loop.stalled_rounds + 1 >= loop.count else f" {loop.stalled_rounds:,} of them"
        progress = "no progress" if loop.spent.new_calls <= 1 else "no room for progress"
        return f"history was compacted {count},{part} with {progress} in between"
    if loop.kind == "blocked_call":
        return f"a hook blocked {excerpt(loop.text or 'a call', 50)} {count}"
    if loop.kind == "goal":
        clause = f"an unmet goal sent the model back {count}"
    else:
        clause = f"a {'broken ' if loop.is_broken else ''}{stop_event(loop)} hook blocked {count}"
    if blocked := blocked_inside(loop):
        return f"{clause}, while a hook kept blocking {excerpt(blocked.text or 'a call', 50)}"
    if loop.kind == "stop_hook" and loop.count > 1 and not loop.is_broken and _has_one_text(loop):
        return f"{clause} with the same reason"
    return clause


def _repeated(loop: Loop) -> str:
    call = f"`{excerpt(loop.text or 'a call', 60)}`"
    return call if _has_one_text(loop) else f"{call} and other calls"


def _with_outcome(loop: Loop) -> str:
    if loop.failed_rounds == loop.count:
        return "failing each time"
    return "mostly failing" if loop.failed_rounds * 2 > loop.count else "with the same results"


def stop_event(loop: Loop) -> str:
    return loop.event or EVENT_AT[Moment.BEFORE_STOP]


def because(loop: Loop) -> str:
    """Why a runaway kept its turn going, as a clause that follows "because"."""
    if loop.kind == "blocked_call":
        return f"the model kept retrying a call that a {'broken ' if loop.is_broken else ''}hook blocked"
    if loop.kind == "call_loop":
        return f"the model kept repeating {_repeated(loop)}, {_with_outcome(loop)}"
    if loop.kind == "asked_again":
        return f"{_ASKERS[loop.subject or 'unknown']} kept sending the model back"
    if loop.kind == "goal":
        unmet = "a goal stayed unmet"
        return f"{unmet} while a hook kept blocking the same call" if blocked_inside(loop) else unmet
    hook = f"{stop_event(loop)} hook"
    if loop.is_broken:
        return f"a {hook} is broken, and each failure counted as a block"
    if blocked_inside(loop):
        return f"a {hook} kept sending the model back to a call that another hook kept blocking"
    return f"one {hook} kept blocking it" + (" with the same reason" if _has_one_text(loop) else "")


def is_one_off(loop: Loop) -> bool:
    """A single block by a sound hook that set off little work. It needs few words."""
    is_small = loop.kind == "blocked_call" or (loop.kind == "stop_hook" and loop.spent.steps <= _FEW_STEPS)
    return loop.count == 1 and is_small and not loop.is_broken


def evidence(loop: Loop, explanation: Explanation, outer: Loop | None) -> Rows:
    """`outer` is the loop that this one lies in."""
    rows = _subject_rows(loop, explanation, outer)
    if is_one_off(loop):
        label, text = rows.pop()
        return [*rows, (label, f"{text} (line {loop.first_line}{', inferred' if loop.inferred else ''})")]
    where = f"{times(loop.count)}, {span('line', loop.first_line, loop.last_line)}"
    if loop.inferred:
        where += " (inferred)"
    if loop.kind in SENDING_BACK or loop.kind in WAKING:
        where += f"; {_between(loop)}"
    rows.append(("where", where))
    if loop.is_runaway and loop.kind != "call_loop":
        repeats = loop.repeated_calls.most_common(_REPEATS_SHOWN)
        rows += [("repeats", f"{excerpt(call, 80)} ({times(count)})") for call, count in repeats]
    return rows


def _subject_rows(loop: Loop, explanation: Explanation, outer: Loop | None) -> Rows:
    if loop.kind == "compaction":
        steps, calls = (round(n / max(1, loop.stalled_rounds)) for n in (loop.spent.steps, loop.spent.calls))
        rows = [("between", f"about {plural(steps, 'step')} and {plural(calls, 'tool call')} each time")]
        if loop.context_sizes:
            rows.append(("context", "{:,} tokens before and {:,} after".format(*loop.context_sizes)))
        return rows
    if loop.kind == "call_loop":
        made = [
            ("repeats", f"{excerpt(call)} ({times(n)})") for call, n in loop.texts.most_common(_CALLS_SHOWN)
        ]
        return [
            *made,
            ("error" if loop.failed_rounds else "result", excerpt(loop.subject or "(no output)", 160)),
        ]
    if loop.kind == "asked_again":
        return [("reply", excerpt(loop.text or "(no text)", 160))]
    if loop.kind in WAKING and loop.kind != "hook":
        return [("message", excerpt(loop.text or "(none on record)", 160))]
    if loop.kind == "goal":
        rows = [
            (name, excerpt(text))
            for name, text in (("goal", loop.subject), ("unmet", loop.shortfall))
            if text
        ]
        if loop.text and (same := loop.texts[loop.text]) > 1:
            rows.append(("reply", f"{excerpt(loop.text, 80)} ({times(same)})"))
        return rows
    hook = _hook_rows(loop, explanation.cwd, outer)
    said = "error" if loop.is_broken else "reason"
    if loop.kind == "blocked_call":
        call = excerpt(loop.text or "a call") + (" (among others)" if len(loop.texts) > 1 else "")
        return [("blocked", call), *hook, (said, excerpt(loop.subject or "(none given)", 160))]
    if loop.fault:
        return [*hook, (said, f"it {excerpt(describe_fault(stop_event(loop), loop.fault), 160)}")]
    first = next(iter(loop.texts), "(none given)")
    if len(loop.texts) <= 1:
        return [*hook, (said, excerpt(first, 160))]
    last = loop.last_text or first
    if last == first:
        last = next(reversed(loop.texts))
    return [*hook, (said, excerpt(first, 160)), ("later", excerpt(last, 160))]


def _hook_rows(loop: Loop, cwd: str, outer: Loop | None) -> Rows:
    if loop.hook is None:
        event = EVENT_AT[Moment.BEFORE_TOOL] if loop.kind == "blocked_call" else loop.event or "background"
        suspects = guards_on_disk(outer.hook, cwd) if outer and outer.hook else []
        return [
            ("hook", f"a {event} hook; the file does not say which"),
            *(
                ("maybe", excerpt(f"{hook_name(hook.id)}: {hook.label}", 300))
                for hook in suspects[:_SUSPECTS]
            ),
        ]
    name = clip(hook_name(loop.hook), 300)
    if loop.command and is_one_off(loop):
        return [("hook", f"{excerpt(loop.command, 160)}, a {name}")]
    rows = [("hook", name)]
    if loop.command:
        rows.append(("command", excerpt(loop.command, 160)))
    elif command := command_on_disk(loop.hook, cwd):
        rows.append(("command", f"{excerpt(command, 160)} (as the config is now; it may have changed since)"))
    return rows


def _between(loop: Loop) -> str:
    spent = loop.spent
    when = "after it" if loop.count == 1 else "in between"
    if not spent.calls:
        return f"no tool ran {when}"
    ran = f"{plural(spent.calls, 'tool call')} ran {when}"
    repeats = spent.calls - spent.new_calls
    return f"{ran} ({spent.new_calls or 'none'} new)" if repeats else ran


def _has_one_text(loop: Loop) -> bool:
    return len(loop.texts) == 1


def repair(error: str) -> list[str]:
    """What to do about a hook whose blocks are its own errors."""
    if is_launch_failure(error):
        return [
            "No policy spoke here: the hook's command failed with exit 2, which counts as a block.",
            "Repair the command, or remove the hook. `turnflow hooks doctor` checks its script.",
        ]
    return [
        "The hook is probably broken: its whole reason is the error of a command that crashed or is missing.",
        "Repair the hook, or install what it needs.",
    ]


def _call_loop_remedy(loop: Loop) -> str:
    if loop.polls * 2 > loop.count:
        return "What the model waits for does not change. Check that it still runs, and ask for longer waits."
    if loop.failed_rounds * 2 > loop.count:
        return (
            "The model cannot get past this failure. Mend its cause, or tell the model to stop and report it."
        )
    return "The model learns nothing from these calls. Interrupt it, and tell it what the result means."


def remedy(loop: Loop) -> list[str]:
    """What to do about a runaway, or about a broken hook."""
    if loop.fault:
        return ['The hook failed, and its onFailure: "block" made a block of that. Repair the hook.']
    if loop.is_broken:
        return repair((loop.subject if loop.kind == "blocked_call" else loop.text) or "")
    if loop.kind == "call_loop":
        return [_call_loop_remedy(loop)]
    if loop.kind == "asked_again" and loop.subject in _REMEDIES:
        return [_REMEDIES[loop.subject]]
    if loop.kind in _REMEDIES:
        return [_REMEDIES[loop.kind]]
    blocked = blocked_inside(loop)
    if blocked and blocked.is_broken:
        return remedy(blocked)
    if loop.kind == "blocked_call":
        return ["Have the hook's reason say what to do instead, or let this call through."]
    if loop.kind == "compaction":
        return [
            "The context fills up again as soon as it is compacted. Have the model read less at a time,",
            "raise the compaction limit, or go on in a new session with a narrower task.",
        ]
    if loop.kind == "goal":
        if blocked:
            call = excerpt(blocked.text or "the call", 50)
            return [
                f"The goal is stuck on a call that a hook blocks. Let `{call}` through, or clear the goal."
            ]
        return ["Clear the goal, or restate it so that the model can meet it or declare it blocked."]
    let_go = "should exit 0 when stop_hook_active is true"
    if blocked:
        return [
            "The two hooks work against each other: one demands what the other forbids.",
            f"Let the call through. Failing that, the Stop hook {let_go}.",
        ]
    if loop.stalled_rounds * 2 < loop.count:
        return [
            "The model kept working, yet it never satisfied the hook.",
            f"Unless the loop is wanted, the hook needs a limit on its tries, or {let_go}.",
        ]
    return [f"The hook {let_go}."]

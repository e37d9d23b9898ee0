"""What might make a hook do the same on both hosts."""

import re
from collections.abc import Iterator, Mapping

from turnflow.analysis.doctor.advice import JOIN_ARGUMENTS, Deed, Remedy, advice_on_input, remedies_for
from turnflow.analysis.doctor.contrasts import contrasts_between
from turnflow.analysis.doctor.setting import GIT_ROOT
from turnflow.hooks.handler import Handler
from turnflow.hooks.moments import STOPS, Moment
from turnflow.hosts import CLAUDE, CODEX, HOSTS, MOMENT_OF
from turnflow.lifecycle.events import HostName
from turnflow.render.hooks import unset_variable
from turnflow.testing.probe.both import effects as deeds
from turnflow.testing.probe.both.effects import HookEffects
from turnflow.testing.probe.both.pairs import HookPair
from turnflow.testing.probe.symptoms import GUARDS, timed_out

_MEANT: Mapping[str, Deed] = {
    **dict.fromkeys((deeds.BLOCKS, deeds.ASKS, deeds.DEFERS, deeds.DROPS), "blocked"),
    **dict.fromkeys((deeds.INFORMS, deeds.ADDS_REASON), "added context"),
    deeds.REWRITES: "rewrote",
    deeds.APPROVES: "allowed",
}
_KEY_OR_DECISION = re.compile(r'(?<!\\)"(?:\w+"(?=\s*:)|(?:allow|deny|ask|defer|block|approve)")')


def remedies(pair: HookPair, effects: Mapping[HostName, HookEffects], source: str) -> Iterator[Remedy]:
    """The likeliest first."""
    for cause in (_in_the_declaration(pair, effects), _in_the_input(pair, effects, source)):
        if cause:
            yield Remedy(cause)
    if all(each.runs for each in effects.values()) and _answered_alike(effects):
        yield from _answers(pair["codex"], effects)


def for_a_refusal(hook: Handler) -> str:
    """For a hook that the other host does not load."""
    if hook.args and hook.event in CODEX.events:
        return JOIN_ARGUMENTS
    if hook.http:
        return 'Write it as a "command" hook that posts its stdin: both hosts run that.'
    if MOMENT_OF[hook.event] in (Moment.TOOL_FAILED, Moment.AFTER_BATCH):
        event = CODEX.event_at[Moment.AFTER_TOOL]
        return f"Declare it for {event} too, which Codex also runs after a failed command."
    return ""


def _answered_alike(effects: Mapping[HostName, HookEffects]) -> bool:
    """Reasons may quote the input, so only the kind of answer counts."""
    ours, theirs = (each.runs[0] for each in effects.values())
    return (ours.exit_code, _outline(ours.stdout)) == (theirs.exit_code, _outline(theirs.stdout))


def _outline(stdout: str) -> list[str]:
    """The keys and the decisions in it. Plain text has only its presence."""
    return _KEY_OR_DECISION.findall(stdout) or ["text"] * (stdout.strip() not in ("", "{}"))


def _in_the_declaration(pair: HookPair, effects: Mapping[HostName, HookEffects]) -> str | None:
    """The doctor knows how declarations differ. The effects tell which of those differences is at work."""
    absences = " ".join(each.absence or "" for each in effects.values())
    if "the call failed" in absences:
        event = CLAUDE.event_at[Moment.TOOL_FAILED]
        return f"Declare it for {event} too, which Claude Code runs after a failure."
    for name, each in effects.items():
        if each.failure and (unset := unset_variable(pair[name], HOSTS[name])):
            default = f'Write "${{CLAUDE_PROJECT_DIR:-{GIT_ROOT[1:-1]}}}".'
            return f"{unset} " + (default if "PROJECT_DIR" in unset else "Both set the CLAUDE_PLUGIN_ ones.")
    runs = [run for each in effects.values() for run in each.runs]
    is_at_work = {
        "if": '"if"' in absences,
        "matcher": "matcher" in absences,
        "onFailure": all(each.failure for each in effects.values()),
        "command": any(run.stderr.startswith("/bin/sh: ") for run in effects["claude"].runs),
        "timeout": any(map(timed_out, runs)),
    }
    contrasts = [
        each for each in contrasts_between(pair["claude"], pair["codex"]) if is_at_work.get(each.about or "")
    ]
    is_reading = any(run.call and run.call.tool == "Read" for run in runs)
    return next((each.fix for each in (reversed(contrasts) if is_reading else contrasts)), None)


def _in_the_input(pair: HookPair, effects: Mapping[HostName, HookEffects], source: str) -> str | None:
    """The hook answered each host differently, and its code names something that differs."""
    hook, runs = pair["claude"], effects["codex"].runs
    counts = {len(each.runs) for each in effects.values()}
    is_overruled = any("overrules" in deed for deed in effects["claude"].deeds)
    if not (runs and effects["claude"].runs) or (
        _answered_alike(effects) and (len(counts) == 1 or is_overruled)
    ):
        return None
    is_edit = runs[0].call is not None and runs[0].call.tool == "apply_patch"
    advice = (advice_on_input(hook.event, source, host, is_edit=is_edit) for host in (CLAUDE, CODEX))
    return next(filter(None, advice), None)


def _answers(hook: Handler, effects: Mapping[HostName, HookEffects]) -> Iterator[Remedy]:
    """Answers that do what the hook achieved on either host."""
    done = {deed for each in effects.values() for deed in each.deeds}
    meant = {_MEANT[deed] for deed in done & _MEANT.keys()}
    if any(deeds.ENDS in deed or "interrupts" in deed for deed in done):
        meant.add("blocked" if MOMENT_OF[hook.event] in GUARDS else "stopped")
    elif done and MOMENT_OF[hook.event] in STOPS:
        meant.add("blocked")
    for remedy in remedies_for(hook.event, meant) if meant or not done else ():
        advice = "Keep the text under 10,000 bytes" if "cuts that text short" in done else remedy.advice
        yield remedy._replace(advice=f"{advice}: both hosts honour that.")

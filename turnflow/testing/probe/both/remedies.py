"""What might make a hook do the same on both hosts."""

import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import orjson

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
from turnflow.testing.probe.symptoms import timed_out

_REFUSING = {deeds.BLOCKS, deeds.ASKS, deeds.DEFERS, deeds.DROPS, deeds.ENDS, "interrupts the turn"}
_KEY_OR_DECISION = re.compile(r'(?<!\\)"(?:\w+"(?=\s*:)|(?:allow|deny|ask|defer|block|approve)")')
_BOTH = "both hosts honour that."


class Remedy(NamedTuple):
    advice: str
    answer: str | None = None
    """What the hook is to print with exit 0. The advice holds only if both hosts do the same with it."""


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
        return "Put the arguments into command, and remove args."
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
    if (
        runs[0].call
        and runs[0].call.tool == "apply_patch"
        and re.search(r"file_?path|Add\W{0,4}File|Update\W{0,4}File|new_string|content", source, re.I)
    ):
        return (
            "Read tool_input.file_path, which Claude Code sends. Where it is absent, read Codex's patch in "
            "tool_input.command: its paths follow `*** Add File: ` and `*** Update File: `."
        )
    if "tool_response" in source:
        return "Accept both forms of tool_response: an object from Claude Code, and a string from Codex."
    for name, host in HOSTS.items():
        others = {
            field for other in HOSTS.values() if other is not host for field in other.events[hook.event].stdin
        }
        if own := [
            field
            for field in host.events[hook.event].stdin
            if field not in others and field in source and "_" in field
        ]:
            return f"Only {HOSTS[name].title} sends {' and '.join(own)}. Fall back where it is absent."
    if "transcript_path" in source:
        return "The two transcripts have different formats. Read both, or use the fields on stdin."
    return (
        "Codex does not set CLAUDE_PROJECT_DIR. Use cwd on stdin." if "CLAUDE_PROJECT_DIR" in source else None
    )


def _answers(hook: Handler, effects: Mapping[HostName, HookEffects]) -> Iterator[Remedy]:
    """Answers that do what the hook achieved on either host."""
    done = {deed for each in effects.values() for deed in each.deeds}
    moment, rules = MOMENT_OF[hook.event], CODEX.events[hook.event]

    def specific(**fields: Any) -> str:
        return orjson.dumps({"hookSpecificOutput": {"hookEventName": hook.event, **fields}}).decode()

    if moment in STOPS and deeds.NEVER_LETS_GO in done and all(each.deeds for each in effects.values()):
        yield Remedy(
            "Block only while stop_hook_active is false: both hosts then go on once.", rules.valid_answer
        )
    elif (
        moment in STOPS
        and any("overrules" in deed for deed in done)
        and all(each.deeds for each in effects.values())
    ):
        yield Remedy(
            "Give up before Claude Code's cap, such as when stop_hook_active is true.", rules.valid_answer
        )
    elif moment in STOPS and done:
        yield Remedy(f"Block with a reason, as JSON: {_BOTH}", rules.valid_answer)
    elif moment in (Moment.BEFORE_TOOL, Moment.APPROVAL) and done & _REFUSING:
        yield Remedy(f"Deny with a reason: {_BOTH}", rules.valid_answer)
    elif moment is Moment.PROMPT and any(deed in _REFUSING or deeds.ENDS in deed for deed in done):
        yield Remedy(f"Block with a reason and nothing else: {_BOTH}", rules.valid_answer)
    elif moment is Moment.BEFORE_TOOL and deeds.REWRITES in done:
        answer = specific(permissionDecision="allow", updatedInput={"command": "true"})
        yield Remedy("Allow the call with the rewrite. Claude Code then skips its prompt too.", answer)
    elif moment is Moment.APPROVAL and deeds.APPROVES in done:
        yield Remedy(f"Allow the call and change nothing: {_BOTH}", specific(decision={"behavior": "allow"}))
    elif deeds.APPROVES in done:
        approval = CODEX.event_at[Moment.APPROVAL]
        yield Remedy(f"Print nothing here. To skip the prompt, allow the call from a {approval} hook.", "")
    elif "cuts that text short" in done:
        yield Remedy("Keep the text under 10,000 bytes.", specific(additionalContext="..."))
    elif done & {deeds.INFORMS, deeds.ADDS_REASON} and deeds.ENDS not in done:
        yield Remedy(f"Give the text as additionalContext: {_BOTH}", specific(additionalContext="..."))
    elif not done:
        yield Remedy("To let it pass, print nothing and exit 0. Send other text to stderr.", "")

"""How the turns of a file fared against the rules."""

from collections import Counter
from collections.abc import Iterator, Mapping

from turnflow.analysis.replay import Replay
from turnflow.analysis.verify import TurnDifference, TurnVerdict, Unchecked
from turnflow.hosts import HOSTS
from turnflow.lifecycle import events as e
from turnflow.lifecycle.values import Cause, CauseKind
from turnflow.render.text import clip, labelled, paint, plural, safe

_SHOWN_DIVERGENCES = 10
_SHOWN_NUMBERS = 8
_QUOTED_CHARACTERS = 60

REASONS: Mapping[Unchecked, str] = {
    "lost_lines": "a line is damaged, repeated or out of order",
    "no_start": "the file does not show what started the turn",
    "no_end": "the file has the last reply, but not the turn's end",
    "cut_short": "an interrupt or an error follows a reply that may or may not have been whole",
    "no_cause": "a step has no cause in the file, which shows no hooks",
    "no_result": "the file does not hold a call's result",
    "arguments": "a call ran whose arguments the rules cannot read, as in a redacted copy",
    "copied": "the turn is a partial copy from another session",
    "command": "a command of the host ran the model or was cut short, and turnflow has no rules for that",
    "limit": "a limit on steps or spending ended the turn, and turnflow has no rules for those",
    "no_history": "the file holds too little of the history that was compacted",
    "no_run": "a Stop hook blocked, and another, whose run has no record, may have ended the turn",
    "hook_settings": "the recorder kept a hook's runs, but not its settings, such as `async`",
    "other_version": "a reply was empty, and this version may not ask again as the rules do",
    "too_large": "too much happened between two steps",
    "until": "--until stops within the turn",
    "not_decided": "the log holds no inputs to decide on",
}
_CAUSES: Mapping[CauseKind, str] = {
    "tool_result": "a call's result",
    "stop_hook": "a hook's block",
    "user_input": "the user's input",
    "compaction": "a compaction",
    "goal": "a goal",
    "max_tokens": "a reply that was cut off",
    "async_hook": "an async hook's context",
    "subagent": "an agent's mail",
    "model_not_done": "a reply that was not the last",
    "nudge": "a note from the host",
    "unknown": "no cause that the file shows",
}
_FATES: Mapping[type[e.Event], str] = {
    e.ToolStarted: "is still waited for",
    e.ToolFinished: "returned",
    e.ToolBlocked: "was blocked by a hook",
    e.ToolDenied: "was denied",
    e.ToolRefused: "was turned away before it ran",
    e.ToolDeferred: "was put off",
    e.ToolAborted: "was aborted",
}
_HAPPENINGS: Mapping[type[e.Event], str] = {
    e.TurnFailed: "the turn fails",
    e.TurnInterrupted: "the turn is interrupted",
    e.TurnAbandoned: "the turn has no end",
    e.HistoryCompacted: "the history is compacted",
    e.SummaryRequested: "the model is asked for a summary",
    e.PromptAccepted: "the turn takes in the user's input",
    e.MailDelivered: "the turn takes in a message",
}


def counts_sentence(replay: Replay) -> str:
    verdicts, host = replay.verdicts, HOSTS[replay.kind.host or replay.opening.host]
    counts = (
        f"{verdicts.verified:,} verified, {verdicts.diverged:,} diverged, {verdicts.unchecked:,} not checked"
    )
    sentence = f"By the rules of {host.title} {host.version}: {counts}."
    return paint(sentence, "good" if verdicts.verified == replay.turns else "warn")


def turn_lines(replay: Replay) -> Iterator[str]:
    verdicts = replay.verdicts
    diverged = [verdict for verdict in verdicts.listed if verdict.difference]
    for verdict in diverged[:_SHOWN_DIVERGENCES]:
        assert verdict.difference is not None
        yield from _divergence(replay, verdict, verdict.difference)
    if (more := verdicts.diverged - _SHOWN_DIVERGENCES) > 0:
        yield f"{plural(more, 'more turn')} diverged. --json lists up to {len(diverged)}."
    if diverged:
        yield _explanations(replay)
    for reason, count in verdicts.reasons.most_common():
        names = [_number(verdict) for verdict in verdicts.listed if verdict.reason == reason][:_SHOWN_NUMBERS]
        which = f" ({', '.join([*names, *['…'] * (count > len(names))])})" if names else ""
        yield f"Not checked, {plural(count, 'turn')}{which}: {REASONS[reason]}."
    if verdicts.from_runs:
        yield f"Decided from the raw answers of the wrapped hooks: {plural(verdicts.from_runs, 'turn')}."
    if verdicts.partly_from_runs:
        partly = plural(verdicts.partly_from_runs, "turn")
        yield f"Decided partly from raw answers, as some hook is not wrapped or has no record: {partly}."
    if verdicts.unfinished:
        unfinished = plural(verdicts.unfinished, "turn")
        yield f"Verified as far as the file goes, with no end on record: {unfinished}."


def _number(verdict: TurnVerdict) -> str:
    return f"the copy at line {verdict.line}" if verdict.inherited else f"turn {verdict.turn}"


def _divergence(replay: Replay, verdict: TurnVerdict, found: TurnDifference) -> Iterator[str]:
    when = f"after step {found.step}" if found.step else "before its first step"
    yield paint(f"{safe(replay.path)}:{found.line}: {_number(verdict)} diverged {when}", "warn")
    yield from labelled(
        [("recorded", safe(phrase(found.recorded))), ("replayed", safe(phrase(found.replayed)))]
    )


def _explanations(replay: Replay) -> str:
    said = "Either the file lacks a record there, or the agent did what these rules do not explain."
    version = replay.opening.version
    if version and version != HOSTS[replay.kind.host or replay.opening.host].version:
        said += f" Version {clip(version, 40)} wrote the file."
    sides = [verdict.difference.recorded for verdict in replay.verdicts.listed if verdict.difference]
    lacks_a_cause = any(cause.kind == "unknown" for side in sides for cause in getattr(side, "causes", ()))
    return f"{said} {hint}" if lacks_a_cause and (hint := replay.kind.unrecorded_cause) else said


def phrase(event: e.Event) -> str:
    """One side of a difference."""
    match event:
        case e.TurnContinued(causes=()):
            return "the model is asked"
        case e.TurnContinued():
            counts = Counter(map(_cause, event.causes))
            listed = (words + f" ({count} times)" * (count > 1) for words, count in counts.items())
            return f"the model is asked again, for {', '.join(listed)}"
        case e.TurnCompleted(reason="cap"):
            return f"the cap overrules {'a block that the file lacks' if event.text is None else 'a block'}"
        case e.TurnCompleted():
            return "the turn completes" + f" ({event.reason.replace('_', ' ')})" * (
                event.reason != "answered"
            )
        case e.ToolFinished(feedback=str()):
            return f"call {clip(event.call, _QUOTED_CHARACTERS)} returned, and a hook replaced its output"
        case e.CallEvent():
            return f"call {clip(event.call, _QUOTED_CHARACTERS)} {_FATES[type(event)]}"
        case e.HookCompleted():
            did = {"blocked": "blocks", "stopped": "ends the turn"}.get(event.verdict.status, "runs")
            return f"a {event.event} hook {did}"
    return _HAPPENINGS[type(event)]


def _cause(cause: Cause) -> str:
    if cause.kind == "tool_result" and cause.tool:
        return f"the result of {clip(cause.tool, _QUOTED_CHARACTERS)}"
    if cause.kind == "stop_hook" and cause.text:
        return f'{_CAUSES[cause.kind]} "{clip(cause.text, _QUOTED_CHARACTERS)}"'
    return _CAUSES[cause.kind]

"""What the hooks of one point came to, in a form that lets then and now be compared."""

from collections.abc import Mapping, Sequence
from typing import Any

from attrs import evolve, frozen

from turnflow.hooks.moments import CALL_GUARDS, STOPS, Moment
from turnflow.hooks.verdict import Fault, Verdict
from turnflow.hosts import CLAUDE
from turnflow.hosts.claude.results import replaced_text
from turnflow.lifecycle.host import Host
from turnflow.lifecycle.points import HookPoint
from turnflow.lifecycle.values import Call

UNKNOWN = "unknown"
FAILED = "failed"
APPROVED = "approved"

# What becomes of a point if no hook objects, and if one does.
_WORDS: Mapping[Moment, tuple[str, str]] = {
    Moment.BEFORE_TOOL: ("allowed", "blocked"),
    Moment.APPROVAL: ("asked", "denied"),
    Moment.AFTER_TOOL: ("kept", "replaced"),
    Moment.TOOL_FAILED: ("kept", "flagged"),
    Moment.PROMPT: ("accepted", "rejected"),
    Moment.BEFORE_STOP: ("ended", "continued"),
    Moment.BEFORE_SUBAGENT_STOP: ("ended", "continued"),
}
_OTHER_WORDS = ("passed", "stopped")
_OWN_WORDS: Mapping[tuple[Host, Moment], tuple[str, str]] = {
    (CLAUDE, Moment.AFTER_TOOL): ("kept", "flagged"),
    (CLAUDE, Moment.BEFORE_COMPACTION): ("passed", "skipped"),
}
_DECISIONS = {"allow": APPROVED, "ask": "asked", "defer": "deferred"}


@frozen
class RunVerdict:
    hook: str
    verdict: Verdict
    finished: int = 0
    """Its place in the order in which the runs ended."""
    is_async: bool = False


@frozen
class Outcome:
    word: str
    reason: str | None = None
    hook: str | None = None
    rewrites: tuple[Any, ...] = ()
    """The command or arguments that won, then those that each hook asked for."""
    fault: Fault | None = None
    """Set if the hook that decided did so by failing."""

    def matches(self, other: "Outcome") -> bool:
        """Which of several rewrites wins is a race, so the same contestants are no change."""
        ours, theirs = self.rewrites, other.rewrites
        return self.word == other.word and (ours[:1] == theirs[:1] or ours[1:] == theirs[1:])


def passed(moment: Moment) -> Outcome:
    return Outcome(_WORDS.get(moment, _OTHER_WORDS)[0])


def objected(host: Host, moment: Moment, reason: str | None, hook: str | None = None) -> Outcome:
    return Outcome(_OWN_WORDS.get((host, moment), _WORDS.get(moment, _OTHER_WORDS))[1], reason, hook)


def rewrote(host: Host, call: Call, candidates: Sequence[Any], hook: str | None = None) -> Outcome | None:
    """`candidates` are the arguments that won, then those that each hook asked for. None if all are alike."""
    if candidates[0] is None:
        return Outcome("refused", hook=hook)
    original, *rewrites = (
        host.tools.command_of(call.name, args) or args for args in (call.args, *candidates)
    )
    if all(rewrite == original for rewrite in rewrites):
        return None
    return Outcome("rewritten", hook=hook, rewrites=tuple(rewrites))


def outcome_of(
    host: Host, point: HookPoint, runs: Sequence[RunVerdict], judge: Host | None = None
) -> Outcome:
    """`runs` are in configured order. `host` folds them, and the words are those of `judge`, if given."""
    moment = point.moment
    if not runs or moment not in host.event_at:
        return passed(moment)
    fold = host.events[host.event_at[moment]].fold
    effect, indexes = fold([run.verdict for run in runs], [run.finished for run in runs])
    deciders = [runs[index] for index in indexes]
    if effect in ("block", "stop", "feedback"):
        outcome = objected(judge or host, moment, _words_of(deciders), deciders[0].hook)
        if effect == "stop" and moment in STOPS:
            # A Stop hook that says `continue: false` ends the turn, as one that passes does.
            outcome = evolve(outcome, word=passed(moment).word)
        elif host is CLAUDE and point.call and moment not in CALL_GUARDS:
            outcome = _halt(runs) or outcome
        return evolve(outcome, fault=deciders[0].verdict.fault)
    if effect in ("ask", "defer"):
        return Outcome(_DECISIONS[effect], hook=deciders[0].hook)
    decided = Outcome(_DECISIONS[effect], hook=deciders[0].hook) if effect in _DECISIONS else None
    return _halt(runs) or _rewrite(host, point, runs) or decided or passed(moment)


def _words_of(runs: Sequence[RunVerdict]) -> str | None:
    verdicts = (run.verdict for run in runs)
    words = (
        each.reason or each.stop_reason or (each.status == "completed" and each.context) for each in verdicts
    )
    return "\n\n".join(text for text in words if text) or None


def _halt(runs: Sequence[RunVerdict]) -> Outcome | None:
    """In Claude Code, a tool's hook can end the turn whatever becomes of the call."""
    stoppers = (run for run in runs if run.verdict.status == "stopped")
    return next((Outcome("stopped", run.verdict.stop_reason, run.hook) for run in stoppers), None)


def _rewrite(host: Host, point: HookPoint, runs: Sequence[RunVerdict]) -> Outcome | None:
    rewriters, call = [run for run in runs if run.verdict.rewrite is not None], point.call
    if not (rewriters and call):
        return None
    last = max(rewriters, key=lambda run: run.finished)
    if point.moment not in CALL_GUARDS:
        fitting = (run for run in rewriters if replaced_text(call.name, run.verdict.rewrite) is not None)
        return next((Outcome("replaced", hook=run.hook) for run in fitting), None)
    inputs = [host.tools.rewritten(call.name, call.args, run.verdict.rewrite) for run in (last, *rewriters)]
    return rewrote(host, call, inputs, last.hook)

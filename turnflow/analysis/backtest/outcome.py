"""What the hooks of one point came to, in a form that lets then and now be compared."""

from collections.abc import Mapping, Sequence
from typing import Any

from attrs import frozen

from turnflow.hooks.moments import STOPS, Moment
from turnflow.hooks.verdict import Fault, Verdict
from turnflow.hosts import CODEX
from turnflow.hosts.codex import tools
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
    Moment.PROMPT: ("accepted", "rejected"),
    Moment.BEFORE_STOP: ("ended", "continued"),
    Moment.BEFORE_SUBAGENT_STOP: ("ended", "continued"),
}
_OTHER_WORDS = ("passed", "stopped")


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


def objected(moment: Moment, reason: str | None, hook: str | None = None) -> Outcome:
    return Outcome(_WORDS.get(moment, _OTHER_WORDS)[1], reason, hook)


def rewrote(call: Call, candidates: Sequence[Any], hook: str | None = None) -> Outcome:
    """`candidates` are the arguments that won, then those that each hook asked for."""
    if candidates[0] is None:
        return Outcome("refused", hook=hook)
    original, *rewrites = (tools.command_of(call.name, args) or args for args in (call.args, *candidates))
    if all(rewrite == original for rewrite in rewrites):
        return passed(Moment.BEFORE_TOOL)
    return Outcome("rewritten", hook=hook, rewrites=tuple(rewrites))


def outcome_of(point: HookPoint, runs: Sequence[RunVerdict]) -> Outcome:
    """`runs` are in configured order."""
    moment, call = point.moment, point.call
    fold = CODEX.events[CODEX.event_at[moment]].fold
    effect, indexes = fold([run.verdict for run in runs], [run.finished for run in runs])
    if effect == "none":
        return passed(moment)
    first = runs[indexes[0]]
    if effect == "allow":
        return Outcome(APPROVED, hook=first.hook)
    if effect == "rewrite" and call:
        inputs = [run.verdict.rewrite for run in (first, *runs) if run.verdict.rewrite is not None]
        return rewrote(call, [tools.rewritten(call.name, call.args, input) for input in inputs], first.hook)
    words = (runs[index].verdict.reason or runs[index].verdict.stop_reason for index in indexes)
    reason = "\n\n".join(filter(None, words)) or None
    # A Stop hook that says `continue: false` ends the turn, as one that passes does.
    ends_turn = effect == "stop" and moment in STOPS
    word = _WORDS.get(moment, _OTHER_WORDS)[not ends_turn]
    return Outcome(word, reason, first.hook, fault=first.verdict.fault)

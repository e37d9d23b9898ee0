"""What the hooks of one point came to, in a form that lets then and now be compared."""

from collections.abc import Mapping, Sequence
from typing import Any

from attrs import frozen

from turnflow.hooks import tools
from turnflow.hooks.fold import fold
from turnflow.hooks.names import STOP_EVENTS
from turnflow.hooks.protocol import HookEvent
from turnflow.hooks.verdict import Fault, Verdict
from turnflow.lifecycle.values import Call

UNKNOWN = "unknown"
FAILED = "failed"
APPROVED = "approved"

# What becomes of a point if no hook objects, and if one does.
_WORDS: Mapping[HookEvent, tuple[str, str]] = {
    "PreToolUse": ("allowed", "blocked"),
    "PermissionRequest": ("asked", "denied"),
    "PostToolUse": ("kept", "replaced"),
    "UserPromptSubmit": ("accepted", "rejected"),
    "Stop": ("ended", "continued"),
    "SubagentStop": ("ended", "continued"),
}
_OTHER_WORDS = ("passed", "stopped")


@frozen
class Run:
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


def passed(event: HookEvent) -> Outcome:
    return Outcome(_WORDS.get(event, _OTHER_WORDS)[0])


def objected(event: HookEvent, reason: str | None, hook: str | None = None) -> Outcome:
    return Outcome(_WORDS.get(event, _OTHER_WORDS)[1], reason, hook)


def rewrote(call: Call, candidates: Sequence[Any], hook: str | None = None) -> Outcome:
    """`candidates` are the arguments that won, then those that each hook asked for."""
    if candidates[0] is None:
        return Outcome("refused", hook=hook)
    original, *rewrites = (tools.command_of(call.name, args) or args for args in (call.args, *candidates))
    if all(rewrite == original for rewrite in rewrites):
        return passed("PreToolUse")
    return Outcome("rewritten", hook=hook, rewrites=tuple(rewrites))


def outcome_of(event: HookEvent, call: Call | None, runs: Sequence[Run]) -> Outcome:
    """`runs` are in configured order."""
    effect, indexes = fold(event, [run.verdict for run in runs], [run.finished for run in runs])
    if effect == "none":
        return passed(event)
    first = runs[indexes[0]]
    if effect == "allow":
        return Outcome(APPROVED, hook=first.hook)
    if effect == "rewrite" and call:
        inputs = [run.verdict.rewrite for run in (first, *runs) if run.verdict.rewrite is not None]
        return rewrote(call, [tools.rewritten(call.name, call.args, input) for input in inputs], first.hook)
    words = (runs[index].verdict.reason or runs[index].verdict.stop_reason for index in indexes)
    reason = "\n\n".join(filter(None, words)) or None
    # A Stop hook that says `continue: false` ends the turn, as one that passes does.
    ends_turn = effect == "stop" and event in STOP_EVENTS
    word = _WORDS.get(event, _OTHER_WORDS)[not ends_turn]
    return Outcome(word, reason, first.hook, fault=first.verdict.fault)

"""What each host makes of one answer of a hook, and an answer that both honour."""

from collections.abc import Mapping
from typing import NamedTuple

from turnflow.analysis.doctor.advice import Deed, deeds_of, remedies_for
from turnflow.analysis.doctor.finding import Contrast
from turnflow.hooks.handler import Handler
from turnflow.hosts import CLAUDE, CODEX
from turnflow.lifecycle.host import Host

_WORDS: Mapping[Deed, str] = {
    "stopped": "stops",
    "blocked": "blocks",
    "asked": "asks the user",
    "deferred": "defers the call",
    "allowed": "allows the call",
    "rewrote": "rewrites",
    "added context": "adds context",
}


class HookAnswer(NamedTuple):
    exit_code: int
    stdout: str = ""
    stderr: str = ""


def contrast_in_answer(claude: Handler, codex: Handler, answer: HookAnswer) -> Contrast | None:
    """None if the hosts read the answer to the same effect, even where only one calls the run failed."""
    effects = effects_of(CLAUDE, claude, answer), effects_of(CODEX, codex, answer)
    if effects[0] == effects[1]:
        return None
    return Contrast(
        claude=in_words(CLAUDE, claude, answer),
        codex=in_words(CODEX, codex, answer),
        fix=answer_for_both(claude, codex, {*effects[0], *effects[1]}),
    )


def effects_of(host: Host, hook: Handler, answer: HookAnswer) -> tuple[Deed, ...]:
    return deeds_of(host.interpret(hook, *answer))


def in_words(host: Host, hook: Handler, answer: HookAnswer) -> str:
    effects = " and ".join(_WORDS[deed] for deed in effects_of(host, hook, answer))
    fault = host.interpret(hook, *answer).fault
    if fault is None:
        return effects or "goes on as without the hook"
    words = host.events[hook.event].consequences
    failure = "counts the run as failed" if answer.exit_code else "rejects the answer"
    if effects:
        return f"{failure}, and {effects}"
    return f"{failure}, so {words.after_failure}" if words else failure


def answer_for_both(claude: Handler, codex: Handler, meant: set[Deed]) -> str:
    """Advice whose answer both hosts' rules read to the effect that was meant. Empty if there is none."""
    for advice, printed, deeds in remedies_for(claude.event, meant):
        answer = HookAnswer(0, printed or "")
        if deeds and effects_of(CLAUDE, claude, answer) == effects_of(CODEX, codex, answer) == deeds:
            return f"{advice}, as in {printed}: both hosts honour that."
    return ""

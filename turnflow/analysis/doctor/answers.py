"""What each host makes of one answer of a hook, and an answer that both honour."""

import json
from collections.abc import Iterator
from typing import NamedTuple

from turnflow.analysis.doctor.finding import Contrast
from turnflow.hooks.handler import Handler
from turnflow.hooks.moments import STOPS
from turnflow.hosts import CLAUDE, CODEX
from turnflow.lifecycle.host import Host

_STOPS, _BLOCKS, _ASKS, _DEFERS = "stops", "blocks", "asks the user", "defers the call"
_ALLOWS, _REWRITES, _ADDS_CONTEXT = "allows the call", "rewrites", "adds context"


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


def effects_of(host: Host, hook: Handler, answer: HookAnswer) -> tuple[str, ...]:
    verdict = host.interpret(hook, *answer)
    effects = {
        _STOPS: verdict.status == "stopped",
        _BLOCKS: verdict.status == "blocked",
        _ASKS: verdict.asks,
        _DEFERS: verdict.defers,
        # A rewrite says more than the allow that Codex wants beside it.
        _ALLOWS: verdict.allows and verdict.rewrite is None,
        _REWRITES: verdict.rewrite is not None,
        _ADDS_CONTEXT: bool(verdict.context),
    }
    return tuple(words for words, holds in effects.items() if holds)


def in_words(host: Host, hook: Handler, answer: HookAnswer) -> str:
    effects, fault = " and ".join(effects_of(host, hook, answer)), host.interpret(hook, *answer).fault
    if fault is None:
        return effects or "goes on as without the hook"
    words = host.events[hook.event].consequences
    failure = "counts the run as failed" if answer.exit_code else "rejects the answer"
    if effects:
        return f"{failure}, and {effects}"
    return f"{failure}, so {words.after_failure}" if words else failure


def answer_for_both(claude: Handler, codex: Handler, meant: set[str]) -> str:
    """Advice whose answer both hosts' rules read to the effect that was meant. Empty if there is none."""
    for effect, answer, advice in _candidates(claude, meant):
        if effects_of(CLAUDE, claude, answer) == effects_of(CODEX, codex, answer) == (effect,):
            return f"{advice}: both hosts honour that."
    return ""


def _candidates(hook: Handler, meant: set[str]) -> Iterator[tuple[str, HookAnswer, str]]:
    def specific(**fields: object) -> str:
        return json.dumps({"hookSpecificOutput": {"hookEventName": hook.event, **fields}})

    if meant & {_STOPS, _BLOCKS, _ASKS, _DEFERS}:
        yield _BLOCKS, HookAnswer(2, stderr="..."), "Deny with a reason, as exit 2 with it on stderr does"
        denial = CODEX.events[hook.event].valid_answer or ""
        yield _BLOCKS, HookAnswer(0, denial), f"Deny with a reason, as in {denial}"
    elif _REWRITES in meant:
        rewrite = specific(permissionDecision="allow", updatedInput={"command": "..."})
        yield _REWRITES, HookAnswer(0, rewrite), f"Print {rewrite}, though Claude Code then asks nobody"
    elif _ADDS_CONTEXT in meant:
        context, block = specific(additionalContext="..."), '{"decision": "block", "reason": "..."}'
        yield _ADDS_CONTEXT, HookAnswer(0, context), f"Print {context}"
        if CLAUDE.events[hook.event].moment in STOPS:
            yield _BLOCKS, HookAnswer(0, block), f"Print {block}"

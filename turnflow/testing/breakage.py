"""The ways in which a hook can be broken while a test's own assertions still hold."""

import re
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from difflib import get_close_matches
from functools import reduce
from operator import getitem
from typing import Any, Literal, get_args

import orjson
from attrs import evolve

from turnflow.analysis.doctor.claude import spelling as claude_spelling
from turnflow.analysis.doctor.claude.matchers import ClaudeMatchers
from turnflow.analysis.doctor.codex import spelling as codex_spelling
from turnflow.analysis.doctor.codex.matchers import CodexMatchers
from turnflow.analysis.doctor.finding import DoctorFinding, noticed
from turnflow.analysis.why.launchers import looks_broken
from turnflow.config.claude.entries import ALL_EVENTS, MODEL_TYPES
from turnflow.config.files import HookFile
from turnflow.config.hookset import HookSet
from turnflow.errors import InputError
from turnflow.hooks.event_rules import Shape
from turnflow.hooks.moments import CALL_GUARDS
from turnflow.hooks.verdict import Verdict
from turnflow.hosts import CLAUDE, HOSTS, MOMENT_OF
from turnflow.lifecycle import events as e
from turnflow.lifecycle.values import Call
from turnflow.render.hooks import after_failure, unset_variable, valid_form
from turnflow.render.text import clip, plural, safe
from turnflow.runtime.player import Played
from turnflow.runtime.scripted import NO_REPLY_LEFT
from turnflow.testing.result import HookRun, Result

Kind = Literal["crash", "answer", "dropped", "loop", "call"]
Allowed = bool | Kind | Collection[Kind]
Breakage = tuple[Kind, str]

_READERS = {
    "codex": (CodexMatchers, codex_spelling.ignored_structure),
    "claude": (ClaudeMatchers, claude_spelling.ignored_structure),
}
_ASKS_FOR_SOMETHING = re.compile(
    r"""["'](?:decision["']\s*:\s*["'](?:block|deny)|continue["']\s*:\s*[Ff]alse"""
    r"""|(?:permissionDecision|updatedInput|additionalContext|behavior)["']\s*:\s*(?!null|""|\s))"""
)
_REFUSALS = ("block", "blocked", "deny", "denied")
_LOOP_LENGTH = 25
_MOST_SHOWN = 5
_MOST_STDERR = 2000


def allowed_kinds(allow_broken: Allowed) -> set[str]:
    known = get_args(Kind)
    if isinstance(allow_broken, bool):
        return set(known if allow_broken else ())
    is_several = isinstance(allow_broken, Collection) and not isinstance(allow_broken, str)
    kinds: list[Any] = [*allow_broken] if is_several else [allow_broken]
    for unknown in (kind for kind in kinds if kind not in known):
        raise InputError(f"allow_broken takes True, or any of {', '.join(known)}; not {unknown!r:.80}")
    return set(kinds)


def complaint(found: Collection[Breakage], restored: Callable[[str], str]) -> str:
    kinds = list(dict.fromkeys(kind for kind, _ in found))
    texts = list(dict.fromkeys(restored(text) for _, text in found))
    more = [f"And {len(texts) - _MOST_SHOWN} more."] if len(texts) > _MOST_SHOWN else []
    option = f"allow_broken={kinds if kinds[1:] else kinds[0]!r}".replace("'", '"')
    lines = (line for text in (*texts[:_MOST_SHOWN], *more) for line in text.split("\n"))
    return "\n".join((*map(safe, lines), f"Pass {option} if that is what this test is about."))


def dropped_hooks(hooks: HookSet, *, is_shared: bool) -> Iterator[Breakage]:
    """Hooks that are shared between the hosts may have events and types that this one lacks."""
    matchers, ignored_structure = _READERS[hooks.host]
    findings = [one for hook in hooks.listed if hook.is_modelled for one in matchers().findings(hook)]
    findings = [one for one in findings if one.code == "invalid-matcher"]
    for file in hooks.files:
        skipped = [noticed(file, notice) for notice in file.notices if notice.skips]
        findings += (
            one for one in (*skipped, *ignored_structure(file)) if not (is_shared and _is_foreign(one, file))
        )
    for one in (one for one in findings if one.severity == "error"):
        yield "dropped", f"{one.file}:{one.line}: {one.message} {one.fix}"


def _is_foreign(finding: DoctorFinding, file: HookFile) -> bool:
    if finding.code == "unknown-event":
        return finding.place[-1] in (*MOMENT_OF, *ALL_EVENTS)
    written: Any = file.document.data
    with suppress(LookupError, TypeError):
        return reduce(getitem, finding.place, written)["type"] in MODEL_TYPES
    return False


def broken_in_play(result: Result, played: Played) -> Iterator[Breakage]:
    for run in result.hook_runs:
        if run.id in played.overdue_runs:
            yield "crash", f"{_named(run)} did not end within await_async, so nobody knows what it comes to."
        yield from broken_run(run)
    yield from _endless_loops(result, played)
    host = HOSTS[result.host]
    for call in result.calls:
        if not isinstance(call.ending, e.ToolRefused):
            continue
        name = call.called.name
        said = host.tools.result_text(Call(id="", name=name), call.ending)
        if call.ending.code == "bad_rewrite":
            yield (
                "answer",
                f"a hook's updatedInput does not fit {name}, so {host.title} refuses the call: {said}",
            )
        elif host is CLAUDE and not result.rerun:
            yield "call", f"no hook saw the call to {name}, as {host.title} turns it away: {said}"


def broken_run(run: HookRun) -> Iterator[Breakage]:
    verdict, host = run.verdict, run.host
    if verdict is None:
        return
    broken, printed = f"{_named(run)} is broken", clip(run.stdout.strip(), 300)
    # A Stop hook may pass on a traceback of the code that it checks. That of a guard is its own.
    # A guard that lacks a program often exits 0 all the same, as that is only a part of a pipeline.
    is_idle = evolve(verdict, warning=None, ignored_output=False) == Verdict(status="completed")
    guard_died = (
        (run.exit_code == 2 or is_idle) and run.moment in CALL_GUARDS and looks_broken(run.stderr.strip())
    )
    if verdict.fault and (form := valid_form(run.event, verdict.fault, host.name)):
        yield "answer", f"{broken}: it {run.problem}.\nIt printed: {printed}\nA valid output is {form}"
    elif verdict.fault or run.never_launched or guard_died or run.exit_code in (126, 127):
        cause = run.problem or f"it exited {run.exit_code} without doing its work"
        stderr = run.stderr.strip()[-_MOST_STDERR:]
        details = (None if stderr in cause else stderr, unset_variable(run.handler, host))
        is_answer = verdict.fault and verdict.fault.code == "silent_exit_2"
        text = "\n".join(filter(None, (f"{broken}: {'it ' * bool(run.problem)}{cause}", *details)))
        yield "answer" if is_answer else "crash", text
    elif (verdict.ignored_output and _ASKS_FOR_SOMETHING.search(run.stdout)) or (
        is_idle and _is_garbled(run.stdout.strip(), host.events[run.event].output or {})
    ):
        why = " from an async hook" if run.handler.is_async else ""
        then = f", so {after}" if (after := after_failure(run.event, host.name)) else ""
        yield "answer", f"{broken}: {host.title} ignores this answer{why}{then}.\nIt printed: {printed}"


def _is_garbled(printed: str, shape: Shape) -> bool:
    """Whether it is an answer that is cut off or misspelt. Claude Code passes over both in silence."""
    if not printed.startswith("{"):
        return False
    try:
        return _has_stray_field(orjson.loads(printed), shape)
    except orjson.JSONDecodeError:
        return not printed.endswith("}") and any(f'"{name}"' in printed for name in shape)


def _has_stray_field(answer: dict[str, Any], shape: Shape) -> bool:
    """Other unknown fields are harmless: many hooks print their stdin again."""
    for name, value in answer.items():
        if name in shape:
            inner = shape[name]
            if isinstance(value, dict) and isinstance(inner, dict) and _has_stray_field(value, inner):
                return True
        elif value in _REFUSALS or (name in _REFUSALS and value) or _is_misspelt(name, shape):
            return True
    return False


def _is_misspelt(name: str, shape: Shape) -> bool:
    return bool(get_close_matches(name.lower(), [known.lower() for known in shape], cutoff=0.8))


def _endless_loops(result: Result, played: Played) -> Iterator[Breakage]:
    labels = {run.handler.id: _named(run) for run in result.hook_runs}
    blocks: dict[str | None, list[e.StopBlocked]] = {}
    for event in (record.event for record in result.records):
        if isinstance(event, e.StopBlocked):
            blocks.setdefault(event.agent, []).append(event)
        elif isinstance(event, e.TurnEnded):
            own = blocks.pop(event.agent, [])
            if isinstance(event, e.TurnCompleted) and event.reason == "cap":
                hook, said, end = event.hooks[0], event.text, f"a cap of {event.cap}"
            elif (
                isinstance(event, e.TurnFailed) and event.error == NO_REPLY_LEFT.error and own[_LOOP_LENGTH:]
            ):
                hook, said, end = (
                    own[-1].blocks[0].hook or "",
                    own[-1].blocks[0].reason,
                    "the lack of replies",
                )
            else:
                continue
            yield (
                "loop",
                f"{labels.get(hook, hook)} still blocked after {plural(len(own), 'continuation')}, "
                f"and only {end} ended the turn. It said: {clip(said or '', 300)}",
            )
    if played.wakings_capped:
        waker = next(
            run for run in reversed(result.hook_runs) if run.verdict and run.verdict.wake_text is not None
        )
        yield "loop", f"{_named(waker)} kept waking the model, and only the cap ended that."


def _named(run: HookRun) -> str:
    return f"the {run.event} hook {run.command!r}"

"""A replay's verdict, and the state at one event."""

import shlex
from collections.abc import Iterator
from typing import Any

import orjson
from attrs import asdict

from turnflow.analysis.model_view import SeenItem
from turnflow.analysis.replay import Replay
from turnflow.analysis.verify import TurnVerdict
from turnflow.lifecycle import events as e
from turnflow.lifecycle.invariants import INVARIANTS, Violation
from turnflow.lifecycle.invariants.checker import MAX_VIOLATIONS
from turnflow.lifecycle.state import Agent
from turnflow.lifecycle.step import RULES_VERSION
from turnflow.lifecycle.work import (
    AskApprover,
    AskModel,
    AskPolicy,
    CheckCall,
    RunHook,
    RunTool,
    Wait,
    Work,
    pending,
)
from turnflow.log.codec import to_fields
from turnflow.log.replay import DivergenceError
from turnflow.render.replay_turns import REASONS, counts_sentence, phrase, turn_lines
from turnflow.render.text import clip, fit, labelled, paint, plural, safe, wrapped

Json = dict[str, Any]


def verdict_lines(replay: Replay) -> Iterator[str]:
    path, failure = safe(replay.path), replay.failure
    if isinstance(failure, DivergenceError):
        yield from _divergence(replay, failure)
    elif failure:
        yield paint(safe(failure), "bad")
        yield f"{plural(replay.events, 'event')} before it replayed. What follows cannot be trusted."
    else:
        size = f"{plural(replay.events, 'event')} in {plural(replay.turns, 'turn')}"
        yield f"{path}: {size}. {_checked(replay)}{_held(replay)}"
    if not replay.kind.is_log:
        yield from turn_lines(replay)
    yield from _invariants(replay)
    if replay.kind.limits:
        yield replay.kind.limits
    if replay.unfinished:
        yield "The log is unfinished: its session is still running, or it crashed."
    if replay.unknown_types:
        counts = ", ".join(
            f"{clip(name, 40)} ({count})" for name, count in replay.unknown_types.most_common(8)
        )
        yield f"Records of unknown types were passed over: {counts}."


def _invariants(replay: Replay) -> Iterator[str]:
    for violation in replay.violations:
        yield paint(_cited(replay, violation, "invariant broken"), "bad")
    for note in replay.notes:
        yield paint(_cited(replay, note, "note"), "warn")
    if names := replay.own.not_applied:
        yield paint(
            f"Not applied, for this file's host or lack of evidence: {safe(', '.join(names))}.", "warn"
        )
    if max(len(replay.violations), len(replay.notes)) >= MAX_VIOLATIONS:
        yield f"Only the first {MAX_VIOLATIONS} are shown."


def _held(replay: Replay) -> str:
    if replay.violations or replay.notes:
        return ""
    count = len(replay.invariants)
    is_all = count - len(replay.own.applied) == len(INVARIANTS) and not replay.own.not_applied
    return f" All {count} invariants{'' if is_all else ' that apply'} hold."


def _cited(replay: Replay, violation: Violation, label: str) -> str:
    return f"{safe(replay.path)}:{violation.lines[-1]}: {label}: {clip(str(violation), 400)}"


def _checked(replay: Replay) -> str:
    if replay.decided:
        return paint("Every input was decided again, with the same result.", "good")
    if replay.is_redacted:
        return "It is redacted, so nothing was decided again: only its checksums and invariants were checked."
    if replay.kind.is_log:
        return "Its checksums hold. A recording has no raw hook output, so it cannot be decided again."
    return f"{replay.kind.author} wrote it. {counts_sentence(replay)}"


def _divergence(replay: Replay, found: DivergenceError) -> Iterator[str]:
    path = safe(replay.path)
    where = f" in turn {replay.turns}" if replay.turns else ""
    yield paint(f"{path}:{found.line}: replay diverged{where}", "bad")
    sides = {"input": found.input, "recorded": found.recorded, "replayed": found.replayed}
    yield from labelled((name, _one_line(event)) for name, event in sides.items())
    matched = f"Lines 1-{found.line - 1} match. " if found.line > 1 else ""
    yield f"{matched}The log was written under rules {replay.rules}; this replay used rules {RULES_VERSION}."
    yield f"To see the recorded reasoning: turnflow why {shlex.quote(path)}"


def _one_line(event: e.Event | None) -> str:
    if event is None:
        return "nothing"
    fields = to_fields(event)
    return type(event).__name__ + (f" {clip(orjson.dumps(fields).decode(), 400)}" if fields else "")


def state_json(replay: Replay) -> Json:
    state = replay.state
    agents = [state.main, *(agent for agent in state.busy.values() if agent.id)]
    return {"session": state.phase.value, "agents": [_agent(replay, agent) for agent in agents]}


def state_lines(replay: Replay, columns: int | None = None) -> Iterator[str]:
    """With `columns`, each line is cut to fit."""
    state = state_json(replay)
    yield paint(f"State after event {replay.until}", "strong")
    room = columns and columns - len("  model sees  ")
    for agent in state["agents"]:
        rows = [("subagent", agent["agent"]) if agent["agent"] else ("session", state["session"])]
        active = "; stop_hook_active is true" if agent["stop_hook_active"] else ""
        rows.append(
            ("phase", f"{agent['phase']}, after {plural(agent['model_steps'], 'model step')}{active}")
        )
        rows += _listed("pending", agent["pending"] or ["nothing"])
        rows += _listed("queued", agent["queued"])
        rows += _listed("model sees", list(_history_lines(agent)) or ["nothing yet"])
        yield from labelled((label, fit(safe(value[:columns]), room)) for label, value in rows)
    if not replay.decided and not replay.is_redacted:
        yield from wrapped(
            "The host's instructions and tools, images and the model's reasoning are not shown."
        )


def _history_lines(agent: Json) -> Iterator[str]:
    items = agent["history"]
    for item in items:
        yield f"{item['seq']:>5} {item['bytes']:>9,} B  {item['kind']}: {item['text']}"
    if items:
        size, tokens = (sum(item[name] for item in items) for name in ("bytes", "tokens"))
        yield f"in all {plural(len(items), 'item')}, {plural(size, 'byte')}, about {plural(tokens, 'token')}"
    if agent["last_input_tokens"]:
        yield f"its last step reported {plural(agent['last_input_tokens'], 'token')} of input"


def _listed(label: str, values: list[str]) -> list[tuple[str, str]]:
    return [("" if index else label, value) for index, value in enumerate(values)]


def _agent(replay: Replay, agent: Agent) -> Json:
    turn = agent.turn
    return {
        "agent": agent.id,
        "phase": turn.phase.value,
        "model_steps": turn.steps,
        "stop_hook_active": turn.stop_hook_active,
        "pending": list(_pending(replay, agent)),
        "queued": [item.text for item in (*turn.intake, *agent.inbox)],
        "history": [_item(item) for item in replay.seen.of(agent.id)],
        "last_input_tokens": replay.seen.last_input.get(agent.id),
    }


def _pending(replay: Replay, agent: Agent) -> Iterator[str]:
    if not replay.decided:
        # Only the calls are known, and not what each is waiting for.
        yield from (f"call {call.id} to {call.name} ({call.phase})" for call in agent.turn.calls.values())
        return
    yield from (_work_words(work) for work in pending(replay.state) if work.agent == agent.id)


def _work_words(work: Work) -> str:
    match work:
        case RunHook():
            return f"{work.handler.event} hook {work.handler.label} ({work.mode}, running)"
        case AskModel():
            return f"model request {work.request}"
        case Wait():
            return f"a wait of {work.seconds:g} s"
    phase = {CheckCall: "checking", AskPolicy: "classifying", AskApprover: "asking", RunTool: "running"}[
        type(work)
    ]
    return f"call {work.call.id} to {work.call.name} ({phase})"


def _item(seen: SeenItem) -> Json:
    return {"kind": seen.kind, "text": seen.text, "seq": seen.seq, "bytes": seen.size, "tokens": seen.tokens}


def event_json(event: e.Event | None) -> Json | None:
    return None if event is None else {"type": type(event).__name__, **to_fields(event)}


def record_json(record: e.Record) -> Json:
    envelope = {"seq": record.seq, "time": record.time, "cause": record.cause, "inferred": record.inferred}
    return envelope | (event_json(record.event) or {})


def _turn_json(verdict: TurnVerdict) -> Json:
    turn = {"turn": verdict.turn, "inherited": verdict.inherited, "status": verdict.status}
    if found := verdict.difference:
        return turn | {
            "line": found.line,
            "step": found.step,
            "recorded": event_json(found.recorded),
            "replayed": event_json(found.replayed),
            "message": f"recorded: {phrase(found.recorded)}; replayed: {phrase(found.replayed)}",
        }
    assert verdict.reason is not None
    return turn | {"line": verdict.line, "reason": verdict.reason, "message": REASONS[verdict.reason]}


def verdict_json(replay: Replay) -> Json:
    failure = replay.failure
    found: Json | None = None
    if isinstance(failure, DivergenceError):
        sides = {name: event_json(getattr(failure, name)) for name in ("input", "recorded", "replayed")}
        found = {"kind": "divergence", "line": failure.line, **sides}
    elif failure:
        found = {"kind": "damage", "line": failure.line, "message": failure.problem}
    return {
        "file": safe(replay.path),
        "program": replay.program,
        "ok": replay.ok,
        "decided": replay.decided,
        "redacted": replay.is_redacted,
        "unfinished": replay.unfinished,
        "events": replay.events,
        "turns": replay.turns,
        "turns_verified": replay.verdicts.verified,
        "turns_diverged": replay.verdicts.diverged,
        "turns_unchecked": replay.verdicts.unchecked,
        "turns_verified_without_end": replay.verdicts.unfinished,
        "turns_from_raw_answers": replay.verdicts.from_runs,
        "turns_partly_from_raw_answers": replay.verdicts.partly_from_runs,
        "unchecked_reasons": dict(replay.verdicts.reasons),
        "unverified_turns": [_turn_json(verdict) for verdict in replay.verdicts.listed],
        "failure": found,
        "invariants": replay.invariants,
        "invariants_not_applied": replay.own.not_applied,
        "violations": [asdict(violation) for violation in replay.violations],
        "notes": [asdict(note) for note in replay.notes],
        "problems": [{"line": line, "message": message} for line, message in replay.problems],
        "unknown_types": dict(replay.unknown_types),
    }

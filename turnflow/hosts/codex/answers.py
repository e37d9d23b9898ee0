"""Reads a hook's exit code and output as Codex does."""

from collections.abc import Mapping
from typing import Any

import orjson
from attrs import evolve

from turnflow.hooks.event_rules import HookEvent, Shape
from turnflow.hooks.handler import Handler
from turnflow.hooks.values import MAX_NESTING, inexact_part, nesting, parse_exactly
from turnflow.hooks.verdict import Fault, Verdict
from turnflow.hosts.codex.events import EVENTS, REQUIRED_FIELDS

# Rust's idea of white space. Python's also takes in U+001C to U+001F.
_SPACE = "\t\n\v\f\r \x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000" + "".join(map(chr, range(0x2000, 0x200B)))
_SPECIFIC = "hookSpecificOutput"
_PASSED = Verdict(status="completed")
_IGNORED = Verdict(status="completed", ignored_output=True)

Json = dict[str, Any]


def interpret(handler: Handler, exit_code: int, stdout: str, stderr: str) -> Verdict:
    """The verdict of a run that ended by itself."""
    if exit_code == 0:
        verdict = _read_stdout(handler, trim(stdout))
    else:
        verdict = _read_failure(handler, exit_code, trim(stderr))
    return _apply_on_failure(handler, verdict)


def failed(handler: Handler, fault: Fault) -> Verdict:
    """The verdict of a run that was killed or never started."""
    return _apply_on_failure(handler, Verdict(status="failed", fault=fault))


def trim(text: str) -> str:
    return text.strip(_SPACE)


def _apply_on_failure(handler: Handler, verdict: Verdict) -> Verdict:
    if verdict.status != "failed" or not handler.fails_closed:
        return verdict
    reason = f"{handler.event} hook failed. This hook is configured to block continuation on failure."
    return evolve(verdict, status="blocked", reason=reason)


def _read_failure(handler: Handler, exit_code: int, stderr: str) -> Verdict:
    if exit_code == 2 and EVENTS[handler.event].exit_2_blocks and not handler.is_async:
        if stderr:
            return Verdict(status="blocked", reason=stderr)
        return Verdict(status="failed", fault=Fault("silent_exit_2", exit_code=2))
    last_line = stderr.rpartition("\n")[2][:200]
    return Verdict(status="failed", fault=Fault("exit_code", last_line or None, exit_code))


def _read_stdout(handler: Handler, text: str) -> Verdict:
    rules = EVENTS[handler.event]
    if not text:
        return _PASSED
    if rules.output is None:
        return _IGNORED
    if text[0] not in "{[":
        if rules.plain_text == "context":
            return Verdict(status="completed", context=text)
        return (
            _IGNORED if rules.plain_text == "ignored" else Verdict(status="failed", fault=Fault("plain_text"))
        )
    try:
        output = orjson.loads(text)
    except orjson.JSONDecodeError:
        output = None
    if not isinstance(output, dict) or (len(text) > 2 * MAX_NESTING and nesting(output) > MAX_NESTING):
        return Verdict(status="failed", fault=Fault("invalid_json"))
    if fault := _misfit(output, rules.output, ""):
        return Verdict(status="failed", fault=fault)
    verdict = _read_json(handler, output, output.get(_SPECIFIC) or {})
    if verdict.rewrite is not None and inexact_part(parse_exactly(text)[_SPECIFIC]["updatedInput"]):
        # No tool takes a text as its arguments, so the call is refused and never runs on a rounded number.
        return evolve(verdict, rewrite=text)
    return verdict


def _misfit(value: Json, shape: Shape, prefix: str) -> Fault | None:
    for name, item in value.items():
        wanted = shape.get(name)
        if wanted is None:
            return Fault("unknown_field", prefix + name)
        if item is None and wanted is not bool and name not in REQUIRED_FIELDS:
            continue
        if isinstance(wanted, type):
            fits = isinstance(item, wanted)
        elif isinstance(wanted, frozenset):
            fits = isinstance(item, str) and item in wanted
        elif (fits := isinstance(item, dict)) and (fault := _misfit(item, wanted, f"{prefix}{name}.")):
            return fault
        if not fits:
            return Fault("wrong_value", prefix + name)
    missing = REQUIRED_FIELDS.intersection(shape).difference(value) if prefix else ()
    return Fault("missing_field", prefix + min(missing)) if missing else None


def _read_json(handler: Handler, output: Json, specific: Json) -> Verdict:
    event = handler.event
    warning, context = output.get("systemMessage"), specific.get("additionalContext")
    if handler.is_async:
        steers = output.keys() - {"systemMessage", _SPECIFIC} or specific.keys() - _ONLY_CONTEXT
        return Verdict(status="completed", warning=warning, context=context, ignored_output=bool(steers))
    decision = _DECISION_READERS.get(event, _read_block)(output, specific)
    if isinstance(decision, Fault):
        context = None
    if EVENTS[event].can_stop and output.get("continue") is False:
        return Verdict(status="stopped", warning=warning, context=context, **_read_stop(event, output))
    if isinstance(decision, Fault):
        return Verdict(status="failed", warning=warning, fault=decision)
    status: Any = "blocked" if "reason" in decision else "completed"
    ignored = output.get("continue") is False
    return Verdict(status=status, warning=warning, context=context, ignored_output=ignored, **decision)


_ONLY_CONTEXT = frozenset({"hookEventName", "additionalContext"})


def _read_stop(event: HookEvent, output: Json) -> Json:
    stop_reason = output.get("stopReason")
    if stop_reason is None and event in ("PostToolUse", "PreCompact", "PostCompact"):
        stop_reason = f"{event} hook stopped execution"
    if event == "PostToolUse":
        return {"stop_reason": stop_reason, "reason": trim(output.get("reason") or "") or stop_reason}
    return {"stop_reason": stop_reason}


# Each reader gives the verdict's deciding fields, or the fault that voids the output.


def _read_block(output: Json, specific: Json) -> Json | Fault:
    if output.get("decision") != "block":
        return {}
    reason = output.get("reason") or ""
    return {"reason": reason} if trim(reason) else Fault("block_without_reason", "reason")


def _read_trimmed_block(output: Json, specific: Json) -> Json | Fault:
    block = _read_block(output, specific)
    return block if isinstance(block, Fault) else {name: trim(text) for name, text in block.items()}


def _read_pre_tool_use(output: Json, specific: Json) -> Json | Fault:
    if fault := _unsupported_before_a_tool(output):
        return fault
    decision, reason = specific.get("permissionDecision"), specific.get("permissionDecisionReason")
    rewrite = specific.get("updatedInput")
    if rewrite is not None:
        if decision == "allow":
            return {"rewrite": rewrite}
        return Fault("rewrite_without_allow", f"{_SPECIFIC}.updatedInput")
    if decision == "allow":
        return Fault("allow_without_rewrite", f"{_SPECIFIC}.permissionDecision")
    if decision == "ask":
        return Fault("unsupported", f'{_SPECIFIC}.permissionDecision: "ask"')
    if decision == "deny" and (reason := trim(reason or "")):
        return {"reason": reason}
    if decision == "deny":
        return Fault("block_without_reason", f"{_SPECIFIC}.permissionDecisionReason")
    if reason is not None:
        return Fault("reason_without_decision", f"{_SPECIFIC}.permissionDecisionReason")
    if output.get("decision") == "approve":
        return Fault("unsupported", 'decision: "approve"')
    return _stray_reason(output) or _read_trimmed_block(output, specific)


def _read_permission_request(output: Json, specific: Json) -> Json | Fault:
    if fault := _unsupported_before_a_tool(output):
        return fault
    decision = specific.get("decision")
    if decision is None:
        return {}
    for name in ("updatedInput", "updatedPermissions"):
        if decision.get(name) is not None:
            return Fault("unsupported", f"{_SPECIFIC}.decision.{name}")
    if decision.get("interrupt"):
        return Fault("unsupported", f"{_SPECIFIC}.decision.interrupt: true")
    if decision["behavior"] == "allow":
        return {"allows": True}
    return {"reason": trim(decision.get("message") or "") or "PermissionRequest hook denied approval"}


def _read_post_tool_use(output: Json, specific: Json) -> Json | Fault:
    if output.get("suppressOutput"):
        return Fault("unsupported", "suppressOutput: true")
    if specific.get("updatedMCPToolOutput") is not None:
        return Fault("unsupported", f"{_SPECIFIC}.updatedMCPToolOutput")
    return _stray_reason(output) or _read_block(output, specific)


def _unsupported_before_a_tool(output: Json) -> Fault | None:
    if output.get("continue") is False:
        return Fault("unsupported", "continue: false")
    if output.get("stopReason") is not None:
        return Fault("unsupported", "stopReason")
    return Fault("unsupported", "suppressOutput: true") if output.get("suppressOutput") else None


def _stray_reason(output: Json) -> Fault | None:
    stray = output.get("decision") is None and output.get("reason") is not None
    return Fault("reason_without_decision", "reason") if stray and output.get("continue", True) else None


_DECISION_READERS: Mapping[HookEvent, Any] = {
    "PreToolUse": _read_pre_tool_use,
    "PermissionRequest": _read_permission_request,
    "PostToolUse": _read_post_tool_use,
    "Stop": _read_trimmed_block,
    "SubagentStop": _read_trimmed_block,
}

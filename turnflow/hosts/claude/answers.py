"""Reads a hook's exit code and output as Claude Code does."""

import re
from collections.abc import Iterator
from typing import Any, get_args

import orjson
from attrs import evolve

from turnflow.hooks.event_rules import EventRules, Shape
from turnflow.hooks.handler import Handler
from turnflow.hooks.moments import COMPACTIONS, STOPS, Moment
from turnflow.hooks.values import MAX_NESTING, inexact_part, nesting, parse_exactly
from turnflow.hooks.verdict import Fault, Grant, PermissionMode, Verdict
from turnflow.hosts.claude.events import EVENTS

Json = dict[str, Any]

_SPECIFIC = "hookSpecificOutput"
_REQUIRED = frozenset({"hookEventName", "behavior"})
_SCRIPT_IS_MISSING = re.compile("no such file|can't open", re.IGNORECASE)


def interpret(handler: Handler, exit_code: int, stdout: str, stderr: str) -> Verdict:
    """The verdict of a run that ended by itself."""
    text, stderr = stdout.strip().removeprefix("\ufeff").strip(), stderr.strip()
    if handler.is_async:
        return _read_async(handler, exit_code, text, stderr)
    rules = EVENTS[handler.event]
    answer = _answer_in(text, rules.output) if exit_code >= 0 else None
    if exit_code == 2:
        verdict = _read_exit_2(handler, answer, text, stderr)
    elif isinstance(answer, Fault):
        verdict = Verdict(status="failed", fault=answer)
    elif exit_code and (answer is None or (handler.fails_closed and rules.can_fail_closed)):
        verdict = Verdict(status="failed", fault=_exit_fault(exit_code, stderr))
    elif answer is None:
        verdict = _read_plain_text(handler, text)
    else:
        verdict = _read_object(rules, answer, text)
    if rules.moment in COMPACTIONS and verdict.status == "completed":
        verdict = evolve(verdict, context=text or None, ignored_output=False)
    return _apply_on_failure(handler, verdict, stderr)


def failed(handler: Handler, fault: Fault) -> Verdict:
    """The verdict of a run that was killed or never started."""
    return _apply_on_failure(handler, Verdict(status="failed", fault=fault), "")


def declares_async(first_line: str) -> bool:
    answer = _answer_in(first_line.strip(), None)
    return isinstance(answer, dict) and answer.get("async") is True


def _apply_on_failure(handler: Handler, verdict: Verdict, stderr: str) -> Verdict:
    can_block = EVENTS[handler.event].can_fail_closed and not handler.is_async
    if verdict.status != "failed" or not (handler.fails_closed and can_block):
        return verdict
    return evolve(
        verdict, status="blocked", reason=f"The hook failed, and is set to block on failure. {stderr}".strip()
    )


def _exit_fault(exit_code: int, stderr: str) -> Fault:
    return Fault("exit_code", stderr.rpartition("\n")[2][:200] or None, exit_code)


def _answer_in(text: str, shape: Shape | None) -> Json | Fault | None:
    """None for plain text, which is all that does not both start with { and end with }."""
    if not (text.startswith("{") and text.endswith("}")):
        return None
    try:
        answer: Json = orjson.loads(text)
    except orjson.JSONDecodeError:
        return Fault("invalid_json")
    return (
        Fault("invalid_json") if nesting(answer) > MAX_NESTING else _misfit(answer, shape or {}, "") or answer
    )


def _misfit(value: Json, shape: Shape, prefix: str) -> Fault | None:
    """An unknown field is passed over, but a null in a known one is wrong."""
    if missing := _REQUIRED.intersection(shape).difference(value):
        return Fault("missing_field", prefix + min(missing))
    for name, wanted in shape.items():
        if name not in value:
            continue
        item = value[name]
        if isinstance(wanted, type):
            fits = isinstance(item, wanted)
        elif isinstance(wanted, frozenset):
            fits = isinstance(item, str) and item in wanted
        elif (fits := isinstance(item, dict)) and (fault := _misfit(item, wanted, f"{prefix}{name}.")):
            return fault
        if not fits:
            return Fault("wrong_value", prefix + name)
    return None


def _read_plain_text(handler: Handler, text: str) -> Verdict:
    if text and handler.http:
        return Verdict(status="failed", fault=Fault("plain_text"))
    if text and EVENTS[handler.event].plain_text == "context":
        return Verdict(status="completed", context=text)
    return Verdict(status="completed", ignored_output=bool(text))


def _read_exit_2(handler: Handler, answer: Json | Fault | None, text: str, stderr: str) -> Verdict:
    """A valid object still counts, and its own reason beats stderr."""
    rules = EVENTS[handler.event]
    if not rules.exit_2_blocks:
        return Verdict(status="failed", fault=_exit_fault(2, stderr))
    is_forgiven = rules.moment in STOPS or (rules.moment is Moment.PROMPT and handler.plugin_root is not None)
    if is_forgiven and not text and _SCRIPT_IS_MISSING.search(stderr):
        return Verdict(status="failed", fault=evolve(_exit_fault(2, stderr), code="missing_script"))
    said = _read_object(rules, answer, text) if isinstance(answer, dict) else Verdict(status="completed")
    said = evolve(said, reason=said.reason or stderr, allows=False, asks=False, defers=False)
    return said if said.status == "stopped" else evolve(said, status="blocked")


def _read_object(rules: EventRules, answer: Json, text: str) -> Verdict:
    shape: Any = (rules.output or {}).get(_SPECIFIC, {})
    specific = (
        {name: value for name, value in answer.get(_SPECIFIC, {}).items() if name in shape} if shape else {}
    )
    fields: Json = {
        "warning": answer.get("systemMessage") or None if rules.output else None,
        "context": specific.get("additionalContext") or None,
        "title": specific.get("sessionTitle"),
        "first_prompt": specific.get("initialUserMessage"),
        "hides_prompt": specific.get("suppressOriginalPrompt", False),
        "rewrite": specific.get("updatedToolOutput", specific.get("updatedMCPToolOutput")),
    }
    if rules.exit_2_blocks and answer.get("decision") == "block":
        fields["reason"] = answer.get("reason", "")
    if rules.moment is Moment.BEFORE_TOOL:
        fields = _guards_decision(answer, specific) | {
            name: value for name, value in fields.items() if value is not None
        }
    elif rules.moment is Moment.APPROVAL and "decision" in specific:
        fields |= _approvers_decision(specific["decision"])
    if rules.moment is not Moment.AFTER_TOOL and fields.get("rewrite") and inexact_part(parse_exactly(text)):
        fields["rewrite"] = text  # No tool takes a text, so the call never runs on a rounded number.
    if rules.can_stop and answer.get("continue") is False:
        return Verdict(status="stopped", stop_reason=answer.get("stopReason"), **fields)
    verdict = Verdict(status="blocked" if "reason" in fields else "completed", **fields)
    return evolve(verdict, ignored_output=_is_misplaced(answer, verdict))


def _is_misplaced(answer: Json, verdict: Verdict) -> bool:
    """Whether the object asks for something, and nothing comes of it."""
    specific = answer.get(_SPECIFIC)
    names = {*answer, *(specific if isinstance(specific, dict) else ())}
    steers = {"additionalContext", "permissionDecision", "updatedInput", "behavior"} & names
    objects = answer.get("continue") is False or answer.get("decision") == "block"
    return bool(steers or objects) and verdict == Verdict(status="completed", warning=verdict.warning)


def _guards_decision(answer: Json, specific: Json) -> Json:
    decision = specific.get("permissionDecision", "allow" if answer.get("decision") == "approve" else None)
    if decision == "deny":
        return {"reason": specific.get("permissionDecisionReason") or answer.get("reason", "")}
    if answer.get("decision") == "block":
        return {}
    decided = {"allows": decision == "allow", "asks": decision == "ask", "defers": decision == "defer"}
    return {**decided, "rewrite": specific.get("updatedInput")}


def _approvers_decision(decision: Json) -> Json:
    if decision["behavior"] == "deny":
        return {"reason": decision.get("message", ""), "interrupts": decision.get("interrupt", False)}
    grants = tuple(grant for update in decision.get("updatedPermissions", ()) for grant in _grants_in(update))
    return {"allows": True, "rewrite": decision.get("updatedInput"), "grants": grants}


def _grants_in(update: Any) -> Iterator[Grant]:
    match update:
        case {"type": "setMode", "mode": mode} if mode in get_args(PermissionMode):
            yield Grant(mode=mode)
        case {"type": "addRules", "rules": list(rules), "behavior": "allow" | "ask" | "deny" as behavior}:
            for rule in rules:
                if isinstance(rule, dict) and isinstance(tool := rule.get("toolName"), str):
                    content = rule.get("ruleContent")
                    yield Grant(behavior=behavior, rule=f"{tool}({content})" if content else tool)


def _read_async(handler: Handler, exit_code: int, text: str, stderr: str) -> Verdict:
    """It decides nothing. Its messages, and the stderr of an exit 2, reach the model later."""
    if exit_code == 2:
        said = Verdict(status="completed", wake_text=stderr or text)
        return said if handler.wakes else Verdict(status="completed", context=stderr or None)
    answers = (_answer_in(line.strip(), None) for line in (text, *text.split("\n")))
    answer = next((each for each in answers if isinstance(each, dict) and "async" not in each), None)
    if exit_code and answer is None:
        return Verdict(status="failed", fault=_exit_fault(exit_code, stderr))
    if handler.wakes or answer is None or _misfit(answer, EVENTS[handler.event].output or {}, ""):
        return Verdict(status="completed", ignored_output=bool(text) and not declares_async(text))
    whole = _read_object(EVENTS[handler.event], answer, "{}")
    heard = Verdict(status="completed", warning=whole.warning, context=whole.context)
    return evolve(heard, ignored_output=whole != heard)

"""Reads a hook's exit code and output as Claude Code does."""

import re
from collections.abc import Iterator
from typing import Any, get_args

import orjson
from attrs import evolve

from turnflow.hooks.event_rules import EventRules, Shape
from turnflow.hooks.handler import Handler
from turnflow.hooks.moments import COMPACTIONS, STARTS, STOPS, Moment
from turnflow.hooks.values import MAX_NESTING, inexact_part, nesting, parse_exactly
from turnflow.hooks.verdict import Fault, Grant, PermissionMode, Verdict
from turnflow.hosts.claude.events import COMMON, EVENTS, OUT_OF_TURN

Json = dict[str, Any]

_SPECIFIC = "hookSpecificOutput"
_REQUIRED = frozenset(f"{_SPECIFIC}.{path}" for path in ("hookEventName", "decision", "decision.behavior"))
_UNDERSTOOD = frozenset({*COMMON, _SPECIFIC}) - {"reason"}
_SCRIPT_IS_MISSING = re.compile("no such file|can't open", re.IGNORECASE)
_NOT_JSON = "Its output is not valid JSON."
_QUOTED_CHARACTERS = 200


def interpret(handler: Handler, exit_code: int, stdout: str, stderr: str) -> Verdict:
    """The verdict of a run that ended by itself."""
    text, stderr = stdout.strip().removeprefix("\ufeff").strip(), stderr.strip()
    if handler.is_async:
        return _read_async(handler, exit_code, text, stderr)
    rules = EVENTS[handler.event]
    if rules.moment in OUT_OF_TURN:
        return _read_out_of_turn(handler, exit_code, text, stderr)
    answer = _answer_in(text, rules.output)
    if isinstance(answer, Fault) and isinstance(misnamed := _answer_in(text, None), dict):
        # An answer for another event is lost, unless it blocks at the top level.
        if rules.exit_2_blocks and misnamed.get("decision") == "block":
            answer = {name: value for name, value in misnamed.items() if name != _SPECIFIC}
        elif exit_code == 2 and rules.moment is Moment.BEFORE_TOOL:
            return Verdict(status="blocked", reason="")
        elif exit_code == 2:
            return _failure(handler, evolve(answer, exit_code=2), "")
    if exit_code == 2:
        return _read_exit_2(handler, answer, text, stderr)
    if isinstance(answer, Fault):
        return _failure(handler, answer, _complaint(answer, text, stderr if exit_code else ""))
    if answer is None and exit_code:
        return _failure(handler, _exit_fault(exit_code, stderr), stderr)
    if answer is None:
        return _read_plain_text(handler, text)
    if answer and _must_be_understood(handler) and not answer.keys() & _UNDERSTOOD:
        return _failure(handler, Fault("unknown_field", next(iter(answer))), "")
    said = _read_object(rules, answer, text)
    if exit_code and handler.fails_closed and rules.moment in STARTS:
        return Verdict(status="failed", fault=_exit_fault(exit_code, stderr))
    if not (exit_code and _fails_closed(handler)) or said.reason is not None:
        return said
    blocked = _failure(handler, _exit_fault(exit_code, stderr), stderr)
    still_stops = said.status == "stopped" and rules.moment is not Moment.PROMPT
    return evolve(blocked, status="stopped", stop_reason=said.stop_reason) if still_stops else blocked


def failed(handler: Handler, fault: Fault) -> Verdict:
    """The verdict of a run that was killed or never started."""
    return _failure(handler, fault, "")


def declares_async(first_line: str) -> bool:
    answer = _answer_in(first_line.strip(), {})
    return isinstance(answer, dict) and answer.get("async") is True


def _fails_closed(handler: Handler) -> bool:
    return handler.fails_closed and EVENTS[handler.event].can_fail_closed and not handler.is_async


def _must_be_understood(handler: Handler) -> bool:
    """Whether output that is no answer blocks, as an MCP tool's does under `onFailure`."""
    is_gate = EVENTS[handler.event].moment not in (Moment.AFTER_TOOL, Moment.TOOL_FAILED)
    return handler.mcp is not None and is_gate and _fails_closed(handler)


def _failure(handler: Handler, fault: Fault, detail: str) -> Verdict:
    if not _fails_closed(handler):
        return Verdict(status="failed", fault=fault)
    # What an MCP server answered is kept from the model.
    reason = f"The hook failed, and is set to block on failure.\n{'' if handler.mcp else detail}".strip()
    return Verdict(status="blocked", fault=fault, reason=reason, hides_prompt=True)


def _complaint(fault: Fault, text: str, stderr: str) -> str:
    """An answer of the wrong shape is quoted whole, and one for another event as far as that reads it."""
    if fault.code == "invalid_json":
        return f"{_NOT_JSON}\n{stderr}".strip()
    answer = orjson.loads(text)
    if not _misfit(answer, shape := _named_shape(answer), ""):
        answer = _known_part(answer, shape)
    quoted = orjson.dumps(answer, option=orjson.OPT_INDENT_2).decode()
    return f"Its answer is wrong at {fault.subject}:\n{quoted}\n{stderr}".strip()


def _known_part(value: Json, shape: Shape) -> Json:
    return {
        name: _known_part(item, inner) if isinstance(inner := shape[name], dict) else item
        for name, item in value.items()
        if name in shape
    }


def _exit_fault(exit_code: int, stderr: str) -> Fault:
    return Fault("exit_code", stderr.rpartition("\n")[2][:200] or None, exit_code)


def _answer_in(text: str, shape: Shape | None) -> Json | Fault | None:
    """None for plain text, such as all that does not start with { and end with }. No shape is any event's."""
    if not (text.startswith("{") and text.endswith("}")):
        return None
    try:
        answer: Json = orjson.loads(text)
    except orjson.JSONDecodeError:
        return None if _is_json_log(text) else Fault("invalid_json")
    if nesting(answer) > MAX_NESTING:
        return Fault("invalid_json")
    return _misfit(answer, _named_shape(answer) if shape is None else shape, "") or answer


def _named_shape(answer: Json) -> Shape:
    """The shape for the event that the answer itself names."""
    name = specific.get("hookEventName") if isinstance(specific := answer.get(_SPECIFIC), dict) else None
    shape = EVENTS[name].output if isinstance(name, str) and name in EVENTS else None
    return shape if shape and _SPECIFIC in shape else {**COMMON, _SPECIFIC: {"hookEventName": frozenset()}}


def _is_json_log(text: str) -> bool:
    """Whether each line is JSON, and none is an answer."""
    try:
        lines = [orjson.loads(line) for line in text.split("\n") if line.strip()]
    except orjson.JSONDecodeError:
        return False
    objects = ((line, _named_shape(line)) for line in lines if isinstance(line, dict))
    return not any(line.keys() & shape.keys() and not _misfit(line, shape, "") for line, shape in objects)


def _misfit(value: Json, shape: Shape, prefix: str) -> Fault | None:
    """An unknown field is passed over, but a null in a known one is wrong."""
    if missing := [name for name in shape if prefix + name in _REQUIRED and name not in value]:
        return Fault("missing_field", prefix + missing[0])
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
    if handler.http and text.startswith("{"):
        return _failure(handler, Fault("invalid_json"), _NOT_JSON)
    if text and (handler.http or _must_be_understood(handler)):
        return _failure(handler, Fault("plain_text"), text[:_QUOTED_CHARACTERS])
    if text and EVENTS[handler.event].plain_text == "context":
        return Verdict(status="completed", context=text)
    return Verdict(status="completed", ignored_output=bool(text))


def _read_exit_2(handler: Handler, answer: Json | Fault | None, text: str, stderr: str) -> Verdict:
    """A valid object still counts, and its own reason beats stderr."""
    rules = EVENTS[handler.event]
    if not rules.exit_2_blocks:
        failure = Verdict(status="failed", fault=_exit_fault(2, stderr))
        said = _read_object(rules, answer, text) if isinstance(answer, dict) else failure
        return evolve(said, fault=failure.fault)
    is_forgiven = rules.moment in STOPS or (rules.moment is Moment.PROMPT and handler.plugin_root is not None)
    if is_forgiven and not text and _SCRIPT_IS_MISSING.search(stderr):
        return _failure(handler, evolve(_exit_fault(2, stderr), code="missing_script"), stderr)
    said = _read_object(rules, answer, text) if isinstance(answer, dict) else Verdict(status="completed")
    if said.allows or said.asks or said.defers:
        said = evolve(said, allows=False, asks=False, defers=False, rewrite=None)
    said = evolve(said, reason=said.reason or stderr)
    return said if said.status == "stopped" else evolve(said, status="blocked")


def _read_out_of_turn(handler: Handler, exit_code: int, text: str, stderr: str) -> Verdict:
    """Of an answer only a block counts. Stdout is passed on as it is, or stderr after an error."""
    rules, answer = EVENTS[handler.event], _answer_in(text, None)
    is_quoted = rules.moment in COMPACTIONS
    objects = isinstance(answer, dict) and answer.get("decision") == "block"
    output = stderr if exit_code else text
    if isinstance(answer, dict) and objects:
        output = answer.get("reason") or stderr
    if rules.exit_2_blocks and (objects or exit_code == 2):
        return Verdict(status="blocked", reason=output)
    if isinstance(answer, Fault) and exit_code != 2:
        fault = evolve(answer, exit_code=exit_code or None)
        output = _complaint(answer, text, stderr if exit_code else "")
    elif exit_code:
        fault = _exit_fault(exit_code, stderr)
    elif is_quoted:
        return Verdict(status="completed", context=output or None)
    else:
        return Verdict(status="completed", ignored_output=bool(text))
    return evolve(_failure(handler, fault, output), warning=output or None if is_quoted else None)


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
        fields |= _guards_decision(answer, specific)
    elif rules.moment is Moment.APPROVAL and "decision" in specific:
        fields |= _approvers_decision(specific["decision"])
    if rules.moment is not Moment.AFTER_TOOL and fields.get("rewrite") and inexact_part(parse_exactly(text)):
        fields["rewrite"] = text  # No tool takes a text, so the call never runs on a rounded number.
    if rules.can_stop and answer.get("continue") is False:
        fields = {"rewrite": fields["rewrite"]} if rules.moment is Moment.AFTER_TOOL else fields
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
    """It decides nothing. Its messages reach the model later, whatever else is wrong with the answer."""
    if handler.wakes and exit_code == 2:
        return Verdict(status="completed", wake_text=stderr or text)
    answers = (_answer_in(line.strip(), {}) for line in (text, *text.split("\n")))
    answer = next((each for each in answers if isinstance(each, dict) and "async" not in each), None)
    if exit_code not in (0, 2) and answer is None:
        return Verdict(status="failed", fault=_exit_fault(exit_code, stderr))
    rules, heard = EVENTS[handler.event], {} if handler.wakes else answer or {}
    complains = exit_code == 2 and rules.moment not in (Moment.SESSION_START, Moment.PROMPT)
    context = _text_at(heard.get(_SPECIFIC), "additionalContext")
    verdict = Verdict(
        status="completed",
        warning=_text_at(heard, "systemMessage"),
        context="\n".join(filter(None, (stderr if complains else None, context))) or None,
    )
    if not heard or _misfit(heard, rules.output or {}, ""):
        is_lost = bool(text) and not declares_async(text) and verdict == Verdict(status="completed")
        return evolve(verdict, ignored_output=is_lost)
    whole = _read_object(rules, heard, "{}")
    return evolve(
        verdict, ignored_output=evolve(whole, warning=None, context=None) != Verdict(status="completed")
    )


def _text_at(holder: Any, name: str) -> str | None:
    value = holder.get(name) if isinstance(holder, dict) else None
    return value or None if isinstance(value, str) else None

"""What Claude Code sends to a hook, and which hooks it sends it to. The log stores neither."""

from collections.abc import Sequence
from typing import Any

import orjson

from turnflow.hooks.handler import Handler, Withheld
from turnflow.hooks.moments import COMPACTIONS, NOTIFICATIONS, STOPS, Moment
from turnflow.hosts.claude import results, tools, wording
from turnflow.hosts.claude.events import EVENT_AT, EVENTS
from turnflow.hosts.claude.matcher import matches
from turnflow.hosts.claude.permission_rules import condition_holds
from turnflow.hosts.claude.policy import CONTEXT_WINDOW, NEWER_MODELS, current_mode, is_protected_write
from turnflow.lifecycle import events as e
from turnflow.lifecycle.ids import derived_id
from turnflow.lifecycle.points import HookPoint
from turnflow.lifecycle.state import EndedCall
from turnflow.lifecycle.values import Call

Json = dict[str, Any]

_ERRORS = {
    401: "authentication_failed",
    403: "authentication_failed",
    404: "model_not_found",
    429: "rate_limit",
}
_INTERRUPTS = {
    "approval": {"source": "user", "reason": "permission_denied", "via": "client"},
    "approval_hook": {"source": "system", "reason": "permission_denied"},
}
_USERS_INTERRUPT = {"source": "user", "reason": "stop", "via": "client"}


def transcript_name(session: str, agent: str | None) -> str:
    return f"{session}/subagents/agent-{agent}.jsonl" if agent else f"{session}.jsonl"


def names_of(point: HookPoint) -> tuple[str, ...]:
    if point.call:
        return tools.hook_names(point.call.name)
    field = EVENTS[EVENT_AT[point.moment]].matches_on
    return (_facts(point)[field],) if field else ()


def selected(declared: Sequence[Handler | Withheld], point: HookPoint) -> list[Handler | Withheld]:
    """Of hooks that are alike, the last declared runs in place of all. A plugin's are its own."""
    names, folders = names_of(point), _folders(point)
    chosen: dict[object, Handler | Withheld] = {}
    for hook in declared:
        if not matches(hook.matcher, names):
            continue
        if isinstance(hook, Withheld):
            chosen[hook.id] = hook
        elif hook.agent_type in (None, point.agent and point.agent_type) and (
            hook.condition is None or condition_holds(hook.condition, point.call, folders)
        ):
            target = hook.mcp and orjson.dumps(hook.mcp.input)
            chosen[hook.type, hook.label, hook.args, target, hook.condition, hook.plugin_root] = hook
    return list(chosen.values())


def stdin_of(point: HookPoint) -> Json:
    event = EVENT_AT[point.moment]
    facts = {**_facts(point), "hook_event_name": event}
    return {name: facts[name] for name in EVENTS[event].stdin if name in facts}


def _facts(point: HookPoint) -> Json:
    """More than any one event sends."""
    opening, settings = point.opening, point.opening.settings
    facts: Json = {
        "session_id": opening.session_id,
        "transcript_path": _transcript_path(opening, None),
        "cwd": point.cwd,
        "permission_mode": current_mode(settings, point.grants),
        "model": opening.model,
        "context_window": {"context_window_size": settings.context_window or CONTEXT_WINDOW},
        "prompt": point.prompt,
        **_given(prompt_id=point.prompt_id, session_title=point.title),
    }
    if opening.model.startswith(NEWER_MODELS):
        facts["effort"] = {"level": "high"}
    if point.agent:
        facts |= {"agent_id": point.agent, "agent_type": point.agent_type}
    if point.call:
        facts |= _call_facts(point, point.call)
    elif point.moment in STOPS:
        facts |= _stop_facts(point)
    elif point.moment in COMPACTIONS:
        facts |= {
            "trigger": point.trigger,
            "custom_instructions": point.instructions,
            "compact_summary": point.summary,
        }
    elif point.moment in NOTIFICATIONS:
        facts |= _ending_facts(point)
        if facts.get("reason") == "clear":
            facts["prompt_id"] = derived_id(opening, "clear")
        if point.is_summary:
            facts["agent_id"] = _summariser(point)
    elif point.moment is Moment.AFTER_BATCH:
        facts["tool_calls"] = list(map(_batch_entry, point.batch))
    elif point.moment is Moment.SESSION_START:
        facts |= _start_facts(point)
        if point.source != "compact":
            facts = {name: value for name, value in facts.items() if name not in ("model", "prompt_id")}
    return facts


def _folders(point: HookPoint) -> tools.Folders:
    return tools.Folders.of(point.opening, point.cwd)


def _given(**fields: Any) -> Json:
    return {name: value for name, value in fields.items() if value is not None}


def _transcript_path(opening: e.SessionOpened, agent: str | None) -> str:
    return f"{opening.transcript_folder or ''}/{transcript_name(opening.session_id, agent)}"


def _start_facts(point: HookPoint) -> Json:
    """The core has no clock, so a session counts as resumed at once."""
    if point.source not in ("resume", "fork") or not point.has_replies:
        return {"source": point.source}
    cache = {"prompt_cache_likely_expired": False, "estimated_cache_write_usd": 0}
    return {"source": point.source, "seconds_since_last_response": 0, "context_tokens": point.tokens, **cache}


def _call_facts(point: HookPoint, call: Call) -> Json:
    name = tools.hook_names(call.name)[0]
    facts = {"tool_name": name, "tool_input": tools.tool_input(call, _folders(point)), "tool_use_id": call.id}
    for declared in point.opening.settings.mcp_sources:
        if call.name.startswith(tools.mcp_prefix(declared.server)):
            facts["mcp_server"] = {"name": declared.server, "source": declared.source}
    if _has_suggestions(point, call):
        rule = {"toolName": name, **_given(ruleContent=tools.command_of(call.name, call.args))}
        facts["permission_suggestions"] = [
            {"type": "addRules", "rules": [rule], "behavior": "allow", "destination": "localSettings"}
        ]
    if result := point.result:
        facts["tool_response"] = result.output if result.response is None else result.response
        facts |= {"error": result.output, "duration_ms": result.duration_ms}
        facts["is_interrupt"] = results.is_interrupted(result)
    return facts


def _has_suggestions(point: HookPoint, call: Call) -> bool:
    """There are none if a rule, a guard or the mode plan is the only reason to ask."""
    if point.ruling == "needs_approval":
        return not point.guard_asks or is_protected_write(call, _folders(point))
    return point.ruling == "insists_and_suggests"


def _batch_entry(ended: EndedCall) -> Json:
    """It has the arguments that the model gave, and the result that the model gets."""
    call = ended.call
    return {
        "tool_name": tools.hook_names(call.name)[0],
        "tool_input": call.args if call.route == "unknown" else tools.with_defaults(call),
        "tool_use_id": call.id,
        "tool_response": results.content_of(call, ended.result, ended.ending),
    }


def _summariser(point: HookPoint) -> str:
    return derived_id(point.opening, "summariser", point.agent, point.request)


def _stop_facts(point: HookPoint) -> Json:
    agent, message, is_active = point.agent, point.last_message, point.stop_hook_active
    facts: Json = {"session_crons": []}
    if point.summary is not None:
        agent, message, is_active = _summariser(point), point.summary or None, False
        facts |= {"agent_id": agent, "agent_type": ""}
    facts["background_tasks"] = [
        {"id": each.child, "type": "subagent", "status": "running"}
        | {"description": each.description, "agent_type": each.agent_type}
        for each in point.background
    ]
    facts |= {"stop_hook_active": is_active, "agent_transcript_path": _transcript_path(point.opening, agent)}
    return facts | _given(last_assistant_message=message and message.strip())


def _ending_facts(point: HookPoint) -> Json:
    match point.ending or point.request_outcome:
        case e.CloseRequested(reason=reason):
            return {"reason": reason}
        case e.TurnInterrupted(by=by):
            return _INTERRUPTS.get(by, _USERS_INTERRUPT)
        case e.TurnFailed(error=error, status=status) | e.ModelFailed(error=error, status=status):
            facts = {"last_assistant_message": wording.api_error(error, status)}
            if wording.is_overflow(error, status):
                body = {"type": "error", "error": {"type": "invalid_request_error", "message": error}}
                return facts | {
                    "error": "invalid_request",
                    "error_details": f"400 {orjson.dumps(body).decode()}",
                }
            return facts | {
                "error": _ERRORS.get(status or 0, "server_error" if (status or 500) >= 500 else "unknown")
            }
    return {"reason": "other"} if point.moment is Moment.SESSION_END else _USERS_INTERRUPT

"""What Codex sends to a hook, and what it tries the hook's matcher on. The log stores neither."""

from typing import Any

from turnflow.hooks.moments import REQUESTS, STOPS, Moment
from turnflow.hosts.codex import tools
from turnflow.hosts.codex.events import EVENT_AT, EVENTS, payload
from turnflow.lifecycle import events as e
from turnflow.lifecycle.ids import derived_id, thread_id
from turnflow.lifecycle.points import HookPoint
from turnflow.lifecycle.values import Call, Usage

_END_REASON = "other"
"""Codex gives no other."""


def names_of(point: HookPoint) -> tuple[str, ...]:
    if point.call:
        return tools.hook_names(point.call.name)
    field = EVENTS[EVENT_AT[point.moment]].matches_on
    return (_facts(point)[field],) if field else ()


def stdin_of(point: HookPoint) -> dict[str, Any]:
    return payload(EVENT_AT[point.moment], _facts(point))


def transcript_name(session: str, agent: str | None) -> str:
    return f"rollout-{agent or session}.jsonl"


def transcript_path(opening: e.SessionOpened, agent: str | None) -> str | None:
    return (
        opening.transcript_folder
        and f"{opening.transcript_folder}/{transcript_name(opening.session_id, agent)}"
    )


def codex_usage(usage: Usage) -> dict[str, int]:
    return {
        "input_tokens": usage.input,
        "cached_input_tokens": usage.cached,
        "cache_write_input_tokens": usage.cache_written,
        "output_tokens": usage.output,
        "reasoning_output_tokens": 0,
        "total_tokens": usage.input + usage.output,
    }


def _facts(point: HookPoint) -> dict[str, Any]:
    """More than any one event sends."""
    opening = point.opening
    facts: dict[str, Any] = {
        "session_id": opening.session_id,
        "thread_id": thread_id(opening, point.agent),
        "turn_id": point.turn_id,
        "transcript_path": transcript_path(opening, point.agent),
        "cwd": opening.cwd,
        "model": opening.model,
        "permission_mode": "bypassPermissions" if opening.settings.approval_policy == "never" else "default",
        "source": point.source,
        "prompt": point.prompt,
        "trigger": point.trigger,
        "reason": _END_REASON,
    }
    if point.agent:
        facts |= {"agent_id": point.agent, "agent_type": point.agent_type}
    if point.call:
        facts |= _call_facts(point, point.call)
    elif point.moment in REQUESTS:
        facts |= _request_facts(point)
    elif point.moment in STOPS:
        facts |= {
            "stop_hook_active": point.stop_hook_active,
            "last_assistant_message": point.last_message,
            "transcript_path": transcript_path(opening, point.parent_agent),
            "agent_transcript_path": transcript_path(opening, point.agent),
        }
    return facts


def _call_facts(point: HookPoint, call: Call) -> dict[str, Any]:
    cwd, result = point.opening.cwd, point.result
    facts = tools.call_facts(call.name, call.args, call_id=call.id, cwd=cwd, parent=point.outer_call)
    if point.moment is Moment.APPROVAL and point.fed_command:
        facts["tool_input"] = tools.typing_input(call, point.fed_command, cwd)
    elif point.moment is Moment.APPROVAL:
        facts["tool_input"] = tools.approval_input(call.name, call.args, facts["tool_input"])
    if result:
        from_text = result.response is None
        facts["tool_response"] = (
            tools.tool_response(call.name, result.output, result.exit_code) if from_text else result.response
        )
    return facts


def _request_facts(point: HookPoint) -> dict[str, Any]:
    facts: dict[str, Any] = {
        "kind": "foreground_compaction" if point.is_summary else "sampling",
        # Retries share the id of the first attempt.
        "request_id": derived_id(point.opening, "request", point.agent, point.request - point.attempt),
        "attempt_number": point.attempt,
        "status": "cancelled",
        **dict.fromkeys(("error", "token_usage", "response_id")),
    }
    outcome = point.request_outcome
    if isinstance(outcome, e.ModelFailed):
        facts |= {"status": "failed", "error": outcome.error}
    elif isinstance(outcome, e.ModelResponded | e.SummaryReceived):
        usage = outcome.usage and codex_usage(outcome.usage)
        facts |= {"status": "completed", "token_usage": usage, "response_id": outcome.response_id}
    return facts

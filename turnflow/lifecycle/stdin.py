"""A hook's stdin, derived from the state. The log does not store it."""

from typing import Any

from turnflow.hooks import tools
from turnflow.hooks.protocol import payload
from turnflow.lifecycle import events as e
from turnflow.lifecycle.ids import derived_id, thread_id, transcript_path
from turnflow.lifecycle.machines import TurnPhase
from turnflow.lifecycle.rules.ending import next_attempt
from turnflow.lifecycle.rules.session import END_REASON
from turnflow.lifecycle.rules.turn import trigger_of
from turnflow.lifecycle.state import Agent, OpenCall, State
from turnflow.lifecycle.values import Usage


def hook_stdin(state: State, due: e.HookDue) -> dict[str, Any]:
    """What Codex would send. Call it right after the run's first event was applied."""
    agent = state.agents[due.agent]
    facts = session_facts(state, agent)
    turn = agent.turn
    match due.event:
        case "SessionStart":
            facts["source"] = agent.start_sources[0]
        case "SessionEnd":
            facts["reason"] = END_REASON
        case "UserPromptSubmit":
            facts["prompt"] = turn.intake[0].text
        case "PreCompact" | "PostCompact":
            facts["trigger"] = trigger_of(turn)
        case "Stop" | "SubagentStop":
            facts |= stop_facts(state, agent)
        case "PreModelRequest":
            facts |= _request_facts(state, agent, agent.requests + 1, next_attempt(turn))
        case "PostModelRequest":
            facts |= _request_facts(state, agent, agent.requests, turn.attempt) | _response_facts(agent)
        case _ if due.call is not None:
            facts |= _call_facts(state, turn.calls[due.call], for_approval=due.event == "PermissionRequest")
    return payload(due.event, facts)


def session_facts(state: State, agent: Agent) -> dict[str, Any]:
    """The fields that most events share."""
    opening = state.opening
    facts = {
        "session_id": opening.session_id,
        "thread_id": thread_id(state, agent.id),
        "turn_id": agent.turn.id,
        "transcript_path": transcript_path(state, agent.id),
        "cwd": opening.cwd,
        "model": opening.model,
        "permission_mode": "bypassPermissions" if opening.settings.approval_policy == "never" else "default",
    }
    return facts | {"agent_id": agent.id, "agent_type": agent.type} if agent.id else facts


def stop_facts(state: State, agent: Agent) -> dict[str, Any]:
    return {
        "stop_hook_active": agent.turn.stop_hook_active,
        "last_assistant_message": agent.turn.last_message,
        "transcript_path": transcript_path(state, agent.parent),
        "agent_transcript_path": transcript_path(state, agent.id),
    }


def response_of(tool: str, result: e.ToolReturned) -> Any:
    """PostToolUse's `tool_response`."""
    if result.response is not None:
        return result.response
    return tools.tool_response(tool, result.output, result.exit_code)


def codex_usage(usage: Usage) -> dict[str, int]:
    return {
        "input_tokens": usage.input,
        "cached_input_tokens": usage.cached,
        "cache_write_input_tokens": 0,
        "output_tokens": usage.output,
        "reasoning_output_tokens": 0,
        "total_tokens": usage.input + usage.output,
    }


def _call_facts(state: State, call: OpenCall, *, for_approval: bool) -> dict[str, Any]:
    facts = tools.call_facts(call.name, call.args, call_id=call.id, cwd=state.opening.cwd, parent=call.parent)
    if for_approval:
        facts["tool_input"] = tools.approval_input(call.name, call.args, facts["tool_input"])
    if call.result:
        facts["tool_response"] = response_of(call.name, call.result)
    return facts


def _request_facts(state: State, agent: Agent, request: int, attempt: int) -> dict[str, Any]:
    return {
        "kind": "foreground_compaction" if agent.turn.phase is TurnPhase.COMPACTING else "sampling",
        # Retries share the id of the first attempt.
        "request_id": derived_id(state, "request", agent.id, request - attempt),
        "attempt_number": attempt,
    }


def _response_facts(agent: Agent) -> dict[str, Any]:
    outcome = agent.turn.outcome
    facts: dict[str, Any] = {"status": "cancelled", "error": None, "token_usage": None, "response_id": None}
    if isinstance(outcome, e.ModelFailed):
        facts |= {"status": "failed", "error": outcome.error}
    elif isinstance(outcome, e.ModelResponded | e.SummaryReceived):
        usage = outcome.usage and codex_usage(outcome.usage)
        facts |= {"status": "completed", "token_usage": usage, "response_id": outcome.response_id}
    return facts

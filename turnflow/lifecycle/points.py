"""A hook point: a moment at which hooks could run, with all that a host needs to write their stdin."""

from typing import TYPE_CHECKING

from attrs import define

from turnflow.hooks.moments import COMPACTIONS, REQUESTS, STOPS, Moment
from turnflow.lifecycle import events as e
from turnflow.lifecycle.machines import TurnPhase
from turnflow.lifecycle.values import Call

if TYPE_CHECKING:
    from turnflow.lifecycle.state import Agent, OpenCall, RequestOutcome, State


@define
class HookPoint:
    """It is a snapshot, so the stdin is the same however late it is asked for."""

    moment: Moment
    opening: e.SessionOpened
    turn_id: str
    agent: str | None = None
    agent_type: str = "default"
    parent_agent: str | None = None
    source: str | None = None
    """Why the session starts, as in `SessionOpened`, or `compact`."""
    prompt: str | None = None
    trigger: e.CompactionTrigger | None = None
    call: Call | None = None
    """The call has the arguments that any rewrite left it with."""
    outer_call: str | None = None
    """The shell call that sent this patch."""
    fed_command: Call | None = None
    """The call that started the running command to which `call` writes."""
    result: e.ToolReturned | None = None
    stop_hook_active: bool = False
    last_message: str | None = None
    request: int = 0
    attempt: int = 1
    is_summary: bool = False
    request_outcome: "RequestOutcome | None" = None


def point_at(state: "State", agent: "Agent", moment: Moment, call: "OpenCall | None" = None) -> HookPoint:
    turn = agent.turn
    point = HookPoint(moment, state.opening, turn.id, agent.id, agent.type, agent.parent)
    if call is not None:
        point.call, point.outer_call, point.result = call.as_call(), call.parent, call.result
        point.fed_command = call.fed_command
        if call.result and call.fed_command:
            point.call = call.fed_command
    elif moment in REQUESTS:
        point.is_summary = turn.phase is TurnPhase.COMPACTING
        if moment is Moment.BEFORE_REQUEST:
            point.request, point.attempt = agent.requests + 1, turn.next_attempt
        else:
            point.request, point.attempt, point.request_outcome = agent.requests, turn.attempt, turn.outcome
    elif moment in STOPS:
        point.stop_hook_active, point.last_message = turn.stop_hook_active, turn.last_message
    elif moment in COMPACTIONS:
        point.trigger = turn.compaction_trigger
    elif moment is Moment.PROMPT and turn.intake:
        point.prompt = turn.intake[0].text
    elif moment is Moment.SESSION_START and agent.start_sources:
        point.source = agent.start_sources[0]
    return point


def start_moment(is_subagent: bool) -> Moment:
    return Moment.SUBAGENT_START if is_subagent else Moment.SESSION_START


def stop_moment(is_subagent: bool) -> Moment:
    return Moment.BEFORE_SUBAGENT_STOP if is_subagent else Moment.BEFORE_STOP


def result_moment(result: e.ToolReturned) -> Moment:
    return Moment.TOOL_FAILED if result.is_error else Moment.AFTER_TOOL

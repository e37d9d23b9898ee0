"""A hook point: a moment at which hooks could run, with all that a host needs to write their stdin."""

from typing import TYPE_CHECKING

from turnflow.classes import define
from turnflow.hooks.moments import COMPACTIONS, NOTIFICATIONS, REQUESTS, STOPS, Moment
from turnflow.hooks.verdict import Grant
from turnflow.lifecycle import events as e
from turnflow.lifecycle.machines import TurnPhase
from turnflow.lifecycle.values import Call, Ruling

if TYPE_CHECKING:
    from turnflow.lifecycle.state import Agent, EndedCall, OpenCall, RequestOutcome, State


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
    moved_cwd: str | None = None
    """The session's folder, if a command has changed it."""
    prompt_id: str | None = None
    """The main agent's latest turn that began with some input."""
    title: str | None = None
    grants: tuple[Grant, ...] = ()
    ruling: Ruling | None = None
    guard_asks: bool = False
    batch: tuple["EndedCall", ...] = ()
    background: tuple[e.SubagentSpawned, ...] = ()
    """The subagents that run while nothing waits for them."""
    instructions: str | None = None
    """Those of the user for a compaction."""
    summary: str | None = None
    tokens: int = 0
    has_replies: bool = True
    """Whether the history of a session that starts holds a reply."""
    ending: e.TurnEnded | e.CloseRequested | None = None

    @property
    def cwd(self) -> str:
        return self.moved_cwd or self.opening.cwd


def point_at(state: "State", agent: "Agent", moment: Moment, call: "OpenCall | None" = None) -> HookPoint:
    turn = agent.turn
    point = HookPoint(moment, state.opening, turn.id, agent.id, agent.type, agent.parent)
    main_turn = state.main.turn
    point.prompt_id = (
        None if main_turn.started_by == "deferred_call" and not main_turn.steps else main_turn.id or None
    )
    point.moved_cwd, point.title, point.grants = state.cwd, state.title, state.grants
    if call is not None:
        point.ruling, point.guard_asks = call.ruling, call.hooks_say == "ask"
        outer = turn.calls.get(call.parent or "")
        point.outer_call = None if outer and outer.route == "script" else call.parent
        point.call, point.result = call.as_call(), call.result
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
        spawns = (each.spawned for each in state.busy.values())
        point.background = tuple(spawn for spawn in spawns if spawn and spawn.in_background)
        if turn.phase is TurnPhase.COMPACTING and turn.compaction:
            point.summary, point.request = turn.compaction.summary, agent.requests
    elif moment in COMPACTIONS:
        point.trigger = turn.compaction_trigger
        point.summary = turn.compaction.summary if turn.compaction else None
        point.instructions = agent.instructions_for_summary
    elif moment is Moment.AFTER_BATCH:
        point.batch = tuple(turn.batch)
    elif moment in NOTIFICATIONS:
        point.ending = state.closing if moment is Moment.SESSION_END else turn.ended
        point.request_outcome, point.request = turn.outcome, agent.requests
        point.is_summary = turn.phase is TurnPhase.COMPACTING
    elif moment is Moment.PROMPT and turn.intake:
        point.prompt = turn.intake[0].text
    elif moment is Moment.SESSION_START and agent.start_sources:
        point.source, point.tokens = agent.start_sources[0], agent.tokens
        point.has_replies = agent.replies > agent.last_reply_failed
    return point


def start_moment(is_subagent: bool) -> Moment:
    return Moment.SUBAGENT_START if is_subagent else Moment.SESSION_START


def stop_moment(is_subagent: bool) -> Moment:
    return Moment.BEFORE_SUBAGENT_STOP if is_subagent else Moment.BEFORE_STOP


def result_moment(result: e.ToolReturned) -> Moment:
    return Moment.TOOL_FAILED if result.is_error else Moment.AFTER_TOOL

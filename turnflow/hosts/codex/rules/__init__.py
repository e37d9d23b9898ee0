"""How a turn goes on in Codex."""

from turnflow.hooks.moments import Moment
from turnflow.hosts.codex.rules import calls, subagents, turn
from turnflow.lifecycle import events as e
from turnflow.lifecycle.loop import TurnLoop
from turnflow.lifecycle.machines import TurnPhase
from turnflow.lifecycle.rules.calls import can_admit
from turnflow.lifecycle.rules.dispatch import Events, no_events
from turnflow.lifecycle.rules.ending import awaited_runs
from turnflow.lifecycle.state import Agent, State


def _settle(state: State, agent: Agent) -> Events:
    now = agent.turn
    if now.phase is TurnPhase.RESPONDED and awaited_runs(state, agent):
        return
    while can_admit(state, now):
        yield from calls.admit(state, agent)
    if len(state.agents) > 1 and (result := subagents.wait_result(state, agent)):
        yield result
        yield from calls.on_return(state, agent, now.calls[result.call])
    elif now.phase is TurnPhase.TOOLS and not now.calls:
        yield from turn.after_step(state, agent)


LOOP = TurnLoop(
    on_input={
        e.PromptSubmitted: turn.on_prompt,
        e.TurnTriggered: turn.on_trigger,
        e.CompactionRequested: turn.on_compaction,
        e.InputSteered: lambda state, agent, _: turn.preempt(state, agent),
        e.InterruptRequested: turn.on_interrupt,
        e.ModelResponded: lambda state, agent, _: turn.on_response(state, agent),
        e.SummaryReceived: lambda state, agent, _: turn.on_response(state, agent),
        e.ModelFailed: lambda state, agent, _: turn.on_response(state, agent),
        e.ToolCalled: calls.on_call,
        e.PolicyAnswered: calls.on_ruling,
        e.ApprovalAnswered: calls.on_answer,
        e.ToolReturned: lambda state, agent, event: calls.on_return(
            state, agent, agent.turn.calls[event.call]
        ),
    },
    after_hooks={
        Moment.SESSION_START: turn.after_start,
        Moment.SUBAGENT_START: turn.after_start,
        Moment.PROMPT: turn.after_prompt_hooks,
        Moment.BEFORE_REQUEST: turn.send_request,
        Moment.AFTER_REQUEST: turn.after_response,
        Moment.BEFORE_COMPACTION: turn.before_summary,
        Moment.AFTER_COMPACTION: turn.after_compaction,
        Moment.BEFORE_STOP: turn.after_stop_hooks,
        Moment.BEFORE_SUBAGENT_STOP: turn.after_stop_hooks,
    },
    after_call_hooks={
        Moment.BEFORE_TOOL: calls.after_guards,
        Moment.APPROVAL: calls.after_approval_hooks,
        Moment.AFTER_TOOL: calls.after_result_hooks,
    },
    after_async_run=no_events,
    after_turn=subagents.tell_parent,
    settle=_settle,
    own_tools=subagents.tools_of,
    timeout_of=subagents.timeout_of,
    keeps_queued_input=False,
    folds_as_runs_end=False,
)

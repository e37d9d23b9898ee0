"""How a turn goes on in Claude Code."""

from turnflow.hooks.moments import Moment
from turnflow.hosts.claude.rules import calls, compaction, subagents, turn
from turnflow.lifecycle import events as e
from turnflow.lifecycle.loop import TurnLoop
from turnflow.lifecycle.machines import TurnPhase
from turnflow.lifecycle.rules.calls import can_admit
from turnflow.lifecycle.rules.dispatch import Events
from turnflow.lifecycle.rules.ending import awaited_runs
from turnflow.lifecycle.state import Agent, State


def _settle(state: State, agent: Agent) -> Events:
    now = agent.turn
    while can_admit(state, now):
        yield from calls.admit(state, agent)
    if result := subagents.awaited_result(state, agent):
        yield result
        yield from calls.on_return(state, agent, now.calls[result.call])
    elif now.phase is TurnPhase.TOOLS and not now.calls and not awaited_runs(state, agent):
        yield from turn.after_calls(state, agent)


LOOP = TurnLoop(
    on_input={
        e.SessionOpened: turn.announce,
        e.PromptSubmitted: turn.on_prompt,
        e.TurnTriggered: turn.on_trigger,
        e.MailQueued: lambda state, agent, _: turn.wake(state, agent),
        e.CompactionRequested: turn.on_compaction,
        e.InterruptRequested: lambda state, agent, _: turn.interrupt(state, agent, "user"),
        e.ModelResponded: turn.on_reply,
        e.SummaryReceived: compaction.on_summary,
        e.ModelFailed: turn.on_failure,
        e.CheckAnswered: calls.on_check,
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
        Moment.AFTER_BATCH: turn.after_batch_hooks,
        Moment.BEFORE_COMPACTION: compaction.before_summary,
        Moment.AFTER_COMPACTION: compaction.after_compaction,
        Moment.BEFORE_STOP: turn.after_stop_hooks,
        Moment.BEFORE_SUBAGENT_STOP: turn.after_stop_hooks,
    },
    after_call_hooks={
        Moment.BEFORE_TOOL: calls.after_guards,
        Moment.APPROVAL: calls.after_approval_hooks,
        Moment.AFTER_TOOL: calls.after_result_hooks,
        Moment.TOOL_FAILED: calls.after_result_hooks,
    },
    after_async_run=turn.after_async_run,
    after_turn=subagents.after_turn,
    settle=_settle,
    own_tools=subagents.tools_of,
    timeout_of=lambda agent, call: None,
    keeps_queued_input=True,
    folds_as_runs_end=True,
    skips_empty_usage=True,
    tells_only_main=True,
    restarts_compacted_subagents=True,
)

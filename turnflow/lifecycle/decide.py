"""Decides what follows from an input. Live runs and replay both come through here."""

from collections.abc import Callable, Mapping
from typing import Any

from turnflow.errors import IllegalMoveError
from turnflow.hooks.moments import COMPACTIONS, Moment
from turnflow.lifecycle import events as e
from turnflow.lifecycle.machines import CallPhase, RunPhase, TurnPhase
from turnflow.lifecycle.rules import calls, dispatch, ending, session, subagents, turn
from turnflow.lifecycle.rules.dispatch import Events, FoldedRuns
from turnflow.lifecycle.state import Agent, OpenCall, State


def decide(state: State, input: e.Event) -> Events:
    """The input as it is to be logged, and then the events and hook points that follow from it.

    It changes nothing itself, and is lazy: apply each event with `evolve` before asking for the next. An
    input that cannot come now raises IllegalMoveError, here or when it is applied.
    """
    if isinstance(input, e.ArrivedLate):
        input = input.input
    if type(input) not in _RULES:
        raise IllegalMoveError(f"{type(input).__name__} is not an input")
    if input.agent is not None:
        _check_addressee(state, input)
    if _is_late(state, input):
        yield e.ArrivedLate(input=input)
        return
    yield input
    if rule := _RULES[type(input)]:
        yield from rule(state, state.agents[input.agent], input)
        if _calls_may_move(state):
            yield from _settle_calls(state)


def _calls_may_move(state: State) -> bool:
    """Most inputs free no call, and this test is much cheaper than finding that out by trying."""
    for agent in state.busy.values():
        now = agent.turn
        may_end_a_wait = now.calls and len(state.agents) > 1
        if now.waiting_calls or may_end_a_wait or (now.phase is TurnPhase.TOOLS and not now.calls):
            return True
    return False


def _check_addressee(state: State, input: e.Event) -> None:
    name = type(input).__name__
    if isinstance(input, e.LogStarted | e.SessionOpened | e.CloseRequested | e.CrashNoticed):
        raise IllegalMoveError(f"{name} concerns the whole session, and cannot come from a subagent")
    agent = state.agents.get(input.agent)
    if agent and agent.closed and isinstance(input, e.PromptSubmitted | e.CompactionRequested):
        raise IllegalMoveError(f"{name} cannot come for a subagent that was closed")


def _settle_calls(state: State) -> Events:
    """Move on whatever the input has freed: a call that waited its turn, a wait, a finished step.

    One move can free the next, in another agent too. A subagent's last call ends its step and its turn, that
    ends its parent's wait, and that admits the call behind the wait. So this repeats until nothing moves.
    """
    settled = -1
    while settled != state.seq:
        settled = state.seq
        for agent in list(state.busy.values()):
            now = agent.turn
            if now.phase is TurnPhase.RESPONDED and ending.awaited_runs(state, agent):
                continue
            while calls.can_admit(state, now):
                yield from calls.admit(state, agent)
            if len(state.agents) > 1 and (result := subagents.wait_result(state, agent)):
                yield result
                yield from calls.on_return(state, agent, now.calls[result.call])
            elif now.phase is TurnPhase.TOOLS and not now.calls:
                yield from turn.after_step(state, agent)


# Which inputs come too late

_AWAITED_BY_CALL: Mapping[type[e.Event], CallPhase] = {
    e.PolicyAnswered: CallPhase.CLASSIFYING,
    e.ApprovalAnswered: CallPhase.ASKING,
    e.ToolReturned: CallPhase.RUNNING,
}
_AWAITED_BY_TURN: Mapping[type[e.Event], tuple[TurnPhase, ...]] = {
    e.ModelResponded: (TurnPhase.SAMPLING,),
    e.SummaryReceived: (TurnPhase.SUMMARIZING,),
    e.ModelFailed: (TurnPhase.SAMPLING, TurnPhase.SUMMARIZING),
}


def _is_late(state: State, input: Any) -> bool:
    kind = type(input)
    if kind is e.HookExited or kind is e.HookErrored:
        run = state.runs.get(input.run)
        return run is None or run.phase is not RunPhase.RUNNING or run.due.agent != input.agent
    agent = state.busy.get(input.agent)
    if kind in _AWAITED_BY_TURN:
        return (
            agent is None or agent.turn.phase not in _AWAITED_BY_TURN[kind] or input.request != agent.requests
        )
    if kind in _AWAITED_BY_CALL:
        call = agent.turn.calls.get(input.call) if agent else None
        if call is None or call.phase is not _AWAITED_BY_CALL[kind]:
            return True
        return kind is e.ApprovalAnswered and input.approver != call.approver
    if kind is e.InputSteered:
        return agent is None or agent.turn.started_by == "command" or agent.turn.ending is not None
    if kind is e.InterruptRequested:
        # One turn's timer must not interrupt the next.
        return agent is None or input.grace_of not in (None, agent.turn.ending_at)
    return False


# One rule for each input


def _on_prompt(state: State, agent: Agent, event: e.PromptSubmitted) -> Events:
    yield e.TurnStarted(agent=agent.id, turn_id=event.turn_id, started_by="parent" if agent.id else "user")
    yield from turn.begin(state, agent)


def _on_compaction(state: State, agent: Agent, event: e.CompactionRequested) -> Events:
    yield e.TurnStarted(agent=agent.id, turn_id=event.turn_id, started_by="command")
    yield from turn.compact(state, agent)


def _on_interrupt(state: State, agent: Agent, event: e.InterruptRequested) -> Events:
    # A summary request that is cut off lets the turn record its prompt. A compaction hook does not.
    if agent.turn.phase in (TurnPhase.COMPACTING, TurnPhase.SUMMARIZING) and not any(
        state.moment_of(run) in COMPACTIONS for run in ending.awaited_runs(state, agent)
    ):
        yield from ending.cancel_work(state, agent)
        yield from turn.wind_down(state, agent, e.TurnEnding(agent=agent.id, by="user"))
    else:
        yield from ending.interrupt(state, agent, "user")


def _on_hook_result(state: State, agent: Agent, event: e.HookExited | e.HookErrored) -> Events:
    run = state.runs[event.run]
    due = run.due
    if due.mode == "async":
        yield dispatch.completion(state, run)
        yield from dispatch.fill_async_slots(state, agent)
        return
    group = state.groups[due.group or due.run]
    for member in group:
        if member.result is None:
            return
    outcome = yield from dispatch.complete_group(state, group)
    moment = state.moment_of(run)
    if due.mode == "detached":
        if moment is Moment.SESSION_END:
            yield e.SessionClosed()
    elif due.call is None:
        yield from _RESUME_TURN[moment](state, agent, outcome)
    else:
        yield from _RESUME_CALL[moment](state, agent, agent.turn.calls[due.call], outcome)


_RESUME_TURN: Mapping[Moment, Callable[[State, Agent, FoldedRuns], Events]] = {
    Moment.SESSION_START: turn.after_start,
    Moment.SUBAGENT_START: turn.after_start,
    Moment.PROMPT: turn.after_prompt_hooks,
    Moment.BEFORE_REQUEST: turn.send_request,
    Moment.AFTER_REQUEST: turn.after_response,
    Moment.BEFORE_COMPACTION: turn.before_summary,
    Moment.AFTER_COMPACTION: turn.after_compaction,
    Moment.BEFORE_STOP: turn.after_stop_hooks,
    Moment.BEFORE_SUBAGENT_STOP: turn.after_stop_hooks,
}
_RESUME_CALL: Mapping[Moment, Callable[[State, Agent, OpenCall, FoldedRuns], Events]] = {
    Moment.BEFORE_TOOL: calls.after_guards,
    Moment.APPROVAL: calls.after_approval_hooks,
    Moment.AFTER_TOOL: calls.after_result_hooks,
    Moment.TOOL_FAILED: calls.after_result_hooks,
}
_RULES: Mapping[type[e.Event], Callable[[State, Agent, Any], Events] | None] = {
    e.LogStarted: None,
    e.SessionOpened: None,
    e.CloseRequested: session.close,
    e.CrashNoticed: session.recover,
    e.PromptSubmitted: _on_prompt,
    e.CompactionRequested: _on_compaction,
    e.InputSteered: lambda state, agent, _: turn.preempt(state, agent),
    e.InterruptRequested: _on_interrupt,
    e.ModelResponded: lambda state, agent, _: turn.on_response(state, agent),
    e.SummaryReceived: lambda state, agent, _: turn.on_response(state, agent),
    e.ModelFailed: lambda state, agent, _: turn.on_response(state, agent),
    e.PolicyAnswered: calls.on_ruling,
    e.ApprovalAnswered: calls.on_answer,
    e.ToolReturned: lambda state, agent, event: calls.on_return(state, agent, agent.turn.calls[event.call]),
    e.HookExited: _on_hook_result,
    e.HookErrored: _on_hook_result,
}

"""Decides what follows from an input. Live runs and replay both come through here."""

from collections.abc import Callable, Mapping
from typing import Any, get_args

from turnflow.errors import IllegalMoveError
from turnflow.hooks.moments import Moment
from turnflow.lifecycle import events as e
from turnflow.lifecycle.machines import CallPhase, RunPhase, TurnPhase
from turnflow.lifecycle.rules import dispatch, session
from turnflow.lifecycle.rules.dispatch import Events
from turnflow.lifecycle.state import Agent, OpenRun, State


def decide(state: State, input: e.Event) -> Events:
    """The input as it is to be logged, and then the events and hook points that follow from it.

    It changes nothing itself, and is lazy: apply each event with `evolve` before asking for the next. An
    input that cannot come now raises IllegalMoveError, here or when it is applied.
    """
    if isinstance(input, e.ArrivedLate):
        input = input.input
    if type(input) not in _INPUTS:
        raise IllegalMoveError(f"{type(input).__name__} is not an input")
    if input.agent is not None:
        _check_addressee(state, input)
    if _is_late(state, input):
        yield e.ArrivedLate(input=input)
        return
    yield input
    if rule := _SHARED_RULES.get(type(input)) or state.host.loop.on_input.get(type(input)):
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
    if isinstance(input, e.LogStarted | e.SessionOpened | e.CloseRequested | e.CrashNoticed | e.CommandGiven):
        raise IllegalMoveError(f"{name} concerns the whole session, and cannot come from a subagent")
    agent = state.agents.get(input.agent)
    if (
        agent
        and agent.closed
        and isinstance(input, e.PromptSubmitted | e.TurnTriggered | e.CompactionRequested)
    ):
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
            yield from state.host.loop.settle(state, agent)


# Which inputs come too late

_AWAITED_BY_CALL: Mapping[type[e.Event], CallPhase] = {
    e.CheckAnswered: CallPhase.CHECKING,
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
    if isinstance(input, e.RunEvent):
        run = state.runs.get(input.run)
        if run is None or run.phase is not RunPhase.RUNNING or run.due.agent != input.agent:
            return True
        return kind is e.HookBackgrounded and run.mode != "sync"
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
    if kind is e.ToolCalled:
        return agent is None or not _comes_from_a_running_script(state, agent, input)
    if kind is e.InputSteered:
        return agent is None or agent.turn.started_by == "command" or agent.turn.ending is not None
    if kind is e.InterruptRequested:
        # One turn's timer must not interrupt the next.
        return agent is None or input.grace_of not in (None, agent.turn.ending_at)
    return False


def _comes_from_a_running_script(state: State, agent: Agent, called: e.ToolCalled) -> bool:
    calls = agent.turn.calls
    script = calls.get(called.parent or "")
    if script is None or script.route != "script" or script.phase is not CallPhase.RUNNING:
        return False
    is_new = called.call not in calls and all(call.id != called.call for call in agent.turn.waiting_calls)
    return is_new and called.route not in ("script", "subagents") and e.ToolCalled in state.host.loop.on_input


# What a hook's result leads to


def _on_hook_result(state: State, agent: Agent, event: e.HookExited | e.HookErrored) -> Events:
    run = state.runs[event.run]
    if run.mode == "released":
        yield dispatch.completion(state, run)
    elif run.mode == "async":
        yield (completed := dispatch.completion(state, run))
        yield from dispatch.fill_async_slots(state, agent)
        yield from state.host.loop.after_async_run(state, completed)
    else:
        yield from _resume_if_decided(state, agent, run)


def _resume_if_decided(state: State, agent: Agent, run: OpenRun) -> Events:
    """`run` has just ended, or left its group."""
    due, loop = run.due, state.host.loop
    group = state.groups.get(due.group or due.run, ())
    if not dispatch.is_decided(state, group):
        return
    outcome = yield from dispatch.complete_group(state, group)
    moment = state.moment_of(run)
    if due.mode == "detached":
        if moment is Moment.SESSION_END:
            yield from session.finish(state)
    elif due.call is None:
        yield from loop.after_hooks[moment](state, agent, outcome)
    else:
        yield from loop.after_call_hooks[moment](state, agent, agent.turn.calls[due.call], outcome)


_INPUTS = frozenset(get_args(e.Input))
_SHARED_RULES: Mapping[type[e.Event], Callable[[State, Agent, Any], Events]] = {
    e.CloseRequested: session.close,
    e.CommandGiven: session.carry_out,
    e.CrashNoticed: session.recover,
    e.HookBackgrounded: lambda state, agent, event: _resume_if_decided(state, agent, state.runs[event.run]),
    e.HookExited: _on_hook_result,
    e.HookErrored: _on_hook_result,
}

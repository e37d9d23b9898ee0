"""Cuts a turn's work short, and ends the turn."""

from collections.abc import Sequence

from turnflow.hooks.moments import Moment
from turnflow.lifecycle import events as e
from turnflow.lifecycle.machines import IN_FLIGHT, CallPhase, SessionPhase
from turnflow.lifecycle.rules.calls import next_call
from turnflow.lifecycle.rules.dispatch import Events, FoldedRuns, cancel_runs, start_hooks
from turnflow.lifecycle.state import Agent, OpenRun, Queued, State


def awaited_runs(state: State, agent: Agent) -> list[OpenRun]:
    return [run for run in state.runs.values() if run.due.agent == agent.id and run.mode == "sync"]


def cancel_work(state: State, agent: Agent, *, crashed: bool = False) -> Events:
    """Cancel the hooks, the request and the calls that the turn is waiting for."""
    turn = agent.turn
    runs = awaited_runs(state, agent)
    yield from cancel_runs(runs)
    if turn.phase in IN_FLIGHT or any(state.moment_of(run) is Moment.BEFORE_REQUEST for run in runs):
        yield from cancel_request(state, agent)
    while turn.waiting_calls:
        yield next_call(agent)
    started = {
        c.parent or c.id for c in turn.calls.values() if c.phase in (CallPhase.RUNNING, CallPhase.RETURNED)
    }
    # Inner calls were opened last, and end before their parents.
    for open_call in reversed(list(turn.calls.values())):
        unknown = crashed and (open_call.parent or open_call.id) in started
        yield e.ToolAborted(agent=agent.id, call=open_call.id, outcome_unknown=unknown)


def cancel_request(state: State, agent: Agent) -> Events:
    turn = agent.turn
    if turn.phase in IN_FLIGHT:
        yield e.RequestCancelled(agent=agent.id, request=agent.requests, attempt=turn.attempt)
    else:
        yield e.RequestCancelled(agent=agent.id, request=agent.requests + 1, attempt=turn.next_attempt)
    if state.phase is SessionPhase.OPEN:
        yield from start_hooks(state, agent, Moment.AFTER_REQUEST, mode="detached")


def drop(agent: Agent, items: Sequence[Queued]) -> Events:
    for item in items:
        yield e.InputDropped(agent=agent.id, input=item.seq)


def interrupt(state: State, agent: Agent, by: e.InterruptedBy) -> Events:
    yield from cancel_work(state, agent)
    yield from end_turn(state, agent, e.TurnInterrupted(agent=agent.id, by=by))


def end_turn(state: State, agent: Agent, end: e.TurnEnded, *, tells_hooks: bool = True) -> Events:
    is_open, loop = state.phase is SessionPhase.OPEN, state.host.loop
    if not isinstance(end, e.TurnCompleted):
        is_kept = is_open and loop.keeps_queued_input and agent.id is None
        yield from drop(agent, [*agent.turn.intake, *(() if is_kept else agent.inbox)])
    yield end
    if not is_open:
        return
    if tells_hooks and isinstance(end, e.TurnFailed):
        yield from start_hooks(state, agent, Moment.TURN_FAILED, mode="detached")
    if tells_hooks and agent.id is None and isinstance(end, e.TurnInterrupted):
        yield from start_hooks(state, agent, Moment.INTERRUPT, mode="detached")
    yield from loop.after_turn(state, agent)


def ended_by_hooks(
    agent: Agent, reason: e.CompletionReason, outcome: FoldedRuns, cap: int | None = None
) -> e.TurnCompleted:
    hooks = tuple(decider.hook for decider in outcome.deciders)
    return e.TurnCompleted(
        agent=agent.id, reason=reason, hooks=hooks, text=words_of(outcome.deciders[0]), cap=cap
    )


def ended_by_rejection(agent: Agent, rejection: e.PromptRejected) -> e.TurnCompleted:
    hooks = (rejection.hook,) if rejection.hook else ()
    return e.TurnCompleted(agent=agent.id, reason="prompt_rejected", hooks=hooks, text=rejection.reason)


def ended_by_step_limit(agent: Agent) -> e.TurnCompleted:
    return e.TurnCompleted(agent=agent.id, reason="max_steps", cap=agent.turn.steps)


def words_of(result: e.HookCompleted) -> str | None:
    return result.verdict.reason or result.verdict.stop_reason

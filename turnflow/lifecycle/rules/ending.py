"""Cuts a turn's work short, and ends the turn."""

from collections.abc import Sequence
from typing import Any

import orjson

from turnflow.hooks.moments import Moment
from turnflow.lifecycle import events as e
from turnflow.lifecycle.machines import IN_FLIGHT, CallPhase, SessionPhase
from turnflow.lifecycle.rules.dispatch import Events, cancel_runs, start_hooks
from turnflow.lifecycle.state import Agent, OpenRun, Queued, State


def awaited_runs(state: State, agent: Agent) -> list[OpenRun]:
    return [run for run in state.runs.values() if run.due.agent == agent.id and run.due.mode == "sync"]


def cancel_work(state: State, agent: Agent, *, crashed: bool = False) -> Events:
    """Cancel the hooks, the request and the calls that the turn is waiting for."""
    turn = agent.turn
    runs = awaited_runs(state, agent)
    yield from cancel_runs(runs)
    if turn.phase in IN_FLIGHT or any(state.moment_of(run) is Moment.BEFORE_REQUEST for run in runs):
        yield from cancel_request(state, agent)
    while turn.waiting_calls:
        call = turn.waiting_calls[0]
        yield e.ToolCalled(agent=agent.id, call=call.id, name=call.name, args=call.args, route=call.route)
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


def conclude(state: State, agent: Agent, ending: e.TurnEnding) -> Events:
    if ending.by is None:
        yield from end_turn(state, agent, e.TurnFailed(agent=agent.id, error=ending.error))
    else:
        yield from end_turn(state, agent, e.TurnInterrupted(agent=agent.id, by=ending.by, hook=ending.hook))


def end_turn(state: State, agent: Agent, end: e.TurnEnded) -> Events:
    if not isinstance(end, e.TurnCompleted):
        yield from drop(agent, [*agent.turn.intake, *agent.inbox])
    yield end
    if state.phase is not SessionPhase.OPEN:
        return
    if isinstance(end, e.TurnFailed):
        yield from start_hooks(state, agent, Moment.TURN_FAILED, mode="detached")
    if agent.id is None:
        if isinstance(end, e.TurnInterrupted):
            yield from start_hooks(state, agent, Moment.INTERRUPT, mode="detached")
    elif not isinstance(end, e.TurnInterrupted):
        notice = orjson.dumps({"agent_path": agent.id, "status": status_of(agent)}).decode()
        yield e.MailQueued(agent=agent.parent, sender=agent.id, text=notice)


def status_of(agent: Agent) -> Any:
    """A subagent's status in the JSON that Codex shows to its parent."""
    end = agent.turn.ended
    if agent.closed:
        return "shutdown"
    if isinstance(end, e.TurnCompleted):
        return {"completed": agent.turn.last_message}
    if isinstance(end, e.TurnFailed):
        return {"errored": end.error}
    return "interrupted" if end else "running"

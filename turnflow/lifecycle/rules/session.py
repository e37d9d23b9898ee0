"""Carries out a host's own commands, and closes a session, in good order or after a crash."""

from turnflow.hooks.moments import Moment
from turnflow.lifecycle import events as e
from turnflow.lifecycle.rules import ending
from turnflow.lifecycle.rules.dispatch import Events, cancel_runs, start_hooks
from turnflow.lifecycle.state import Agent, State


def carry_out(state: State, main: Agent, event: e.CommandGiven) -> Events:
    yield e.TurnStarted(turn_id=event.turn_id, started_by="command")
    # A host that runs its start hooks as the session opens ends this turn once they have ended.
    if not ending.awaited_runs(state, main):
        yield e.TurnCompleted()


def close(state: State, main: Agent, event: e.CloseRequested) -> Events:
    for agent in list(state.busy.values()):
        yield from ending.interrupt(state, agent, "close")
    yield from cancel_runs(list(state.runs.values()))
    if not (yield from start_hooks(state, main, Moment.SESSION_END, mode="detached")):
        yield from finish(state)


def finish(state: State, *, crashed: bool = False) -> Events:
    """A SessionEnd hook that is async dies with the session, like any other run."""
    yield from cancel_runs(list(state.runs.values()))
    yield e.SessionClosed(crashed=crashed)


def recover(state: State, main: Agent, event: e.CrashNoticed) -> Events:
    for agent in list(state.busy.values()):
        yield from ending.cancel_work(state, agent, crashed=True)
        yield from ending.end_turn(state, agent, e.TurnAbandoned(agent=agent.id))
    yield from finish(state, crashed=True)

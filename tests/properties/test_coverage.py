"""The small profiles make every move, and reach every phase in which an input can find a session."""

from copy import deepcopy
from functools import cache

import pytest

from tests.properties.audit import ORACLES_OF
from tests.properties.profiles import PROFILES
from turnflow.analysis.invariants import check_invariants
from turnflow.errors import IllegalMoveError
from turnflow.hosts import HOSTS, new_state
from turnflow.lifecycle import events as e
from turnflow.lifecycle.machines import DECIDED, OPEN_CALL, SessionPhase, TurnPhase
from turnflow.lifecycle.step import step
from turnflow.testing.exploration.search import search


@cache
def reached():
    """The moves that no profile makes, and by host and situation an agent and the inputs that lead there."""
    ways = {host: {("session", SessionPhase.NEW): (None, [])} for host in HOSTS}

    def note(batches, state, is_last):
        known = ways[state.host.name]
        for agent in [*state.agents.values(), None]:
            for situation in situations(state, agent) - known.keys():
                known[situation] = agent.id if agent else "stranger", tuple(b.events[0] for b in batches)

    for machine in DECIDED:
        machine.clear()
    for space in PROFILES.values():
        search(space, audit=note)
    return [(m.name, move) for m in DECIDED for move in m.table if (move.source, move.on) not in m], ways


def test_every_move_of_every_machine_is_reached():
    assert reached()[0] == []


# No input can find a host in these phases, as it waits for nothing there.
PASSING_PHASES = {
    "codex": {"unknown", "checking"},
    "claude": {"unknown", "responded", "delegated", "unapproved"},
}


@pytest.mark.parametrize("host", HOSTS)
def test_every_input_has_an_answer_in_every_phase(host):
    ways = reached()[1][host]
    wanted = {("session", phase) for phase in SessionPhase}
    wanted |= {("turn", phase) for phase in TurnPhase if phase not in PASSING_PHASES[host]}
    wanted |= {("call", phase) for phase in OPEN_CALL if phase not in PASSING_PHASES[host]}
    wanted |= {("subagent", "closed")} if host == "codex" else set()
    wanted |= {("subagent", TurnPhase.SAMPLING), ("subagent", TurnPhase.COMPLETED)}
    assert wanted - ways.keys() == set()
    for agent, inputs in ways.values():
        state = new_state()
        events = [event for input in inputs for event in step(state, input).events]
        try_every_input(state, events, agent)


def situations(state, agent):
    if agent is None:
        return {("stranger", state.phase)}
    who = "subagent" if agent.id else "turn"
    found = {(who, "closed" if agent.closed else agent.turn.phase), ("session", state.phase)}
    found |= {("call", call.phase) for call in agent.turn.calls.values()}
    found |= {(who, agent.turn.phase, run.due.event) for run in state.runs.values() if run.due.mode == "sync"}
    return found | {(who, "ending")} if agent.turn.ending else found


def inputs_for(state, agent_id):
    """One input of each type, aimed at what is open if anything is."""
    agent = state.agents.get(agent_id, state.main)
    to = {"agent": agent_id}
    yield from (e.LogStarted(format=1, rules=1, origin="agent", **to), e.SessionOpened(session_id="s", **to))
    yield from (e.CloseRequested(**to), e.CrashNoticed(**to), e.InterruptRequested(**to))
    yield from (e.PromptSubmitted(turn_id="t", text="go", **to), e.CompactionRequested(turn_id="t", **to))
    yield e.InputSteered(text="wait", **to)
    yield e.ModelResponded(request=agent.requests, **to)
    yield e.SummaryReceived(request=agent.requests, **to)
    yield e.ModelFailed(request=agent.requests, error="down", **to)
    for call in list(agent.turn.calls)[-2:] or ["none"]:
        yield from (e.PolicyAnswered(call=call, ruling="allowed", **to), e.ToolReturned(call=call, **to))
        yield e.CheckAnswered(call=call, **to)
        yield e.ApprovalAnswered(call=call, approver="user", answer="cancel", **to)
        yield e.ApprovalAnswered(call=call, approver="reviewer", answer="approve", **to)
    for run in list(state.runs)[-1:] or [0]:
        if state.host.name == "claude":
            yield e.HookBackgrounded(run=run, **to)
        yield e.HookErrored(run=run, code="timeout", **to)
        if not (run and state.handlers[state.runs[run].due.hook].modified):
            yield e.HookExited(run=run, exit_code=2, stderr="no", **to)


def must_be_refused(state, input):
    """All other inputs are taken, if only as having come late."""
    if isinstance(input, e.LogStarted | e.SessionOpened | e.CloseRequested | e.CrashNoticed):
        phases = {
            e.LogStarted: ["new"],
            e.SessionOpened: ["new", "closed"],
            e.CloseRequested: ["open"],
            e.CrashNoticed: ["open", "closing"],
        }
        return input.agent is not None or state.phase not in phases[type(input)]
    if isinstance(input, e.PromptSubmitted | e.CompactionRequested):
        agent = state.agents.get(input.agent)
        return state.phase != "open" or agent is None or agent.closed or input.agent in state.busy
    return state.phase == "new"


def copy_of(state):
    return deepcopy(
        state,
        {id(shared): shared for shared in (DECIDED, state.hosts, state.host, state.opening, state.declared)},
    )


def try_every_input(state, events, agent):
    trial = copy_of(state)
    for input in inputs_for(state, agent):
        if must_be_refused(state, input):
            with pytest.raises(IllegalMoveError):
                step(trial, input)
            assert trial == state
            continue
        batch = step(trial, input).events
        if batch == [e.ArrivedLate(input=input)]:
            trial.seq -= 1
            assert trial == state
        else:
            assert check_invariants([*events, *batch]) == []
            ORACLES_OF[trial.host.name].calls_run_on_authority([*events, *batch])
            trial = copy_of(state)

"""The smallest case of each bug that the properties found in the core."""

import pytest

from turnflow.errors import IllegalMoveError
from turnflow.lifecycle import events as e
from turnflow.lifecycle.values import Call
from turnflow.testing.simulator import Simulator


def call_subagent_tool(simulator, name, **args):
    call = Call(id=name, name=name, args=args, route="subagents")
    simulator.feed(e.ModelResponded(request=simulator.state.main.requests, calls=(call,)))
    simulator.feed(e.PolicyAnswered(call=name, ruling="allowed"))


@pytest.fixture
def spawned():
    simulator = Simulator()
    simulator.feed(e.SessionOpened(session_id="s"))
    simulator.feed(e.PromptSubmitted(turn_id="t", text="go"))
    call_subagent_tool(simulator, "spawn_agent", message="help")
    return simulator, list(simulator.state.agents)[1]


def test_a_subagent_cannot_close_the_session(spawned):
    simulator, child = spawned

    with pytest.raises(IllegalMoveError, match="cannot come from a subagent"):
        simulator.feed(e.CloseRequested(agent=child))


def test_a_closed_subagent_cannot_be_revived(spawned):
    simulator, child = spawned
    call_subagent_tool(simulator, "close_agent", target=child)

    with pytest.raises(IllegalMoveError, match="was closed"):
        simulator.feed(e.PromptSubmitted(agent=child, turn_id="again", text="go"))

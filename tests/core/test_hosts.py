"""The rules follow the session's host, and Codex's own policy."""

import attrs

from tests.support import hook_set
from turnflow import Call
from turnflow.hooks.event_rules import EventRules
from turnflow.hooks.moments import Moment
from turnflow.hosts import CODEX
from turnflow.lifecycle import events as e
from turnflow.lifecycle.state import State
from turnflow.lifecycle.step import step

MOMENTS = {"CallFailed": Moment.TOOL_FAILED, "GaveUp": Moment.TURN_FAILED}
OTHER = attrs.evolve(
    CODEX,
    events={name: EventRules(moment=moment, stdin=()) for name, moment in MOMENTS.items()},
    names=lambda point: (),
    stdin=lambda point: {"turn": point.turn_id},
    interpret=lambda *_: e.Verdict(status="completed"),
)


def test_a_host_gets_the_moments_that_it_has_events_for_and_no_others():
    state = State(hosts={"codex": OTHER}, host=OTHER)
    step(
        state, e.SessionOpened(session_id="s", handlers=hook_set(*((name, "x") for name in MOMENTS)).handlers)
    )
    assert step(state, e.PromptSubmitted(turn_id="t", text="go")).points == ()
    step(state, e.ModelResponded(request=1, calls=(Call(id="c", name="work"),)))
    step(state, e.PolicyAnswered(call="c", ruling="allowed"))

    [after_call] = step(state, e.ToolReturned(call="c", is_error=True)).start
    assert (after_call.handler.event, after_call.mode, after_call.stdin) == (
        "CallFailed",
        "sync",
        {"turn": "t"},
    )
    step(state, e.HookExited(run=after_call.run, exit_code=0))
    [after_turn] = step(state, e.ModelFailed(request=2, error="no")).start
    assert (after_turn.handler.event, after_turn.mode) == ("GaveUp", "detached")

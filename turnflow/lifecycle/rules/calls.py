"""What all hosts do alike with a tool call."""

from typing import Literal

from turnflow.lifecycle import events as e
from turnflow.lifecycle.state import Agent, OpenCall, State, TurnState
from turnflow.lifecycle.values import Call


def can_admit(state: State, turn: TurnState) -> bool:
    if not turn.waiting_calls:
        return False
    first = next(iter(turn.calls.values()), None)
    return first is None or not (
        _is_exclusive(state, first.as_call()) or _is_exclusive(state, turn.waiting_calls[0])
    )


def _is_exclusive(state: State, call: Call) -> bool:
    return state.host.tools.runs_alone(call, state.opening.settings)


def next_call(agent: Agent) -> e.ToolCalled:
    call = agent.turn.waiting_calls[0]
    return e.ToolCalled(agent=agent.id, call=call.id, name=call.name, args=call.args, route=call.route)


def refusal_of(state: State, agent: Agent, call: OpenCall) -> e.ToolRefused | None:
    """For a call that is turned away before any hook sees it."""
    if call.route == "unknown":
        return e.ToolRefused(agent=agent.id, call=call.id, code="unknown_tool")
    if call.route == "inexact":
        return e.ToolRefused(agent=agent.id, call=call.id, code="inexact_arguments")
    if not state.host.tools.is_well_formed(call.name, call.args):
        return e.ToolRefused(agent=agent.id, call=call.id, code="bad_arguments")
    return None


def needs_no_approval(state: State, call: OpenCall) -> bool:
    return call.ruling == "allowed" and state.opening.settings.review != "strict"


def first_question(state: State, agent: Agent, call: OpenCall) -> e.ApprovalAsked:
    is_reviewed = state.opening.settings.review != "off"
    return e.ApprovalAsked(agent=agent.id, call=call.id, approver="reviewer" if is_reviewed else "user")


def meaning_of(
    state: State, call: OpenCall, event: e.ApprovalAnswered
) -> Literal["deny", "interrupt", "ask_user"] | e.Authority:
    """What follows from an approver's answer. An authority means that the call runs on its word."""
    if event.answer == "approve":
        return event.approver
    if event.answer == "cancel" and state.host.tools.cancelling_ends_the_turn(call.name):
        return "interrupt"
    if event.answer != "pass" or event.approver == "user":
        return "deny"
    return "policy" if call.ruling == "allowed" and call.hooks_say != "ask" else "ask_user"

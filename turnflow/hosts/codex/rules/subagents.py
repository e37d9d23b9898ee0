"""The calls that the lifecycle answers itself: `spawn_agent`, `wait_agent` and `close_agent`."""

from typing import Any

import orjson

from turnflow.hosts.codex.rules import turn
from turnflow.lifecycle import events as e
from turnflow.lifecycle.ids import derived_id
from turnflow.lifecycle.machines import CallPhase
from turnflow.lifecycle.rules import ending
from turnflow.lifecycle.rules.dispatch import Events, cancel_runs
from turnflow.lifecycle.state import Agent, OpenCall, State

_SUBAGENT_TOOLS = frozenset({"spawn_agent", "wait_agent", "close_agent"})
_LEAST_WAIT_MS, _USUAL_WAIT_MS, _LONGEST_WAIT_MS = 10_000, 30_000, 3_600_000


def tools_of(agent: Agent) -> frozenset[str]:
    """A subagent has no subagents of its own."""
    return _SUBAGENT_TOOLS if agent.id is None else frozenset()


def answer(state: State, agent: Agent, call: OpenCall) -> Events:
    """Answer the call, unless it is a valid wait. That one is answered by `wait_result`."""
    args = call.args if isinstance(call.args, dict) else {}
    if call.name == "spawn_agent":
        yield from _spawn(state, agent, call, args.get("message"), args.get("agent_type") or "default")
    elif call.name == "close_agent":
        yield from _close(state, agent, call, _child(state, agent, args.get("target")))
    else:
        targets = args.get("targets")
        if not (isinstance(targets, list) and targets and all(_child(state, agent, t) for t in targets)):
            yield _error(agent, call, "targets must be a list of agent ids")


def wait_result(state: State, agent: Agent) -> e.ToolReturned | None:
    """The answer to a wait of which a target has ended."""
    for call in agent.turn.calls.values():
        if call.route == "subagents" and call.phase is CallPhase.RUNNING:
            ended = {t: _status_of(state.agents[t]) for t in call.args["targets"] if t not in state.busy}
            if ended:
                return _result(agent.id, call.id, {"status": ended, "timed_out": False})
    return None


def timeout_of(agent: Agent, call: OpenCall) -> tuple[float, e.ToolReturned]:
    asked = call.args.get("timeout_ms") if isinstance(call.args, dict) else None
    within_bounds = min(max(asked, _LEAST_WAIT_MS), _LONGEST_WAIT_MS) if isinstance(asked, int) else None
    return (within_bounds or _USUAL_WAIT_MS) / 1000, _result(
        agent.id, call.id, {"status": {}, "timed_out": True}
    )


def tell_parent(state: State, agent: Agent) -> Events:
    if agent.id is not None and not isinstance(agent.turn.ended, e.TurnInterrupted):
        notice = orjson.dumps({"agent_path": agent.id, "status": _status_of(agent)}).decode()
        yield e.MailQueued(agent=agent.parent, sender=agent.id, text=notice)


def _status_of(agent: Agent) -> Any:
    """A subagent's status in the JSON that Codex shows to its parent."""
    end = agent.turn.ended
    if agent.closed:
        return "shutdown"
    if isinstance(end, e.TurnCompleted):
        return {"completed": agent.turn.last_message}
    if isinstance(end, e.TurnFailed):
        return {"errored": end.error}
    return "interrupted" if end else "running"


def _spawn(state: State, agent: Agent, call: OpenCall, task: object, agent_type: object) -> Events:
    if not (isinstance(task, str) and task.strip() and isinstance(agent_type, str)):
        yield _error(agent, call, "message must be a non-empty string")
        return
    child = derived_id(state.opening, "agent", state.seq)
    yield e.SubagentSpawned(agent=agent.id, child=child, agent_type=agent_type, task=task)
    yield e.TurnStarted(
        agent=child, turn_id=derived_id(state.opening, "turn", state.seq), started_by="parent"
    )
    yield from turn.begin(state, state.agents[child])
    yield _result(agent.id, call.id, {"agent_id": child, "nickname": None})


def _close(state: State, agent: Agent, call: OpenCall, child: Agent | None) -> Events:
    if child is None or child.id is None:
        yield _error(agent, call, "target must be an agent id")
        return
    previous = _status_of(child)
    if child.id in state.busy:
        yield from ending.interrupt(state, child, "parent")
    yield from cancel_runs([run for run in state.runs.values() if run.due.agent == child.id])
    yield e.SubagentClosed(agent=agent.id, child=child.id)
    yield _result(agent.id, call.id, {"previous_status": previous})


def _child(state: State, parent: Agent, target: object) -> Agent | None:
    child = state.agents.get(target) if isinstance(target, str) else None
    return child if child and child.parent == parent.id else None


def _result(agent: str | None, call: str, result: dict[str, Any]) -> e.ToolReturned:
    return e.ToolReturned(agent=agent, call=call, output=orjson.dumps(result).decode())


def _error(agent: Agent, call: OpenCall, message: str) -> e.ToolReturned:
    return e.ToolReturned(agent=agent.id, call=call.id, output=message, is_error=True)

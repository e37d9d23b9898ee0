"""The `Agent` tool, whose calls the rules answer themselves."""

from turnflow.hosts.claude import wording
from turnflow.hosts.claude.rules import turn
from turnflow.hosts.claude.tools import SUBAGENT, hook_names
from turnflow.lifecycle import events as e
from turnflow.lifecycle.ids import derived_id
from turnflow.lifecycle.machines import CallPhase
from turnflow.lifecycle.rules.dispatch import Events
from turnflow.lifecycle.state import Agent, OpenCall, State

DEFAULT_TYPE = "general-purpose"
READING_TYPES = ("Explore", "Plan")
"""They have no tools that write files or start subagents."""
_MAX_DEPTH = 3
_TOOLS = frozenset(hook_names(SUBAGENT))


def tools_of(agent: Agent) -> frozenset[str]:
    return _TOOLS if agent.depth < _MAX_DEPTH and agent.type not in READING_TYPES else frozenset()


def spawn(state: State, agent: Agent, call: OpenCall) -> Events:
    """Unless it says otherwise, the main agent's call returns at once. A subagent's call waits."""
    args, known = call.args, state.opening.settings.agent_types
    agent_type = args.get("subagent_type") or DEFAULT_TYPE
    if known is not None and agent_type not in known:
        problem = f"There is no agent of the type {agent_type}. There are: {', '.join(known)}"
        yield e.ToolReturned(agent=agent.id, call=call.id, output=problem, is_error=True)
        return
    child = derived_id(state.opening, "agent", state.seq)
    in_background = agent.id is None and args.get("run_in_background", True)
    yield e.SubagentSpawned(
        agent=agent.id,
        child=child,
        agent_type=agent_type,
        task=args["prompt"],
        call=call.id,
        description=args["description"],
        in_background=in_background,
    )
    yield e.TurnStarted(
        agent=child, turn_id=derived_id(state.opening, "turn", state.seq), started_by="parent"
    )
    yield from turn.announce(state, state.agents[child])
    if in_background:
        response = {"status": "async_launched", "agentId": child, "prompt": args["prompt"]}
        yield e.ToolReturned(agent=agent.id, call=call.id, output=wording.launched(child), response=response)


def awaited_result(state: State, agent: Agent) -> e.ToolReturned | None:
    """The result of a call whose subagent has ended."""
    for call in agent.turn.calls.values():
        if call.child is not None and call.child not in state.busy and call.phase is CallPhase.RUNNING:
            has_failed, texts = _report_of(child := state.agents[call.child])
            is_interrupted = isinstance(child.turn.ended, e.TurnInterrupted)
            content = [{"type": "text", "text": text} for text in texts]
            response = {
                "status": "completed",
                "agentId": call.child,
                "prompt": call.args["prompt"],
                "content": content,
            }
            return e.ToolReturned(
                agent=agent.id,
                call=call.id,
                output=wording.report(texts),
                is_error=has_failed,
                response={"interrupted": is_interrupted} if has_failed else response,
            )
    return None


def after_turn(state: State, agent: Agent) -> Events:
    if agent.id is not None and agent.spawned and agent.spawned.in_background:
        status = "completed" if isinstance(agent.turn.ended, e.TurnCompleted) else "failed"
        text = agent.turn.last_said or wording.report(_report_of(agent)[1])
        notification = wording.task_notification(agent.id, status, text)
        yield e.MailQueued(agent=agent.parent, sender=agent.id, text=notification)
    for item in agent.turn.put_off:
        yield e.MailQueued(agent=agent.id, sender=item.sender or "", text=item.text, kind=item.kind)
    yield from turn.wake(state, agent)
    yield from turn.wake(state, state.main)


def _report_of(child: Agent) -> tuple[bool, list[str]]:
    """Whether the subagent failed, and what its parent is told."""
    end, said = child.turn.ended, child.turn.last_said
    if isinstance(end, e.TurnCompleted):
        return False, [said] if said else []
    # What it said is kept after a rate limit or a server's error, but not after a request that was wrong.
    if isinstance(end, e.TurnFailed) and said and (end.status in (None, 429) or (end.status or 0) >= 500):
        return False, [wording.cut_off(end.error), said]
    return True, [(end.error if isinstance(end, e.TurnFailed) else None) or "The subagent was interrupted."]

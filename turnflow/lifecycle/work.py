"""What a session is waiting for, as data. Each piece of work is complete, and ends in one input."""

from typing import Any, Literal, NewType

from attrs import frozen

from turnflow.hooks.handler import Handler
from turnflow.lifecycle import events as e
from turnflow.lifecycle.machines import IN_FLIGHT, CallPhase, RunPhase, TurnPhase
from turnflow.lifecycle.state import Agent, OpenCall, OpenRun, State
from turnflow.lifecycle.values import Call

INTERRUPT_GRACE_SECONDS = 1.0
"""An interrupted compaction still records its prompt, and the prompt's hooks get this long."""

WorkId = NewType("WorkId", int)
"""The seq of the event that called for the work."""


@frozen(kw_only=True)
class _Work:
    id: WorkId
    agent: str | None


@frozen(kw_only=True)
class RunHook(_Work):
    """It ends in `HookExited` or `HookErrored`. On the way it may give `HookBackgrounded`."""

    run: int
    mode: e.RunMode
    handler: Handler
    stdin: dict[str, Any]
    cwd: str


@frozen(kw_only=True)
class AskModel(_Work):
    """It ends in `ModelResponded`, `SummaryReceived` or `ModelFailed`."""

    request: int
    purpose: Literal["turn", "compact"]
    delay_seconds: float
    """A retry waits this long before it is sent."""
    own_tools: frozenset[str]
    """The lifecycle answers this agent's calls to these, unless the agent has such a tool itself."""
    instructions: tuple[str, ...] = ()
    """What the user and hooks want of a summary."""


@frozen(kw_only=True)
class CheckCall(_Work):
    """It ends in `CheckAnswered`."""

    call: Call


@frozen(kw_only=True)
class AskPolicy(_Work):
    """It ends in `PolicyAnswered`."""

    call: Call


@frozen(kw_only=True)
class AskApprover(_Work):
    """It ends in `ApprovalAnswered`."""

    call: Call
    approver: e.ApproverRole


@frozen(kw_only=True)
class RunTool(_Work):
    """It ends in `ToolReturned`."""

    call: Call


@frozen(kw_only=True)
class Wait(_Work):
    """It ends in `then`, once the time has passed."""

    seconds: float
    then: "e.Input"


Work = RunHook | AskModel | CheckCall | AskPolicy | AskApprover | RunTool | Wait


def pending(state: State) -> tuple[Work, ...]:
    """All the work that has been started and has not ended, the oldest first."""
    works = [_work_of_run(state, run) for run in state.runs.values()]
    for agent in state.busy.values():
        works += [_request_of(state, agent), _grace_of(agent)]
        works += [_work_of_call(state, agent, call) for call in agent.turn.calls.values()]
    return tuple(sorted(filter(None, works), key=lambda work: work.id))


def work_about(state: State, event: e.Event) -> Work | None:
    """The pending work of the run, the call, the request or the ending turn that `event` is about."""
    agent = state.agents.get(event.agent)
    if isinstance(event, e.RunEvent):
        run = state.runs.get(event.run)
        return _work_of_run(state, run) if run else None
    if agent and isinstance(event, e.CallEvent):
        call = agent.turn.calls.get(event.call)
        return _work_of_call(state, agent, call) if call else None
    if agent and isinstance(event, e.ModelRequested | e.SummaryRequested | e.RequestCancelled):
        return _request_of(state, agent)
    return _grace_of(agent) if agent and isinstance(event, e.TurnEnding | e.TurnEnded) else None


def _work_of_run(state: State, run: OpenRun) -> Work | None:
    if run.phase is not RunPhase.RUNNING or run.point is None:
        return None
    due = run.due
    return RunHook(
        id=WorkId(run.since),
        agent=due.agent,
        run=due.run,
        mode=due.mode,
        handler=state.handlers[due.hook],
        stdin=state.host.stdin(run.point),
        cwd=run.point.cwd,
    )


def _request_of(state: State, agent: Agent) -> Work | None:
    turn = agent.turn
    if turn.phase not in IN_FLIGHT:
        return None
    instructions = agent.instructions_for_summary
    asked_for = turn.outcome.retry_after if isinstance(turn.outcome, e.ModelFailed) else 0
    return AskModel(
        id=WorkId(turn.requested_at),
        agent=agent.id,
        request=agent.requests,
        purpose="turn" if turn.phase is TurnPhase.SAMPLING else "compact",
        delay_seconds=max(state.host.seconds_before_attempt(turn.attempt), asked_for),
        own_tools=state.host.loop.own_tools(agent),
        instructions=(*filter(None, [instructions]), *turn.compaction.notes) if turn.compaction else (),
    )


def _grace_of(agent: Agent) -> Work | None:
    turn = agent.turn
    if turn.ending is None or turn.ending.by != "user" or turn.ended:
        return None
    again = e.InterruptRequested(agent=agent.id, grace_of=turn.ending_at)
    return Wait(id=WorkId(turn.ending_at), agent=agent.id, seconds=INTERRUPT_GRACE_SECONDS, then=again)


def _work_of_call(state: State, agent: Agent, call: OpenCall) -> Work | None:
    work_id = WorkId(call.since)
    if call.phase is CallPhase.CHECKING:
        return CheckCall(id=work_id, agent=agent.id, call=call.as_call())
    if call.phase is CallPhase.CLASSIFYING:
        return AskPolicy(id=work_id, agent=agent.id, call=call.as_call())
    if call.phase is CallPhase.ASKING and call.approver:
        return AskApprover(id=work_id, agent=agent.id, call=call.as_call(), approver=call.approver)
    if call.phase is not CallPhase.RUNNING:
        return None
    if call.route == "subagents":
        timeout = state.host.loop.timeout_of(agent, call)
        return timeout and Wait(id=work_id, agent=agent.id, seconds=timeout[0], then=timeout[1])
    return RunTool(id=work_id, agent=agent.id, call=call.as_call())

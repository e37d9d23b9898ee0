"""Codex's turn loop, in the order in which a turn goes through it.

A function that starts hooks returns while they run. `decide` then resumes at the matching `after_...`.
"""

from turnflow.hooks.moments import COMPACTIONS, Moment
from turnflow.lifecycle import events as e
from turnflow.lifecycle.machines import TurnPhase
from turnflow.lifecycle.points import start_moment, stop_moment
from turnflow.lifecycle.rules import ending
from turnflow.lifecycle.rules.dispatch import (
    NO_HOOKS,
    Events,
    FoldedRuns,
    add_contexts,
    context_of,
    for_model,
    start_hooks,
)
from turnflow.lifecycle.state import Agent, State
from turnflow.lifecycle.values import Block


def on_prompt(state: State, agent: Agent, event: e.PromptSubmitted) -> Events:
    yield e.TurnStarted(agent=agent.id, turn_id=event.turn_id, started_by="parent" if agent.id else "user")
    yield from begin(state, agent)


def on_trigger(state: State, agent: Agent, event: e.TurnTriggered) -> Events:
    yield e.TurnStarted(
        agent=agent.id, turn_id=event.turn_id, started_by=event.started_by, objective=event.objective
    )
    yield from begin(state, agent)


def begin(state: State, agent: Agent) -> Events:
    yield from _drain_async(state, agent, into_queue=False)
    yield from compact(state, agent) if state.needs_compaction(agent) else _announce(state, agent)


# The start of a session or a subagent


def _announce(state: State, agent: Agent) -> Events:
    while agent.start_sources:
        source = agent.start_sources[0]
        if (yield from start_hooks(state, agent, start_moment(agent.id is not None))):
            return
        yield e.StartAnnounced(agent=agent.id, source=source)
    # The inbox is left alone before the first step, and while the model has its own work to resume.
    leave_inbox = agent.turn.intake or (agent.turn.model_continues and not _is_steered(agent))
    yield from take_in(state, agent) if leave_inbox else _next_step(state, agent)


def after_start(state: State, agent: Agent, outcome: FoldedRuns) -> Events:
    yield from add_contexts(state, agent, outcome)
    yield e.StartAnnounced(agent=agent.id, source=agent.start_sources[0])
    if outcome.effect == "stop":
        yield from ending.drop(agent, list(agent.turn.intake))
        yield from _finish(state, agent, ending.ended_by_hooks(agent, "start_stopped", outcome))
    else:
        yield from _announce(state, agent)


# Input


def _next_step(state: State, agent: Agent) -> Events:
    if agent.inbox or state.is_out_of_steps(agent):
        yield e.InputTaken(agent=agent.id)
    yield from take_in(state, agent)


def take_in(state: State, agent: Agent) -> Events:
    turn = agent.turn
    while turn.intake:
        item = turn.intake[0]
        if item.kind in ("async_hook", "goal"):
            yield e.ContextAdded(agent=agent.id, input=item.seq, hook=item.sender, text=item.text)
        elif item.kind == "subagent":
            yield e.MailDelivered(agent=agent.id, input=item.seq, sender=item.sender, text=item.text)
        elif (yield from start_hooks(state, agent, Moment.PROMPT)):
            return
        else:
            yield e.PromptAccepted(agent=agent.id, input=item.seq, text=item.text)
    if turn.ending:
        yield from _conclude(state, agent, turn.ending)
    elif turn.rejection and not turn.accepted:
        yield from _finish(state, agent, ending.ended_by_rejection(agent, turn.rejection))
    elif state.is_out_of_steps(agent):
        yield from _finish(state, agent, ending.ended_by_step_limit(agent))
    else:
        if turn.steps:
            yield e.TurnContinued(agent=agent.id, causes=tuple(turn.causes))
        yield from _prepare_request(state, agent)


def after_prompt_hooks(state: State, agent: Agent, outcome: FoldedRuns) -> Events:
    item = agent.turn.intake[0]
    if outcome.effect == "block":
        blocker = outcome.deciders[0]
        yield e.PromptRejected(
            agent=agent.id, input=item.seq, hook=blocker.hook, reason=ending.words_of(blocker)
        )
    else:
        yield e.PromptAccepted(agent=agent.id, input=item.seq, text=item.text)
    yield from add_contexts(state, agent, outcome)
    yield from take_in(state, agent)


# A model request


def _prepare_request(state: State, agent: Agent) -> Events:
    if not (yield from start_hooks(state, agent, Moment.BEFORE_REQUEST)):
        yield from send_request(state, agent, NO_HOOKS)


def send_request(state: State, agent: Agent, outcome: FoldedRuns) -> Events:
    kind = e.SummaryRequested if agent.turn.phase is TurnPhase.COMPACTING else e.ModelRequested
    yield kind(agent=agent.id, request=agent.requests + 1, attempt=agent.turn.next_attempt)
    if agent.inbox:
        yield from preempt(state, agent)


def preempt(state: State, agent: Agent) -> Events:
    """A steer cancels the step in flight, even one that was sent after it. It lets a summary finish."""
    if agent.turn.phase is TurnPhase.SAMPLING and _is_steered(agent):
        yield from ending.cancel_request(state, agent)
        yield from after_step(state, agent)


def on_response(state: State, agent: Agent) -> Events:
    if not (yield from start_hooks(state, agent, Moment.AFTER_REQUEST)):
        yield from after_response(state, agent, NO_HOOKS)


def after_response(state: State, agent: Agent, outcome: FoldedRuns) -> Events:
    turn = agent.turn
    response = turn.outcome
    if isinstance(response, e.ModelResponded):
        if not response.calls:
            yield from after_step(state, agent)
    elif isinstance(response, e.SummaryReceived):
        yield e.HistoryCompacted(agent=agent.id, summary=response.text)
        if not (yield from start_hooks(state, agent, Moment.AFTER_COMPACTION)):
            yield from after_compaction(state, agent, NO_HOOKS)
    elif isinstance(response, e.ModelFailed):
        if response.overflow and not turn.compaction and agent.can_make_room:
            yield from compact(state, agent)
        elif response.retryable and turn.attempt <= state.opening.settings.max_retries:
            yield from _prepare_request(state, agent)
        else:
            yield from wind_down(state, agent, e.TurnEnding(agent=agent.id, error=response.error))


def after_step(state: State, agent: Agent) -> Events:
    """The reply has come and all its calls have ended."""
    if agent.async_results:
        yield from _drain_async(state, agent, into_queue=True)
    if agent.turn.model_continues or _input_needs_a_step(agent):
        compacts = state.needs_compaction(agent) and not state.is_out_of_steps(agent)
        yield from compact(state, agent) if compacts else _next_step(state, agent)
        return
    yield e.StopRequested(agent=agent.id, stop_hook_active=agent.turn.stop_hook_active)
    if not (yield from start_hooks(state, agent, stop_moment(agent.id is not None))):
        yield from after_stop_hooks(state, agent, NO_HOOKS)


# Compaction


def on_compaction(state: State, agent: Agent, event: e.CompactionRequested) -> Events:
    yield e.TurnStarted(agent=agent.id, turn_id=event.turn_id, started_by="command")
    yield from compact(state, agent)


def compact(state: State, agent: Agent) -> Events:
    yield e.CompactionStarted(agent=agent.id, trigger=agent.turn.compaction_trigger)
    if not (yield from start_hooks(state, agent, Moment.BEFORE_COMPACTION)):
        yield from before_summary(state, agent, NO_HOOKS)


def before_summary(state: State, agent: Agent, outcome: FoldedRuns) -> Events:
    if outcome.effect == "stop":
        yield from _abort_compaction(state, agent, outcome)
    else:
        yield from _prepare_request(state, agent)


def after_compaction(state: State, agent: Agent, outcome: FoldedRuns) -> Events:
    if outcome.effect == "stop":
        yield from _abort_compaction(state, agent, outcome)
    elif agent.turn.compaction_trigger == "manual":
        yield from ending.end_turn(state, agent, e.TurnCompleted(agent=agent.id, reason="compacted"))
    else:
        yield from _announce(state, agent)


def _abort_compaction(state: State, agent: Agent, outcome: FoldedRuns) -> Events:
    end = e.TurnEnding(agent=agent.id, by="compaction_hook", hook=outcome.deciders[0].hook)
    yield from wind_down(state, agent, end)


# Stop, and the end


def after_stop_hooks(state: State, agent: Agent, outcome: FoldedRuns) -> Events:
    cap = state.opening.settings.max_stop_continuations
    if outcome.effect == "none":
        yield from _finish(state, agent, e.TurnCompleted(agent=agent.id))
    elif outcome.effect == "stop":
        yield from _finish(state, agent, ending.ended_by_hooks(agent, "hook_stopped", outcome))
    elif cap is not None and agent.turn.stop_continuations >= cap:
        yield from _finish(state, agent, ending.ended_by_hooks(agent, "cap", outcome, cap))
    else:
        blocks = []
        for blocker in outcome.deciders:
            reason = yield from for_model(state, agent, blocker.verdict.reason or "")
            blocks.append(Block(hook=blocker.hook, reason=reason))
        yield e.StopBlocked(agent=agent.id, blocks=tuple(blocks))
        yield from _next_step(state, agent)


def _finish(state: State, agent: Agent, end: e.TurnCompleted) -> Events:
    if any(not item.can_wait for item in agent.inbox):
        yield e.TurnReopened(agent=agent.id)
        yield from begin(state, agent)
    else:
        yield from ending.end_turn(state, agent, end)


def on_interrupt(state: State, agent: Agent, event: e.InterruptRequested) -> Events:
    # A summary request that is cut off lets the turn record its prompt. A compaction hook does not.
    if agent.turn.phase in (TurnPhase.COMPACTING, TurnPhase.SUMMARIZING) and not any(
        state.moment_of(run) in COMPACTIONS for run in ending.awaited_runs(state, agent)
    ):
        yield from ending.cancel_work(state, agent)
        yield from wind_down(state, agent, e.TurnEnding(agent=agent.id, by="user"))
    else:
        yield from ending.interrupt(state, agent, "user")


def wind_down(state: State, agent: Agent, end: e.TurnEnding) -> Events:
    """Codex records a prompt that the turn had taken, and after an error any queued input, before it ends."""
    takes_inbox = end.error is not None and agent.inbox
    if agent.turn.intake or takes_inbox:
        yield end
        yield from _next_step(state, agent) if takes_inbox else take_in(state, agent)
    else:
        yield from _conclude(state, agent, end)


def _conclude(state: State, agent: Agent, end: e.TurnEnding) -> Events:
    if end.by is None:
        yield from ending.end_turn(state, agent, e.TurnFailed(agent=agent.id, error=end.error))
    else:
        yield from ending.end_turn(state, agent, e.TurnInterrupted(agent=agent.id, by=end.by, hook=end.hook))


def _drain_async(state: State, agent: Agent, *, into_queue: bool) -> Events:
    while agent.async_results:
        result = agent.async_results[0]
        text = yield from context_of(state, agent, result)
        queued = text if into_queue else None
        yield e.AsyncDrained(
            agent=agent.id, run=result.run, warning=result.verdict.warning, queued_context=queued
        )
        if text is not None and not into_queue:
            yield e.ContextAdded(agent=agent.id, hook=result.hook, text=text)


def _is_steered(agent: Agent) -> bool:
    return any(item.kind == "user_input" for item in agent.inbox)


def _input_needs_a_step(agent: Agent) -> bool:
    reply = agent.turn.outcome
    has_answered = isinstance(reply, e.ModelResponded) and reply.text and not reply.no_answer
    return any(not (item.can_wait and has_answered) for item in agent.inbox)

"""Claude Code's turn loop, in the order in which a turn goes through it.

A function that starts hooks returns while they run. `decide` then resumes at the matching `after_...`.
"""

from collections.abc import Generator, Iterable, Iterator

from turnflow.hooks.moments import Moment
from turnflow.hosts.claude import wording
from turnflow.hosts.claude.rules import compaction
from turnflow.lifecycle import events as e
from turnflow.lifecycle.ids import derived_id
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
from turnflow.lifecycle.state import Agent, Queued, State
from turnflow.lifecycle.values import Block, StartedBy

_RETRIES_BY_STATUS = {400: 2, 404: 1}
"""Claude Code sends such a request again in a plainer form, even with retries switched off."""

# The start of a session, a subagent or a turn


def announce(state: State, agent: Agent, _: object = None) -> Events:
    """The start hooks run as the session opens, prompt or no prompt. A turn that comes meanwhile waits."""
    if ending.awaited_runs(state, agent):
        return
    if not agent.start_sources:
        yield from _after_announcements(state, agent)
    elif not (yield from start_hooks(state, agent, start_moment(agent.start_sources[0] == "subagent"))):
        yield from after_start(state, agent, NO_HOOKS)


def after_start(state: State, agent: Agent, outcome: FoldedRuns) -> Events:
    is_new = [result for result in outcome.results if result.verdict.context not in agent.start_texts]
    yield from add_contexts(state, agent, FoldedRuns(results=is_new))
    for result in outcome.results:
        if result.verdict.first_prompt and agent.start_sources[0] not in ("compact", "clear"):
            yield e.MailQueued(sender=result.hook, text=result.verdict.first_prompt, kind="user_input")
    yield e.StartAnnounced(agent=agent.id, source=agent.start_sources[0])
    yield from announce(state, agent)


def _after_announcements(state: State, agent: Agent) -> Events:
    turn = agent.turn
    if agent.id not in state.busy:
        yield from _resume_deferred(state, agent) if agent.deferred else wake(state, agent)
    elif turn.compaction:
        yield from compaction.after_announcing(state, agent)
    elif turn.started_by == "command" and agent.asked_to_compact:
        yield from compaction.compact_on_request(state, agent)
    elif turn.started_by == "command":
        yield from ending.end_turn(state, agent, e.TurnCompleted())
    else:
        yield from _take_in(state, agent)


def _resume_deferred(state: State, agent: Agent) -> Events:
    """Its calls wait in the new turn, and are admitted like those of a reply."""
    yield e.TurnStarted(turn_id=derived_id(state.opening, "turn", state.seq), started_by="deferred_call")


def on_prompt(state: State, agent: Agent, event: e.PromptSubmitted) -> Events:
    yield e.TurnStarted(agent=agent.id, turn_id=event.turn_id, started_by="parent" if agent.id else "user")
    yield from announce(state, agent)


def on_trigger(state: State, agent: Agent, event: e.TurnTriggered) -> Events:
    yield e.TurnStarted(
        agent=agent.id, turn_id=event.turn_id, started_by=event.started_by, objective=event.objective
    )
    yield from announce(state, agent)


def on_compaction(state: State, agent: Agent, event: e.CompactionRequested) -> Events:
    yield e.TurnStarted(agent=agent.id, turn_id=event.turn_id, started_by="command")
    yield from announce(state, agent)


def wake(state: State, agent: Agent) -> Events:
    """Input that waits starts a turn of its own as soon as none is running."""
    if agent.id not in state.busy and any(not item.can_wait for item in agent.inbox):
        turn_id = derived_id(state.opening, "turn", state.seq)
        yield e.TurnStarted(agent=agent.id, turn_id=turn_id, started_by=_starter(agent.inbox[0]))
        yield from announce(state, agent)


def _starter(item: Queued) -> StartedBy:
    return "task_notification" if item.kind == "subagent" else "hook" if item.sender else "user"


def after_async_run(state: State, completed: e.HookCompleted) -> Events:
    if (text := completed.verdict.wake_text) is not None:
        yield e.MailQueued(sender=completed.hook, text=wording.hook_notification(text), kind="async_hook")
        yield from wake(state, state.main)


# Input


def _take_in(state: State, agent: Agent) -> Events:
    turn = agent.turn
    while turn.intake:
        if agent.id is None and (yield from start_hooks(state, agent, Moment.PROMPT)):
            return
        yield from _record_input(state, agent, NO_HOOKS)
    if turn.halt:
        yield from _end_halted(state, agent, "tool_hook_stopped" if turn.steps else "start_stopped")
    elif turn.rejection and not (turn.accepted or turn.steps or turn.causes):
        yield from ending.end_turn(state, agent, ending.ended_by_rejection(agent, turn.rejection))
    else:
        yield from _drain_async(state, agent) if turn.steps or not turn.causes else ()
        yield from _next_step(state, agent)


def after_prompt_hooks(state: State, agent: Agent, outcome: FoldedRuns) -> Events:
    yield from _record_input(state, agent, outcome)
    yield from _take_in(state, agent)


def _record_input(state: State, agent: Agent, outcome: FoldedRuns) -> Events:
    """A turn's own prompt follows its contexts. Later input precedes them, and a stop only puts it off."""
    item, is_first = agent.turn.intake[0], not agent.turn.steps
    # Claude Code looks for async results before it starts the prompt's own hooks.
    taken_at = max(item.seq, agent.turn.started_at)
    is_put_off = outcome.effect == "stop" and not is_first
    if outcome.effect == "block" or is_put_off:
        objector = outcome.deciders[0]
        # The async results that were to go with the prompt are lost with it.
        while is_first and agent.async_results and agent.async_results[0].run < taken_at:
            yield e.AsyncDrained(agent=agent.id, run=agent.async_results[0].run)
        yield e.PromptRejected(
            agent=agent.id,
            input=item.seq,
            hook=objector.hook,
            reason=ending.words_of(objector),
            is_put_off=is_put_off,
        )
        return
    contexts = FoldedRuns(results=[result for result in outcome.results if result not in outcome.deciders])
    if is_first:
        yield from _drain_async(state, agent, before=taken_at)
        yield from add_contexts(state, agent, contexts)
    if item.kind == "user_input":
        yield e.PromptAccepted(agent=agent.id, input=item.seq, text=item.text)
    elif item.kind == "subagent":
        yield e.MailDelivered(agent=agent.id, input=item.seq, sender=item.sender, text=item.text)
    else:
        yield e.ContextAdded(agent=agent.id, input=item.seq, hook=item.sender, text=item.text)
    if not is_first:
        yield from add_contexts(state, agent, contexts)
    yield from halts(agent, outcome.results)


def _drain_async(state: State, agent: Agent, before: int | None = None) -> Events:
    """Even an async hook's `systemMessage` goes to the model, and neither forces a step."""
    while agent.async_results and (before is None or agent.async_results[0].run < before):
        result = agent.async_results[0]
        yield e.AsyncDrained(agent=agent.id, run=result.run)
        warning = result.verdict.warning and (yield from for_model(state, agent, result.verdict.warning))
        for text in filter(None, (warning, (yield from context_of(state, agent, result)))):
            yield e.ContextAdded(agent=agent.id, hook=result.hook, text=text)


def halts(
    agent: Agent, results: Iterable[e.HookCompleted], call: str | None = None
) -> Iterator[e.TurnHalted]:
    for result in results:
        if result.verdict.status == "stopped":
            yield e.TurnHalted(agent=agent.id, hook=result.hook, text=result.verdict.stop_reason, call=call)


# A model request


def _next_step(state: State, agent: Agent) -> Events:
    if state.is_out_of_steps(agent):
        yield from ending.end_turn(state, agent, ending.ended_by_step_limit(agent))
    elif state.needs_compaction(agent):
        yield from compaction.compact(state, agent)
    else:
        yield from request(state, agent)


def request(state: State, agent: Agent) -> Events:
    if agent.turn.steps:
        yield e.TurnContinued(agent=agent.id, causes=tuple(agent.turn.causes))
    yield _attempt(agent)


def _attempt(agent: Agent) -> e.ModelRequested:
    return e.ModelRequested(agent=agent.id, request=agent.requests + 1, attempt=agent.turn.next_attempt)


def on_reply(state: State, agent: Agent, reply: e.ModelResponded) -> Events:
    turn = agent.turn
    if reply.calls:
        return
    if not reply.done and state.is_out_of_steps(agent):
        # The turn ends as it would after calls, with the input that waits in its history.
        yield e.InputTaken(agent=agent.id)
        yield from _take_in(state, agent)
    elif not reply.done:
        yield from _next_step(state, agent)
    elif turn.last_message is None and not turn.was_nudged:
        yield e.ModelNudged(agent=agent.id)
        yield from _next_step(state, agent)
    else:
        yield e.StopRequested(agent=agent.id, stop_hook_active=turn.stop_hook_active)
        if not (yield from start_hooks(state, agent, stop_moment(agent.id is not None))):
            yield from after_stop_hooks(state, agent, NO_HOOKS)


def on_failure(state: State, agent: Agent, failure: e.ModelFailed) -> Events:
    if agent.turn.compaction:
        yield from compaction.after_failure(state, agent)
    elif failure.overflow or wording.is_overflow(failure.error, failure.status):
        yield from compaction.after_overflow(state, agent, failure)
    elif agent.turn.attempt <= _retries(state, failure):
        yield _attempt(agent)
    else:
        yield from fail(state, agent, failure)


def _retries(state: State, failure: e.ModelFailed) -> int:
    if failure.retryable:
        return state.opening.settings.max_retries
    return min(_RETRIES_BY_STATUS.get(failure.status or 0, 0), state.opening.settings.max_retries)


def fail(state: State, agent: Agent, failure: e.ModelFailed) -> Events:
    yield from ending.end_turn(
        state, agent, e.TurnFailed(agent=agent.id, error=failure.error, status=failure.status)
    )


# After the calls of one reply


def after_calls(state: State, agent: Agent) -> Events:
    if agent.deferred:
        yield from ending.end_turn(state, agent, e.TurnCompleted(agent=agent.id, reason="tool_deferred"))
    elif agent.turn.halt:
        yield from _end_halted(state, agent, "tool_hook_stopped")
    # The calls that a resumed session makes again are no batch.
    elif not (agent.turn.steps and (yield from start_hooks(state, agent, Moment.AFTER_BATCH))):
        yield from after_batch_hooks(state, agent, NO_HOOKS)


def after_batch_hooks(state: State, agent: Agent, outcome: FoldedRuns) -> Events:
    yield from add_contexts(state, agent, outcome)
    if outcome.effect == "stop":
        objector = outcome.deciders[0]
        text = objector.verdict.stop_reason or objector.verdict.reason
        yield e.TurnHalted(agent=agent.id, hook=objector.hook, text=text)
        yield from _end_halted(state, agent, "tool_hook_stopped")
    else:
        yield e.InputTaken(agent=agent.id)
        yield from _take_in(state, agent)


def _end_halted(state: State, agent: Agent, reason: e.CompletionReason) -> Events:
    halt = agent.turn.halt
    assert halt is not None
    yield from ending.end_turn(
        state, agent, e.TurnCompleted(agent=agent.id, reason=reason, hooks=(halt.hook,), text=halt.text)
    )


# Stop, and the end


def after_stop_hooks(state: State, agent: Agent, outcome: FoldedRuns) -> Events:
    if agent.turn.compaction:
        yield from compaction.after_summariser(state, agent)
        return
    if outcome.effect == "none":
        yield from ending.end_turn(state, agent, e.TurnCompleted(agent=agent.id))
        return
    if outcome.effect == "stop":
        for result in outcome.results:
            yield from halts(agent, [result])
            if blocks := (yield from _blocks_in(state, agent, [result])):
                yield e.StopOverruled(agent=agent.id, blocks=blocks)
        yield from _end_halted(state, agent, "hook_stopped")
        return
    blocks = yield from _blocks_in(state, agent, outcome.results)
    if (cap := _reached_cap(state, agent)) is None:
        yield e.StopBlocked(agent=agent.id, blocks=blocks)
        yield from _next_step(state, agent)
    else:
        yield e.StopOverruled(agent=agent.id, blocks=blocks)
        yield from ending.end_turn(state, agent, ending.ended_by_hooks(agent, "cap", outcome, cap))


def _blocks_in(
    state: State, agent: Agent, results: Iterable[e.HookCompleted]
) -> Generator[e.Event, None, tuple[Block, ...]]:
    blocks = []
    for result in results:
        if (reason := result.verdict.reason) is not None:
            blocks.append(Block(hook=result.hook, reason=reason))
        if context := (yield from context_of(state, agent, result)):
            blocks.append(Block(hook=result.hook, reason=context, is_context=True))
    return tuple(blocks)


def _reached_cap(state: State, agent: Agent) -> int | None:
    """Claude Code's own cap on continuations in a row, or else ours on those of the whole turn."""
    settings, turn = state.opening.settings, agent.turn
    counts = (
        (settings.host_stop_cap, turn.stops_in_a_row),
        (settings.max_stop_continuations, turn.stop_continuations),
    )
    return next((cap for cap, count in counts if cap is not None and count >= cap), None)


def interrupt(state: State, agent: Agent, by: e.InterruptedBy, hook: str | None = None) -> Events:
    """It ends the subagents that the turn waits for too. Hooks are not told if the turn has not yet begun."""
    for call in list(agent.turn.calls.values()):
        if call.child is not None and call.child in state.busy:
            yield from interrupt(state, state.agents[call.child], "parent")
    has_begun = bool(agent.turn.steps or not agent.turn.intake) and agent.turn.started_by != "command"
    yield from ending.cancel_work(state, agent)
    end = e.TurnInterrupted(agent=agent.id, by=by, hook=hook)
    yield from ending.end_turn(state, agent, end, tells_hooks=has_begun)

"""Starts the hooks of an event, and turns their raw results into one outcome."""

from collections.abc import Generator, Iterator, Sequence
from typing import Literal, NamedTuple

from turnflow.hooks.fold import Effect
from turnflow.hooks.handler import DEFAULT_TEXT_LIMIT, Withheld
from turnflow.hooks.moments import Moment
from turnflow.hooks.values import count_tokens
from turnflow.lifecycle import events as e
from turnflow.lifecycle.ids import derived_id, thread_id
from turnflow.lifecycle.points import HookPoint, point_at
from turnflow.lifecycle.state import Agent, OpenCall, OpenRun, State

Events = Iterator[e.Event | HookPoint]


class FoldedRuns(NamedTuple):
    """What the hooks of one event came to."""

    effect: Effect = "none"
    deciders: Sequence[e.HookCompleted] = ()
    results: Sequence[e.HookCompleted] = ()


NO_HOOKS = FoldedRuns()


def start_hooks(
    state: State,
    agent: Agent,
    moment: Moment,
    about: OpenCall | None = None,
    mode: Literal["sync", "detached"] = "sync",
) -> Generator[e.Event | HookPoint, None, bool]:
    """The only gate to a hook. It starts those that match, and returns whether to wait for them."""
    host = state.host
    if (event := host.event_at.get(moment)) is None:
        return False
    yield (point := point_at(state, agent, moment, about))
    if (declared := state.declared.get(moment)) is None:
        return False
    names, call, group = host.names(point), about.id if about else None, None
    for hook in declared:
        if not host.matches(hook.matcher, names):
            continue
        run = state.seq + 1
        if isinstance(hook, Withheld):
            yield e.HookSkipped(agent=agent.id, hook=hook.id, event=event)
        elif hook.is_async:
            begin = e.HookStarted if agent.async_running < state.host.max_async_runs else e.HookQueued
            yield begin(agent=agent.id, run=run, hook=hook.id, event=event, mode="async", call=call)
        else:
            yield e.HookStarted(
                agent=agent.id, run=run, hook=hook.id, event=event, mode=mode, group=group, call=call
            )
            group = group or run
    return group is not None


def complete_group(state: State, runs: Sequence[OpenRun]) -> Generator[e.Event, None, FoldedRuns]:
    results = [completion(state, run) for run in runs]
    yield from results
    fold = state.host.events[runs[0].due.event].fold
    effect, deciders = fold([result.verdict for result in results], [run.since for run in runs])
    return FoldedRuns(effect, [results[index] for index in deciders], results)


def completion(state: State, run: OpenRun) -> e.HookCompleted:
    due = run.due
    assert run.result is not None
    verdict = state.host.verdict_of(state.handlers[due.hook], run.result)
    return e.HookCompleted(agent=due.agent, run=due.run, hook=due.hook, event=due.event, verdict=verdict)


def fill_async_slots(state: State, agent: Agent) -> Events:
    while agent.async_queue and agent.async_running < state.host.max_async_runs:
        due = state.runs[agent.async_queue[0]].due
        yield e.HookStarted(
            agent=due.agent, run=due.run, hook=due.hook, event=due.event, mode="async", call=due.call
        )


def cancel_runs(runs: Sequence[OpenRun]) -> Events:
    for run in runs:
        yield e.HookCancelled(agent=run.due.agent, run=run.due.run, hook=run.due.hook, event=run.due.event)


def add_contexts(state: State, agent: Agent, outcome: FoldedRuns, call: str | None = None) -> Events:
    for result in outcome.results:
        if (text := (yield from _context_of(state, agent, result))) is not None:
            yield e.ContextAdded(agent=agent.id, hook=result.hook, call=call, text=text)


def drain_async(state: State, agent: Agent, *, into_queue: bool) -> Events:
    while agent.async_results:
        result = agent.async_results[0]
        text = yield from _context_of(state, agent, result)
        queued = text if into_queue else None
        yield e.AsyncDrained(
            agent=agent.id, run=result.run, warning=result.verdict.warning, queued_context=queued
        )
        if text is not None and not into_queue:
            yield e.ContextAdded(agent=agent.id, hook=result.hook, text=text)


def for_model(
    state: State, agent: Agent, text: str, limit: int = DEFAULT_TEXT_LIMIT
) -> Generator[e.Event, None, str]:
    """Returns what the model sees of a hook's text, which spills to a file if it is over `limit`."""
    if not limit or count_tokens(text) <= limit:
        return text
    opening = state.opening
    path = f"{opening.spill_folder}/{thread_id(opening, agent.id)}/{derived_id(opening, state.seq)}.txt"
    yield e.OutputSpilled(agent=agent.id, path=path, text=text)
    return state.host.spill_preview(text, limit, path)


def _context_of(state: State, agent: Agent, result: e.HookCompleted) -> Generator[e.Event, None, str | None]:
    if result.verdict.context is None:
        return None
    return (
        yield from for_model(state, agent, result.verdict.context, state.handlers[result.hook].context_limit)
    )

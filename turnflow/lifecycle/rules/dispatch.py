"""Starts the hooks of an event, and turns their raw results into one outcome."""

from collections.abc import Generator, Iterator, Sequence
from typing import Literal, NamedTuple

from attrs import evolve

from turnflow.hooks.fold import Effect
from turnflow.hooks.handler import DEFAULT_TEXT_LIMIT, Withheld
from turnflow.hooks.moments import Moment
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
    call, group = about.id if about else None, None
    for hook in host.selected(declared, point):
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


def is_decided(state: State, group: Sequence[OpenRun]) -> bool:
    """Whether a group need not be waited for any longer."""
    ended = [run for run in group if run.result is not None]
    if len(ended) == len(group):
        return True
    is_early = bool(ended) and state.host.events[ended[0].due.event].ends_early
    return is_early and _folded(state, ended).effect not in ("none", "feedback")


def complete_group(state: State, group: Sequence[OpenRun]) -> Generator[e.Event, None, FoldedRuns]:
    """The runs that have ended fold. Any others run on unheeded."""
    ended = [run for run in group if run.result is not None]
    for run in [run for run in group if run.result is None]:
        yield e.HookReleased(agent=run.due.agent, run=run.due.run)
    outcome = _folded(state, ended) if ended else NO_HOOKS
    yield from outcome.results
    return outcome


def _folded(state: State, runs: Sequence[OpenRun]) -> FoldedRuns:
    if state.host.loop.folds_as_runs_end:
        runs = sorted(runs, key=lambda run: run.since)
    results = [completion(state, run) for run in runs]
    fold = state.host.events[runs[0].due.event].fold
    effect, deciders = fold([result.verdict for result in results], [run.since for run in runs])
    return FoldedRuns(effect, [results[index] for index in deciders], results)


def completion(state: State, run: OpenRun) -> e.HookCompleted:
    due = run.due
    assert run.result is not None
    handler = state.handlers[due.hook]
    if run.mode == "async" and not handler.is_async:
        handler = evolve(handler, is_async=True)
    verdict = state.host.verdict_of(handler, run.result)
    return e.HookCompleted(agent=due.agent, run=due.run, hook=due.hook, event=due.event, verdict=verdict)


def fill_async_slots(state: State, agent: Agent) -> Events:
    while agent.async_queue and agent.async_running < state.host.max_async_runs:
        due = state.runs[agent.async_queue[0]].due
        yield e.HookStarted(
            agent=due.agent, run=due.run, hook=due.hook, event=due.event, mode="async", call=due.call
        )


def no_events(*_: object) -> Events:
    return iter(())


def cancel_runs(runs: Sequence[OpenRun]) -> Events:
    for run in runs:
        yield e.HookCancelled(agent=run.due.agent, run=run.due.run, hook=run.due.hook, event=run.due.event)


def add_contexts(state: State, agent: Agent, outcome: FoldedRuns, call: str | None = None) -> Events:
    for result in outcome.results:
        if (text := (yield from context_of(state, agent, result))) is not None:
            yield e.ContextAdded(agent=agent.id, hook=result.hook, call=call, text=text)


def for_model(
    state: State, agent: Agent, text: str, limit: int = DEFAULT_TEXT_LIMIT
) -> Generator[e.Event, None, str]:
    """Returns what the model sees of a hook's text, which spills to a file if it is over `limit`."""
    if not state.host.is_too_long(text, limit):
        return text
    opening = state.opening
    path = f"{opening.spill_folder}/{thread_id(opening, agent.id)}/{derived_id(opening, state.seq)}.txt"
    yield e.OutputSpilled(agent=agent.id, path=path, text=text)
    return state.host.spill_preview(text, limit, path)


def context_of(state: State, agent: Agent, result: e.HookCompleted) -> Generator[e.Event, None, str | None]:
    if result.verdict.context is None:
        return None
    return (
        yield from for_model(state, agent, result.verdict.context, state.handlers[result.hook].context_limit)
    )

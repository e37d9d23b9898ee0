"""Compaction in Claude Code: its hooks, the summary, the summariser's stop, and the session's new start."""

from turnflow.hooks.moments import Moment
from turnflow.hosts.claude.rules import turn
from turnflow.lifecycle import events as e
from turnflow.lifecycle.rules import ending
from turnflow.lifecycle.rules.dispatch import NO_HOOKS, Events, FoldedRuns, start_hooks
from turnflow.lifecycle.state import Agent, Compaction, State

_LEAST_REPLIES = 2
"""The last reply is kept, so there must be an earlier one to sum up."""


def compact_on_request(state: State, agent: Agent) -> Events:
    yield from compact(state, agent) if agent.tokens or agent.replies else _go_on(state, agent)


def compact(state: State, agent: Agent) -> Events:
    yield e.CompactionStarted(agent=agent.id, trigger=agent.turn.compaction_trigger)
    if not (yield from start_hooks(state, agent, Moment.BEFORE_COMPACTION)):
        yield from before_summary(state, agent, NO_HOOKS)


def before_summary(state: State, agent: Agent, outcome: FoldedRuns) -> Events:
    if outcome.effect == "stop":
        blocker = outcome.deciders[0]
        skip = e.CompactionSkipped(
            agent=agent.id, code="blocked", hook=blocker.hook, reason=blocker.verdict.reason
        )
        yield from _skip(state, agent, skip)
    elif agent.replies < _LEAST_REPLIES:
        yield from _skip(state, agent, e.CompactionSkipped(agent=agent.id, code="too_little"))
    else:
        yield e.SummaryRequested(agent=agent.id, request=agent.requests + 1, notes=_notes(outcome))


def on_summary(state: State, agent: Agent, _: e.SummaryReceived) -> Events:
    """The summary is a subagent's work, so the hooks for a subagent's stop see it. They cannot block it."""
    if not (yield from start_hooks(state, agent, Moment.BEFORE_SUBAGENT_STOP)):
        yield from after_summariser(state, agent)


def after_summariser(state: State, agent: Agent) -> Events:
    yield e.HistoryCompacted(agent=agent.id, summary=_under_way(agent).summary)
    yield from turn.announce(state, agent)


def after_announcing(state: State, agent: Agent) -> Events:
    if not (yield from start_hooks(state, agent, Moment.AFTER_COMPACTION)):
        yield from after_compaction(state, agent, NO_HOOKS)


def after_compaction(state: State, agent: Agent, outcome: FoldedRuns) -> Events:
    yield from _report(agent, *_under_way(agent).notes, *_notes(outcome))
    yield from _go_on(state, agent)


def after_failure(state: State, agent: Agent) -> Events:
    yield from start_hooks(state, agent, Moment.TURN_FAILED, mode="detached")
    yield from _skip(state, agent, e.CompactionSkipped(agent=agent.id, code="failed"))


def _skip(state: State, agent: Agent, skip: e.CompactionSkipped) -> Events:
    overflow = _under_way(agent).overflow
    yield skip
    yield from _report(agent, skip.reason)
    yield from turn.fail(state, agent, overflow) if overflow else _go_on(state, agent)


def _report(agent: Agent, *texts: str | None) -> Events:
    """The report of `/compact` quotes its hooks, and the model reads it before the next prompt."""
    if agent.turn.compaction_trigger == "manual":
        yield from (e.ContextAdded(agent=agent.id, text=text) for text in texts if text)


def _go_on(state: State, agent: Agent) -> Events:
    if agent.turn.compaction_trigger == "manual":
        yield from ending.end_turn(state, agent, e.TurnCompleted(agent=agent.id, reason="compacted"))
    else:
        yield from turn.request(state, agent)


def _notes(outcome: FoldedRuns) -> tuple[str, ...]:
    return tuple(result.verdict.context for result in outcome.results if result.verdict.context)


def _under_way(agent: Agent) -> Compaction:
    assert agent.turn.compaction is not None
    return agent.turn.compaction

"""Compaction in Claude Code: its hooks, the summary, the summariser's stop, and the session's new start."""

from collections.abc import Iterable

from turnflow.hooks.moments import Moment
from turnflow.hosts.claude import wording
from turnflow.hosts.claude.policy import BLOCKING_RESERVE, CONTEXT_WINDOW
from turnflow.hosts.claude.rules import turn
from turnflow.lifecycle import events as e
from turnflow.lifecycle.rules import ending
from turnflow.lifecycle.rules.dispatch import NO_HOOKS, Events, FoldedRuns, for_model, start_hooks
from turnflow.lifecycle.state import Agent, Compaction, State


def compact_on_request(state: State, agent: Agent) -> Events:
    """The hooks run unless the session is empty, which even a refused prompt or a `/clear` prevents."""
    is_empty = not (agent.tokens or agent.turns or state.opening.source == "clear")
    yield from _go_on(state, agent) if is_empty else compact(state, agent)


def after_overflow(state: State, agent: Agent, failure: e.ModelFailed) -> Events:
    can_help = agent.replies and agent.can_make_room
    yield from compact(state, agent) if can_help else turn.fail(state, agent, failure)


def compact(state: State, agent: Agent) -> Events:
    yield e.CompactionStarted(agent=agent.id, trigger=agent.turn.compaction_trigger)
    if not (yield from start_hooks(state, agent, Moment.BEFORE_COMPACTION)):
        yield from before_summary(state, agent, NO_HOOKS)


def before_summary(state: State, agent: Agent, outcome: FoldedRuns) -> Events:
    verdicts = [result.verdict for result in _as_declared(outcome.results)]
    if outcome.effect == "stop":
        reason = "\n".join(verdict.reason for verdict in verdicts if verdict.reason)
        skip = e.CompactionSkipped(
            agent=agent.id, code="blocked", hook=outcome.deciders[0].hook, reason=reason
        )
        yield from _skip(state, agent, skip)
    elif not _has_enough(state, agent):
        yield from _skip(state, agent, e.CompactionSkipped(agent=agent.id, code="too_little"))
    else:
        notes = []
        for text in filter(None, (verdict.context for verdict in verdicts)):
            notes.append((yield from for_model(state, agent, text)))
        yield e.SummaryRequested(agent=agent.id, request=agent.requests + 1, notes=tuple(notes))


def _has_enough(state: State, agent: Agent) -> bool:
    """The last reply is kept, so there must be an earlier one. A lone reply is summed up as a last resort."""
    is_needed = (
        agent.turn.compaction_trigger == "manual" or _under_way(agent).overflow or _is_full(state, agent)
    )
    return agent.replies > 1 or bool(is_needed and agent.replies and not agent.last_reply_failed)


def _is_full(state: State, agent: Agent) -> bool:
    return agent.tokens >= (state.opening.settings.context_window or CONTEXT_WINDOW) - BLOCKING_RESERVE


def on_summary(state: State, agent: Agent, _: e.SummaryReceived) -> Events:
    """The summary is a subagent's work, so the hooks for a subagent's stop see it. They cannot block it."""
    if not (yield from start_hooks(state, agent, Moment.BEFORE_SUBAGENT_STOP)):
        yield from after_summariser(state, agent)


def after_summariser(state: State, agent: Agent) -> Events:
    """A reply without the tags of a summary is asked for once more, and then any text will do."""
    compaction = _under_way(agent)
    if wording.has_summary(compaction.summary) or (agent.turn.attempt > 1 and compaction.summary.strip()):
        yield e.HistoryCompacted(agent=agent.id, summary=compaction.summary)
        yield from turn.announce(state, agent)
    elif agent.turn.attempt == 1:
        yield e.SummaryRequested(
            agent=agent.id, request=agent.requests + 1, attempt=2, notes=compaction.notes
        )
    else:
        yield from _skip(state, agent, e.CompactionSkipped(agent=agent.id, code="failed"))


def after_announcing(state: State, agent: Agent) -> Events:
    if not (yield from start_hooks(state, agent, Moment.AFTER_COMPACTION)):
        yield from after_compaction(state, agent, NO_HOOKS)


def after_compaction(state: State, agent: Agent, outcome: FoldedRuns) -> Events:
    verdicts = [result.verdict for result in _as_declared(_under_way(agent).results)]
    if agent.turn.compaction_trigger == "manual":
        for text in filter(None, (verdict.context or verdict.warning for verdict in verdicts)):
            yield from _report(agent, (yield from for_model(state, agent, text)))
    yield from _go_on(state, agent)


def after_failure(state: State, agent: Agent) -> Events:
    yield from start_hooks(state, agent, Moment.TURN_FAILED, mode="detached")
    yield from _skip(state, agent, e.CompactionSkipped(agent=agent.id, code="failed"))


def _skip(state: State, agent: Agent, skip: e.CompactionSkipped) -> Events:
    overflow = _under_way(agent).overflow
    yield skip
    yield from _report(agent, skip.reason)
    if overflow:
        yield from turn.fail(state, agent, overflow)
    elif agent.turn.compaction_trigger == "auto" and _is_full(state, agent):
        end = e.TurnFailed(agent=agent.id, error="the context is full, and it was not compacted")
        yield from ending.end_turn(state, agent, end, tells_hooks=False)
    else:
        yield from _go_on(state, agent)


def _report(agent: Agent, text: str | None) -> Events:
    """The report of `/compact` quotes its hooks, and the model reads it before the next prompt."""
    if text and agent.turn.compaction_trigger == "manual":
        yield e.ContextAdded(agent=agent.id, text=text)


def _go_on(state: State, agent: Agent) -> Events:
    if agent.turn.compaction_trigger == "manual":
        yield from ending.end_turn(state, agent, e.TurnCompleted(agent=agent.id, reason="compacted"))
    else:
        yield from turn.request(state, agent)


def _as_declared(results: Iterable[e.HookCompleted]) -> list[e.HookCompleted]:
    """Unlike those of other events, these results do not count in the order in which they came."""
    return sorted(results, key=lambda result: result.run)


def _under_way(agent: Agent) -> Compaction:
    assert agent.turn.compaction is not None
    return agent.turn.compaction

"""The one fold that assembles a stream of events into turns, steps, calls and hook runs.

An event that ends something carries only an id. Each view gets the whole trace from here, and so keeps no
account of its own of what is open.
"""

from array import array
from bisect import bisect_right
from collections.abc import Callable
from typing import Any

from attrs import Factory

from turnflow.classes import define
from turnflow.hooks.handler import Handler
from turnflow.hosts import split_hook_id
from turnflow.lifecycle import events as e
from turnflow.lifecycle.events import Record
from turnflow.sources.traces import CallTrace, HookIdentity, Line, RunTrace, Step, StepCause, Turn

_MAX_LISTED = 20_000
"""The most calls and runs that one step lists."""
_REMEMBERED_CALLS = 64
"""A script may outlive its call, and a hook's feedback may be told after the call's end."""

Trace = Turn | Step | CallTrace | RunTrace


@define
class _AgentTraces:
    turn: Turn | None = None
    continued: e.TurnContinued | None = None
    """It counts only once a step follows, as its request may yet be cancelled or fail."""
    open_calls: dict[str, CallTrace] = Factory(dict)
    ended_calls: dict[str, CallTrace] = Factory(dict)

    def call(self, call_id: str | None) -> CallTrace | None:
        return None if call_id is None else self.open_calls.get(call_id) or self.ended_calls.get(call_id)


class Assembler:
    def __init__(self) -> None:
        self.opening = e.SessionOpened(session_id="")
        self.handlers: dict[str, Handler] = {}
        self.roster: e.HooksListed | None = None
        """The hooks of a session whose runs the recorder kept."""
        self._agents: dict[str | None, _AgentTraces] = {}
        self._runs: dict[int, RunTrace] = {}
        # From each of these seqs on, a line is that much later. Only a log with blank lines has any.
        self._shifted_from, self._shifts = array("q", [0]), array("q", [0])
        self._shift = 0

    def take(self, record: Record) -> Trace | None:
        """Returns what the event began, added to or ended, if it is about any such thing."""
        if record.line - record.seq != self._shift:
            self._shift = record.line - record.seq
            self._shifted_from.append(record.seq)
            self._shifts.append(self._shift)
        event = record.event
        if (update := _UPDATES.get(type(event))) is None:
            return None
        agent = self._agents.get(event.agent) or self._agents.setdefault(event.agent, _AgentTraces())
        return update(self, agent, record, event)

    def turn_of(self, agent: str | None) -> Turn | None:
        """The agent's latest turn, which may have ended."""
        return self._agents[agent].turn if agent in self._agents else None

    def call_of(self, agent: str | None, call_id: str | None) -> CallTrace | None:
        return self._agents[agent].call(call_id) if agent in self._agents else None

    def line_of(self, seq: int) -> Line:
        return Line(seq + self._shifts[bisect_right(self._shifted_from, seq) - 1] if self._shift else seq)

    def identify(self, hook: str | None) -> HookIdentity | None:
        """An event names a hook by its id, or by its command where the file has no ids."""
        if hook is None:
            return None
        if handler := self.handlers.get(hook):
            return HookIdentity(hook, handler.label)
        return HookIdentity(id=hook) if split_hook_id(hook) else HookIdentity(command=hook)

    # Sessions, turns and steps

    def _open_session(self, agent: _AgentTraces, record: Record, event: e.SessionOpened) -> None:
        self.opening, self.roster = event, None
        self.handlers = {handler.id: handler for handler in event.handlers}

    def _list_hooks(self, agent: _AgentTraces, record: Record, event: e.HooksListed) -> None:
        self.roster, self.handlers = event, {handler.id: handler for handler in event.handlers}

    def _start_turn(self, agent: _AgentTraces, record: Record, event: e.TurnStarted) -> Turn:
        number = (agent.turn.number if agent.turn else 0) + (not event.inherited)
        turn = Turn(record, event, number)
        self._agents[event.agent] = _AgentTraces(turn)
        return turn

    def _end_turn(self, agent: _AgentTraces, record: Record, event: e.TurnEnded) -> Turn | None:
        if agent.turn:
            agent.turn.end = event
        return agent.turn

    def _continue(self, agent: _AgentTraces, record: Record, event: e.TurnContinued) -> None:
        agent.continued = event

    def _take_step(self, agent: _AgentTraces, record: Record, event: e.ModelResponded) -> Step | None:
        turn, continued, agent.continued = agent.turn, agent.continued, None
        if turn is None:
            return None
        number, causes = 1, []
        if turn.step:
            number = turn.step.number + 1
            for cause in continued.causes if continued else ():
                line, hook = self.line_of(cause.seq), self.identify(cause.hook)
                causes.append(StepCause(cause.kind, line, cause.text, hook, cause.tool, cause.inferred))
            causes = causes or [StepCause("unknown", Line(record.line))]
        step = turn.step = Step(
            number, record, event, event.model or self.opening.model, tuple(causes), turn.calls
        )
        turn.calls = step.calls
        return step

    # Calls

    def _make_call(self, agent: _AgentTraces, record: Record, event: e.ToolCalled) -> CallTrace:
        call = agent.open_calls[event.call] = CallTrace(record, event)
        if event.parent is None:
            if agent.turn and len(agent.turn.calls) < _MAX_LISTED:
                agent.turn.calls.append(call)
        elif outer := agent.call(event.parent):
            call.outer = outer
            outer.inner += (call,)
        return call

    def _follow_call(self, agent: _AgentTraces, record: Record, event: e.CallEvent) -> CallTrace | None:
        if (call := agent.open_calls.get(event.call)) is None:
            return None
        if isinstance(event, e.ToolReturned):
            call.result = event
        elif isinstance(event, e.ToolRewritten):
            call.rewrite = event
        elif isinstance(event, e.PolicyAnswered):
            call.ruling = event.ruling
        call.is_delegated |= isinstance(event, e.ToolDelegated)
        call.has_started |= isinstance(event, e.ToolStarted)
        return call

    def _end_call(self, agent: _AgentTraces, record: Record, event: e.ToolEnded) -> CallTrace | None:
        if call := agent.open_calls.pop(event.call, None):
            call.ending, call.end_record = event, record
            ended = agent.ended_calls
            ended[event.call] = call
            if len(ended) > _REMEMBERED_CALLS:
                del ended[next(iter(ended))]
        return call

    def _add_context(self, agent: _AgentTraces, record: Record, event: e.ContextAdded) -> CallTrace | None:
        if call := agent.call(event.call):
            call.contexts += (event,)
        return call

    # Hook runs

    def _begin_run(self, agent: _AgentTraces, record: Record, event: e.HookDue) -> RunTrace:
        if queued := self._runs.get(event.run):
            return queued
        hook, call = self.identify(event.hook) or HookIdentity(), agent.call(event.call)
        run = self._runs[event.run] = RunTrace(record, event, hook, call, self.handlers.get(event.hook))
        if call:
            call.runs += (run,)
        if agent.turn and (step := agent.turn.step) and len(step.runs) < _MAX_LISTED:
            step.runs.append(run)
        return run

    def _exit_run(
        self, agent: _AgentTraces, record: Record, event: e.HookExited | e.HookErrored
    ) -> RunTrace | None:
        if run := self._runs.get(event.run):
            run.result, run.finished, run.ended = event, record.seq, record.time
        return run

    def _end_run(
        self, agent: _AgentTraces, record: Record, event: e.HookCompleted | e.HookCancelled
    ) -> RunTrace | None:
        if run := self._runs.pop(event.run, None):
            run.is_cancelled = isinstance(event, e.HookCancelled)
            run.verdict = getattr(event, "verdict", None)
        return run


_UPDATES: dict[type[e.Event], Callable[[Assembler, _AgentTraces, Record, Any], Trace | None]] = e.by_type(
    {
        e.SessionOpened: Assembler._open_session,
        e.HooksListed: Assembler._list_hooks,
        e.TurnStarted: Assembler._start_turn,
        e.TurnEnded: Assembler._end_turn,
        e.TurnContinued: Assembler._continue,
        e.ModelResponded: Assembler._take_step,
        e.CallEvent: Assembler._follow_call,
        e.ToolCalled: Assembler._make_call,
        e.ToolEnded: Assembler._end_call,
        e.ContextAdded: Assembler._add_context,
        e.HookDue: Assembler._begin_run,
        (e.HookExited, e.HookErrored): Assembler._exit_run,
        (e.HookCompleted, e.HookCancelled): Assembler._end_run,
    }
)

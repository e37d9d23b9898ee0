"""The points that another program's file, or a recording, shows by their effects."""

from collections.abc import Iterable, Iterator
from typing import Any

from attrs import Factory, define, evolve

from turnflow.hooks.moments import CALL_GUARDS, Moment
from turnflow.hosts import MOMENT_OF
from turnflow.lifecycle import events as e
from turnflow.lifecycle.events import Record
from turnflow.lifecycle.points import HookPoint, start_moment, stop_moment
from turnflow.lifecycle.values import Block
from turnflow.sources.assembler import Assembler, Trace
from turnflow.sources.codex.messages import is_v2_task
from turnflow.sources.points.calls import CallPoints, is_claudes
from turnflow.sources.points.seen import SeenPoint
from turnflow.sources.session import SessionFile
from turnflow.sources.traces import CallTrace, RunTrace

# The start hooks ran ahead of the first of these.
_AFTER_START = (
    e.PromptAccepted,
    e.PromptRejected,
    e.ContextAdded,
    e.MailDelivered,
    e.ModelResponded,
    e.TurnCompleted,
)
_SHOW_THE_PROMPT_IS_OVER = (e.PromptAccepted, e.PromptRejected, e.ModelResponded, e.TurnEnded)
_AFTER_STOP = ("answered", "hook_stopped", "cap")
# In a recording, the runs of these follow the record that shows their point. All others precede it.
_RUNS_FOLLOW = (
    Moment.BEFORE_TOOL,
    Moment.AFTER_TOOL,
    Moment.TOOL_FAILED,
    Moment.AFTER_COMPACTION,
    Moment.AFTER_REQUEST,
)
_FOLLOW_THEIR_RECORD = frozenset(
    {*CALL_GUARDS, Moment.AFTER_REQUEST, Moment.AFTER_COMPACTION, Moment.INTERRUPT, Moment.SESSION_END}
)


@define
class Family:
    """What a subagent's own file does not say, and the files of its ancestors do."""

    parents: dict[str, str] = Factory(dict)
    """By a subagent's thread, as is the next."""
    agent_types: dict[str, str] = Factory(dict)

    def root_of(self, thread: str) -> str:
        seen = {thread}
        while (parent := self.parents.get(thread)) and parent not in seen:
            seen.add(thread := parent)
        return thread


class InferredPoints:
    def __init__(self, session: SessionFile, family: Family) -> None:
        self._session = session
        self._state = session.state
        self._family = family
        self._assembler = Assembler()
        self._calls = CallPoints(session, self._add)
        self._found: list[SeenPoint | Record] = []
        self._runs: dict[tuple[Moment, str | None], list[RunTrace]] = {}
        self._start_sources: list[str] = []
        self._is_own_turn = False
        self._stop_hook_active: bool | None = False
        """None once the turn has gone on in a way that may have been a block."""
        self._awaits_prompt = False
        self._answer: Record | None = None
        """The last step, unless it made a call."""
        self._last_end: Record | None = None

    def all(self) -> Iterator[SeenPoint | Record]:
        for record in self._session:
            self._take(record)
            yield from self._found
            self._found.clear()
        self._end_session()
        yield from self._found

    def _take(self, record: Record) -> None:
        event, trace = record.event, self._assembler.take(record)
        if event.agent is not None:
            self._take_subagents(record, trace)
            return
        if self._start_sources and self._is_own_turn and isinstance(event, _AFTER_START):
            self._announce(record)
        if isinstance(trace, CallTrace) and isinstance(event, e.CallEvent):
            self._answer = None
            self._calls.before(record, trace)
            self._found.append(record)
            self._calls.after(record, trace)
            return
        if isinstance(trace, RunTrace) and trace.record is record:
            self._note_run(trace)
        self._before(record)
        self._found.append(record)
        self._after(record)

    def _take_subagents(self, record: Record, trace: Trace | None) -> None:
        """A stream mixes in its subagents' calls, but not what their own hooks did."""
        event, lacks = record.event, "the stream holds only part of a subagent's turn"
        if isinstance(trace, CallTrace) and isinstance(event, e.CallEvent):
            self._calls.before(record, trace)
            self._found.append(record)
            self._calls.after(record, trace)
            return
        self._found.append(record)
        if isinstance(event, e.TurnStarted):
            self._add(start_moment(True), record, lacks=lacks)
        elif isinstance(event, e.TurnCompleted):
            self._add(stop_moment(True), record, lacks=lacks)

    def _add(
        self,
        moment: Moment,
        record: Record,
        trace: CallTrace | None = None,
        lacks: str | None = None,
        **facts: Any,
    ) -> SeenPoint:
        opening = self._state.opening
        agent = self._state.agents.get(record.event.agent, self._state.main)
        point = HookPoint(moment, opening, agent.turn.id, **facts)
        if agent.id:
            point.agent, point.parent_agent, point.agent_type = agent.id, agent.parent, agent.type
        elif opening.parent:
            point.agent, point.parent_agent = opening.session_id, opening.parent
            point.agent_type = self._family.agent_types.get(opening.session_id, "default")
            point.opening = evolve(opening, session_id=self._family.root_of(opening.session_id))
        seen = SeenPoint(point, record, lacks, call=trace)
        if moment is not Moment.BEFORE_REQUEST:
            seen.lines_seen = record.line if moment in _FOLLOW_THEIR_RECORD else record.line - 1
        key = moment, trace.made.call if trace else None
        if moment in _RUNS_FOLLOW:
            self._runs[key] = seen.runs
        else:
            seen.runs = self._runs.pop(key, [])
        self._found.append(seen)
        return seen

    def _note_run(self, run: RunTrace) -> None:
        key = MOMENT_OF[run.due.event], run.due.call
        if run.due.group is None and key[0] not in _RUNS_FOLLOW:
            self._runs[key] = []
        self._runs.get(key, []).append(run)

    def _before(self, record: Record) -> None:
        """The hooks that ran before the record was written."""
        if self._awaits_prompt and isinstance(record.event, _SHOW_THE_PROMPT_IS_OVER):
            self._awaits_prompt = False
            if not isinstance(record.event, e.PromptAccepted | e.PromptRejected):
                self._add(Moment.PROMPT, record, lacks="the stream does not hold the prompt")
        match event := record.event:
            case e.PromptAccepted():
                self._prompt(record, event.text)
            case e.PromptRejected():
                self._add(Moment.PROMPT, record, lacks="the file does not keep a rejected prompt")
            case e.ModelResponded() | e.SummaryReceived():
                self._runs = {key: runs for key, runs in self._runs.items() if key[1] is None}
                self._add(Moment.BEFORE_REQUEST, record, **_request_facts(record))
            case e.HistoryCompacted():
                self._add(Moment.BEFORE_COMPACTION, record, trigger=self._state.main.turn.compaction_trigger)
            case e.StopBlocked():
                self._stop(record, event.blocks)
                self._stop_hook_active = True
            case e.TurnCompleted(reason="cap"):
                self._stop(record, [Block(hook=next(iter(event.hooks), None), reason=event.text or "")])
            case e.TurnCompleted() if self._answer and event.reason in _AFTER_STOP:
                self._stop(record, ())
            case e.TurnContinued() if any(
                cause.kind == "tool_result" and cause.inferred for cause in event.causes
            ):
                self._add(Moment.BEFORE_TOOL, record, lacks="a step's call is missing from the file")
            case e.TurnContinued() if self._answer and not self._session.kind.holds_stop_blocks:
                self._stop_hook_active = None
                self._stop(record, ())
            case e.TurnContinued() if self._answer and self._is_claude:
                # Its goals are no hook of the user's. Codex would have run Stop, and begun a new turn.
                if any(cause.kind == "goal" for cause in event.causes):
                    self._stop(record, ())

    def _after(self, record: Record) -> None:
        turn, is_subagent = self._state.main.turn, self._is_subagent
        match event := record.event:
            case e.SessionOpened():
                self._start_sources = [event.source]
            case e.TurnStarted():
                self._is_own_turn = not event.inherited and event.started_by != "command"
                self._stop_hook_active, self._answer, self._last_end = False, None, None
                self._awaits_prompt = event.started_by == "user" and not self._session.kind.holds_prompts
            case e.ModelResponded() | e.SummaryReceived():
                self._answer = record if isinstance(event, e.ModelResponded) else None
                self._add(Moment.AFTER_REQUEST, record, request_outcome=event, **_request_facts(record))
            case e.HistoryCompacted():
                self._add(
                    Moment.AFTER_COMPACTION, record, trigger=turn.compaction_trigger, summary=event.summary
                )
                if not is_subagent and (self._is_own_turn or turn.started_by == "command"):
                    self._start_sources.append("compact")
            case e.TurnEnded():
                self._last_end = record
                if isinstance(event, e.TurnInterrupted) and not is_subagent:
                    self._add(Moment.INTERRUPT, record)
                elif isinstance(event, e.TurnFailed):
                    lacks = None if event.status else "the file does not say what kind of error it was"
                    self._add(Moment.TURN_FAILED, record, lacks=lacks, ending=event)
            case e.SessionClosed():
                self._end_session()

    @property
    def _is_subagent(self) -> bool:
        return bool(self._state.opening.parent)

    @property
    def _is_claude(self) -> bool:
        return is_claudes(self._session)

    @property
    def _is_internal(self) -> bool:
        """One of Codex's own subagents, such as its reviewer. They fire no start or stop hooks."""
        return self._state.main.turn.started_by == "parent" and not self._is_subagent

    def _end_session(self) -> None:
        end, self._last_end = self._last_end, None
        if end and not self._is_subagent and not isinstance(end.event, e.TurnAbandoned):
            self._add(Moment.SESSION_END, end)

    def _announce(self, record: Record) -> None:
        for source in () if self._is_internal else self._start_sources:
            self._add(start_moment(self._is_subagent), record, source=source)
        self._start_sources = []

    def _prompt(self, record: Record, text: str) -> None:
        is_task = self._is_subagent and (self._is_claude or is_v2_task(text))
        if not is_task and self._state.main.turn.started_by != "command":
            self._add(Moment.PROMPT, record, prompt=text)

    def _stop(self, record: Record, blocks: Iterable[Block]) -> None:
        answer, self._answer = self._answer, None
        lacks = None if answer else "the file does not hold the answer that the hooks saw"
        if self._stop_hook_active is None:
            lacks = "the stream does not say whether a Stop hook had sent the model back"
        if not self._is_internal:
            seen = self._add(
                stop_moment(self._is_subagent),
                evolve(record, line=(answer or record).line),
                lacks=lacks,
                stop_hook_active=bool(self._stop_hook_active),
                last_message=self._state.main.turn.last_message,
            )
            seen.blocks, seen.lines_seen = tuple(blocks), max(record.line - 1, answer.line if answer else 0)


def _request_facts(record: Record) -> dict[str, Any]:
    """A file does not number its requests, so the line tells them apart."""
    return {"request": record.line, "is_summary": isinstance(record.event, e.SummaryReceived)}

"""Finds the points in another program's file or in a recording, which hold only some of what happened."""

from collections.abc import Container, Iterable
from typing import Any

from attrs import evolve

from turnflow.analysis.backtest.calls import ObservedCalls
from turnflow.analysis.backtest.outcome import objected
from turnflow.analysis.backtest.points import Point, Rebuilder
from turnflow.analysis.backtest.recorded import RecordedRuns
from turnflow.analysis.backtest.survey import Source, Survey
from turnflow.analysis.backtest.transcripts import Transcripts
from turnflow.hooks.protocol import HookEvent, payload
from turnflow.lifecycle import events as e
from turnflow.lifecycle.ids import derived_id
from turnflow.lifecycle.rules.session import END_REASON
from turnflow.lifecycle.rules.turn import trigger_of
from turnflow.lifecycle.state import State
from turnflow.lifecycle.stdin import hook_stdin, session_facts
from turnflow.lifecycle.values import Block, Call
from turnflow.sources.claude.transcript import slash_command
from turnflow.sources.codex.messages import is_v2_task

# SessionStart runs ahead of the first of these.
_AFTER_START = (
    e.PromptAccepted,
    e.PromptRejected,
    e.ContextAdded,
    e.MailDelivered,
    e.ModelResponded,
    e.TurnCompleted,
)
_AFTER_STOP = ("answered", "hook_stopped", "cap")


class ObservedRebuilder(Rebuilder):
    def __init__(
        self,
        source: Source,
        transcripts: Transcripts,
        events: Container[HookEvent],
        state: State,
        survey: Survey,
    ) -> None:
        super().__init__(source, transcripts, events)
        self.state = state
        self._survey = survey
        self._calls = ObservedCalls(state, self.add, is_recording=source.is_recording)
        self._runs = RecordedRuns()
        self._start_sources: list[str] = []
        self._subagent: dict[str, str] = {}
        self._is_own_turn = False
        self._stop_hook_active = False
        self._answer: e.Record | None = None
        """The last step, unless it made a call."""
        self._last_end: e.Record | None = None

    def take(self, record: e.Record) -> None:
        record = self._calls.in_codex_terms(record)
        event = record.event
        self._runs.note(event)
        if self._start_sources and self._is_own_turn and isinstance(event, _AFTER_START):
            self._announce(record)
        if isinstance(event, e.CallEvent):
            self._answer = None
            self._calls.before_lines(record)
            self.add_lines(record)
            self._calls.after_lines(record)
        else:
            self._calls.note(record)
            self._before_lines(record)
            self.add_lines(record)
            self._after_lines(record)

    def finish(self) -> None:
        end, self._last_end = self._last_end, None
        if end and not self._subagent and not isinstance(end.event, e.TurnAbandoned):
            self.add("SessionEnd", end, reason=END_REASON)

    def add(
        self,
        kind: HookEvent,
        record: e.Record,
        /,
        call: Call | None = None,
        lacks: str | None = None,
        **facts: Any,
    ) -> Point:
        point = self.add_point(kind, record, call=call, lacks=lacks)
        self._runs.give_to(point)
        if kind in self.events and not lacks:
            opening = self.state.opening
            paths = self.transcripts.facts(kind, opening.session_id, opening.parent or "")
            known = session_facts(self.state, self.state.main)
            point.stdin = payload(kind, {**known, **facts, **self._subagent, **paths})
        return point

    def _before_lines(self, record: e.Record) -> None:
        """The hooks that ran before the record was written."""
        match event := record.event:
            case e.PromptAccepted():
                self._prompt(record, event.text)
            case e.PromptRejected():
                self.add("UserPromptSubmit", record, lacks="the file does not keep a rejected prompt")
            case e.ModelResponded() | e.SummaryReceived():
                self._request("PreModelRequest", record)
            case e.HistoryCompacted():
                self.add("PreCompact", record, trigger=trigger_of(self.state.main.turn))
            case e.StopBlocked():
                self._stop(record, event.blocks)
                self._stop_hook_active = True
            case e.TurnCompleted(reason="cap"):
                self._stop(record, [Block(hook=next(iter(event.hooks), None), reason=event.text or "")])
            case e.TurnCompleted() if self._answer and event.reason in _AFTER_STOP:
                self._stop(record, ())
            case e.TurnContinued() if self._answer and self.state.opening.program == "claude-code":
                # Its goals are no hook of the user's. Codex would have run Stop, and begun a new turn.
                if any(cause.kind == "goal" for cause in event.causes):
                    self._stop(record, ())

    def _after_lines(self, record: e.Record) -> None:
        match event := record.event:
            case e.SessionOpened():
                self._open(event)
            case e.TurnStarted():
                self._is_own_turn = not event.inherited and event.started_by != "command"
                self._stop_hook_active, self._answer, self._last_end = False, None, None
            case e.ModelResponded() | e.SummaryReceived():
                self._answer = record if isinstance(event, e.ModelResponded) else None
                self._request("PostModelRequest", record)
            case e.HistoryCompacted():
                turn = self.state.main.turn
                self.add("PostCompact", record, trigger=trigger_of(turn))
                if not self._subagent and (self._is_own_turn or turn.started_by == "command"):
                    self._start_sources.append("compact")
            case e.TurnEnded():
                self._last_end = record
                if isinstance(event, e.TurnInterrupted) and not self._subagent:
                    self.add("Interrupt", record)
            case e.SessionClosed():
                self.finish()

    def _open(self, opening: e.SessionOpened) -> None:
        thread = opening.session_id
        self._start_sources = [opening.source]
        self._subagent = {}
        if opening.parent:
            self._subagent = {
                "session_id": self._survey.root_of(thread),
                "agent_id": thread,
                "agent_type": self._survey.agent_types.get(thread, "default"),
            }

    @property
    def _is_internal(self) -> bool:
        """One of Codex's own subagents, such as its reviewer. They fire no start or stop hooks."""
        return self.state.main.turn.started_by == "parent" and not self._subagent

    def _announce(self, record: e.Record) -> None:
        for source in () if self._is_internal else self._start_sources:
            self.add("SubagentStart" if self._subagent else "SessionStart", record, source=source)
        self._start_sources = []

    def _prompt(self, record: e.Record, text: str) -> None:
        is_claude = self.state.opening.program == "claude-code"
        is_task = self._subagent and (is_claude or is_v2_task(text))
        if not is_task and self.state.main.turn.started_by != "command":
            is_command = is_claude and slash_command(text) is not None
            lacks = "Codex does not have Claude Code's slash commands" if is_command else None
            self.add("UserPromptSubmit", record, lacks=lacks, prompt=text)

    def _request(self, kind: HookEvent, record: e.Record) -> None:
        if kind in self.events:
            facts = hook_stdin(self.state, e.HookDue(run=0, hook="", event=kind))
            facts["request_id"] = derived_id(self.state, "request", record.line)
            facts["kind"] = "sampling" if type(record.event) is e.ModelResponded else "foreground_compaction"
            self.add(kind, record, **facts)

    def _stop(self, record: e.Record, blocks: Iterable[Block]) -> None:
        answer, self._answer = self._answer, None
        if self._is_internal:
            return
        kind: HookEvent = "SubagentStop" if self._subagent else "Stop"
        point = self.add(
            kind,
            evolve(record, line=(answer or record).line),
            lacks=None if answer else "the file does not hold the answer that the hooks saw",
            stop_hook_active=self._stop_hook_active,
            last_assistant_message=self.state.main.turn.last_message,
        )
        if blocks := list(blocks):
            point.stated = objected(kind, "\n\n".join(block.reason for block in blocks), blocks[0].hook)

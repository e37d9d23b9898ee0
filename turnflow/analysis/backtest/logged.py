"""Finds the points in one of our logs, which holds every hook run and all that a hook's stdin is made of."""

from collections.abc import Container, Mapping

from turnflow.analysis.backtest.outcome import Run
from turnflow.analysis.backtest.points import Point, Rebuilder
from turnflow.analysis.backtest.survey import Source
from turnflow.analysis.backtest.transcripts import Transcripts
from turnflow.hooks.names import TOOL_EVENTS
from turnflow.hooks.protocol import HookEvent, payload
from turnflow.lifecycle import events as e
from turnflow.lifecycle.evolve import evolve
from turnflow.lifecycle.ids import thread_id
from turnflow.lifecycle.machines import SessionPhase
from turnflow.lifecycle.state import State
from turnflow.lifecycle.stdin import hook_stdin
from turnflow.lifecycle.values import Call

# The hooks of a point run just before the first kind of event, and just after the second.
_HOOKS_BEFORE: Mapping[type[e.Event], HookEvent] = {
    e.StartAnnounced: "SessionStart",
    **dict.fromkeys((e.PromptAccepted, e.PromptRejected), "UserPromptSubmit"),
    **dict.fromkeys((e.ModelRequested, e.SummaryRequested), "PreModelRequest"),
    **dict.fromkeys((e.PolicyAsked, e.ToolDelegated), "PreToolUse"),
}
_HOOKS_AFTER: Mapping[type[e.Event], HookEvent] = {
    **dict.fromkeys(
        (e.ModelResponded, e.SummaryReceived, e.ModelFailed, e.RequestCancelled), "PostModelRequest"
    ),
    e.PolicyAnswered: "PermissionRequest",
    e.ToolReturned: "PostToolUse",
    e.CompactionStarted: "PreCompact",
    e.HistoryCompacted: "PostCompact",
    e.StopRequested: "Stop",
    e.TurnInterrupted: "Interrupt",
    e.CloseRequested: "SessionEnd",
}
_IN_SUBAGENT: Mapping[HookEvent, HookEvent] = {"SessionStart": "SubagentStart", "Stop": "SubagentStop"}
_UNFINISHED = "the hooks that ran there were cut short"


class LogRebuilder(Rebuilder):
    def __init__(self, source: Source, transcripts: Transcripts, events: Container[HookEvent]) -> None:
        super().__init__(source, transcripts, events)
        # A state of its own, since some points need it as it was before their record.
        self.state = State()
        self._latest: dict[str | None, dict[tuple[HookEvent, str | None], Point]] = {}
        self._runs: dict[int, Point] = {}
        self._proposals: dict[tuple[str | None, str], e.Record] = {}

    def take(self, record: e.Record) -> None:
        event = record.event
        latest = self._latest.setdefault(event.agent, {})
        call = event.call if isinstance(event, e.CallEvent | e.HookDue) else None
        is_bad_patch = isinstance(event, e.ToolRefused) and event.code == "bad_patch"
        if (kind := "PreToolUse" if is_bad_patch else _kind(_HOOKS_BEFORE, event)) and not latest.pop(
            (kind, call), None
        ):
            self._add(kind, record, call)
        elif isinstance(event, e.HookCompleted | e.HookCancelled):
            self._end_run(event)
        evolve(self.state, event)
        self.add_lines(record)
        if (kind := _kind(_HOOKS_AFTER, event)) and self._fires(event):
            latest[kind, call] = self._add(kind, record, call)
        elif isinstance(event, e.HookDue) and event.run not in self._runs:
            if (event.event, call) not in latest:
                latest[event.event, call] = self._add(event.event, record, call)
            point = self._runs[event.run] = latest[event.event, call]
            point.awaits += 1
        elif isinstance(event, e.ToolCalled):
            self._proposals[event.agent, event.call] = record
        elif isinstance(event, e.ToolEnded):
            del self._proposals[event.agent, event.call]
            for past in TOOL_EVENTS:
                latest.pop((past, call), None)
        elif isinstance(event, e.TurnStarted):
            latest.clear()

    def finish(self) -> None:
        for run in self._runs:
            self._cut_short(run)

    def _fires(self, event: e.Event) -> bool:
        match event:
            case e.PolicyAnswered(ruling="allowed"):
                return self.state.opening.settings.review == "strict"
            case e.PolicyAnswered(ruling="forbidden") | e.ToolReturned(is_error=True):
                return False
            case e.TurnInterrupted(agent=str()):
                return False
        return self.state.phase is SessionPhase.OPEN or isinstance(event, e.CloseRequested)

    def _add(self, kind: HookEvent, record: e.Record, call_id: str | None) -> Point:
        state, agent = self.state, self.state.agents[record.event.agent]
        call = None
        if call_id is not None:
            made = agent.turn.calls[call_id]
            call = Call(id=made.id, name=made.name, args=made.args)
            record = self._proposals[agent.id, call_id] if kind == "PreToolUse" else record
        point = self.add_point(kind, record, call=call)
        if kind in self.events:
            stdin = hook_stdin(state, e.HookDue(agent=agent.id, run=0, hook="", event=kind, call=call_id))
            paths = self.transcripts.facts(kind, thread_id(state, agent.id), thread_id(state, agent.parent))
            point.stdin = payload(kind, stdin | paths)
        return point

    def _end_run(self, event: e.HookCompleted | e.HookCancelled) -> None:
        if isinstance(event, e.HookCancelled):
            self._cut_short(event.run)
        else:
            run = self.state.runs[event.run]
            ended = Run(event.hook, event.verdict, run.finished, is_async=run.due.mode == "async")
            self._runs[event.run].runs.append(ended)
        self._runs.pop(event.run).awaits -= 1

    def _cut_short(self, run: int) -> None:
        if self.state.runs[run].due.mode == "async":
            self._runs[run].async_cut_short = True
        else:
            self._runs[run].lacks = _UNFINISHED


def _kind(table: Mapping[type[e.Event], HookEvent], event: e.Event) -> HookEvent | None:
    kind = table.get(type(event))
    return _IN_SUBAGENT.get(kind, kind) if kind and event.agent else kind

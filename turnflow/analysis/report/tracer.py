"""Turns records into marks. It sees each record just after `why` has, and takes causes and costs from it."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

from turnflow.analysis.report.budget import SizeLimiter
from turnflow.analysis.report.builder import Describe, Scope, TimelineBuilder, first_words
from turnflow.analysis.report.hooks import HookMarks
from turnflow.analysis.report.marks import Link, Status
from turnflow.analysis.why import Continuation, ExplainedTurn, Listener, Loop, calls
from turnflow.analysis.why.costs import PROMPT, UNPROMPTED, Costs
from turnflow.hooks.moments import Moment
from turnflow.lifecycle import events as e
from turnflow.lifecycle.events import Record
from turnflow.lifecycle.state import State
from turnflow.sources.assembler import Assembler, Trace
from turnflow.sources.traces import CallTrace

_KEPT_SUBAGENT_TURNS = 1000
_KEPT_CAUSES = 16
_ENDINGS: dict[str, Status] = {
    "completed": "ok",
    "blocked": "blocked",
    "interrupted": "cancelled",
    "failed": "failed",
    "unfinished": "unknown",
}


class Tracer(Listener):
    wants_records = True

    def __init__(self, limiter: SizeLimiter, state: State, describe: Describe, chosen: int | None) -> None:
        self.costs = Costs()
        """The costs of the whole session."""
        self._limiter = limiter
        self._chosen = chosen
        self._timeline = timeline = TimelineBuilder(limiter, describe)
        self._hooks = hooks = HookMarks(timeline, state)
        self._scopes: defaultdict[str | None, Scope] = defaultdict(Scope)
        self._turns: dict[str | None, ExplainedTurn] = {}
        self._subagent_turns = 0
        self._continuation: Continuation | None = None
        self._copying = False
        self._line_of: Callable[[int], int] = int
        handlers: dict[Any, Callable[[Scope, Record, Any, Any], None]] = {
            e.SessionOpened: self._open_session,
            (e.Gap, e.CrashNoticed, e.ArrivedLate, e.OutputSpilled, e.TurnReopened): self._notice,
            e.TurnStarted: self._start_turn,
            (e.InputSteered, e.PromptAccepted): self._take_input,
            e.PromptRejected: self._reject_input,
            e.TurnEnded: self._end_turn,
            e.ModelRequested: self._request,
            e.ModelResponded: self._take_step,
            (e.ModelFailed, e.RequestCancelled): self._lose_request,
            (e.CompactionStarted, e.SummaryReceived, e.HistoryCompacted): self._compact,
            e.ToolCalled: self._call,
            (e.ToolRewritten, e.ApprovalAnswered, e.ToolReturned): self._follow_call,
            e.ToolEnded: self._end_call,
            e.SubagentSpawned: self._spawn,
            e.MailDelivered: self._deliver,
            e.HookDue: hooks.begin,
            (e.HookExited, e.HookErrored): hooks.exit,
            (e.HookCompleted, e.HookCancelled): hooks.end,
            e.HookSkipped: hooks.skip,
            e.AsyncDrained: hooks.drain,
            e.StopBlocked: hooks.block_stop,
            e.ContextAdded: hooks.add_context,
        }
        self._handlers = e.by_type(handlers)

    def took(self, record: Record, trace: Trace | None, assembler: Assembler) -> None:
        event, self._line_of = record.event, assembler.line_of
        if type(event) is e.TurnStarted:
            self._copying = event.inherited
        if not self._copying and (handler := self._handlers.get(type(event))):
            handler(self._scopes[event.agent], record, event, trace)

    # What `why` tells

    def started(self, turn: ExplainedTurn) -> None:
        self._turns[turn.agent] = turn

    def continued(self, turn: ExplainedTurn, continuation: Continuation) -> None:
        self._continuation = continuation

    def ran_away(self, turn: ExplainedTurn, loop: Loop) -> None:
        # A goal may run away as its turn starts, which is never the first of its section.
        if section := self._limiter.section:
            section.runaways.add(loop.kind)
            section.spared |= self._chosen is None

    def ended(self, turn: ExplainedTurn) -> bool:
        self.costs.add(turn.costs)
        if turn.agent is None:
            return turn.number == self._chosen
        self._subagent_turns += 1
        return self._subagent_turns <= _KEPT_SUBAGENT_TURNS

    # Sessions and turns

    def _open_session(self, scope: Scope, record: Record, event: e.SessionOpened, trace: Any) -> None:
        self._timeline.describe(event)  # for the names of its hooks

    def _notice(self, scope: Scope, record: Record, event: e.Event, trace: Any) -> None:
        status: Status = "unknown" if isinstance(event, e.Gap) else "ok"
        mark = self._timeline.begin(record, "notice", type(event).__name__)
        self._timeline.end(mark, record, "failed" if isinstance(event, e.CrashNoticed) else status)
        self._timeline.tell(mark, record)

    def _start_turn(self, scope: Scope, record: Record, event: e.TurnStarted, trace: Any) -> None:
        turn = self._turns[event.agent]
        if event.agent is None:
            section = self._limiter.section
            if section is None or turn.started_by != "goal" or turn.chain is not section.last.chain:
                section = self._limiter.open_section(turn)
            section.last = turn
            section.spared |= turn.number == self._chosen
        spawner = scope.latest if scope.latest and scope.latest.kind == "subagent" else None
        mark = self._timeline.begin(record, "start", event.started_by, event.objective or "", spawner)
        mark.number = turn.number
        self._timeline.end(mark, record)
        self._scopes[event.agent] = Scope(start=mark, latest=mark, step=mark, runs=scope.runs)
        if event.objective:
            self._timeline.note(mark, "goal", event.objective)

    def _take_input(
        self, scope: Scope, record: Record, event: e.InputSteered | e.PromptAccepted, trace: Any
    ) -> None:
        line = self._line_of(getattr(event, "input", None) or record.seq)
        if self._timeline.has_cause("user_input", line):
            return
        if scope.start and isinstance(event, e.PromptAccepted):
            mark, scope.start = scope.start, None
            mark.subject = mark.subject or first_words(event.text)
        else:
            mark = self._timeline.end(self._timeline.begin(record, "input", subject=event.text), record)
            self._timeline.register_cause(mark, "user_input", line)
        self._timeline.note(mark, "prompt", event.text)

    def _reject_input(self, scope: Scope, record: Record, event: e.PromptRejected, trace: Any) -> None:
        scope.latest = self._hooks.behind(scope, record, Moment.PROMPT, event.hook, "blocked", event.reason)

    def _end_turn(self, scope: Scope, record: Record, event: e.TurnEnded, trace: Any) -> None:
        turn = self._turns.pop(event.agent, None)
        if turn is None:
            return
        for unfinished in filter(None, (scope.request, scope.compaction)):
            self._timeline.end(unfinished, record, "unknown" if turn.status == "unfinished" else "cancelled")
        scope.request = scope.compaction = None
        name, status, cause = str(turn.status), _ENDINGS[turn.status], scope.latest
        if isinstance(event, e.TurnCompleted) and event.reason in ("cap", "hook_stopped"):
            name, status = event.reason, "blocked"
            for hook in event.hooks or (None,):
                cause = self._hooks.behind(scope, record, Moment.BEFORE_STOP, hook, "blocked", event.text)
        elif isinstance(event, e.TurnInterrupted):
            cause = scope.runs.get(event.hook or "")
        elif status in ("failed", "unknown") and cause and cause.status != status:
            cause = None
        mark = scope.latest = self._timeline.begin(record, "ending", name, after=cause)
        self._timeline.tell(self._timeline.end(mark, record, status), record)
        if isinstance(event, e.TurnFailed):
            self._timeline.note(mark, "error", event.error)

    # The model

    def _request(self, scope: Scope, record: Record, event: e.ModelRequested, trace: Any) -> None:
        scope.request = self._timeline.begin(record, "step")

    def _take_step(self, scope: Scope, record: Record, event: e.ModelResponded, trace: Any) -> None:
        turn = self._turns.get(event.agent)
        if turn is None:
            return
        mark = self._timeline.end(scope.request or self._timeline.begin(record, "step"), record)
        mark.number, mark.usage, mark.subject = turn.model_steps, event.usage, first_words(event.text or "")
        continuation, self._continuation = self._continuation, None
        if continuation:
            links = [
                Link(
                    self._timeline.take_cause(cause.kind, cause.line), cause.line, cause.kind, cause.inferred
                )
                for cause in continuation.causes
            ]
            links.sort(key=lambda link: link.kind == "tool_result")
            mark.causes, mark.charged_to = tuple(links[:_KEPT_CAUSES]), continuation.charged_to
        else:
            mark.charged_to = UNPROMPTED.get(turn.started_by, PROMPT)
            mark.causes = (Link(scope.step.id if scope.step else None, turn.line, PROMPT),)
        scope.start, scope.request, scope.step, scope.latest = None, None, mark, mark
        if event.text:
            self._timeline.note(mark, "reply", event.text)
        if not event.done:
            self._timeline.register_cause(mark, "model_not_done", record.line)

    def _lose_request(
        self, scope: Scope, record: Record, event: e.ModelFailed | e.RequestCancelled, trace: Any
    ) -> None:
        mark = scope.compaction or scope.request or self._timeline.begin(record, "step")
        if mark is not scope.compaction:
            self._timeline.end(mark, record, "failed" if isinstance(event, e.ModelFailed) else "cancelled")
        self._timeline.tell(mark, record)
        scope.request, scope.latest = None, mark

    def _compact(self, scope: Scope, record: Record, event: e.TurnEvent, trace: Any) -> None:
        mark = scope.compaction = scope.latest = scope.compaction or self._timeline.begin(
            record, "compaction"
        )
        mark.charged_to = "compaction"
        if isinstance(event, e.CompactionStarted):
            mark.subject = event.trigger
        elif isinstance(event, e.SummaryReceived):
            mark.usage = event.usage
        elif isinstance(event, e.HistoryCompacted):
            self._timeline.note(self._timeline.end(mark, record), "summary", event.summary or None)
            self._timeline.register_cause(mark, "compaction", record.line)
            scope.compaction = None

    # Tools and subagents

    def _call(self, scope: Scope, record: Record, event: e.ToolCalled, call: CallTrace) -> None:
        subject = calls.label(event.name, event.args).removeprefix(event.name + ": ")
        caller = self._timeline.mark_of(call.outer) or scope.step
        mark = self._timeline.begin(
            record, "call", event.name, "" if subject == event.name else subject, caller
        )
        mark.mode = "sync" if event.parent is None else "inner"
        self._timeline.marks[call] = scope.last_call = mark
        if mark.name != event.name:
            self._timeline.note(mark, "tool", event.name)
        self._timeline.note(mark, "arguments", event.args)

    def _follow_call(self, scope: Scope, record: Record, event: e.CallEvent, call: CallTrace) -> None:
        mark = self._timeline.marks[call]
        if isinstance(event, e.ToolReturned):
            if event.is_error:
                mark.status = "failed"
            if event.exit_code is not None:
                self._timeline.note(mark, "exit code", str(event.exit_code))
            self._timeline.note(mark, "output" if event.executed else "scripted output", event.output)
            return
        if isinstance(event, e.ToolRewritten):
            mark.status = "changed"
            self._hooks.behind(scope, record, Moment.BEFORE_TOOL, event.hook, "changed", None, mark)
        self._timeline.tell(mark, record)

    def _end_call(self, scope: Scope, record: Record, event: e.ToolEnded, call: CallTrace) -> None:
        mark = self._timeline.marks[call]
        status: Status = "ok" if mark.status == "unknown" else mark.status
        match event:
            case e.ToolFinished(feedback=str(feedback)):
                status = "changed"
                self._hooks.behind(scope, record, Moment.AFTER_TOOL, None, "blocked", feedback, mark)
            case e.ToolBlocked():
                status = "blocked"
                self._hooks.behind(scope, record, Moment.BEFORE_TOOL, event.hook, status, event.reason, mark)
            case e.ToolDenied():
                status = "blocked"
                if event.by == "hook":
                    self._hooks.behind(scope, record, Moment.APPROVAL, event.hook, status, event.reason, mark)
            case e.ToolRefused():
                status = "failed"
            case e.ToolAborted():
                status = "unknown" if event.outcome_unknown else "cancelled"
        self._timeline.end(mark, record, status)
        if status != "ok":
            self._timeline.tell(mark, record)
        if mark.mode != "inner":
            self._timeline.register_cause(mark, "tool_result", record.line)

    def _spawn(self, scope: Scope, record: Record, event: e.SubagentSpawned, trace: Any) -> None:
        caller = scope.last_call if scope.last_call and scope.last_call.end is None else scope.step
        mark = self._timeline.begin(record, "subagent", event.agent_type, event.task, caller)
        self._timeline.note(self._timeline.end(mark, record), "subagent", event.child)
        self._timeline.note(mark, "task", event.task or None)
        self._scopes[event.child].latest = mark

    def _deliver(self, scope: Scope, record: Record, event: e.MailDelivered, trace: Any) -> None:
        sender = self._scopes.get(event.sender) if event.sender else None
        ending = sender.latest if sender else None
        mark = self._timeline.end(
            self._timeline.begin(record, "mail", subject=event.text, after=ending), record
        )
        self._timeline.note(mark, "from", event.sender)
        self._timeline.note(mark, "message", event.text)
        self._timeline.register_cause(mark, "subagent", self._line_of(event.input or record.seq))

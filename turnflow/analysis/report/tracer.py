"""Turns records into marks. It sees each record just after `why` has, and takes causes and costs from it."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

from turnflow.analysis.report.budget import SizeLimiter
from turnflow.analysis.report.builder import Describe, Scope, TimelineBuilder, first_words
from turnflow.analysis.report.calls import CallMarks
from turnflow.analysis.report.growth import ContextGrowth, ContextPoint
from turnflow.analysis.report.hooks import HookMarks
from turnflow.analysis.report.marks import Link, Mark, Status
from turnflow.analysis.why import Continuation, ExplainedTurn, Listener, Loop
from turnflow.analysis.why.accounts import CACHE_MISS
from turnflow.analysis.why.costs import PROMPT, UNPROMPTED, WHOLE_TURN
from turnflow.hooks.moments import Moment
from turnflow.lifecycle import events as e
from turnflow.lifecycle.events import Record
from turnflow.lifecycle.state import State
from turnflow.sources.assembler import Assembler, Trace
from turnflow.sources.traces import Step, StepCause

_KEPT_SUBAGENT_TURNS = 1000
_KEPT_CAUSES = 16
_CAUSES_WITHOUT_EVENTS = ("nudge", "goal")
_ENDINGS: dict[str, Status] = {
    "completed": "ok",
    "blocked": "blocked",
    "interrupted": "cancelled",
    "failed": "failed",
    "unfinished": "unknown",
    "cap": "blocked",
    "hook_stopped": "blocked",
    "max_steps": "blocked",
    "turn_limit": "blocked",
    "budget": "blocked",
    "no_answer": "failed",
}


class Tracer(Listener):
    wants_records = True

    def __init__(
        self,
        limiter: SizeLimiter,
        growth: ContextGrowth,
        state: State,
        describe: Describe,
        chosen: int | None,
    ) -> None:
        """The budget is to spare turn number `chosen`, or with None the runaways."""
        self._limiter = limiter
        self._growth = growth
        self._chosen = chosen
        self._timeline = timeline = TimelineBuilder(limiter, describe)
        self._hooks = hooks = HookMarks(timeline, state)
        self._calls = calls = CallMarks(timeline, hooks)
        self._scopes: defaultdict[str | None, Scope] = defaultdict(Scope)
        self._turns: dict[str | None, ExplainedTurn] = {}
        self._subagent_turns = 0
        self._continuation: Continuation | None = None
        self._copying = False
        handlers: dict[Any, Callable[[Scope, Record, Any, Any], None]] = {
            e.SessionOpened: self._open_session,
            (e.Gap, e.CrashNoticed, e.ArrivedLate, e.OutputSpilled, e.TurnReopened): self._notice,
            e.HostTextAdded: self._add_host_text,
            e.TurnStarted: self._start_turn,
            (e.InputSteered, e.PromptAccepted): self._take_input,
            e.PromptRejected: self._reject_input,
            e.TurnEnded: self._end_turn,
            e.ModelRequested: self._request,
            e.ModelResponded: self._take_step,
            (e.ModelFailed, e.RequestCancelled): self._lose_request,
            (e.CompactionStarted, e.SummaryReceived, e.HistoryCompacted): self._compact,
            e.ToolCalled: calls.begin,
            (e.ToolRewritten, e.ApprovalAnswered, e.ToolStarted, e.ToolReturned): calls.follow,
            e.ToolEnded: calls.end,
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
        event, self._timeline.assembler = record.event, assembler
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

    def _add_host_text(self, scope: Scope, record: Record, event: e.HostTextAdded, trace: Any) -> None:
        mark = self._timeline.begin(record, "notice", type(event).__name__, event.label)
        self._timeline.note(self._timeline.end(mark, record), "what", event.label, "fact")
        if event.characters is not None:
            self._timeline.note(mark, "characters", f"{event.characters:,}", "fact")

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
        mark.number, mark.turn = turn.number, turn
        self._timeline.end(mark, record)
        self._scopes[event.agent] = Scope(start=mark, latest=mark, step=mark, runs=scope.runs)
        if event.objective:
            self._timeline.note(mark, "goal", event.objective, "prose")

    def _take_input(
        self, scope: Scope, record: Record, event: e.InputSteered | e.PromptAccepted, trace: Any
    ) -> None:
        line = self._timeline.assembler.line_of(getattr(event, "input", None) or record.seq)
        if self._timeline.has_cause("user_input", line):
            return
        if scope.start and isinstance(event, e.PromptAccepted):
            mark, scope.start = scope.start, None
            mark.subject = mark.subject or first_words(event.text)
        else:
            mark = self._timeline.end(self._timeline.begin(record, "input", subject=event.text), record)
            self._timeline.register_cause(mark, "user_input", line)
        self._timeline.note(mark, "prompt", event.text, "prose")

    def _reject_input(self, scope: Scope, record: Record, event: e.PromptRejected, trace: Any) -> None:
        scope.latest = self._hooks.behind(scope, record, Moment.PROMPT, event.hook, "blocked", event.reason)

    def _end_turn(self, scope: Scope, record: Record, event: e.TurnEnded, trace: Any) -> None:
        turn = self._turns.pop(event.agent, None)
        if turn is None:
            return
        for unfinished in filter(None, (scope.request, scope.compaction)):
            self._timeline.end(unfinished, record, "unknown" if turn.status == "unfinished" else "cancelled")
        scope.request = scope.compaction = None
        name = turn.reason if turn.reason and turn.reason in _ENDINGS else turn.status
        status, cause = _ENDINGS[name], scope.latest
        if isinstance(event, e.TurnCompleted) and event.reason in ("cap", "hook_stopped"):
            for hook in event.hooks or (None,):
                cause = self._hooks.behind(
                    scope, record, self._hooks.stop_of(event), hook, status, event.text
                )
        elif isinstance(event, e.TurnInterrupted):
            cause = self._timeline.mark_of(scope.runs.get(event.hook or ""))
        elif turn.status in ("failed", "unfinished") and cause and cause.status != status:
            cause = None
        mark = scope.latest = self._timeline.begin(record, "ending", name, after=cause)
        self._timeline.end(mark, record, status).turn = turn
        if event.usage:
            mark.usage, mark.charged_to = event.usage, WHOLE_TURN
        if isinstance(event, e.TurnFailed):
            self._timeline.note(mark, "error", event.error)
        elif isinstance(event, e.TurnCompleted) and event.text:
            self._timeline.note(mark, "reason", event.text)

    # The model

    def _request(self, scope: Scope, record: Record, event: e.ModelRequested, trace: Any) -> None:
        scope.request = self._timeline.begin(record, "step")

    def _take_step(self, scope: Scope, record: Record, event: e.ModelResponded, step: Step) -> None:
        turn = self._turns.get(event.agent)
        if turn is None:
            return
        continuation, self._continuation = self._continuation, None
        if continuation:
            links = [self._link_to(scope, record, step, cause) for cause in continuation.causes]
            links.sort(key=lambda link: link.kind == "tool_result")
            charged_to = continuation.charged_to
        else:
            charged_to = UNPROMPTED.get(turn.started_by, PROMPT)
            links = [Link(scope.step.id if scope.step else None, turn.line, charged_to)]
        mark = self._timeline.end(scope.request or self._timeline.begin(record, "step"), record)
        mark.number, mark.usage, mark.subject = turn.model_steps, event.usage, first_words(event.text or "")
        mark.causes, mark.charged_to = tuple(links[:_KEPT_CAUSES]), charged_to
        scope.start, scope.request, scope.step, scope.latest, scope.effects = None, None, mark, mark, {}
        self._note_accounts(scope, mark, turn)
        own = event.parts[0].usage if event.parts else event.usage
        if event.agent is None and own and own.input:
            point = ContextPoint(mark.line, turn.number, mark.number, own.input, own.cached)
            point.miss_line = mark.line if mark.missed_tokens else None
            self._growth.add(point)
        if step.model:
            self._timeline.note(mark, "model", step.model, "fact")
        if event.text:
            self._timeline.note(mark, "reply", event.text, "prose")
        if not event.done:
            self._timeline.register_cause(mark, "model_not_done", record.line)

    def _link_to(self, scope: Scope, record: Record, step: Step, cause: StepCause) -> Link:
        timeline = self._timeline
        mark = timeline.take_cause(cause.kind, cause.line)
        if mark is None and cause.kind == "async_hook":
            # A hook's demand may wait in the queue like a message.
            mark = timeline.take_cause("subagent", cause.line)
        if mark is None and cause.kind == "tool_result":
            # The model may be asked again while a call still has no result.
            calls = (call for call in step.answered if call.record.line == cause.line)
            mark = next((timeline.marks[call].id for call in calls), None)
        if mark is None and cause.text and cause.kind in _CAUSES_WITHOUT_EVENTS and scope.request is None:
            place = Record(cause.line, cause.line, None, record.event)
            note = timeline.end(timeline.begin(place, "notice", cause.kind, cause.text, scope.step), place)
            timeline.note(note, "note", cause.text, "prose")
            mark = note.id
        return Link(mark, cause.line, cause.kind, cause.inferred)

    def _note_accounts(self, scope: Scope, mark: Mark, turn: ExplainedTurn) -> None:
        """The step is in each of its turn's accounts that has grown since the step before."""
        for account, cost in turn.costs.accounts.items():
            steps, tokens = scope.accounted.get(account, (0, 0))
            if cost.steps > steps:
                scope.accounted[account] = cost.steps, cost.tokens
                mark.accounts += (account,)
                if account.startswith(CACHE_MISS):
                    mark.missed_tokens = cost.tokens - tokens

    def _lose_request(
        self, scope: Scope, record: Record, event: e.ModelFailed | e.RequestCancelled, trace: Any
    ) -> None:
        mark = scope.compaction or scope.request or self._timeline.begin(record, "step")
        if mark is not scope.compaction:
            self._timeline.end(mark, record, "failed" if isinstance(event, e.ModelFailed) else "cancelled")
        self._timeline.tell(mark, record)
        if isinstance(event, e.ModelFailed):
            self._timeline.note(mark, "error", event.error)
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
            self._timeline.end(mark, record)
            if event.summary:
                self._timeline.note(mark, "summary", event.summary, "prose")
            if event.agent is None:
                self._growth.note_compaction(mark.line)
            self._timeline.register_cause(mark, "compaction", record.line)
            scope.compaction = None

    # Subagents and messages

    def _spawn(self, scope: Scope, record: Record, event: e.SubagentSpawned, trace: Any) -> None:
        self._scopes[event.child].latest = self._calls.spawn(scope, record, event)

    def _deliver(self, scope: Scope, record: Record, event: e.MailDelivered, trace: Any) -> None:
        timeline = self._timeline
        if scope.start and scope.start.name in UNPROMPTED and not scope.start.subject:
            mark = scope.start
            mark.subject = first_words(event.text)
        else:
            sender = self._scopes.get(event.sender) if event.sender else None
            mark = timeline.begin(record, "mail", subject=event.text, after=sender.latest if sender else None)
            timeline.register_cause(
                timeline.end(mark, record),
                "subagent",
                self._timeline.assembler.line_of(event.input or record.seq),
            )
        if event.sender:
            timeline.note(mark, "from", event.sender, "fact")
        timeline.note(mark, "message", event.text, "prose")

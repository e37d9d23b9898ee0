"""One thread's messages as turns, steps and their causes."""

from collections.abc import Callable

from attrs import Factory, define

from turnflow.hooks.event_rules import HookEvent
from turnflow.lifecycle import events as e
from turnflow.lifecycle.machines import AFTER_STEP
from turnflow.lifecycle.rules.dispatch import FoldedRuns
from turnflow.lifecycle.values import Block, Cause, StartedBy, Usage
from turnflow.sources.app_server import items
from turnflow.sources.app_server.calls import StreamCalls
from turnflow.sources.app_server.runs import StreamRuns, call_of
from turnflow.sources.app_server.steps import BETWEEN_STEPS, MODEL_ITEMS, HeldStep, UsageMeter
from turnflow.sources.app_server.thread_log import CheckedLog, StreamMessage
from turnflow.sources.app_server.verdicts import event_of, id_of
from turnflow.sources.rows import Row, mapping, string, text_of

USAGE = "thread/tokenUsage/updated"
_STDIN = "item/commandExecution/terminalInteraction"
NOTIFICATIONS = frozenset(
    {
        *("turn/started", "turn/completed", "item/started", "item/completed", "hook/started"),
        *("hook/completed", "thread/goal/updated", "thread/goal/cleared", USAGE, _STDIN),
    }
)
REQUESTS = frozenset(
    {
        *("turn/start", "turn/interrupt", "thread/queue/add", "thread/compact/start"),
        *("thread/shellCommand", "review/start"),
    }
)
"""Those of the client that a thread takes. They tell who started or ended a turn."""
_OUTLIVES_A_TURN: tuple[HookEvent] = ("PostModelRequest",)


@define
class _StreamTurn:
    started_by: StartedBy
    causes: list[Cause] = Factory(list)
    """The causes of the next step, besides those that `evolve` gathers."""
    unanswered: int | None = None
    """The seq of the last step, unless it gave an answer."""
    compacting: bool = False
    interrupt_requested_by: e.InterruptedBy | None = None
    completion: e.TurnCompleted = Factory(e.TurnCompleted)
    interruption: e.TurnInterrupted | None = None


class StreamThread:
    def __init__(self, log: CheckedLog, on_fault: Callable[[str, Exception], None]) -> None:
        self.log = log
        self._on_fault = on_fault
        self._calls, self._runs, self._meter = StreamCalls(log), StreamRuns(log), UsageMeter()
        self._turn: _StreamTurn | None = None
        self._step: HeldStep | None = None
        self._past_turns: set[str] = set()
        self._requested: StartedBy | None = None
        self._goal: str | None = None

    def take(self, message: StreamMessage) -> None:
        self._guarded(self._place, message)

    def lose_a_message(self, time: float) -> None:
        if self._turn:
            self.take(StreamMessage("gap", {}, time))

    def close(self, time: float) -> None:
        self._end_step(None)
        self.log.time = time
        self._end_turn(e.TurnAbandoned())
        self._runs.cancel()
        self.log.close()

    def _guarded(self, handle: Callable[[StreamMessage], None], message: StreamMessage) -> None:
        self.log.time = message.time
        try:
            handle(message)
        except Exception as error:  # a message in a shape that we do not know costs only itself
            self._on_fault(message.method, error)
            self.log.emit(e.Gap(code="damaged_line"))

    # Steps

    def _place(self, message: StreamMessage) -> None:
        """Hold the message with its step, or tell it now."""
        method, params, _ = message
        item, run = params.get("item"), params.get("run")
        kind = item["type"] if item else event_of(run) if run else method
        call = item["id"] if item and items.is_call(item) else call_of(event_of(run), run) if run else None
        is_new_call = method == _STDIN or (call is not None and self._calls.is_new(call))
        if method.endswith("/started") and (is_new_call or kind in MODEL_ITEMS or kind in BETWEEN_STEPS):
            self._join_turn(kind, params)
        if self._step and self._step.in_doubt:
            failed = method == "turn/completed" and params["turn"]["status"] == "failed"
            self._end_step(None if failed else Usage())
        if method == USAGE:
            self._take_usage(params["tokenUsage"])
            return
        if kind in BETWEEN_STEPS or (kind in MODEL_ITEMS and self._step_looks_whole()):
            self._end_step(None)
        opens = is_new_call or kind in MODEL_ITEMS or (kind, method) == ("PostModelRequest", "hook/started")
        if self._step is None and opens and self._turn and not self._turn.compacting:
            self._step = HeldStep()
        if (step := self._step) is None:
            self._tell(message)
            return
        step.has_calls |= is_new_call
        if item and call and is_new_call:
            step.items.append(item)
        if item and method == "item/completed":
            step.has_results |= is_new_call
            if kind == "agentMessage":
                step.text, step.is_answer = string(item["text"]), item.get("phase") != "commentary"
        step.messages.append(message)

    def _step_looks_whole(self) -> bool:
        """For a provider that reports no usage: a model that speaks after a result has been asked again."""
        return self._step is not None and self._step.has_results and not self._meter.has_reported

    def _take_usage(self, report: Row) -> None:
        usage = self._meter.new_usage(report)
        if usage is None or self._turn is None:
            return
        if not self._turn.compacting:
            step = self._step = self._step or HeldStep()
            step.in_doubt = not (usage.input or step.has_calls or step.text is not None)
            if not step.in_doubt:
                self._end_step(usage)
        elif usage.input:
            self.log.emit(e.SummaryReceived(usage=usage))

    def _end_step(self, usage: Usage | None) -> None:
        step, self._step = self._step, None
        if step is None or self._turn is None:
            return
        end = self.log.time
        # A response that was cut off before it had said or called anything is no step.
        if usage or step.has_calls or step.is_answer:
            self.log.time = step.messages[0].time if step.messages else end
            self._respond(self._turn, step, usage)
        for message in step.messages:
            self._guarded(self._tell, message)
        self.log.time = end
        self._calls.end_step()

    def _respond(self, turn: _StreamTurn, step: HeldStep, usage: Usage | None) -> None:
        log = self.log
        self._calls.settle()
        if log.turn.steps:
            causes = sorted([*log.turn.causes, *turn.causes], key=lambda cause: cause.seq)
            if not causes and turn.unanswered:
                # Some calls, such as a script that calls nothing, leave no trace but this.
                causes = [Cause(kind="tool_result", seq=turn.unanswered, inferred=True)]
            log.emit(e.TurnContinued(causes=tuple(causes or [Cause(kind="unknown", seq=log.next_seq)])))
        log.emit(e.ModelResponded(text=step.text, usage=usage))
        turn.causes, turn.unanswered = [], None if step.is_answer else log.state.seq
        turn.completion = e.TurnCompleted()
        self._calls.begin_step(step.items)

    # Messages

    def _tell(self, message: StreamMessage) -> None:
        method, params, _ = message
        match method:
            case "turn/started":
                self._start_turn(params["turn"]["id"])
            case "turn/completed" if self._turn:
                self._end_turn(self._ending(self._turn, params["turn"]))
            case "hook/started" | "hook/completed" if event := event_of(params["run"]):
                self._take_run(event, params["run"], completed=method == "hook/completed")
            case "item/started" | "item/completed" if self._turn:
                self._take_item(self._turn, params["item"], completed=method == "item/completed")
            case "thread/goal/updated" | "thread/goal/cleared":
                goal = mapping(params.get("goal"))
                self._goal = string(goal.get("objective")) if goal.get("status") == "active" else None
            case "turn/start" | "thread/queue/add":
                self._requested = "user"
            case "thread/compact/start" | "thread/shellCommand" | "review/start" if not self._turn:
                self._requested = "command"
            case "turn/interrupt" if self._turn:
                self._turn.interrupt_requested_by = "cap" if params["is_cap"] else "user"
            case "gap":
                self.log.emit(e.Gap(code="damaged_line"))
            case "approval/asked" if self._turn:
                self._calls.ask(**params)
            case "approval/answered" if self._turn:
                self._calls.answer(**params)
            case _ if self._turn and method == _STDIN:
                self._calls.type_into(params)

    def _take_item(self, turn: _StreamTurn, item: Row, *, completed: bool) -> None:
        log, kind = self.log, item["type"]
        if kind in BETWEEN_STEPS:
            self._calls.settle()
        if kind == "contextCompaction":
            turn.compacting = not completed
        if not completed:
            if items.is_call(item):
                self._calls.open(item["id"])
        elif items.is_call(item):
            self._calls.complete(item)
            for child in items.children_of(item):
                log.emit(e.SubagentSpawned(child=child, task=string(item.get("prompt"))))
        elif kind == "userMessage":
            log.emit(e.PromptAccepted(text=text_of(item["content"])))
            turn.causes.append(Cause(kind="user_input", seq=log.state.seq))
            self._requested = None
        elif kind == "hookPrompt":
            blocks = (Block(hook=part["hookRunId"], reason=part["text"]) for part in item["fragments"])
            log.emit(e.StopBlocked(blocks=tuple(blocks)))
        elif kind == "contextCompaction":
            log.emit(e.HistoryCompacted())
            if turn.started_by == "command" and not log.turn.steps:
                turn.completion = e.TurnCompleted(reason="compacted")

    # Hooks

    def _take_run(self, event: HookEvent, run: Row, *, completed: bool) -> None:
        call = call_of(event, run)
        call = call and self._calls.open(call, id_of(event, run))
        if not completed:
            self._before_hooks(event)
            self._runs.start(event, run, call)
        elif (outcome := self._runs.complete(event, run, call)) and self._turn:
            for result in outcome.results:
                if (text := result.verdict.context) is not None:
                    self.log.emit(e.ContextAdded(hook=result.hook, call=call, text=text))
            if call:
                self._calls.after_hooks(event, call, outcome)
            elif event not in ("PreModelRequest", "PostModelRequest"):
                self._after_turn_hooks(self._turn, event, outcome)

    def _before_hooks(self, event: HookEvent) -> None:
        if event == "SessionEnd":
            self._end_turn(e.TurnAbandoned())
            self._runs.cancel(sparing=(event,))
        elif event == "Interrupt":
            self._runs.cancel(sparing=(event, *_OUTLIVES_A_TURN))
            self._calls.abort(outcome_unknown=False)
        elif event in BETWEEN_STEPS:
            self._calls.settle()

    def _after_turn_hooks(self, turn: _StreamTurn, event: HookEvent, outcome: FoldedRuns) -> None:
        if not outcome.deciders:
            return
        first = outcome.deciders[0]
        hooks, text = (first.hook,), first.verdict.reason or first.verdict.stop_reason
        if event == "UserPromptSubmit":
            if self.log.turn.phase in AFTER_STEP:
                self.log.emit(e.InputTaken())
            self.log.emit(e.PromptRejected(hook=first.hook, reason=text))
            turn.completion = e.TurnCompleted(reason="prompt_rejected", hooks=hooks, text=text)
        elif event in ("SessionStart", "SubagentStart"):
            turn.completion = e.TurnCompleted(reason="start_stopped", hooks=hooks, text=text)
        elif event in ("PreCompact", "PostCompact"):
            turn.interruption = e.TurnInterrupted(by="compaction_hook", hook=first.hook)
        elif event != "Interrupt" and outcome.effect == "stop":
            turn.completion = e.TurnCompleted(reason="hook_stopped", hooks=hooks, text=text)

    # Turns

    def _join_turn(self, kind: str | None, params: Row) -> None:
        """A client that resumes a busy thread misses the start of its turn."""
        turn_id = params.get("turnId")
        if self._turn is None and turn_id and turn_id not in self._past_turns and kind != "SessionEnd":
            self._start_turn(turn_id)
            self.log.emit(e.Gap(code="missing_start"))

    def _start_turn(self, turn_id: str) -> None:
        self._end_turn(e.TurnAbandoned())
        self._runs.cancel()
        unasked: StartedBy = "parent" if self.log.opening.parent else "goal" if self._goal else "user"
        started_by, self._requested = self._requested or unasked, None
        objective = self._goal if started_by == "goal" else None
        self.log.emit(e.TurnStarted(turn_id=turn_id, started_by=started_by, objective=objective))
        self._turn = _StreamTurn(started_by)
        self._past_turns.add(turn_id)

    def _ending(self, turn: _StreamTurn, report: Row) -> e.TurnEnded:
        if report["status"] == "completed":
            return turn.completion
        if report["status"] == "failed":
            return e.TurnFailed(error=string(mapping(report.get("error")).get("message")) or None)
        if report["status"] != "interrupted":
            return e.TurnAbandoned()
        if self._calls.cancelled_approval and self.log.turn.steps:
            return e.TurnInterrupted(by="approval")
        by = turn.interrupt_requested_by or ("parent" if self.log.opening.parent else "user")
        return turn.interruption or e.TurnInterrupted(by=by)

    def _end_turn(self, ending: e.TurnEnded) -> None:
        if self._turn is None:
            return
        self._runs.cancel(sparing=_OUTLIVES_A_TURN)
        if isinstance(ending, e.TurnCompleted):
            self._calls.settle()
        self._calls.abort(outcome_unknown=not isinstance(ending, e.TurnInterrupted))
        self.log.emit(ending)
        self._turn = None

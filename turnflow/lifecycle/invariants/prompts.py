"""Invariants of input: prompts, steers, mail and the context of async hooks."""

from collections import defaultdict

from turnflow.hooks.moments import Moment
from turnflow.lifecycle import events as e
from turnflow.lifecycle.events import Record
from turnflow.lifecycle.invariants.base import Evidence, Invariant, on

_Consumption = e.PromptAccepted | e.PromptRejected | e.ContextAdded | e.MailDelivered | e.InputDropped


class RejectedPromptStaysOut(Invariant):
    """A prompt that a UserPromptSubmit hook blocked, or on Codex stopped, never reaches the model."""

    name = "rejected-prompt-stays-out"
    needs = Evidence.HOOK_RUNS

    def __init__(self) -> None:
        self._objections: dict[str | None, Record] = {}
        """Each agent's hook that objected to the prompt which it is taking in."""

    @on(e.PromptRejected, e.TurnStarted, e.TurnEnded)
    def _forget(self, event: e.Event, record: Record) -> None:
        self._objections.pop(event.agent, None)

    @on(e.HookCompleted)
    def _hook(self, event: e.HookCompleted, record: Record) -> None:
        objections = ("blocked", "stopped") if self.scene.opening.host == "codex" else ("blocked",)
        is_heard = self.scene.moment_of(event) is Moment.PROMPT and self.scene.is_awaited(event.run)
        if is_heard and event.verdict.status in objections:
            self._objections[event.agent] = record

    @on(e.PromptAccepted)
    def _accept(self, event: e.PromptAccepted, record: Record) -> None:
        if objection := self._objections.pop(event.agent, None):
            self.fail("a prompt was accepted although a hook rejected it", record, objection)


class InputConsumedOnce(Invariant):
    """Each queued input is accepted, rejected or dropped exactly once, and no turn completes over one.

    Mail that can wait does so for the next turn. On Claude Code, so may any input that comes during a turn.
    """

    name = "input-consumed-once"
    needs = Evidence.HOOK_RUNS

    def __init__(self) -> None:
        self._queued: defaultdict[str | None, dict[int, Record]] = defaultdict(dict)
        self._last: dict[str | None, tuple[int, Record]] = {}

    @on(e.SessionOpened)
    def _forget(self, event: e.SessionOpened, record: Record) -> None:
        self._queued.clear()

    @on(e.PromptSubmitted, e.InputSteered, e.MailQueued)
    def _queue(self, event: e.Event, record: Record) -> None:
        self._queued[event.agent][record.seq] = record

    @on(e.AsyncDrained)
    def _queue_context(self, event: e.AsyncDrained, record: Record) -> None:
        if event.queued_context is not None:
            self._queue(event, record)

    @on(e.SubagentSpawned)
    def _queue_task(self, event: e.SubagentSpawned, record: Record) -> None:
        if self.scene.evidence is Evidence.INPUTS:
            self._queued[event.child][record.seq] = record

    @on(e.PromptAccepted, e.PromptRejected, e.ContextAdded, e.MailDelivered, e.InputDropped)
    def _consume(self, event: _Consumption, record: Record) -> None:
        if event.input is None:
            return
        if self._queued[event.agent].pop(event.input, None) is None:
            last, at = self._last.get(event.agent, (None, record))
            if last == event.input:
                self.fail(f"input {event.input} was consumed twice", record, at)
            else:
                self.fail(f"input {event.input} was consumed, but it is not queued", record)
        self._last[event.agent] = event.input, record

    @on(e.TurnEnded)
    def _end(self, event: e.TurnEnded, record: Record) -> None:
        self._last.pop(event.agent, None)
        start = self.scene.turns.get(event.agent)
        # A command, such as a manual compaction, leaves the queue to the next turn.
        if (
            isinstance(event, e.TurnCompleted)
            and start
            and getattr(start.event, "started_by", None) == "command"
        ):
            return
        queued = self._queued[event.agent]
        left = [seq for seq, each in queued.items() if not getattr(each.event, "can_wait", False)]
        if self.scene.opening.host == "claude" and start:
            takes_input = getattr(start.event, "started_by", None) not in ("command", "deferred_call")
            left = [seq for seq in left if takes_input and seq < start.seq]
        unconsumed = [queued.pop(seq) for seq in left]
        if not queued:
            del self._queued[event.agent]
        if unconsumed and self.scene.evidence is Evidence.INPUTS:
            self.fail("the turn ended with input that it neither took in nor dropped", record, *unconsumed)

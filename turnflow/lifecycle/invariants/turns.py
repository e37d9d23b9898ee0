"""Invariants of a turn and its model steps."""

from collections import Counter

from turnflow.hooks.moments import Moment
from turnflow.lifecycle import events as e
from turnflow.lifecycle.events import Record
from turnflow.lifecycle.invariants.base import Evidence, Invariant, on


class TurnEndsOnce(Invariant):
    """A turn ends at most once, and before the next turn starts or the session closes."""

    name = "turn-ends-once"

    def __init__(self) -> None:
        self._last_end: Record | None = None

    @on(e.TurnStarted)
    def _start(self, event: e.TurnStarted, record: Record) -> None:
        if start := self.scene.turns.get(event.agent):
            self.fail("a turn started before the last one had ended", record, start)

    @on(e.TurnEnded)
    def _end(self, event: e.TurnEnded, record: Record) -> None:
        if event.agent not in self.scene.turns:
            last = self._last_end
            earlier = [last] if last and last.event.agent == event.agent else []
            self.fail(f"{type(event).__name__} ends a turn that is not running", record, *earlier)
        self._last_end = record

    @on(e.SessionClosed)
    def _close(self, event: e.SessionClosed, record: Record) -> None:
        if starts := self.scene.turns.values():
            self.fail("the session closed in the middle of a turn", record, *starts)


class EndedTurnStaysEnded(Invariant):
    """Nothing asks the model, calls a tool or continues outside a turn."""

    name = "ended-turn-stays-ended"

    @on(e.TurnContinued, e.TurnReopened, e.ModelRequested, e.SummaryRequested, e.ToolCalled, e.ToolStarted)
    @on(e.StopBlocked, e.PromptAccepted)
    def _work(self, event: e.Event, record: Record) -> None:
        if event.agent not in self.scene.turns:
            self.fail(f"{type(event).__name__} came while no turn was running", record)


class StepHasCause(Invariant):
    """Every model step after a turn's first follows a continuation that gives its causes."""

    name = "step-has-cause"

    def __init__(self) -> None:
        self._unexplained: dict[str | None, Record] = {}
        """Each agent's last step, until a continuation follows it."""

    @on(e.TurnStarted, e.TurnEnded)
    def _forget(self, event: e.Event, record: Record) -> None:
        self._unexplained.pop(event.agent, None)

    @on(e.TurnContinued)
    def _continue(self, event: e.TurnContinued, record: Record) -> None:
        self._unexplained.pop(event.agent, None)
        if not event.causes:
            self.fail("the turn continued without a cause", record)
        # Other programs leave no mark of some causes.
        elif event.causes[0].kind == "unknown" and self.scene.evidence is Evidence.INPUTS:
            self.fail("the turn continued for an unknown cause", record)

    @on(e.ModelResponded)
    def _step(self, event: e.ModelResponded, record: Record) -> None:
        if last := self._unexplained.get(event.agent):
            self.fail("the model took another step, and no TurnContinued says why", record, last)
        self._unexplained[event.agent] = record


class StopHookActive(Invariant):
    """`stop_hook_active` is true from a Stop hook's block until the turn ends or starts over."""

    name = "stop-hook-active"
    needs = Evidence.HOOK_RUNS

    def __init__(self) -> None:
        self._blocks: dict[str | None, Record] = {}

    @on(e.TurnStarted, e.TurnReopened, e.TurnEnded)
    def _reset(self, event: e.Event, record: Record) -> None:
        self._blocks.pop(event.agent, None)

    @on(e.StopBlocked)
    def _block(self, event: e.StopBlocked, record: Record) -> None:
        self._blocks[event.agent] = record

    @on(e.StopRequested)
    def _stop(self, event: e.StopRequested, record: Record) -> None:
        block = self._blocks.get(event.agent)
        if block and not event.stop_hook_active:
            self.fail("stop_hook_active is false after a Stop hook's block", record, block)
        elif event.stop_hook_active and not block:
            self.fail("stop_hook_active is true, but no Stop hook has blocked", record)


class StopCapHolds(Invariant):
    """Stop hooks continue a turn as often as our cap and the host's allow, and are overruled no sooner.

    The host's cap counts the continuations since the last reply that made a call.
    """

    name = "stop-cap-holds"
    needs = Evidence.INPUTS

    def __init__(self) -> None:
        self._in_turn: Counter[str | None] = Counter()
        self._in_a_row: Counter[str | None] = Counter()

    def _caps_and_counts(self, agent: str | None) -> list[tuple[int, int]]:
        settings = self.scene.opening.settings
        caps = (settings.max_stop_continuations, settings.host_stop_cap)
        counts = (self._in_turn[agent], self._in_a_row[agent])
        return [(cap, count) for cap, count in zip(caps, counts, strict=True) if cap is not None]

    @on(e.ModelResponded)
    def _step(self, event: e.ModelResponded, record: Record) -> None:
        if event.calls:
            del self._in_a_row[event.agent]

    @on(e.StopBlocked)
    def _block(self, event: e.StopBlocked, record: Record) -> None:
        if reached := [cap for cap, count in self._caps_and_counts(event.agent) if cap == count]:
            self.fail(f"Stop hooks continued the turn past the cap of {reached[0]}", record)
        self._in_turn[event.agent] += 1
        self._in_a_row[event.agent] += 1

    @on(e.TurnEnded)
    def _end(self, event: e.TurnEnded, record: Record) -> None:
        is_capped = isinstance(event, e.TurnCompleted) and event.reason == "cap"
        if is_capped and all(count < cap for cap, count in self._caps_and_counts(event.agent)):
            self.fail(f"the cap ended the turn after only {self._in_turn[event.agent]} continuations", record)
        del self._in_turn[event.agent], self._in_a_row[event.agent]


class HaltEndsTheTurn(Invariant):
    """After a hook's `continue: false` the model is not asked again in that turn.

    A call loses its guard's stop if it is denied or its subagent is interrupted. Input that comes during a
    turn is only put off.
    """

    name = "halt-ends-the-turn"
    needs = Evidence.HOOK_RUNS
    hosts = ("claude",)

    def __init__(self) -> None:
        self._halts: dict[str | None, dict[str | None, Record]] = {}
        """By agent, and then by the call if a guard said it."""
        self._guarded: dict[int, str | None] = {}
        self._summarized: set[str | None] = set()
        self._awaited: dict[str | None, e.SubagentSpawned] = {}
        """By subagent, if its call waits for it."""

    @on(e.HookStarted)
    def _start(self, event: e.HookStarted, record: Record) -> None:
        if self.scene.moment_of(event) is Moment.BEFORE_TOOL:
            self._guarded[event.run] = event.call

    @on(e.HookCompleted, e.HookCancelled)
    def _hook(self, event: e.HookCompleted | e.HookCancelled, record: Record) -> None:
        call = self._guarded.pop(event.run, None)
        stops = isinstance(event, e.HookCompleted) and event.verdict.status == "stopped"
        if stops and self.scene.is_awaited(event.run) and event.agent not in self._summarized:
            self._halts.setdefault(event.agent, {})[call] = record

    @on(e.ToolDenied, e.PromptRejected)
    def _lose(self, event: e.ToolDenied | e.PromptRejected, record: Record) -> None:
        self._halts.get(event.agent, {}).pop(getattr(event, "call", None), None)

    @on(e.SubagentSpawned)
    def _spawn(self, event: e.SubagentSpawned, record: Record) -> None:
        if event.call and not event.in_background:
            self._awaited[event.child] = event

    @on(e.TurnEnded)
    def _end_subagent(self, event: e.TurnEnded, record: Record) -> None:
        spawn = self._awaited.pop(event.agent, None)
        if spawn and isinstance(event, e.TurnInterrupted):
            self._halts.get(spawn.agent, {}).pop(spawn.call, None)

    @on(e.SummaryReceived)
    def _summarize(self, event: e.SummaryReceived, record: Record) -> None:
        """The hooks that see a summariser stop have no say."""
        self._summarized.add(event.agent)

    @on(e.TurnEnded, e.HistoryCompacted, e.CompactionSkipped)
    def _forget(self, event: e.Event, record: Record) -> None:
        self._summarized.discard(event.agent)
        self._halts.pop(event.agent, None)

    @on(e.ModelRequested, e.SummaryRequested)
    def _ask(self, event: e.Event, record: Record) -> None:
        if halts := self._halts.pop(event.agent, None):
            self.fail("the model was asked again although a hook had ended the turn", record, *halts.values())

"""Invariants of hook runs."""

from typing import get_args

from turnflow.hooks.moments import NOTIFICATIONS, Moment
from turnflow.lifecycle import events as e
from turnflow.lifecycle.events import Record
from turnflow.lifecycle.invariants.base import Evidence, Invariant, on


class HookRunEndsOnce(Invariant):
    """Each started hook run ends exactly once, by the time the session closes."""

    name = "hook-run-ends-once"
    needs = Evidence.HOOK_RUNS

    def __init__(self) -> None:
        self._doubtful: set[int] = set()
        """Runs whose end a gap may hide."""

    @on(e.HookDue)
    def _begin(self, event: e.HookDue, record: Record) -> None:
        begun = self.scene.runs.get(event.run)
        if begun and (type(begun.event), type(event)) != (e.HookQueued, e.HookStarted):
            self.fail(f"a run of {event.hook} began twice", record, begun)

    @on(e.HookCompleted, e.HookCancelled)
    def _end(self, event: e.HookCompleted | e.HookCancelled, record: Record) -> None:
        if event.run not in self.scene.runs:
            self.fail(f"run {event.run} of {event.hook} ended, but it is not running", record)

    @on(e.Gap)
    def _doubt(self, event: e.Gap, record: Record) -> None:
        self._doubtful = set(self.scene.runs)

    @on(e.SessionClosed)
    def _close(self, event: e.SessionClosed, record: Record) -> None:
        for run, begun in self.scene.runs.items():
            if run not in self._doubtful and (due := self.scene.due(run)):
                self.fail(f"the session closed, and a run of {due.hook} never ended", record, begun)


class UnawaitedResultChangesNothing(Invariant):
    """An async, late, Interrupt or SessionEnd result never blocks, rewrites, allows or revives anything."""

    name = "unawaited-result-changes-nothing"
    needs = Evidence.HOOK_RUNS

    def __init__(self) -> None:
        self._unawaited: dict[str, Record] = {}
        """By hook, the start of a run that no turn waits for."""
        self._late: Record | None = None

    @on(e.SessionOpened)
    def _forget(self, event: e.SessionOpened, record: Record) -> None:
        self._unawaited.clear()

    @on(e.HookDue)
    def _begin(self, event: e.HookDue, record: Record) -> None:
        if event.mode == "async" or self.scene.moment_of(event) in NOTIFICATIONS:
            self._unawaited[event.hook] = record

    @on(e.ToolBlocked, e.ToolDenied, e.ToolRewritten, e.PromptRejected, e.TurnInterrupted)
    def _by_one_hook(self, event: e.ToolBlocked | e.TurnInterrupted, record: Record) -> None:
        self._credit(event.hook, record)

    @on(e.StopBlocked)
    def _by_stop_hooks(self, event: e.StopBlocked, record: Record) -> None:
        if self._unawaited:
            for block in event.blocks:
                self._credit(block.hook, record)

    @on(e.TurnCompleted)
    def _by_ending_hooks(self, event: e.TurnCompleted, record: Record) -> None:
        for hook in event.hooks:
            self._credit(hook, record)

    def _credit(self, hook: str | None, record: Record) -> None:
        if hook in self._unawaited:
            effect = type(record.event).__name__
            self.fail(
                f"{hook} brought about {effect}, but nothing waits for it", record, self._unawaited[hook]
            )

    @on(e.ArrivedLate)
    def _arrive_late(self, event: e.ArrivedLate, record: Record) -> None:
        self._late = record

    @on(*get_args(e.Input))
    def _take_input(self, event: e.Event, record: Record) -> None:
        is_the_models_call = isinstance(event, e.ToolCalled) and event.parent is None
        if not is_the_models_call:
            self._late = None

    # Whatever an input can lead to begins with one of these.
    @on(e.HookDue, e.HookCompleted, e.HookCancelled, e.TurnStarted, e.TurnContinued, e.TurnEnded)
    @on(e.StopRequested, e.RequestCancelled, e.HistoryCompacted, e.ToolCalled, e.ToolStarted, e.ToolEnded)
    def _follow(self, event: e.Event, record: Record) -> None:
        if (late := self._late) and self.scene.evidence is Evidence.INPUTS:
            self._late = None
            self.fail(f"a late input led to {type(event).__name__}", record, late)


class SubagentFiresNoSessionHook(Invariant):
    """A subagent fires neither Interrupt nor SessionEnd."""

    name = "subagent-fires-no-session-hook"
    needs = Evidence.HOOK_RUNS

    @on(e.HookDue)
    def _begin(self, event: e.HookDue, record: Record) -> None:
        if self.scene.moment_of(event) in (Moment.INTERRUPT, Moment.SESSION_END) and (
            event.agent or self.scene.opening.parent
        ):
            self.fail(f"a subagent fired {event.event}", record)


class SessionEndComesLast(Invariant):
    """SessionEnd starts after every turn and hook has ended, and nothing starts until the next opening."""

    name = "session-end-comes-last"
    needs = Evidence.HOOK_RUNS

    def __init__(self) -> None:
        self._end: Record | None = None

    @on(e.SessionOpened)
    def _open(self, event: e.SessionOpened, record: Record) -> None:
        self._end = None

    @on(e.SessionClosed)
    def _close(self, event: e.SessionClosed, record: Record) -> None:
        self._end = self._end or record

    @on(e.HookDue)
    def _begin_run(self, event: e.HookDue, record: Record) -> None:
        end = self._end
        if self.scene.moment_of(event) is Moment.SESSION_END and end is None:
            self._end = record
            if unfinished := [*self.scene.turns.values(), *self.scene.runs.values()]:
                self.fail(
                    f"{event.event} started while a turn or another hook was running", record, *unfinished
                )
        elif end and (
            self.scene.moment_of(event) is not Moment.SESSION_END or type(end.event) is e.SessionClosed
        ):
            self.fail(f"a {event.event} hook started after the session's end", record, end)

    @on(e.TurnStarted)
    def _start_turn(self, event: e.TurnStarted, record: Record) -> None:
        if self._end:
            self.fail("a turn started after the session's end", record, self._end)


class WithheldHookNeverRuns(Invariant):
    """An untrusted, modified or disabled handler never runs."""

    name = "withheld-hook-never-runs"
    needs = Evidence.HOOK_RUNS

    def __init__(self) -> None:
        self._withheld: dict[str, tuple[str, Record]] = {}
        self._modified: dict[str, Record] = {}

    @on(e.SessionOpened)
    def _open(self, event: e.SessionOpened, record: Record) -> None:
        self._withheld = {hook.id: (hook.reason, record) for hook in event.withheld}
        self._modified = {hook.id: record for hook in event.handlers if hook.modified}

    @on(e.HookDue)
    def _begin(self, event: e.HookDue, record: Record) -> None:
        if event.hook in self._withheld:
            reason, opening = self._withheld[event.hook]
            self.fail(f"{event.hook} ran although it is {reason}", record, opening)

    @on(e.HookExited)
    def _exit(self, event: e.HookExited, record: Record) -> None:
        # A modified plugin hook has a run, which fails without a process.
        if self._modified and (due := self.scene.due(event.run)) and due.hook in self._modified:
            self.fail(f"{due.hook} ran although it is modified", record, self._modified[due.hook])

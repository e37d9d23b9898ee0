"""Takes a stream through a set of invariants."""

from collections.abc import Callable, Iterable, Mapping
from copy import deepcopy
from typing import Any

from turnflow.errors import InputError
from turnflow.hooks.event_rules import HookEvent
from turnflow.hooks.moments import Moment
from turnflow.lifecycle import events as e
from turnflow.lifecycle.events import Record
from turnflow.lifecycle.invariants.base import Evidence, Invariant, Scene, Violation, Watcher, on

MAX_VIOLATIONS = 100

AnyInvariant = type[Invariant] | Invariant
_Method = Callable[[Any, Record], None]


class Checker(Watcher):
    """Give it the records of one stream, in order."""

    def __init__(self, invariants: Iterable[AnyInvariant], moments: Mapping[HookEvent, Moment]) -> None:
        self.scene = Scene(moments)
        self.invariants = [self._set_up(invariant) for invariant in invariants]
        self._watchers: dict[type[e.Event], tuple[_Method, ...]] = {}
        self._is_log = False
        self._found: list[tuple[Violation, Record]] = []
        self._after_gap: dict[str | None, bool] = {}
        """The agents that are passed over, and whether the gap may hide the start of their next turn."""

    @property
    def violations(self) -> list[Violation]:
        """The first hundred. A gap later in a turn withdraws those of that turn."""
        return [violation for violation, _ in self._found]

    @property
    def applied(self) -> list[str]:
        """The names of the invariants for which the stream holds evidence."""
        return [invariant.name for invariant in self._applicable()]

    def take(self, records: Iterable[Record]) -> None:
        known = self._watchers
        for record in records:
            event = record.event
            try:
                watchers = known[type(event)]
            except KeyError:
                watchers = known[type(event)] = self._watchers_of(type(event))
            for watch in watchers:
                watch(event, record)

    def _set_up(self, given: AnyInvariant) -> Invariant:
        invariant = given() if isinstance(given, type) else deepcopy(given)
        if not (isinstance(invariant, Invariant) and invariant.watches):
            raise InputError(f"{given!r} is no Invariant with a method marked by @on, so it checks nothing")
        invariant.scene, invariant.report = self.scene, self._report
        return invariant

    def _applicable(self) -> list[Invariant]:
        evidence, host = self.scene.evidence, self.scene.opening.host
        return [each for each in self.invariants if each.needs <= evidence and host in each.hosts]

    def _watchers_of(self, kind: type[e.Event]) -> tuple[_Method, ...]:
        if not issubclass(kind, e.Event):
            raise InputError(f"invariants apply to turnflow's events, and {kind.__name__} is none")
        # The scene moves last, so that each invariant sees it as it was before the event.
        return tuple(
            getattr(owner, name)
            for owner in (*self._applicable(), self)
            for name, kinds in owner.watches.items()
            if issubclass(kind, kinds)
        )

    def _report(self, violation: Violation, record: Record) -> None:
        if record.event.agent not in self._after_gap and len(self._found) < MAX_VIOLATIONS:
            self._found.append((violation, record))

    def _weigh(self, evidence: Evidence) -> None:
        if evidence is not self.scene.evidence:
            self.scene.evidence = evidence
            self._watchers.clear()

    @on(e.LogStarted)
    def _start_log(self, event: e.LogStarted, record: Record) -> None:
        self._weigh(Evidence.HOOK_RUNS if event.origin == "recording" else Evidence.INPUTS)
        self._is_log = True

    @on(e.SessionOpened)
    def _open_session(self, event: e.SessionOpened, record: Record) -> None:
        if event.host != self.scene.opening.host:
            self._watchers.clear()
        self.scene.opening = event
        if event.program != "turnflow" and not self._is_log:
            self._weigh(Evidence.TURNS)

    @on(e.SessionClosed)
    def _close_session(self, event: e.SessionClosed, record: Record) -> None:
        self.scene.turns.clear()
        self.scene.runs.clear()

    @on(e.TurnStarted)
    def _start_turn(self, event: e.TurnStarted, record: Record) -> None:
        self.scene.turns[event.agent] = record
        if self._after_gap.pop(event.agent, False) and record.inferred:
            self._after_gap[event.agent] = False

    @on(e.TurnEnded)
    def _end_turn(self, event: e.TurnEnded, record: Record) -> None:
        self.scene.turns.pop(event.agent, None)

    @on(e.HookDue)
    def _begin_run(self, event: e.HookDue, record: Record) -> None:
        self.scene.runs[event.run] = record

    @on(e.HookCompleted, e.HookCancelled)
    def _end_run(self, event: e.RunEvent, record: Record) -> None:
        self.scene.runs.pop(event.run, None)
        self.scene.let_go.discard(event.run)

    @on(e.HookReleased, e.HookBackgrounded)
    def _let_go(self, event: e.RunEvent, record: Record) -> None:
        self.scene.let_go.add(event.run)

    @on(e.Gap)
    def _pass_over(self, event: e.Gap, record: Record) -> None:
        if event.code == "out_of_order":
            return  # Only lost bytes excuse a turn.
        start = self.scene.turns.get(event.agent)
        self._after_gap[event.agent] = start is None
        if start:
            self._found = [
                (violation, at)
                for violation, at in self._found
                if at.event.agent != event.agent or at.seq <= start.seq
            ]

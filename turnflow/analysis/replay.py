"""Goes through a session file event by event, and checks all that the file allows."""

import os
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, Protocol

from turnflow.analysis.invariants import OwnChecker
from turnflow.analysis.model_view import ModelView
from turnflow.analysis.verify import TurnVerdicts, TurnVerifier
from turnflow.errors import IllegalMoveError, InputError, LogDamagedError
from turnflow.hosts import MOMENT_OF, new_state
from turnflow.lifecycle import events as e
from turnflow.lifecycle.evolve import evolve
from turnflow.lifecycle.history import Histories
from turnflow.lifecycle.invariants import INVARIANTS, Checker, Violation
from turnflow.lifecycle.invariants.checker import AnyInvariant
from turnflow.lifecycle.machines import SessionPhase
from turnflow.log.replay import DivergenceError, decide_again
from turnflow.sources import SessionFile, open_session
from turnflow.sources.assembler import Assembler, Trace
from turnflow.sources.index import SessionIndex
from turnflow.sources.kinds import KINDS

_NOTED = {e.TurnStarted, e.LogStarted, e.SessionOpened}
_FOLDED = (
    "state",
    "trace",
    "rules",
    "events",
    "turns",
    "verdicts",
    "opening",
    "_checker",
    "_assembler",
    "_verifier",
)
"""All of a replay that depends on the records so far, unless it keeps the history."""


class Seeker(Protocol):
    """Lets a replay jump over records, with the index in the cache. The verdict still covers them."""

    memory: Any
    """It is saved with each mark, and restored by a jump."""

    def label(self) -> Any:
        """For a new mark."""

    def can_pass(self, label: Any, events: int) -> bool:
        """Whether it can do without the records up to that mark, now that so many have come."""


class Replay:
    """Iterate it to step through the file: after each record, `state` is as that event left it."""

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        until: int | None = None,
        detail: bool = True,
        history: bool = True,
        invariants: Sequence[AnyInvariant] = (),
        seeker: Seeker | None = None,
    ) -> None:
        """A verdict alone needs no `detail`. Without `history`, memory does not grow with the file."""
        self.path = Path(path)
        self._name = path
        self.until = until
        self.state = new_state()
        self.seen = ModelView()
        """What each agent's model sees, as far as the file holds it."""
        self.trace: Trace | None = None
        """The turn, step, call or hook run that the last record is about."""
        self.holds_subagents = False
        self.program: e.Program = "turnflow"
        self.kind = KINDS[self.program]
        self.decided = False
        """Whether the file holds raw inputs, so that they were decided again."""
        self.is_redacted = False
        self.rules: int | None = None
        self.events = 0
        self.turns = 0
        self.verdicts = TurnVerdicts()
        """How many turns the rules explain, and what is wrong with the others."""
        self.opening = e.SessionOpened(session_id="")
        self.failure: LogDamagedError | DivergenceError | None = None
        self.problems: list[tuple[int, str]] = []
        """Lines and what is odd about them, where that leaves the rest readable."""
        self.problem_count = 0
        self.unknown_types: Counter[str] = Counter()
        self._detail, self._keeps_history = detail or bool(invariants), detail and history
        self._read_whole = False
        self._checker = Checker(INVARIANTS, MOMENT_OF)
        self.own = OwnChecker(invariants)
        """The user's invariants, which must see every record."""
        self._assembler = Assembler()
        self._verifier: TurnVerifier | None = None
        self._seeker = None if self._keeps_history or until or invariants else seeker

    @property
    def ok(self) -> bool:
        return self.failure is None and not self.violations

    @property
    def histories(self) -> Histories:
        return self.seen.histories

    @property
    def invariants(self) -> list[str]:
        """The names of those for which the file holds evidence."""
        return [*self._checker.applied, *self.own.applied]

    @property
    def violations(self) -> list[Violation]:
        """The invariants that one of our logs breaks, and those of the user's that any file does."""
        return [*(self._checker.violations if self.kind.is_log else []), *self.own.violations]

    @property
    def notes(self) -> list[Violation]:
        """Those that another program's file breaks. It has its own rules, so they are only oddities."""
        return [] if self.kind.is_log else self._checker.violations

    @property
    def unfinished(self) -> bool:
        """A log of ours that has no closing event."""
        closed = self.state.phase is SessionPhase.CLOSED
        return self.kind.is_log and self._read_whole and not closed

    def __iter__(self) -> Iterator[e.Record]:
        if self.events:
            raise InputError(f"{self.path}: this replay has run already")
        try:
            with open_session(self._name, detail=self._detail, hook_runs=True) as session:
                self.path, self.program, self.kind = session.path, session.program, session.kind
                try:
                    yield from self.own.watching(self._follow(session))
                finally:
                    self.problems = list(session.problems)
                    self.problem_count = session.problem_count
                    self.unknown_types = session.unknown_types
        except (LogDamagedError, DivergenceError) as failure:
            self.failure = failure
        if self.kind.is_log:
            self._count_logged_turns()

    def _count_logged_turns(self) -> None:
        """A log is decided again as a whole, so a turn's verdict follows from how far that got."""
        verdicts, is_open = self.verdicts, None in self.state.busy
        if not self.decided:
            verdicts.reasons.update(["not_decided"] * self.turns)
            return
        verdicts.verified = self.turns - is_open
        if is_open and isinstance(self.failure, DivergenceError):
            verdicts.diverged = 1
        elif is_open and (self.failure or self.until):
            verdicts.reasons["lost_lines" if self.failure else "until"] = 1
        elif is_open:
            verdicts.verified, verdicts.unfinished = self.turns, 1

    def _follow(self, session: SessionFile) -> Iterator[e.Record]:
        self.decided, self.is_redacted = session.holds_inputs, session.is_redacted
        is_our_own = session.log is not None and session.origin != "recording"
        self.holds_subagents = is_our_own or session.kind.holds_subagents
        self.seen = ModelView(has_raw_replies=is_our_own)
        if not self.decided:
            # The file's own state would pass the event at which to stop.
            is_shared = session.log is None and self.until is None
            self.state = session.state if is_shared else new_state(session.state.machines)
        if session.log is None:
            self._verifier = TurnVerifier(self.kind, self._assembler, self.verdicts)
        until, seq = self.until, 0
        with SessionIndex[Any, Any](session, self._seeker and "replay", density=2) as index:
            for records in self._parts(session):
                verifier = self._verifier
                assemble = self._assembler.take if self._detail or verifier else None
                for record in records:
                    event, seq = record.event, record.seq
                    if until is not None and seq > until:
                        if verifier:
                            verifier.stop("until")
                        return
                    self.events += 1
                    if type(event) in _NOTED:
                        self._note(event)
                    if assemble:
                        self.trace = assemble(record)
                        if verifier:
                            verifier.take(record, self.trace)
                        if self._keeps_history:
                            self.seen.take(record, self.trace)
                    yield record
                    if seq == until and session.log:
                        return
                if self._seeker:
                    self._seek(self._seeker, index)
        if self._verifier:
            self._verifier.stop("no_end")
        self._read_whole = until is None
        if until is not None and seq < until:
            raise InputError(f"{self.path}: there is no event {until}; the last is {seq}")

    def _note(self, event: e.Event) -> None:
        if isinstance(event, e.LogStarted):
            self.rules = event.rules
        elif isinstance(event, e.SessionOpened):
            self.opening = event
        elif event.agent is None:
            self.turns += 1

    def _seek(self, seeker: Seeker, index: SessionIndex[Any, Any]) -> None:
        index.mark(({name: getattr(self, name) for name in _FOLDED}, seeker.memory), seeker.label)
        if found := index.jump(partial(seeker.can_pass, events=self.events)):
            folded, seeker.memory = found
            vars(self).update(folded)

    def _parts(self, session: SessionFile) -> Iterator[Iterator[e.Record]]:
        if session.log:
            parts = map(self._checked, session.batch_parts())
            return (self._follow_log(batches, parts) for batches in parts)
        if self.state is session.state:
            return map(self._each_checked, session.parts())
        return (self._observe(self._checked([record] for record in part)) for part in session.parts())

    def _checked(self, batches: Iterable[list[e.Record]]) -> Iterator[list[e.Record]]:
        """Invariants judge what the file holds, so they see it before the rules can object."""
        until, take = self.until, self._checker.take
        for batch in batches:
            take(batch if until is None else [record for record in batch if record.seq <= until])
            yield batch

    def _each_checked(self, records: Iterable[e.Record]) -> Iterator[e.Record]:
        take = self._checker.take
        for record in records:
            take((record,))
            yield record

    def _follow_log(
        self, batches: Iterator[list[e.Record]], rest: Iterable[Iterator[list[e.Record]]]
    ) -> Iterator[e.Record]:
        try:
            yield from decide_again(batches, self.state) if self.decided else self._observe(batches)
        except (DivergenceError, LogDamagedError):
            # The invariants read on: they may name the harm that this first fault led to.
            with suppress(LogDamagedError):
                deque(chain(batches, chain.from_iterable(rest)), maxlen=0)
            raise

    def _observe(self, batches: Iterable[list[e.Record]]) -> Iterator[e.Record]:
        for record in chain.from_iterable(batches):
            if self.until is None or record.seq <= self.until:
                try:
                    evolve(self.state, record.event)
                except IllegalMoveError as error:
                    raise LogDamagedError(self.path, record.line, str(error)) from None
            yield record


def replay(
    path: str | os.PathLike[str], *, until: int | None = None, invariants: Sequence[AnyInvariant] = ()
) -> Replay:
    """Go through the whole file, or up to the event `until`. The verdict is in `ok`."""
    result = Replay(path, until=until, detail=until is not None, invariants=invariants)
    for _ in result:
        pass
    return result

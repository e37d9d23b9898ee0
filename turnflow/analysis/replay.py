"""Goes through a session file event by event, and checks all that the file allows."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

from turnflow.errors import IllegalMoveError, InputError, LogDamagedError
from turnflow.lifecycle import events as e
from turnflow.lifecycle.evolve import evolve
from turnflow.lifecycle.history import History
from turnflow.lifecycle.machines import OBSERVED, SessionPhase
from turnflow.lifecycle.state import State
from turnflow.log.replay import DivergenceError, decide_again
from turnflow.sources import SessionFile, open_session


class Replay:
    """Iterate it to step through the file: after each record, `state` is as that event left it."""

    def __init__(
        self, path: str | os.PathLike[str], *, until: int | None = None, detail: bool = True
    ) -> None:
        """`detail` keeps tool output and each agent's history, which a verdict alone does not need."""
        self.path = Path(path)
        self.until = until
        self.state = State()
        self.histories: defaultdict[str | None, History] = defaultdict(History)
        """What each agent's model sees. Only a log that is decided again has them."""
        self.program = "turnflow"
        self.decided = False
        """Whether the file holds raw inputs, so that they were decided again."""
        self.rules: int | None = None
        self.events = 0
        self.turns = 0
        self.failure: LogDamagedError | DivergenceError | None = None
        self.problems: list[tuple[int, str]] = []
        """Lines and what is odd about them, where that leaves the rest readable."""
        self.problem_count = 0
        self.unknown_types: Counter[str] = Counter()
        self._detail = detail

    @property
    def ok(self) -> bool:
        return self.failure is None

    @property
    def unfinished(self) -> bool:
        """A log of ours that has no closing event."""
        closed = self.state.phase is SessionPhase.CLOSED
        return self.program == "turnflow" and self.ok and self.until is None and not closed

    def __iter__(self) -> Iterator[e.Record]:
        if self.events:
            raise InputError(f"{self.path}: this replay has run already")
        try:
            with open_session(self.path, detail=self._detail) as session:
                self.program = session.program
                try:
                    yield from self._follow(session)
                finally:
                    self.problems = [(problem.line, problem.message) for problem in session.problems]
                    self.problem_count = session.problem_count
                    self.unknown_types = session.unknown_types
        except (LogDamagedError, DivergenceError) as failure:
            self.failure = failure

    def _follow(self, session: SessionFile) -> Iterator[e.Record]:
        self.decided = session.log is not None and session.origin != "recording"
        if session.log is not None and self.decided:
            records = decide_again(session.log.batches(), self.state)
        else:
            records = self._observe(session)
        keeps_history, until, seq = self.decided and self._detail, self.until, 0
        for record in records:
            event, seq = record.event, record.seq
            if until is not None and seq > until:
                return
            self.events += 1
            if type(event) is e.TurnStarted and event.agent is None:
                self.turns += 1
            elif type(event) is e.LogStarted:
                self.rules = event.rules
            if keeps_history:
                self.histories[event.agent].apply(event)
            yield record
            if seq == until and session.log:
                return
        if until is not None and seq < until:
            raise InputError(f"{self.path}: there is no event {until}; the last is {seq}")

    def _observe(self, session: SessionFile) -> Iterator[e.Record]:
        self.state = State(machines=OBSERVED)
        for record in session:
            if self.until is None or record.seq <= self.until:
                try:
                    evolve(self.state, record.event)
                except IllegalMoveError as error:
                    raise LogDamagedError(self.path, record.line, str(error)) from None
            yield record


def replay(path: str | os.PathLike[str], *, until: int | None = None) -> Replay:
    """Go through the whole file, or up to the event `until`. See `ok` and `failure` for the verdict."""
    result = Replay(path, until=until, detail=until is not None)
    for _ in result:
        pass
    return result

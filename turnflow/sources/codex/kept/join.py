"""Joins a thread's hook runs to the records of its rollout, as those stream by."""

from collections.abc import Iterator

from turnflow.hooks.moments import Moment
from turnflow.hosts import MOMENT_OF
from turnflow.lifecycle import events as e
from turnflow.lifecycle.events import Record
from turnflow.sources.codex.kept.files import KeptRun, RunFiles
from turnflow.sources.codex.kept.firings import KeptFiring
from turnflow.sources.codex.kept.turn import Placed, TurnFirings, seconds_of
from turnflow.sources.codex.kept.wording import gist
from turnflow.sources.emitter import LOOK_AHEAD

_REMEMBERED_CONTEXTS = 20_000


class RunJoiner:
    """It is part of a reading's progress, and so holds only the runs of the turn at hand."""

    def __init__(self, thread: str, *, is_following: bool) -> None:
        self._thread = thread
        self._look_ahead = 0 if is_following else LOOK_AHEAD
        self._is_in_thread = False
        self._held: list[Record] = []
        """A turn's first records. Its end tells whether the clocks agree, and why a run was killed."""
        self._turn: TurnFirings | None = None
        self._turn_id = ""
        self._session_runs = 0
        """How many of the runs that name no turn have been dealt with."""
        self._roster: e.HooksListed | None = None
        self._contexts: dict[str, str] = {}
        self._commands: dict[int, str] = {}
        self._number = 0
        self._last: Record | None = None

    def join(self, files: RunFiles, records: list[Record], *, is_last: bool) -> list[Record]:
        joined = [each for record in records for each in self._take(files, record)]
        if is_last and self._is_in_thread and self._last:
            joined += self._session_ends(files, self._last, None)
        return joined

    def _take(self, files: RunFiles, record: Record) -> Iterator[Record]:
        event, self._last = record.event, record
        if isinstance(event, e.SessionOpened | e.SessionClosed):
            self._is_in_thread = isinstance(event, e.SessionOpened) and event.session_id == self._thread
            self._roster = None
        is_own_start = isinstance(event, e.TurnStarted) and self._is_in_thread and not event.inherited
        if is_own_start:
            yield from self._session_ends(files, record, seconds_of(record))
        if self._turn:
            yield from self._within_turn(files, self._turn, record)
        elif self._held or is_own_start:
            self._held.append(record)
            if isinstance(event, e.TurnEnded) or len(self._held) > self._look_ahead:
                yield from self._begin_turn(files)
        else:
            yield record

    def _begin_turn(self, files: RunFiles) -> Iterator[Record]:
        (start, *rest), last, self._held = self._held, self._held[-1], []
        assert isinstance(start.event, e.TurnStarted)
        self._turn_id = start.event.turn_id
        runs = files.by_turn.get(self._turn_id, [])
        turn = self._turn = TurnFirings(
            start, last if isinstance(last.event, e.TurnEnded) else None, runs, self._commands
        )
        yield start
        if runs:
            yield from self._listing(runs[0], start)
        for record in rest:
            yield from self._within_turn(files, turn, record)

    def _within_turn(self, files: RunFiles, turn: TurnFirings, record: Record) -> Iterator[Record]:
        runs = files.by_turn.get(self._turn_id, [])
        new, turn.taken = [*self._session_starts(files, record), *runs[turn.taken :]], len(runs)
        for run in turn.add(new):
            if run.verdict and run.verdict.context is not None:
                self._note_context(gist(run.verdict.context), run.hook.id)
        if isinstance(record.event, e.TurnEnded):
            self._turn = None
        for placed in turn.take(record, self._contexts):
            yield from self._records_of(placed, record)

    def _note_context(self, text: str, hook: str) -> None:
        """An async hook's context may enter the history in a later turn."""
        self._contexts.pop(text, None)
        self._contexts[text] = hook
        if len(self._contexts) > _REMEMBERED_CONTEXTS:
            del self._contexts[next(iter(self._contexts))]

    def _records_of(self, placed: Placed, anchor: Record) -> Iterator[Record]:
        if isinstance(placed, Record):
            yield placed
            return
        firing, call = placed
        yield from self._listing(firing.first, anchor)
        first, self._number = self._number - 1, self._number - len(firing.runs)
        yield from firing.records(anchor, first, call)

    def _listing(self, run: KeptRun, anchor: Record) -> Iterator[Record]:
        if run.roster is not self._roster and run.roster != self._roster:
            yield Record(anchor.seq, anchor.line, anchor.time, run.roster)
        self._roster = run.roster

    # The hooks of the session's start and end are not told the turn.

    def _session_starts(self, files: RunFiles, record: Record) -> Iterator[KeptRun]:
        runs = files.by_turn.get("", ())
        while self._session_runs < len(runs) and not _is_at_end(run := runs[self._session_runs]):
            if run.about.get("source") in ("resume", "compact") and run.start > (seconds_of(record) or 0):
                return
            self._session_runs += 1
            yield run

    def _session_ends(self, files: RunFiles, anchor: Record, until: float | None) -> Iterator[Record]:
        runs, firing = files.by_turn.get("", ()), None
        while self._session_runs < len(runs) and _is_at_end(run := runs[self._session_runs]):
            if until is not None and run.start > until:
                break
            self._session_runs += 1
            if not (firing and firing.admit(run, turn_went_on=True)):
                yield from self._records_of((firing, None), anchor) if firing else ()
                firing = KeptFiring.of(run, turn_went_on=True)
        yield from self._records_of((firing, None), anchor) if firing else ()


def _is_at_end(run: KeptRun) -> bool:
    return MOMENT_OF[run.event] is Moment.SESSION_END

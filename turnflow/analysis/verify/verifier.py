"""Gives each turn of another program's file its verdict, as the file is read."""

from turnflow.analysis.verify.comparison import difference_in
from turnflow.analysis.verify.excuses import excuse_for, obstacle_in
from turnflow.analysis.verify.feeder import Ruled, TurnFeeder
from turnflow.analysis.verify.verdicts import TurnDifference, TurnVerdict, TurnVerdicts, Unchecked
from turnflow.lifecycle import events as e
from turnflow.sources.assembler import Assembler, Trace
from turnflow.sources.kinds import SourceKind
from turnflow.sources.recorded import RecordedTurn, Stretch, StretchCollector, raw_answers_in


class TurnVerifier:
    def __init__(self, kind: SourceKind, assembler: Assembler, verdicts: TurnVerdicts) -> None:
        assert kind.host is not None
        self._kind = kind
        self._verdicts = verdicts
        self._collector = StretchCollector(kind, assembler)
        self._feeder = TurnFeeder(kind.host)
        self._difference: TurnDifference | None = None
        self._reason: Unchecked | None = None
        self._has_runs = self._lacks_runs = False

    def take(self, record: e.Record, trace: Trace | None) -> None:
        """Give it each record, with what the assembler made of it."""
        if (stretch := self._collector.take(record, trace)) and (turn := self._collector.turn):
            if not (self._difference or self._reason):
                self._check(turn, stretch)
            if turn.ending:
                self._conclude(turn)

    def stop(self, reason: Unchecked) -> None:
        """No more records will come, and a turn may be open."""
        if self._collector.finish() and (turn := self._collector.turn):
            self._reason = None if self._difference else self._reason or reason
            self._conclude(turn)

    def _check(self, turn: RecordedTurn, stretch: Stretch) -> None:
        self._reason = obstacle_in(turn, stretch)
        if self._reason is None:
            ruled = self._play(turn, stretch)
            self._has_runs |= bool(raw_answers_in(stretch))
            self._lacks_runs |= bool(ruled.lacks_runs) or "run" in turn.lacks or not stretch.roster
            if difference := difference_in(turn, stretch, ruled):
                self._reason = excuse_for(difference, turn, stretch, ruled, self._kind)
                self._difference = None if self._reason else difference

    def _play(self, turn: RecordedTurn, stretch: Stretch) -> Ruled:
        feeder, ending = self._feeder, turn.ending
        if stretch.reply is None:
            feeder.start(turn, stretch)
            if turn.start.started_by == "command":
                feeder.ruled.heard.update(map(id, stretch.arrivals))
        else:
            assert feeder.ruled.request is not None
            cap = ending.cap if isinstance(ending, e.TurnCompleted) else None
            if cap is not None and feeder.state.main.turn.stops_in_a_row <= cap:
                feeder.set_stop_cap(cap)
            feeder.reply(stretch, feeder.ruled.request)
        if ending and feeder.ruled.ending is None:
            feeder.end(ending)
        return feeder.ruled

    def _conclude(self, turn: RecordedTurn) -> None:
        self._verdicts.add(
            TurnVerdict(
                turn=turn.number,
                line=turn.line,
                inherited=turn.start.inherited,
                is_unfinished=isinstance(turn.ending, e.TurnAbandoned),
                difference=self._difference,
                reason=self._reason,
                kept_runs="none" if not self._has_runs else "some" if self._lacks_runs else "all",
            )
        )
        state = self._feeder.state
        if self._difference or self._reason or state.busy or state.opening.settings.host_stop_cap is not None:
            self._feeder.abandon()
        self._difference = self._reason = None
        self._has_runs = self._lacks_runs = False

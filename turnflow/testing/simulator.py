"""A session of the pure core alone. Nothing runs: the caller says how each piece of work ends."""

from collections import deque

from turnflow.hosts import new_state
from turnflow.lifecycle import events as e
from turnflow.lifecycle.state import State
from turnflow.lifecycle.step import RULES_VERSION, Batch, step
from turnflow.lifecycle.work import RunHook, Work, pending
from turnflow.log.line import FORMAT_VERSION

_TIME = "2000-01-01T00:00:00.000Z"


class Simulator:
    def __init__(self, state: State | None = None) -> None:
        self.state = state or new_state()
        self.records: list[e.Record] = []
        self.batches: list[Batch] = []
        self.pending: tuple[Work, ...] = ()
        self.past: deque[Work] = deque(maxlen=8)
        """The latest work that was answered or cancelled. An answer to it now comes late."""
        self.feed(e.LogStarted(format=FORMAT_VERSION, rules=RULES_VERSION, origin="agent"))

    def feed(self, input: e.Input) -> Batch:
        """Raises IllegalMoveError if the input cannot come now."""
        first = self.state.seq + 1
        batch = step(self.state, input)
        self.batches.append(batch)
        for seq, event in enumerate(batch.events, first):
            self.records.append(e.Record(seq, seq, _TIME, event, None if seq == first else first))
        before, self.pending = self.pending, pending(self.state)
        still_open = {work.id for work in self.pending}
        self.past += [work for work in (*before, *batch.start) if work.id not in still_open]
        return batch

    def mode_of(self, work: Work) -> str:
        """How pending work is waited for now. A hook may have left the mode in which it started."""
        return self.state.runs[work.run].mode if isinstance(work, RunHook) else "sync"

"""A session of the pure core alone. Nothing runs: the caller says how each piece of work ends."""

from collections import deque
from collections.abc import Sequence

from turnflow.hosts import new_state
from turnflow.lifecycle import events as e
from turnflow.lifecycle.machines import SessionPhase
from turnflow.lifecycle.state import State
from turnflow.lifecycle.step import RULES_VERSION, Batch, step
from turnflow.lifecycle.work import RunHook, Work, pending
from turnflow.log.line import FORMAT_VERSION

LOG_START = e.LogStarted(format=FORMAT_VERSION, rules=RULES_VERSION, origin="agent")
_TIME = "2000-01-01T00:00:00.000Z"


class Simulator:
    def __init__(self, state: State | None = None) -> None:
        self.state = state or new_state()
        self.records: list[e.Record] = []
        self.batches: list[Batch] = []
        self.pending: tuple[Work, ...] = ()
        self.past: deque[Work] = deque(maxlen=8)
        """The latest work that was answered or cancelled. An answer to it now comes late."""
        self.feed(LOG_START)

    def feed(self, input: e.Input) -> Batch:
        """Raises IllegalMoveError if the input cannot come now."""
        first = self.state.seq + 1
        batch = step(self.state, input)
        self.batches.append(batch)
        self.records += records_of(batch, first)
        before, self.pending = self.pending, pending(self.state)
        self.past += ended_work(before, batch, self.pending)
        return batch


def records_of(batch: Batch, first: int) -> list[e.Record]:
    records, seq = [], first
    for event in batch.events:
        records.append(e.Record(seq, seq, _TIME, event, None if seq is first else first))
        seq += 1
    return records


def ended_work(before: Sequence[Work], batch: Batch, after: Sequence[Work]) -> list[Work]:
    still_open = {work.id for work in after}
    return [work for work in (*before, *batch.start) if work.id not in still_open]


def mode_of(state: State, work: Work) -> str:
    """How pending work is waited for now. A hook may have left the mode in which it started."""
    return state.runs[work.run].mode if isinstance(work, RunHook) else "sync"


def why_stuck(state: State, works: Sequence[Work]) -> str | None:
    """Why the session cannot go on as it should, given its pending work."""
    working = {work.agent for work in works if mode_of(state, work) == "sync"}
    # A subagent began after the agent that waits for it.
    for agent in reversed(state.busy.values()):
        if any(call.child and call.child in working for call in agent.turn.calls.values()):
            working.add(agent.id)
        elif agent.id not in working:
            return f"a turn is in the phase {agent.turn.phase}, and waits for nothing that could end it"
    # A host may run the hooks of a session's start before any turn.
    if any(agent not in state.busy and (agent or not state.main.start_sources) for agent in working):
        return "a turn has ended, and its work is still awaited"
    if state.phase is SessionPhase.CLOSING and not works:
        return "the session is closing, and waits for nothing that could close it"
    takes_input = state.host.loop.keeps_queued_input and state.phase is SessionPhase.OPEN
    if takes_input and None not in working and any(not item.can_wait for item in state.main.inbox):
        return "input waits, and no turn comes for it"
    return None

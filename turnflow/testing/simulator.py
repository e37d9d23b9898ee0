"""A session of the pure core alone. Nothing runs: the caller says how each piece of work ends."""

from collections import deque
from collections.abc import Hashable
from typing import Any

from turnflow.lifecycle import events as e
from turnflow.lifecycle.decide import RULES_VERSION, advance
from turnflow.lifecycle.state import State
from turnflow.lifecycle.stdin import hook_stdin
from turnflow.log.line import FORMAT_VERSION
from turnflow.runtime.effects import work_key

Work = e.HookStarted | e.ModelRequested | e.SummaryRequested | e.PolicyAsked | e.ApprovalAsked | e.ToolStarted

_ANSWERS = (
    *(e.HookExited, e.HookErrored, e.HookCancelled),
    *(e.ModelResponded, e.SummaryReceived, e.ModelFailed, e.RequestCancelled),
    *(e.PolicyAnswered, e.ApprovalAnswered, e.ToolReturned, e.ToolAborted),
)
_TIME = "2000-01-01T00:00:00.000Z"


class Simulator:
    def __init__(self) -> None:
        self.state = State()
        self.records: list[e.Record] = []
        self.stdins: dict[int, dict[str, Any]] = {}
        """What each hook run would have read, by its `run`."""
        self.past: deque[Work] = deque(maxlen=8)
        """The latest work that was answered or cancelled. An answer to it now comes late."""
        self._pending: dict[Hashable, Work] = {}
        self.feed(e.LogStarted(format=FORMAT_VERSION, rules=RULES_VERSION, origin="agent"))

    @property
    def pending(self) -> list[Work]:
        """The events whose work awaits an answer, the oldest first."""
        return list(self._pending.values())

    def feed(self, input: e.Event) -> list[e.Record]:
        """The input's batch. Raises IllegalMoveError if the input cannot come now."""
        batch: list[e.Record] = []
        for event in advance(self.state, input):
            seq = self.state.seq
            batch.append(e.Record(seq, seq, _TIME, event, batch[0].seq if batch else None))
            if isinstance(event, e.HookDue) and event.run not in self.stdins:
                self.stdins[event.run] = hook_stdin(self.state, event)
            if isinstance(event, Work):
                self._pending[work_key(event)] = event
            elif isinstance(event, _ANSWERS) and (work := self._pending.pop(work_key(event), None)):
                self.past.append(work)
        self.records += batch
        return batch

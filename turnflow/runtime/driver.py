"""The loop around the core: decide, append, and only then act."""

import asyncio
from collections import deque
from collections.abc import Callable, Hashable
from functools import partial

from turnflow.errors import IllegalMoveError, TurnflowError
from turnflow.lifecycle import events as e
from turnflow.lifecycle.decide import advance
from turnflow.lifecycle.state import State
from turnflow.log.writer import LogWriter
from turnflow.runtime.effects import Effects, Start, work_key
from turnflow.runtime.limits import loggable
from turnflow.runtime.views import Views, spill

Subscriber = Callable[[e.Record], object]

_ENDS_WORK = (e.HookCancelled, e.RequestCancelled, e.ToolAborted, e.ToolReturned)
_MUST_BE_ON_DISK = (e.ToolStarted, e.TurnEnded, e.SessionClosed)
_NEEDS_TRANSCRIPT = (e.HookStarted, e.TurnEnded)


class Driver:
    def __init__(
        self, state: State, log: LogWriter, views: Views, effects: Effects, subscribers: list[Subscriber]
    ) -> None:
        self.failure: BaseException | None = None
        """What stopped the session. After it, nothing is logged and no work starts."""
        self._state = state
        self._log = log
        self._views = views
        self._effects = effects
        self._subscribers = subscribers
        self._awaited: dict[Hashable, asyncio.Future[e.Event]] = {}
        self._unfinished: set[asyncio.Future[e.Event]] = set()
        self._untold: deque[e.Record] = deque()
        self._changed = asyncio.Event()

    def feed(self, input: e.Event, cause: int | None = None) -> list[e.Record]:
        if self.failure:
            raise self.failure
        input, seq = loggable(self._state, input), self._state.seq
        try:
            records = self._commit(input, cause)
        except Exception as error:
            # An input that was turned away has changed nothing.
            if not (isinstance(error, IllegalMoveError) and self._state.seq == seq):
                self._stop(error)
            raise
        self._changed.set()
        self._tell(records)
        return records

    async def until(self, condition: Callable[[], object]) -> None:
        while self.failure is None and not condition():
            self._changed.clear()
            await self._changed.wait()
        if self.failure:
            raise self.failure

    async def shut_down(self) -> None:
        """Returns when no process that the session started is left to kill."""
        self._cancel_all()
        if self._unfinished:
            await asyncio.wait(self._unfinished)

    def _commit(self, input: e.Event, cause: int | None) -> list[e.Record]:
        events, plans = [], []
        for event in advance(self._state, input):
            events.append(event)
            plans.append(self._effects.plan(event))
        records = self._log.append(events, cause)
        if any(isinstance(event, _MUST_BE_ON_DISK) for event in events):
            self._log.sync()
        # The work is scheduled here, but none of it runs before this method returns.
        for record, plan in zip(records, plans, strict=True):
            self._views.apply(record)
            if plan:
                self._start(record, plan)
            elif isinstance(record.event, e.OutputSpilled):
                spill(record.event)
            elif isinstance(record.event, _ENDS_WORK) and (
                work := self._awaited.pop(work_key(record.event), None)
            ):
                work.cancel()
        if readers := {event.agent for event in events if isinstance(event, _NEEDS_TRANSCRIPT)}:
            # A subagent's Stop hooks are given the main agent's transcript too.
            self._views.write_transcripts({None, *readers})
        return records

    def _start(self, record: e.Record, plan: Start) -> None:
        key = work_key(record.event)
        work = self._awaited[key] = asyncio.ensure_future(plan())
        self._unfinished.add(work)
        work.add_done_callback(partial(self._on_done, key, record.seq))

    def _on_done(self, key: Hashable, cause: int, work: "asyncio.Future[e.Event]") -> None:
        self._unfinished.discard(work)
        awaited = self._awaited.get(key) is work
        if awaited:
            del self._awaited[key]
        if work.cancelled():
            if awaited:
                self._stop(
                    TurnflowError(f"the work for event {cause} was cancelled from outside the session")
                )
        elif not self._log.closed:
            try:
                self.feed(work.result(), cause)
            except Exception as error:
                self._stop(error)

    def _tell(self, records: list[e.Record]) -> None:
        """A subscriber may itself steer or interrupt. Every subscriber still sees the log's order."""
        telling = bool(self._untold)
        self._untold += records
        while self._untold and not telling:
            for subscriber in tuple(self._subscribers):
                try:
                    subscriber(self._untold[0])
                except Exception as error:
                    context = {"message": "turnflow: a subscriber failed", "exception": error}
                    asyncio.get_running_loop().call_exception_handler(context)
            self._untold.popleft()

    def _stop(self, error: BaseException) -> None:
        self.failure = self.failure or error
        self._cancel_all()
        self._changed.set()

    def _cancel_all(self) -> None:
        while self._awaited:
            self._awaited.popitem()[1].cancel()

"""The loop around the core: decide, append, and only then act."""

import asyncio
from collections import deque
from collections.abc import Callable
from functools import partial

from turnflow.errors import IllegalMoveError, TurnflowError
from turnflow.lifecycle import events as e
from turnflow.lifecycle.machines import RunPhase
from turnflow.lifecycle.state import State
from turnflow.lifecycle.step import step
from turnflow.lifecycle.work import RunHook, Work, WorkId
from turnflow.log.writer import LogWriter
from turnflow.runtime.limits import loggable
from turnflow.runtime.performer import Performer
from turnflow.runtime.views import Views, spill

Subscriber = Callable[[e.Record], object]


class Driver:
    def __init__(
        self, state: State, log: LogWriter, views: Views, performer: Performer, subscribers: list[Subscriber]
    ) -> None:
        self.failure: BaseException | None = None
        """What stopped the session. After it, nothing is logged and no work starts."""
        self.holds_async = False
        """Whether the results of hooks that nothing waits for come in only through `take_in_async`."""
        self.overdue_runs: set[int] = set()
        """Those that `take_in_async` has given up on."""
        self._held: dict[int, tuple[WorkId, e.Input]] = {}
        self._state = state
        self._log = log
        self._views = views
        self._performer = performer
        self._subscribers = subscribers
        self._awaited: dict[WorkId, asyncio.Future[e.Input]] = {}
        self._unfinished: set[asyncio.Future[e.Input]] = set()
        self._untold: deque[e.Record] = deque()
        self._changed = asyncio.Event()

    def feed(self, input: e.Input, cause: int | None = None) -> list[e.Record]:
        if self.failure:
            raise self.failure
        input, seq = loggable(self._state, input), self._state.seq
        try:
            records = self._commit(input, cause)
        except Exception as error:
            # An input that was turned away has changed nothing.
            if not (isinstance(error, IllegalMoveError) and self._state.seq == seq):
                self.stop(error)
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

    async def take_in_async(self, seconds: float) -> None:
        """Wait for the async hooks, and feed their results in the order in which they started."""

        def running() -> set[int]:
            started = (id for id, run in self._state.runs.items() if run.phase is not RunPhase.QUEUED)
            return {id for id in started if self._is_held(id)} - self.overdue_runs

        while running():
            try:
                async with asyncio.timeout(seconds):
                    await self.until(lambda: running() <= self._held.keys())
            except TimeoutError:
                self.overdue_runs |= running() - self._held.keys()
            for run in sorted(running() & self._held.keys()):
                self._report(*self._held.pop(run))

    def stop(self, error: BaseException) -> None:
        self.failure = self.failure or error
        self._cancel_all()
        self._changed.set()

    async def shut_down(self) -> None:
        """Returns when no process that the session started is left to kill."""
        self._cancel_all()
        if self._unfinished:
            await asyncio.wait(self._unfinished)

    def _commit(self, input: e.Input, cause: int | None) -> list[e.Record]:
        batch = step(self._state, input)
        records = self._log.append(batch.events, cause)
        if batch.must_sync:
            self._log.sync()
        # The work is scheduled here, but none of it runs before this method returns.
        called_for: dict[int, Work] = {work.id: work for work in batch.start}
        for record in records:
            self._views.apply(record)
            if isinstance(record.event, e.OutputSpilled):
                spill(record.event)
            elif work := called_for.get(record.seq):
                # A model is shown the history as far as its request, and not what the batch adds later.
                self._start(work)
        for work_id in batch.cancel:
            # The work of a session that crashed was never started here.
            if future := self._awaited.pop(work_id, None):
                future.cancel()
        readers = {work.agent for work in batch.start if isinstance(work, RunHook)}
        if readers or any(isinstance(event, e.TurnEnded) for event in batch.events):
            # A subagent's Stop hooks are given the main agent's transcript too.
            self._views.write_transcripts({None, *readers})
        return records

    def _start(self, work: Work) -> None:
        performing = self._performer.perform(work, partial(self._report, work.id))
        future = self._awaited[work.id] = asyncio.ensure_future(performing)
        self._unfinished.add(future)
        future.add_done_callback(partial(self._on_done, work.id))

    def _on_done(self, cause: WorkId, work: "asyncio.Future[e.Input]") -> None:
        self._unfinished.discard(work)
        awaited = self._awaited.pop(cause, None)
        if work.cancelled():
            if awaited:
                self.stop(TurnflowError(f"the work for event {cause} was cancelled from outside the session"))
        elif error := work.exception():
            self.stop(error)
        elif isinstance(result := work.result(), e.HookExited | e.HookErrored) and self._is_held(result.run):
            self._held[result.run] = cause, result
            self._changed.set()
        else:
            self._report(cause, result)

    def _is_held(self, run: int) -> bool:
        return self.holds_async and run in self._state.runs and self._state.runs[run].mode == "async"

    def _report(self, cause: WorkId, input: e.Input) -> None:
        if not self._log.closed:
            try:
                self.feed(input, cause)
            except Exception as error:
                self.stop(error)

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

    def _cancel_all(self) -> None:
        while self._awaited:
            self._awaited.popitem()[1].cancel()

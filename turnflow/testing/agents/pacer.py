"""Holds each piece of a session's work before it begins, where it yields, and before its result counts."""

import asyncio
import types
from collections.abc import Awaitable, Callable, Generator
from contextvars import Context, ContextVar, copy_context
from typing import Any, Literal, TypeVar

from attrs import define, frozen

from turnflow.lifecycle import events as e
from turnflow.lifecycle.work import AskModel, Wait, Work
from turnflow.runtime.driver import Driver
from turnflow.testing.agents.loop import SteppedLoop

_T = TypeVar("_T")
Point = Literal["begins", "goes on", "counts"]

_LONGEST_DELAY = 10
"""In seconds. A later timer, such as a hook's timeout, fires only when no work is held."""
_MOST_YIELDS = 50
"""Work that yields more often is polling, and may need time to pass."""
_POLLING_SECONDS = 0.01


@define(eq=False)
class PacedJob:
    work: Work | None
    """None for the opening or the closing of a session."""
    is_idle: Callable[[], bool] = lambda: False
    """Whether it is known to wait for nothing outside."""
    coroutine: Any = None

    @property
    def is_mid_way(self) -> bool:
        return isinstance(self.work, AskModel) or bool(self.coroutine and self.coroutine.cr_frame)

    @property
    def waits_inside(self) -> bool:
        """It stands at a lock, a sleep or `Session.until`, so an open socket has nothing to do with it."""
        inner = self.coroutine
        while code := getattr(inner, "cr_code", None):
            if code.co_name == "acquire" or code in (asyncio.sleep.__code__, Driver.until.__code__):
                return True
            inner = inner.cr_await
        return False


@frozen(eq=False)
class Hold:
    job: PacedJob | None
    point: Point
    release: Callable[[], object]
    is_void: Callable[[], bool] = lambda: False


_JOB: ContextVar[PacedJob | None] = ContextVar("job", default=None)


class Pacer:
    """At most one piece of work moves at a time, so the order of the releases decides all that happens."""

    def __init__(self, loop: SteppedLoop) -> None:
        self.loop = loop
        self.jobs: list[PacedJob] = []
        """Those that are under way."""
        self.holds: list[Hold] = []
        """The oldest first. Releasing them in this order is what a plain event loop would do."""
        self._moved: set[PacedJob | None] = set()
        self._tasks: list[asyncio.Task[Any]] = []
        loop.set_task_factory(self._new_task)
        loop.on_callback = self._note_callback
        loop.after_thread = lambda resume: self.holds.append(Hold(_JOB.get(), "goes on", resume))

    def pace(self, work: Work, begin: Callable[[], Awaitable[e.Input]]) -> Awaitable[e.Input]:
        if isinstance(work, Wait):
            return begin()
        if isinstance(work, AskModel):
            # The supplied model holds its own answers, and must be called at once.
            due = self.loop.time() + work.delay_seconds
            return self.start(PacedJob(work, lambda: self.loop.time() < due), begin)
        return self.start(job := PacedJob(work), lambda: self._held(job, begin))

    def start(self, job: PacedJob, begin: Callable[[], Awaitable[_T]]) -> "asyncio.Future[_T]":
        context = copy_context()
        context.run(_JOB.set, job)
        future = context.run(lambda: asyncio.ensure_future(begin(), loop=self.loop))
        self.jobs.append(job)
        future.add_done_callback(lambda _: self.jobs.remove(job))
        return future

    def hold(self, point: Point) -> "asyncio.Future[None]":
        released: asyncio.Future[None] = self.loop.create_future()
        self.holds.append(Hold(_JOB.get(), point, lambda: released.set_result(None), released.done))
        return released

    @property
    def can_time_pass(self) -> bool:
        seconds = self.loop.seconds_to_next_timer
        # A yield takes no time.
        if seconds is None or any(hold.point == "goes on" for hold in self.holds):
            return False
        return seconds <= _LONGEST_DELAY or not self.holds

    def pass_time(self) -> PacedJob | None:
        """Returns the job whose timer has fired."""
        return self.loop.pass_time().get(_JOB)

    def release(self, hold: Hold) -> None:
        self.holds.remove(hold)
        hold.release()

    def step(self) -> None:
        """Let all that follows from the last move happen."""
        self.loop.step(self._is_waiting)
        self._moved.clear()
        self.holds = [hold for hold in self.holds if not hold.is_void()]

    def take_unseen_errors(self) -> list[BaseException]:
        """Of the tasks that nobody has awaited. asyncio would tell of them only as garbage is collected."""
        tasks, self._tasks = self._tasks, []
        return [error for task in tasks if task._log_traceback and (error := task.exception())]

    def _new_task(self, loop: Any, coroutine: Any, **options: Any) -> "asyncio.Task[Any]":
        """A task that a piece of work starts, as with `gather` or `wait_for`, is held like that work."""

        async def held() -> Any:
            return await self._held_at_yields(coroutine)

        is_agents = (job := _JOB.get()) is not None and job.coroutine is not None
        task = asyncio.Task(held() if is_agents else coroutine, loop=loop, **options)
        if is_agents:
            # It may be cancelled before it begins.
            task.add_done_callback(lambda _: coroutine.close())
        self._tasks.append(task)
        return task

    def _note_callback(self, context: Context | None) -> None:
        self._moved.add(_JOB.get() if context is None else context.get(_JOB))

    def _is_waiting(self) -> bool:
        """Whether work that has just moved has stopped at something that is none of ours."""
        held = {hold.job for hold in self.holds if not hold.is_void()}
        moved = (job for job in self.jobs if job in self._moved and job not in held)
        return any(not (job.is_idle() or job.waits_inside) for job in moved)

    async def _held(self, job: PacedJob, begin: Callable[[], Awaitable[e.Input]]) -> e.Input:
        await self.hold("begins")
        job.coroutine = begin()
        result: e.Input = await self._held_at_yields(job.coroutine)
        await self.hold("counts")
        return result

    @types.coroutine
    def _held_at_yields(self, coroutine: Any) -> Generator[Any, None, Any]:
        """`asyncio.sleep(0)` yields None. The task would go on at once, and nothing could come between."""
        error: BaseException | None = None
        yields = 0
        while True:
            try:
                awaited = coroutine.send(None) if error is None else coroutine.throw(error)
            except StopIteration as end:
                return end.value
            error = None
            try:
                if awaited is not None:
                    yield awaited
                elif (yields := yields + 1) <= _MOST_YIELDS:
                    yield from self.hold("goes on")
                else:
                    yield from asyncio.sleep(_POLLING_SECONDS).__await__()
            except BaseException as thrown:
                error = thrown

"""An event loop that runs only when it is told to, and whose clock moves only when it is told to."""

import asyncio
import contextvars
import selectors
import threading
import time
from collections.abc import Callable
from concurrent.futures import Executor
from typing import Any

from attrs import frozen

from turnflow.errors import InputError
from turnflow.runtime.functions import DaemonThreads

_POLL_SECONDS = 0.002
"""The end of a thread wakes no selector."""


@frozen
class _Timer:
    handle: asyncio.TimerHandle
    fire: Callable[[], object]
    context: contextvars.Context
    real_due: float


class SteppedLoop(asyncio.SelectorEventLoop):
    """Real time passes only while code waits for something outside: a process, a socket or a thread.

    Timers that were set since the last step then run in real time, as they may be the timeouts of that wait.
    """

    def __init__(self, max_wait: float) -> None:
        super().__init__(_Selector(self._poll))
        self.on_callback: Callable[[contextvars.Context | None], object] = lambda context: None
        self.after_thread: Callable[[Callable[[], object]], object] = lambda resume: resume()
        """It decides when the code that awaits a thread's result goes on."""
        self._max_wait = max_wait
        self._now = 0.0
        self._timers: list[_Timer] = []
        self._new_timers: list[_Timer] = []
        self._thread_results: set[asyncio.Future[Any]] = set()
        self._known_threads = set(threading.enumerate())
        self._is_waiting: Callable[[], bool] = lambda: False
        self._deadline: float | None = None

    def step(self, is_waiting: Callable[[], bool]) -> None:
        """Run until nothing is left to do now. `is_waiting` says whether an open socket or pipe matters."""
        self._is_waiting, self._deadline = is_waiting, time.monotonic() + self._max_wait
        try:
            self.run_forever()
        finally:
            self._timers = [each for each in (*self._timers, *self._new_timers) if _is_set(each)]
            self._new_timers, self._deadline = [], None

    @property
    def seconds_to_next_timer(self) -> float | None:
        return min((timer.handle.when() - self._now for timer in self._timers), default=None)

    def pass_time(self) -> contextvars.Context:
        """Fires the next timer. Returns the context in which that was set."""
        self._fire(timer := min(self._timers, key=lambda timer: timer.handle.when()))
        return timer.context

    def reset_clock(self) -> None:
        self._now, self._timers = 0.0, []

    def time(self) -> float:
        return self._now

    def call_soon(  # type: ignore[override]
        self, callback: Any, *args: Any, context: Any = None
    ) -> asyncio.Handle:
        self.on_callback(context)
        return super().call_soon(callback, *args, context=context)

    def call_at(  # type: ignore[override]
        self, when: float, callback: Any, *args: Any, context: Any = None
    ) -> asyncio.TimerHandle:
        context = context or contextvars.copy_context()
        handle = asyncio.TimerHandle(when, callback, args, self, context)

        def fire() -> None:
            self.call_soon(callback, *args, context=context)

        self._new_timers.append(_Timer(handle, fire, context, time.monotonic() + when - self._now))
        return handle

    def run_in_executor(  # type: ignore[override]
        self, executor: Executor | None, func: Any, *args: Any
    ) -> "asyncio.Future[Any]":
        earlier = set(threading.enumerate())
        running: asyncio.Future[Any] = super().run_in_executor(executor or DaemonThreads(), func, *args)
        # Its future tells whether it matters. The thread may outlive that, in a pool or past a timeout.
        self._known_threads |= set(threading.enumerate()) - earlier
        result = self.create_future()

        def resume() -> None:
            if running.cancelled() or result.done():
                result.cancel()
            elif error := running.exception():
                result.set_exception(error)
            else:
                result.set_result(running.result())

        def on_end(_: object) -> None:
            self._thread_results.discard(running)
            # A sync hook has its own executor, and no code of the user's follows its thread.
            if isinstance(executor, DaemonThreads):
                resume()
            else:
                self.after_thread(resume)

        self._thread_results.add(running)
        running.add_done_callback(on_end)
        result.add_done_callback(lambda _: running.cancel())
        return result

    def _fire(self, timer: _Timer) -> None:
        self._now = max(self._now, timer.handle.when())
        timer.fire()
        timer.handle.cancel()

    def _poll(self, selector: selectors.BaseSelector, select: Callable[[float], Any], is_busy: bool) -> Any:
        while True:
            if self._deadline is None:
                return select(0 if is_busy else _POLL_SECONDS)
            if time.monotonic() > self._deadline:
                raise InputError(
                    f"one step of the agent's code did not end within max_wait={self._max_wait:g} s. "
                    "It spins, or waits for a process, a socket or a thread. If it is only slow, raise that."
                )
            # A thread hands its result over before it ends, so this question must come before the poll.
            must_wait = not is_busy and self._waits_for_the_outside(selector)
            if (events := select(_POLL_SECONDS if must_wait else 0)) or is_busy:
                return events
            if not must_wait:
                self.stop()
                return events
            for timer in filter(_is_set, self._new_timers):
                if timer.real_due <= time.monotonic():
                    self._fire(timer)
                    return events

    def _waits_for_the_outside(self, selector: selectors.BaseSelector) -> bool:
        if self._thread_results:
            return True
        # One descriptor is the loop's own.
        has_descriptors = len(selector.get_map()) > 1
        return self._is_waiting() and (has_descriptors or not self._known_threads >= {*threading.enumerate()})


def _is_set(timer: _Timer) -> bool:
    return not timer.handle.cancelled()


class _Selector(selectors.DefaultSelector):
    def __init__(self, poll: Callable[[selectors.BaseSelector, Callable[[float], Any], bool], Any]) -> None:
        super().__init__()
        self._poll = poll

    def select(self, timeout: float | None = None) -> Any:
        """The loop knows of no timer, so it gives a timeout of 0 if it has callbacks to run, or else None."""
        return self._poll(self, super().select, timeout == 0)

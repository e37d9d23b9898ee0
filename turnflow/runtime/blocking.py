"""Runs async work from code that is not async, wherever that is called."""

import asyncio
import signal
import threading
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager, nullcontext
from typing import Any, TypeVar

_T = TypeVar("_T")
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def run_blocking(work: Callable[[], Awaitable[_T]], on_signal: Callable[[], object] | None = None) -> _T:
    """Ctrl-C cancels the work, and is raised once no hook is left running.

    With `on_signal`, which needs the main thread, Ctrl-C, a kill or a closed terminal calls that instead.
    """
    tasks: list[asyncio.Task[Any]] = []
    has_begun = threading.Event()
    # The task must not hold the result: in restoring Ctrl-C, Python 3.11 makes a `repr` of both.
    results: list[_T] = []

    async def run() -> None:
        tasks.extend(filter(None, [asyncio.current_task()]))
        has_begun.set()
        if on_signal:
            for number in _STOP_SIGNALS:
                asyncio.get_running_loop().add_signal_handler(number, on_signal)
        with nullcontext() if on_signal else _cancelled_by_kill_signals(tasks[0]):
            results.append(await work())

    def run_here() -> _T:
        # With a factory, the runner leaves the thread's current loop alone.
        with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
            runner.run(run())
        return results[0]

    if asyncio._get_running_loop() is None:
        return run_here()
    # A notebook or an async test has a loop running in this thread.
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(run_here)
        try:
            # A signal that the other thread receives is acted on only when this one wakes.
            while not wait([running], timeout=0.1).done:
                pass
        except KeyboardInterrupt:
            has_begun.wait()
            tasks[0].get_loop().call_soon_threadsafe(tasks[0].cancel)
            raise
        return running.result()


@contextmanager
def _cancelled_by_kill_signals(task: asyncio.Task[Any]) -> Iterator[None]:
    """Where a kill or a closed terminal stands for Ctrl-C, it cancels the task as Ctrl-C does.

    A KeyboardInterrupt in the middle of the loop would lose a process that is just starting.
    """
    is_main_thread = threading.current_thread() is threading.main_thread()
    numbers = [
        number
        for number in (signal.SIGTERM, signal.SIGHUP)
        if is_main_thread and signal.getsignal(number) is signal.default_int_handler
    ]
    was_signalled = False

    def cancel(*_: object) -> None:
        nonlocal was_signalled
        if not was_signalled:
            was_signalled = True
            task.get_loop().call_soon_threadsafe(task.cancel)

    for number in numbers:
        signal.signal(number, cancel)
    try:
        yield
    finally:
        for number in numbers:
            signal.signal(number, signal.default_int_handler)
        if was_signalled:
            raise KeyboardInterrupt

"""Calls a Python function that serves as a hook."""

import asyncio
import contextvars
import inspect
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Executor, Future
from typing import Any
from weakref import WeakSet

import orjson

from turnflow.config.hookset import HookFunction
from turnflow.errors import place_of
from turnflow.runtime.parts import PartError, call_part, check_json

_ABANDONED: WeakSet[threading.Thread] = WeakSet()


async def call_hook(function: HookFunction, stdin: Mapping[str, Any], timeout: float) -> str:
    """What a process would have printed. Raises TimeoutError, or PartError with a phrase for the fault."""
    own_copy = orjson.loads(orjson.dumps(stdin))
    try:
        async with asyncio.timeout(timeout) as limit:
            answer = await call_part("raised ", lambda: _answer_of(function, own_copy))
    except PartError as error:
        raise PartError(f"{error}{place_of(error.__cause__)}") from error.__cause__
    if limit.expired():  # The function swallowed its cancellation.
        raise TimeoutError
    return stdout_of(answer)


def stdout_of(answer: object) -> str:
    if answer is None or isinstance(answer, str):
        return answer or ""
    if not isinstance(answer, dict):
        raise PartError(f"returned a value of type {type(answer).__name__}, and not a dict, a text or None")
    try:
        check_json("", "dict", answer)
    except PartError as error:
        raise PartError(str(error).lstrip()) from None
    return orjson.dumps(answer).decode()


async def _answer_of(function: HookFunction, stdin: dict[str, Any]) -> object:
    """A sync function gets a thread, so that it delays no other hook, no interrupt and no timeout."""
    if inspect.iscoroutinefunction(function):
        return await function(stdin)
    run = contextvars.copy_context().run
    answer = await asyncio.get_running_loop().run_in_executor(DaemonThreads(), run, _guarded, function, stdin)
    return await answer if inspect.isawaitable(answer) else answer


def _guarded(function: HookFunction, stdin: dict[str, Any]) -> object:
    try:
        return function(stdin)
    except StopIteration as error:  # A future cannot hold this one, and would never end.
        raise RuntimeError("StopIteration").with_traceback(error.__traceback__) from error


def stop_abandoned_threads() -> None:
    """Each thread whose result nobody awaits any more gets a SystemExit at its next line of Python."""
    import ctypes

    for thread in list(_ABANDONED):
        _ABANDONED.discard(thread)
        if thread.ident and thread.is_alive():
            exit = ctypes.py_object(SystemExit)
            ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread.ident), exit)


class _ThreadResult(Future[Any]):
    thread: threading.Thread

    def cancel(self) -> bool:
        if self.running():
            _ABANDONED.add(self.thread)
        return super().cancel()


class DaemonThreads(Executor):
    """A pool would wait for a thread that timed out as the program exits."""

    def submit(self, work: Callable[..., Any], /, *args: Any, **keywords: Any) -> Future[Any]:
        future = _ThreadResult()

        def run() -> None:
            if future.set_running_or_notify_cancel():
                try:
                    result = work(*args, **keywords)
                except BaseException as error:
                    future.set_exception(error)
                else:
                    future.set_result(result)

        future.thread = threading.Thread(target=run, name="turnflow-hook", daemon=True)
        future.thread.start()
        return future

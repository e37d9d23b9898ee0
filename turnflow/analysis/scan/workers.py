"""Runs batches of files: in this process, in a pool of processes, or on the caller's executor."""

import os
import signal
from collections.abc import Callable, Iterator
from importlib import import_module
from typing import TYPE_CHECKING, Any

from turnflow.analysis.scan.summary import Job, SessionSummary, Skipped, summarize_all
from turnflow.errors import TurnflowError

if TYPE_CHECKING:
    from concurrent.futures import Executor, Future

Progress = Callable[[int, int], None]
"""Is told the bytes read so far, and the bytes to read."""
Batch = list[Job]
Results = list[SessionSummary | Skipped]

_REPORT_SECONDS = 0.1
_bytes_read: Any = None
"""In a worker of our own pool, the count that it shares with the others."""


class Meter:
    """Our own workers count bytes as they go. Of an executor's, only the finished files are known."""

    def __init__(self, total: int, progress: Progress | None) -> None:
        self.finished = 0
        self.read = 0
        self.progress = progress
        self._total = total

    def advance(self, size: int) -> None:
        self.read += size
        self.report()

    def report(self) -> None:
        if self.progress:
            self.progress(min(max(self.finished, self.read), self._total), self._total)


def run(
    batches: list[Batch], executor: "Executor | None", workers: int | None, meter: Meter
) -> Iterator[tuple[Batch, Results]]:
    workers = min(workers or _cores(), len(batches))
    if executor is not None:
        return _run_on(executor, summarize_all, batches, meter.report)
    if workers > 1:
        return _run_in_pool(workers, batches, meter)
    return ((batch, summarize_all(batch, meter.advance)) for batch in batches)


def _run_in_pool(workers: int, batches: list[Batch], meter: Meter) -> Iterator[tuple[Batch, Results]]:
    from concurrent.futures import ProcessPoolExecutor
    from multiprocessing import Value

    import_module("turnflow.sources.codex.rollout")  # once, for all workers that are forked
    shared = Value("q") if meter.progress else None

    def report() -> None:
        if shared:
            # Without the lock, which a worker that was killed may still hold.
            meter.advance(shared.get_obj().value - meter.read)

    with ProcessPoolExecutor(workers, initializer=_start_worker, initargs=(shared,)) as pool:
        yield from _run_on(pool, _work, batches, report)


def _start_worker(bytes_read: Any) -> None:
    from threading import Thread

    global _bytes_read
    _bytes_read = bytes_read
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl-C ends the workers at once and in silence.
    Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    """A scan that is killed cannot tell its workers, which would wait for their next batch for ever."""
    from multiprocessing import parent_process

    if parent := parent_process():
        parent.join()
        os._exit(1)


def _work(batch: Batch) -> Results:
    return summarize_all(batch, _count if _bytes_read else None)


def _count(size: int) -> None:
    with _bytes_read.get_lock():
        _bytes_read.value += size


def _run_on(
    executor: "Executor", work: Callable[[Batch], Results], batches: list[Batch], report: Callable[[], None]
) -> Iterator[tuple[Batch, Results]]:
    from concurrent.futures import BrokenExecutor
    from queue import Empty, SimpleQueue

    pending = {executor.submit(work, batch): batch for batch in batches}
    done: SimpleQueue[Future[Results]] = SimpleQueue()
    for future in pending:
        future.add_done_callback(done.put)
    try:
        while pending:
            try:
                future = done.get(timeout=_REPORT_SECONDS)
            except Empty:
                report()
            else:
                yield pending.pop(future), future.result()
    except BrokenExecutor as error:
        raise TurnflowError(f"a worker of the scan died; --jobs 1 uses none ({error})") from None
    finally:
        for future in pending:
            future.cancel()


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else min(os.cpu_count() or 1, 61)

"""Gets the summaries of many files: from the cache, or from as many workers as are worth starting."""

import os
import signal
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import BrokenExecutor, Executor, as_completed
from pathlib import Path
from typing import TYPE_CHECKING

from attrs import define

from turnflow.analysis.scan.summary import Job, Session, Skipped, scripted_run, summarize_all
from turnflow.errors import TurnflowError

if TYPE_CHECKING:
    from turnflow.analysis.scan.cache import Cache

Progress = Callable[[int, int], None]
"""Is told the bytes read so far, and the bytes to read."""
Batch = list[Job]

BATCH_BYTES = 8 * 2**20
"""Small files travel together, as a task costs about as much as reading 100 kB."""
_BYTES_TO_OPEN = 50_000


@define
class Reading:
    stats: Mapping[Path, os.stat_result]
    cache: "Cache | None"
    workers: int | None
    executor: Executor | None
    progress: Progress | None

    def summaries(self, jobs: Sequence[Job]) -> Iterator[Session | Skipped]:
        """In no particular order."""
        unread = []
        for job in jobs:
            known = self.cache.get(job, self.stats[job.path]) if self.cache else None
            if known is None:
                unread.append(job)
            else:
                yield scripted_run(job.path) if known.scripted and not job.with_scripted else known
        done, total = 0, sum(map(self._weight, unread))
        for batch, results in self._run(self._batches(unread)):
            for job, result in zip(batch, results, strict=True):
                if self.cache and isinstance(result, Session):
                    self.cache.put(job, self.stats[job.path], result)
                done += self._weight(job)
                yield result
            if self.progress:
                self.progress(done, total)

    def _weight(self, job: Job) -> int:
        return self.stats[job.path].st_size + _BYTES_TO_OPEN

    def _batches(self, jobs: list[Job]) -> list[Batch]:
        """The largest files go first, so that no worker is left alone with one at the end."""
        batches: list[Batch] = []
        size = BATCH_BYTES
        for job in sorted(jobs, key=self._weight, reverse=True):
            if size >= BATCH_BYTES:
                batches.append([])
                size = 0
            batches[-1].append(job)
            size += self._weight(job)
        return batches

    def _run(self, batches: list[Batch]) -> Iterator[tuple[Batch, list[Session | Skipped]]]:
        workers = min(self.workers or _cores(), len(batches))
        if self.executor is not None:
            yield from _run_on(self.executor, batches)
        elif workers <= 1:
            yield from ((batch, summarize_all(batch)) for batch in batches)
        else:
            from concurrent.futures import ProcessPoolExecutor

            # Ctrl-C ends the workers at once and in silence.
            die = signal.SIGINT, signal.SIG_DFL
            with ProcessPoolExecutor(workers, initializer=signal.signal, initargs=die) as pool:
                yield from _run_on(pool, batches)


def _run_on(executor: Executor, batches: list[Batch]) -> Iterator[tuple[Batch, list[Session | Skipped]]]:
    futures = {executor.submit(summarize_all, batch): batch for batch in batches}
    try:
        for future in as_completed(futures):
            yield futures[future], future.result()
    except BrokenExecutor as error:
        raise TurnflowError(f"a worker of the scan died; --jobs 1 uses none ({error})") from None
    finally:
        for future in futures:
            future.cancel()


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else min(os.cpu_count() or 1, 61)

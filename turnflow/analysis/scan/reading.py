"""Gets the summaries of many files: from the cache, or from as many workers as are worth starting."""

import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from attrs import define

from turnflow.analysis.scan.summary import Job, SessionSummary, Skipped, scripted_run
from turnflow.analysis.scan.workers import Batch, Meter, Progress, run

if TYPE_CHECKING:
    from concurrent.futures import Executor

    from turnflow.analysis.scan.cache import Cache

BATCH_BYTES = 8 * 2**20
"""Small files travel together, as a task costs about as much as reading 100 kB."""
_BYTES_TO_OPEN = 50_000


@define
class Reading:
    stats: Mapping[Path, os.stat_result]
    cache: "Cache | None"
    workers: int | None
    executor: "Executor | None"
    progress: Progress | None

    def summaries(self, jobs: Sequence[Job]) -> Iterator[SessionSummary | Skipped]:
        """They come in no particular order."""
        unread = []
        for job in jobs:
            known = self.cache.get(job, self.stats[job.path]) if self.cache else None
            if known is None:
                unread.append(job)
            else:
                yield scripted_run(job.path) if known.scripted and not job.with_scripted else known
        meter = Meter(sum(map(self._weight, unread)), self.progress)
        for batch, results in run(self._batches(unread), self.executor, self.workers, meter):
            for job, result in zip(batch, results, strict=True):
                if self.cache and isinstance(result, SessionSummary):
                    self.cache.put(job, self.stats[job.path], result)
                meter.finished += self._weight(job)
                yield result
            meter.report()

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

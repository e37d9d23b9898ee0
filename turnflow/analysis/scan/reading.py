"""Gets the summaries of many files: from the cache, or from as many workers as are worth starting."""

import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from attrs import define, evolve

from turnflow.analysis.scan.summary import Job, SessionSummary, Skipped, scripted_run
from turnflow.analysis.scan.workers import Batch, Meter, Progress, run
from turnflow.sources.index.store import CacheEntry
from turnflow.sources.stamps import Stamp, are_unchanged, stamp_of

if TYPE_CHECKING:
    from concurrent.futures import Executor

BATCH_BYTES = 8 * 2**20
"""Small files travel together, as a task costs about as much as reading 100 kB."""
_BYTES_TO_OPEN = 50_000


@define
class Reading:
    stats: Mapping[Path, os.stat_result]
    cache_root: str | None
    workers: int | None
    executor: "Executor | None"
    progress: Progress | None

    def summaries(self, jobs: Sequence[Job]) -> Iterator[SessionSummary | Skipped]:
        """They come in no particular order."""
        unread, stamps = [], {job.path: stamp_of(self.stats[job.path]) for job in jobs}
        for job in jobs:
            if known := self._known(job, stamps[job.path]):
                yield scripted_run(job.path) if known.scripted and not job.with_scripted else known
            else:
                # The workers of an executor may be on other machines, where nothing is to be left behind.
                unread.append(evolve(job, resumes=bool(self.cache_root) and not self.executor))
        meter = Meter(sum(map(self._weight, unread)), self.progress)
        for batch, results in run(self._batches(unread), self.executor, self.workers, meter):
            for job, result in zip(batch, results, strict=True):
                if self.cache_root and stamps[job.path] and isinstance(result, SessionSummary):
                    self._entry(job).save_table((stamps[job.path], job.left_out, evolve(result, path=None)))  # type: ignore[arg-type]
                meter.finished += self._weight(job)
                yield result
            meter.report()

    def _known(self, job: Job, stamp: Stamp) -> SessionSummary | None:
        table = self._entry(job).load_table() if self.cache_root and stamp else None
        if table is None or table[:2] != (stamp, job.left_out):
            return None
        known: SessionSummary = table[2]
        known.path = job.path
        return known if are_unchanged(known.side_files) else None

    def _entry(self, job: Job) -> CacheEntry:
        """It holds the summary of a file for as long as that stays as it is."""
        return CacheEntry(self.cache_root or "", job.path, ("summary", bool(job.left_out)))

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

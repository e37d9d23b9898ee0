"""Gets the summaries of many files: from the cache, or from as many workers as are worth starting."""

import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from attrs import define, evolve

from turnflow.analysis.scan.summary import Job, SessionSummary, Skipped, scripted_run
from turnflow.analysis.scan.workers import Batch, Meter, Progress, run
from turnflow.sources.index.marks import SMALLEST_FILE
from turnflow.sources.index.store import CacheEntry
from turnflow.stamps import Stamp, are_unchanged, stamp_of

if TYPE_CHECKING:
    from concurrent.futures import Executor

BATCH_BYTES = 8 * 2**20
"""Small files travel together, as a task costs about as much as reading 100 kB."""
_BYTES_TO_OPEN = 50_000


class _Saved(NamedTuple):
    stamp: Stamp
    size: int
    left_out: frozenset[str]
    summary: SessionSummary


@define
class Reading:
    stats: Mapping[Path, os.stat_result]
    cache_root: str | None
    workers: int | None
    executor: "Executor | None"
    progress: Progress | None

    def summaries(self, jobs: Sequence[Job]) -> Iterator[SessionSummary | Skipped]:
        """They come in no particular order."""
        stamps = {job.path: stamp_of(self.stats[job.path]) for job in jobs}
        # The workers of an executor may be on other machines, where nothing is to be left behind.
        resumes = bool(self.cache_root) and not self.executor
        work: dict[Job, int] = {}
        for job in jobs:
            saved = self._load(job)
            if saved and saved.stamp == stamps[job.path] and are_unchanged(saved.summary.side_files):
                is_unwanted = saved.summary.scripted and not job.with_scripted
                yield scripted_run(job.path) if is_unwanted else saved.summary
            else:
                has_index = resumes and saved and SMALLEST_FILE <= saved.size < self.stats[job.path].st_size
                skipped = saved.size if saved and has_index else 0
                work[evolve(job, resumes=resumes)] = self._weight(job) - skipped
        meter = Meter(sum(map(self._weight, work)), self.progress)
        for batch, results in run(_batches(work), self.executor, self.workers, meter):
            for job, result in zip(batch, results, strict=True):
                if self.cache_root and stamps[job.path] and isinstance(result, SessionSummary):
                    self._save(job, stamps[job.path], result)
                meter.finished += self._weight(job)
                yield result
            meter.report()

    def _load(self, job: Job) -> _Saved | None:
        table = self._entry(job).load_table() if self.cache_root else None
        if table is None or (saved := _Saved(*table)).left_out != job.left_out:
            return None
        saved.summary.path = job.path
        return saved

    def _save(self, job: Job, stamp: Stamp, summary: SessionSummary) -> None:
        """The same file may be named in another way next time, so its path is left out."""
        nameless = evolve(summary, path=None)  # type: ignore[arg-type]
        self._entry(job).save_table((stamp, self.stats[job.path].st_size, job.left_out, nameless))

    def _entry(self, job: Job) -> CacheEntry:
        return CacheEntry(self.cache_root or "", job.path, ("summary", bool(job.left_out)))

    def _weight(self, job: Job) -> int:
        return self.stats[job.path].st_size + _BYTES_TO_OPEN


def _batches(work: Mapping[Job, int]) -> list[Batch]:
    """`work` gives the bytes to read. The most go first, so that no worker is left alone at the end."""
    batches: list[Batch] = []
    size = BATCH_BYTES
    for job in sorted(work, key=work.__getitem__, reverse=True):
        if size >= BATCH_BYTES:
            batches.append([])
            size = 0
        batches[-1].append(job)
        size += work[job]
    return batches

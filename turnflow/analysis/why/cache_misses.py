"""Steps that paid in full for input which the step before had already sent, and what came in between."""

from typing import Literal, NamedTuple

from turnflow.analysis.why.times import moment
from turnflow.lifecycle.events import Record
from turnflow.lifecycle.values import Usage
from turnflow.sources.traces import Step

MissCause = Literal["model_changed", "pause", "slow_call", "unknown"]

_SMALLEST_MISS = 4096
_CACHE_SECONDS = 300
_LONG_CACHE_SECONDS = 3600


class CacheMiss(NamedTuple):
    tokens: int
    cause: MissCause


class CacheWatch:
    def __init__(self) -> None:
        self._last: Step | None = None
        self._is_in_use = False
        """Most of some request has gone through the cache. Until then there is nothing to miss."""
        self._lifetime = _CACHE_SECONDS

    def reset(self) -> None:
        """A compaction has replaced the input, so the next step is bound to miss."""
        self._last = None

    def take_step(self, step: Step, usage: Usage) -> CacheMiss | None:
        last, self._last = self._last, step
        miss = None
        if last and last.usage and self._is_in_use:
            expected = min(last.usage.input, usage.input)
            lost = expected - usage.cached
            # An input that has shrunk by half is another conversation, as after a rewind.
            if lost >= _SMALLEST_MISS and lost * 2 > expected and usage.input * 2 > last.usage.input:
                miss = CacheMiss(lost, self._cause(last, step))
        self._is_in_use = self._is_in_use or (usage.cached + usage.cache_written) * 2 > usage.input
        if usage.cache_written:
            self._lifetime = _LONG_CACHE_SECONDS if usage.cache_written_1h else _CACHE_SECONDS
        return miss

    def _cause(self, last: Step, step: Step) -> MissCause:
        if last.model != step.model:
            return "model_changed"
        if any(self._outlasts_cache(call.record, call.end_record) for call in step.answered):
            return "slow_call"
        if self._outlasts_cache(last.record, step.record):
            return "pause"
        return "unknown"

    def _outlasts_cache(self, first: Record, last: Record | None) -> bool:
        start, end = moment(first.time), moment(last.time if last else None)
        return start is not None and end is not None and (end - start).total_seconds() > self._lifetime

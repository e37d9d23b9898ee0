"""Tokens by day, model, cause and hook, in a form that can be priced later and kept until then."""

from bisect import bisect_left
from datetime import date
from typing import NamedTuple

from turnflow.analysis.why.times import moment
from turnflow.classes import define
from turnflow.lifecycle.values import Usage

RATE_THRESHOLDS = (32_000, 100_000, 128_000, 199_999, 200_000, 256_000, 272_000, 512_000, 524_288)
"""A request with more input than one of these may have higher rates, so a line spans none of them."""
_SIZES = (*RATE_THRESHOLDS, RATE_THRESHOLDS[-1] + 1)
_MINUTE = len("2026-06-01T12:00")


class Charge(NamedTuple):
    """What a request is booked under."""

    model: str | None
    tier: str | None
    cause: str
    hook: str | None = None
    is_summary: bool = False


class Tariff(NamedTuple):
    """All that chooses a request's rates."""

    model: str
    tier: str | None
    day: str
    size: int
    """An input that stands for all between two thresholds."""


class Rates(NamedTuple):
    """In dollars, for a request and for one token of each kind."""

    request: float
    output: float
    fresh: float
    cached: float
    written: float
    written_1h: float


@define(getstate_setstate=False)
class BillLine:
    """Requests that have the same rates."""

    day: str | None
    """In the local zone."""
    model: str | None
    tier: str | None
    cause: str
    hook: str | None
    is_summary: bool
    """They are compactions' summary requests, which are no steps."""
    requests: int = 0
    steps: int = 0
    input: int = 0
    cached: int = 0
    output: int = 0
    cache_written: int = 0
    cache_written_1h: int = 0

    @property
    def usage(self) -> Usage:
        return Usage(self.input, self.cached, self.output, self.cache_written, self.cache_written_1h)

    @property
    def tariff(self) -> Tariff:
        size = _SIZES[bisect_left(RATE_THRESHOLDS, self.input / self.requests)]
        return Tariff(self.model or "", self.tier, self.day or date.today().isoformat(), size)


class Bill:
    def __init__(self) -> None:
        self._lines: dict[tuple[object, ...], BillLine] = {}
        self._minute = ""
        self._day: str | None = None

    @property
    def lines(self) -> list[BillLine]:
        return list(self._lines.values())

    def add(
        self, time: str | None, charge: Charge, usage: Usage, *, steps: int = 1, requests: int = 1
    ) -> None:
        """A request with no usable time counts on the day of the one before."""
        if time and time[:_MINUTE] != self._minute and (when := moment(time)):
            self._minute, self._day = time[:_MINUTE], when.date().isoformat()
        key = self._day, charge, bisect_left(RATE_THRESHOLDS, usage.input / requests)
        line = self._lines.get(key)
        if line is None:
            line = self._lines[key] = BillLine(self._day, *charge)
        line.requests += requests
        line.steps += steps
        line.input += usage.input
        line.cached += usage.cached
        line.output += usage.output
        line.cache_written += usage.cache_written
        line.cache_written_1h += usage.cache_written_1h

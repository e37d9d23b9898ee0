"""What requests come to at list prices."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any

from attrs import Factory, define

from turnflow.analysis.why.bill import BillLine, Rates, Tariff
from turnflow.sources.index.store import CacheEntry
from turnflow.stamps import stamp_at

KnownRates = dict[Tariff, Rates | None]


@define
class Price:
    known_usd: float = 0.0
    """What the requests to models with a price come to."""
    unpriced_models: set[str] = Factory(set)
    """An empty name stands for a model that the file does not name."""

    @property
    def usd(self) -> float | None:
        """None unless every request has a price."""
        return None if self.unpriced_models else round(self.known_usd, 6)

    def add(self, other: "Price") -> None:
        self.known_usd += other.known_usd
        self.unpriced_models |= other.unpriced_models

    def to_json(self) -> dict[str, Any]:
        if not self.unpriced_models:
            return {"usd": self.usd}
        at_least = round(self.known_usd, 6) or None
        return {"usd": None, "usd_at_least": at_least, "unpriced_models": sorted(self.unpriced_models)}


def price_of(lines: Iterable[BillLine], known: KnownRates | None = None) -> Price:
    """Rates that are not `known` are looked up, and added to those."""
    price, known = Price(), {} if known is None else known
    for line in lines:
        if not line.input + line.output:
            continue
        if (tariff := line.tariff) not in known:
            from turnflow.analysis.rates import rates_of

            known[tariff] = rates_of(tariff) if tariff.model else None
        if rates := known[tariff]:
            price.known_usd += _usd(line, rates)
        else:
            price.unpriced_models.add(tariff.model)
    return price


@contextmanager
def cached_rates(root: str | None) -> Iterator[KnownRates]:
    """Those that earlier commands looked up. Loading the price list takes longer than a whole warm scan."""
    # A program that has loaded the library itself may have given it other prices.
    library = find_spec("genai_prices") if root and "genai_prices" not in sys.modules else None
    if not (root and library and library.origin):
        yield {}
        return
    entry, stamp = CacheEntry(root, library.origin, "rates"), stamp_at(library.origin)
    stamp_then, saved = entry.load_table() or (None, {})
    known: KnownRates = saved if stamp and stamp == stamp_then else {}
    count = len(known)
    yield known
    if len(known) > count:
        entry.save_table((stamp, known))


def _usd(line: BillLine, rates: Rates) -> float:
    # A damaged file can give counts that contradict each other.
    whole = max(line.input, 0)
    cached = _within(line.cached, whole)
    written = _within(line.cache_written, whole - cached)
    written_1h = _within(line.cache_written_1h, written)
    return (
        line.requests * rates.request
        + (whole - cached - written) * rates.fresh
        + cached * rates.cached
        + (written - written_1h) * rates.written
        + written_1h * rates.written_1h
        + max(line.output, 0) * rates.output
    )


def _within(count: int, most: int) -> int:
    return max(min(count, most), 0)

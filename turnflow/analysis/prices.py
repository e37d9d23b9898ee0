"""List prices, from the data that `genai-prices` ships. Importing this module is slow."""

from collections.abc import Iterable
from datetime import UTC, datetime
from decimal import Decimal
from functools import cache
from typing import Any

from attrs import Factory, define
from genai_prices import Usage, calc_price
from genai_prices.types import ModelInfo

from turnflow.analysis.why.bill import BillLine

_MILLION = 10**6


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


def price_of(lines: Iterable[BillLine]) -> Price:
    price = Price()
    for line in lines:
        if not line.input + line.output:
            continue
        if line.model and (model := _model(line.model)):
            price.known_usd += _usd(line, model)
        else:
            price.unpriced_models.add(line.model or "")
    return price


@cache
def _model(name: str) -> ModelInfo | None:
    try:
        found = calc_price(Usage(input_tokens=1, output_tokens=1), name)
    except LookupError:
        return None
    return found.model if found.total_price else None


def _usd(line: BillLine, model: ModelInfo) -> float:
    """The size of a request chooses its rates, so the line is priced as so many requests of its mean size."""
    # A damaged file can give counts that contradict each other.
    whole = max(line.input, 0)
    cached = _within(line.cached, whole)
    written = _within(line.cache_written, whole - cached)
    counts = {
        "input_tokens": whole,
        "cache_read_tokens": cached,
        "cache_write_tokens": written,
        "cache_write_1h_tokens": _within(line.cache_written_1h, written),
        "output_tokens": max(line.output, 0),
    }
    # Each mean is rounded down, so that the parts of the input never exceed it.
    means = {name: Decimal(count * _MILLION // line.requests) / _MILLION for name, count in counts.items()}
    when = datetime.fromisoformat(f"{line.day}T12:00Z") if line.day else datetime.now(UTC)
    # The two providers have each their own name for a level of service.
    rates = model.get_prices(when, {"service_tier": line.tier, "speed": line.tier} if line.tier else None)
    return float(rates.calc_price(Usage(**means))["total_price"]) * line.requests


def _within(count: int, most: int) -> int:
    return max(min(count, most), 0)

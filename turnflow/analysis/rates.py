"""Looks up list prices in the data that `genai-prices` ships. Importing this module is slow."""

from datetime import datetime
from decimal import Decimal
from functools import cache

from genai_prices import Usage, calc_price
from genai_prices.types import ModelInfo

from turnflow.analysis.why.bill import Rates, Tariff


def rates_of(tariff: Tariff) -> Rates | None:
    """The library only prices whole requests, so each rate comes from one with one kind of token."""
    if (model := _model(tariff.model)) is None:
        return None
    # The two providers have each their own name for a level of service.
    service = {"service_tier": tariff.tier, "speed": tariff.tier} if tariff.tier else None
    prices, size = model.get_prices(datetime.fromisoformat(f"{tariff.day}T12:00Z"), service), tariff.size

    def usd(**counts: int) -> Decimal:
        return prices.calc_price(Usage(**counts))["total_price"]

    request, fresh = usd(input_tokens=0), usd(input_tokens=size)
    cached = usd(input_tokens=size, cache_read_tokens=size)
    written = usd(input_tokens=size, cache_write_tokens=size)
    written_1h = usd(input_tokens=size, cache_write_tokens=size, cache_write_1h_tokens=size)
    output = usd(input_tokens=size, output_tokens=1) - fresh
    inputs = (float((each - request) / size) for each in (fresh, cached, written, written_1h))
    return Rates(float(request), float(output), *inputs)


@cache
def _model(name: str) -> ModelInfo | None:
    try:
        found = calc_price(Usage(input_tokens=1, output_tokens=1), name)
    except LookupError:
        return None
    return found.model if found.total_price else None

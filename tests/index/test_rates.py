"""List prices in the cache."""

from types import SimpleNamespace

import pytest

from tests.index.asking import answer
from tests.why.stories import RECORDED
from turnflow.analysis import prices, rates

SCAN = ("scan", RECORDED / "codex-0.177.4/ordinary-session", "--by", "day,model", "--json")


@pytest.fixture
def looked_up(monkeypatch):
    """The tariffs that the library was asked for, in what seems a process that has not loaded it."""
    tariffs, real = [], rates.rates_of
    monkeypatch.setattr(rates, "rates_of", lambda tariff: tariffs.append(tariff) or real(tariff))
    monkeypatch.setattr(prices, "sys", SimpleNamespace(modules={}))
    return tariffs


def test_a_second_scan_looks_up_no_price(looked_up):
    first = answer(*SCAN)
    assert looked_up and '"usd":null' not in first[1].replace(" ", "")
    looked_up.clear()
    assert answer(*SCAN) == first
    assert looked_up == []
    assert answer(*SCAN, "--no-cache") == first
    assert looked_up


def test_rates_do_not_outlive_the_price_list(looked_up, monkeypatch):
    answer(*SCAN)
    looked_up.clear()
    monkeypatch.setattr(prices, "stamp_at", lambda _: (1, 2, 3, 4))
    answer(*SCAN)
    assert looked_up

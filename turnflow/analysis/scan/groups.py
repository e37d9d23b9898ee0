"""The bill of a scan: tokens and list prices, grouped by project, day, model, cause or hook."""

from collections.abc import Iterable, Sequence
from datetime import date
from typing import Any

from attrs import define

from turnflow.analysis.prices import KnownRates, Price, price_of
from turnflow.analysis.scan.summary import SessionSummary
from turnflow.analysis.why.bill import BillLine
from turnflow.analysis.why.costs import Tokens, sum_tokens, tokens_json


@define
class Group:
    keys: dict[str, str | None]
    """None where the file names no project, day or model, and for steps that no hook set off."""
    steps: int
    tokens: Tokens
    summary_tokens: Tokens
    """Those of compactions' summary requests, which are no steps. The price covers them."""
    price: Price

    @property
    def all_tokens(self) -> Tokens:
        return sum_tokens((self.tokens, self.summary_tokens))

    @property
    def usd(self) -> float | None:
        return self.price.usd

    def to_json(self) -> dict[str, Any]:
        return {
            **self.keys,
            "model_steps": self.steps,
            "tokens": tokens_json(self.tokens),
            "summary_tokens": tokens_json(self.summary_tokens),
            **self.price.to_json(),
        }


@define
class Grouping:
    by: Sequence[str]
    groups: list[Group]
    """In the order of the days, if those are a key, and then the largest first."""


def group(
    sessions: Iterable[SessionSummary],
    by: Sequence[str],
    first_day: date | None,
    last_day: date | None,
    rates: KnownRates,
) -> Grouping:
    first, last = (first_day or date.min).isoformat(), (last_day or date.max).isoformat()
    grouped: dict[tuple[str | None, ...], list[BillLine]] = {}
    for session in sessions:
        for line in session.bill:
            if line.day is None or first <= line.day <= last:
                keys = tuple(session.cwd or None if key == "project" else getattr(line, key) for key in by)
                grouped.setdefault(keys, []).append(line)
    groups = [_sum(dict(zip(by, keys, strict=True)), lines, rates) for keys, lines in grouped.items()]
    groups.sort(key=lambda each: (each.keys.get("day") or "", -each.all_tokens.total, str(each.keys)))
    return Grouping(by, groups)


def _sum(keys: dict[str, str | None], lines: list[BillLine], rates: KnownRates) -> Group:
    steps = [line for line in lines if not line.is_summary]
    return Group(
        keys,
        sum(line.steps for line in steps),
        sum_tokens(line.usage for line in steps),
        sum_tokens(line.usage for line in lines if line.is_summary),
        price_of(lines, rates),
    )

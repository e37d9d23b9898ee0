"""The table of `scan --by`."""

from typing import TYPE_CHECKING

from turnflow.analysis.why.costs import sum_tokens
from turnflow.analysis.why.hook_records import UNNAMED_HOOK
from turnflow.render.hooks import hook_name
from turnflow.render.text import clip, paint
from turnflow.render.why.words import CAUSE_NAMES, dollars, share, table, without_price

if TYPE_CHECKING:
    from turnflow.analysis.scan.groups import Grouping


def render_bill(bill: "Grouping") -> list[list[str]]:
    from turnflow.analysis.prices import Price

    if not bill.groups:
        return [["No tokens were reported in that period."]]
    price, whole = Price(), sum_tokens(group.all_tokens for group in bill.groups)
    rows = []
    for group in bill.groups:
        price.add(group.price)
        tokens = group.all_tokens
        counts = [
            f"{group.steps:,}",
            f"{tokens.input:,}",
            share(tokens.cached, tokens.input),
            f"{tokens.output:,}",
        ]
        rows.append(
            [*(_key(name, value) for name, value in group.keys.items()), *counts, dollars(group.price)]
        )
    header = [*bill.by, "steps", "input", "cached", "output", "list price"]
    cost = f", {dollars(price)} at list prices" if price.known_usd else ""
    notes = [
        "List prices are the providers' public rates for their APIs. A subscription is billed otherwise."
    ]
    if unpriced := without_price(price):
        notes.append(f"{unpriced[0].upper()}{unpriced[1:]}.")
    return [
        [paint(f"{whole.total:,} tokens{cost}.", "strong")],
        table(header, rows, "<" * len(bill.by) + ">>>>>"),
        notes,
    ]


def _key(name: str, value: str | None) -> str:
    if value is None:
        return "(none)" if name == "hook" else "(unknown)"
    if name == "hook":
        return clip(" + ".join(hook_name(None if h == UNNAMED_HOOK else h) for h in value.split(" + ")), 120)
    return CAUSE_NAMES[value] if name == "cause" else clip(value, 80)

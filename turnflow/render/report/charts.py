"""The geometry of the charts, which are plain SVG and need no script."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from turnflow.analysis.prices import price_of
from turnflow.analysis.report.growth import ContextGrowth
from turnflow.analysis.why.bill import BillLine
from turnflow.analysis.why.calls import shown_name
from turnflow.analysis.why.costs import WHOLE_TURN, Cost, Costs
from turnflow.render.text import clip
from turnflow.render.why.words import CAUSE_NAMES, dollars, ranked, share

_TOOLS_SHOWN = 3
_FEWEST_COLUMNS = 12
_HEADROOM = 0.9


class Bar(NamedTuple):
    cause: str
    name: str
    cost: Cost
    share: str
    percent: float
    price: str = ""
    is_part: bool = False


class Slice(NamedTuple):
    cause: str
    start: float
    size: float
    """The size is in percent."""


class ContextChart(NamedTuple):
    """It is 100 high, and each point is 1 wide."""

    growth: ContextGrowth
    width: int
    peak: int
    whole_path: str
    cached_path: str
    tops: list[float]
    turn_path: str
    """A tick where each turn starts."""


def size_of(costs: Costs, measure: str) -> int:
    return sum(getattr(cost, measure) for cost in costs.by_cause.values())


def bars(costs: Costs, names: Mapping[str, str], bill: Sequence[BillLine] = ()) -> list[Bar]:
    """With a bill, each cause has its price."""
    measure = "tokens" if costs.tokens else "steps"
    whole = size_of(costs, measure)

    def bar(cause: str, name: str, cost: Cost) -> Bar:
        size = getattr(cost, measure)
        # Where a file gives tokens only by turn, a step's are unknown and not zero.
        part = "" if WHOLE_TURN in costs.by_cause and not size else share(size, whole)
        return Bar(cause, name, cost, part, round(100 * size / (whole or 1), 2))

    found = []
    for cause, cost in ranked(costs.by_cause):
        if cost.steps or cost.tokens:
            lines = [line for line in bill if line.cause == cause]
            price = dollars(price_of(lines)) if lines and cost.tokens else ""
            found.append(bar(cause, names[cause], cost)._replace(price=price))
        if cause == "tool_result":
            tools = {shown_name(name): each for name, each in costs.by_tool.items()}
            tools |= {f"polling: {shown_name(name)}": each for name, each in costs.polling.items()}
            parts = [(name, each) for name, each in ranked(tools) if each.steps][:_TOOLS_SHOWN]
            found += [bar(cause, clip(name, 40), each)._replace(is_part=True) for name, each in parts]
    return found


def slices(costs: Costs, measure: str, whole: int) -> Iterator[Slice]:
    start = 0.0
    for cause in CAUSE_NAMES:
        if cost := costs.by_cause.get(cause):
            size = 100 * getattr(cost, measure) / (whole or 1)
            yield Slice(cause, round(start, 1), round(size, 1))
            start += size


def context_chart(growth: ContextGrowth) -> ContextChart | None:
    points = growth.points
    if len(points) < 2:
        return None
    peak = max(point.size for point in points)

    def heights(sizes: list[int]) -> list[float]:
        return [round(100 - 100 * _HEADROOM * size / peak, 1) for size in sizes]

    def area(tops: list[float]) -> str:
        return "M0 100" + "".join(f"V{top:g}h1" for top in tops) + "V100Z"

    tops = heights([point.size for point in points])
    cached = heights([min(point.cached, point.size) for point in points])
    starts = (x for x in range(1, len(points)) if points[x].turn != points[x - 1].turn)
    ticks = "".join(f"M{x} 100v4" for x in starts)
    return ContextChart(
        growth, max(len(points), _FEWEST_COLUMNS), peak, area(tops), area(cached), tops, ticks
    )

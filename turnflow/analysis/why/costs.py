"""Steps and tokens, summed by what they are charged to."""

from collections.abc import Iterable, Mapping
from typing import Any

from attrs import field

from turnflow.classes import define
from turnflow.lifecycle.values import StartedBy, Usage

PROMPT = "prompt"
"""Stands in for the cause of a turn's first step."""
WHOLE_TURN = "whole_turn"
"""Stands in for the cause of tokens that a stream gives only for a whole turn."""
CHARGE_ORDER = (
    "user_input",
    "tool_result",
    "stop_hook",
    "goal",
    "subagent",
    "async_hook",
    "max_tokens",
    "model_not_done",
    "nudge",
    "compaction",
    "unknown",
)
"""A step with several causes is charged to the first of these, so that costs add up."""
UNASKED = frozenset({"stop_hook", "goal", "subagent", "async_hook", "max_tokens", "model_not_done", "nudge"})
"""The causes of steps that no person or tool asked for. A compaction only comes along with another cause."""
UNPROMPTED: Mapping[StartedBy, str] = {
    "goal": "goal",
    "schedule": "schedule",
    "teammate": "teammate",
    "hook": "async_hook",
    "task_notification": "task_notification",
}
"""What starts a turn though no person did, and the cause that the turn's first step is charged to."""


@define(getstate_setstate=False)  # A warm scan loads thousands, and Python's own way is faster.
class Cost:
    """The model steps that are charged to one cause or one tool."""

    line: int
    """Where the first came about."""
    steps: int = 0
    tokens: int = 0
    """Input and output. A compaction's include its summary requests."""
    times: int = 0
    """How often the cause applied, or the tool was called."""
    inferred: bool = False
    last_line: int = 0

    def charge(self, line: int, tokens: int) -> None:
        self.steps += 1
        self.tokens += tokens
        self.last_line = line

    def to_json(self) -> dict[str, Any]:
        return {"steps": self.steps, "tokens": self.tokens, "times": self.times, "line": self.line}


@define
class Costs:
    by_cause: dict[str, Cost] = field(factory=dict)
    by_tool: dict[str, Cost] = field(factory=dict)
    """The steps that tool results caused, apart from `polling`."""
    polling: dict[str, Cost] = field(factory=dict)
    """By tool, the steps that followed nothing but waiting."""
    unasked_tokens: int = 0
    """Those of steps that no person or tool asked for, and of whole turns that no person started."""
    accounts: dict[str, Cost] = field(factory=dict)
    """The steps that may be worth a finding. One step can be in several: see `accounts.py`."""

    @property
    def tokens(self) -> int:
        return sum(cost.tokens for cost in self.by_cause.values())

    def add(self, other: "Costs") -> None:
        add_costs(self.by_cause, other.by_cause)
        add_costs(self.by_tool, other.by_tool)
        add_costs(self.polling, other.polling)
        add_costs(self.accounts, other.accounts)
        self.unasked_tokens += other.unasked_tokens

    def to_json(self) -> dict[str, Any]:
        tables = {"by_cause": self.by_cause, "by_tool": self.by_tool, "polling": self.polling}
        return {name: {key: cost.to_json() for key, cost in table.items()} for name, table in tables.items()}


def add_costs(totals: dict[str, Cost], more: Mapping[str, Cost]) -> None:
    for key, cost in more.items():
        total = cost_of(totals, key, cost.line)
        total.steps += cost.steps
        total.tokens += cost.tokens
        total.times += cost.times
        total.inferred |= cost.inferred
        total.last_line = max(total.last_line, cost.last_line)


def cost_of(costs: dict[str, Cost], key: str, line: int) -> Cost:
    return costs.get(key) or costs.setdefault(key, Cost(line))


@define
class Tokens:
    input: int = 0
    """Includes `cached`."""
    cached: int = 0
    output: int = 0

    @property
    def total(self) -> int:
        return self.input + self.output

    def add(self, usage: "Usage | Tokens") -> None:
        self.input += usage.input
        self.cached += usage.cached
        self.output += usage.output


def sum_tokens(counts: Iterable[Usage | Tokens]) -> Tokens:
    total = Tokens()
    for each in counts:
        total.add(each)
    return total


def tokens_json(tokens: Usage | Tokens | None) -> dict[str, int] | None:
    return (
        None if tokens is None else {"input": tokens.input, "cached": tokens.cached, "output": tokens.output}
    )

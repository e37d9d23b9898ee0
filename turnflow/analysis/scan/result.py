"""What a scan found."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

from attrs import define, field

from turnflow.analysis.scan.summary import SessionSummary, Skipped
from turnflow.analysis.why.costs import Cost, Costs, Tokens, add_costs, tokens_json

if TYPE_CHECKING:
    from turnflow.analysis.scan.groups import Group, Grouping

_COUNTS = ("turns", "model_steps", "tool_calls", "blocked_tools", "unasked_tokens", "finding_tokens")


@define
class Totals:
    counts: dict[str, int]
    tokens: Tokens = field(factory=Tokens)
    costs: Costs = field(factory=Costs)
    by_hook: dict[str, Cost] = field(factory=dict)

    def to_json(self) -> dict[str, Any]:
        tables = {**self.costs.to_json(), "by_hook": {hook: c.to_json() for hook, c in self.by_hook.items()}}
        for table in tables.values():
            for cost in table.values():
                del cost["line"]  # Across files it means nothing.
        return {**self.counts, "tokens": tokens_json(self.tokens), **tables}


@define(repr=False, slots=False)
class ScanResult:
    sessions: list[SessionSummary]
    """The worst first."""
    skipped: list[Skipped]
    bill: "Grouping | None" = None
    """It is there if the scan was asked to group."""

    @property
    def groups(self) -> "list[Group]":
        return self.bill.groups if self.bill else []

    @cached_property
    def totals(self) -> Totals:
        sessions = self.sessions
        counts = {"sessions": len(sessions), "runaways": sum(session.runaway for session in sessions)}
        totals = Totals(counts | {name: sum(getattr(each, name) for each in sessions) for name in _COUNTS})
        for session in sessions:
            totals.tokens.add(session.tokens)
            totals.costs.add(session.costs)
            add_costs(totals.by_hook, session.by_hook)
        return totals

    def rows(self) -> list[dict[str, Any]]:
        """One flat row for each session."""
        return [session.row() for session in self.sessions]

    def to_json(self) -> dict[str, Any]:
        return {
            "sessions": [session.to_json() for session in self.sessions],
            "totals": self.totals.to_json(),
            "skipped": [file.to_json() for file in self.skipped],
            **({"groups": [group.to_json() for group in self.groups]} if self.bill else {}),
        }

    def __repr__(self) -> str:
        runaways = self.totals.counts["runaways"]
        return (
            f"<ScanResult: sessions={len(self.sessions)}, runaways={runaways}, skipped={len(self.skipped)}>"
        )

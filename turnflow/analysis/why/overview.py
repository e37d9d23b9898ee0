"""A whole session, with its subagents: what it cost, what filled its context, and its findings."""

from collections import Counter
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from attrs import Factory

from turnflow.analysis.why.context import KEPT_ITEMS, CarriedItem
from turnflow.analysis.why.costs import Costs, Tokens, sum_tokens, tokens_json
from turnflow.analysis.why.findings import Finding, findings_of, merged, ranked, tokens_in_findings
from turnflow.analysis.why.hook_records import HookRecords, add_records
from turnflow.analysis.why.ledger import AgentCosts
from turnflow.classes import define
from turnflow.places import path_text

if TYPE_CHECKING:
    from turnflow.analysis.prices import Price


@define(slots=False, repr=False)
class SessionOverview:
    agents: list[AgentCosts] = Factory(lambda: [AgentCosts()])
    """The main agent first."""
    missing_subagents: list[str] = Factory(list)
    """The ids of those whose files were looked for and not found."""
    unread: list[tuple[Path, str]] = Factory(list)
    """Subagents' files that could not be read, or not in whole, each with the reason."""

    @property
    def main(self) -> AgentCosts:
        return self.agents[0]

    @property
    def tokens(self) -> Tokens:
        return self.main.tokens

    @property
    def family_tokens(self) -> Tokens:
        return sum_tokens(agent.tokens for agent in self.agents)

    @property
    def summary_tokens(self) -> Tokens:
        return sum_tokens(agent.summary_tokens for agent in self.agents)

    @cached_property
    def costs(self) -> Costs:
        costs = Costs()
        for agent in self.agents:
            costs.add(agent.costs)
        return costs

    @cached_property
    def hooks(self) -> HookRecords:
        hooks: HookRecords = {}
        for agent in self.agents:
            add_records(hooks, agent.hooks)
        return hooks

    @cached_property
    def _findings_by_agent(self) -> list[list[Finding]]:
        return [findings_of(agent) for agent in self.agents]

    @property
    def findings(self) -> list[Finding]:
        """The costliest first."""
        own, *of_subagents = self._findings_by_agent
        return ranked([*own, *merged([finding for findings in of_subagents for finding in findings])])

    @property
    def finding_tokens(self) -> int:
        return sum(map(tokens_in_findings, self.agents, self._findings_by_agent))

    @property
    def carried(self) -> list[CarriedItem]:
        """The costliest first."""
        return [item for _, item in self.carried_by_agent]

    @property
    def carried_by_agent(self) -> list[tuple[AgentCosts, CarriedItem]]:
        items = [(agent, item) for agent in self.agents for item in agent.context.carried]
        return sorted(items, key=lambda pair: -pair[1].tokens)[:KEPT_ITEMS]

    @property
    def input_by_kind(self) -> dict[str, int]:
        """The costliest first."""
        sums: Counter[str] = Counter()
        for agent in self.agents:
            sums.update(agent.context.by_kind)
        return dict(sums.most_common())

    @cached_property
    def price(self) -> "Price":
        """It covers subagents and summary requests. The first use loads the prices, which is slow."""
        from turnflow.analysis.prices import price_of

        return price_of(line for agent in self.agents for line in agent.bill)

    @property
    def usd(self) -> float | None:
        return self.price.usd

    def to_json(self) -> dict[str, Any]:
        return {
            "tokens": tokens_json(self.tokens),
            "family_tokens": tokens_json(self.family_tokens),
            "summary_tokens": tokens_json(self.summary_tokens),
            **self.price.to_json(),
            "unasked_tokens": self.costs.unasked_tokens,
            "finding_tokens": self.finding_tokens,
            "findings": [finding.to_json() for finding in self.findings],
            "carried": [item.to_json() | _place(agent) for agent, item in self.carried_by_agent],
            "input_by_kind": self.input_by_kind,
            "hooks": [hook.to_json() for hook in self.hooks.values()],
            "subagents": [
                {**_place(agent), "model_steps": agent.model_steps, "tokens": tokens_json(agent.tokens)}
                for agent in self.agents[1:]
            ],
            "missing_subagents": self.missing_subagents,
        }

    def __repr__(self) -> str:
        return f"<SessionOverview: tokens={self.family_tokens.total}, findings={len(self.findings)}>"


def _place(agent: AgentCosts) -> dict[str, Any]:
    return {"agent": agent.agent, "file": agent.path and path_text(agent.path)}

"""What in a session is worth acting on, and what each thing cost."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

from attrs import evolve

from turnflow.analysis.why import accounts
from turnflow.analysis.why.costs import Cost
from turnflow.analysis.why.hook_records import HookRecord
from turnflow.analysis.why.ledger import AgentCosts
from turnflow.analysis.why.loops import Loop
from turnflow.classes import define
from turnflow.places import path_text

FindingCode = Literal[
    "runaway",
    "broken_hook",
    "hook_blocks",
    "failing_hook",
    "slow_hook",
    "unasked_turns",
    "unasked_steps",
    "failed_calls",
    "repeated_calls",
    "polling",
    "futile_compactions",
    "cache_misses",
    "large_results",
]

FEWEST_STEPS: dict[FindingCode, int] = {
    "failed_calls": 2,
    "repeated_calls": 2,
    "polling": 3,
    "futile_compactions": 2,
}
"""These codes are the names of their accounts. Fewer steps than this are ordinary."""
MANY_BLOCKS = 5
SLOW_HOOK_MILLISECONDS = 60_000
SLOW_RUN_MILLISECONDS = 1000
_PREFIXES: dict[FindingCode, str] = {
    "unasked_turns": accounts.UNPROMPTED_TURNS,
    "unasked_steps": accounts.UNASKED_STEPS,
    "cache_misses": accounts.CACHE_MISS,
}


@define(kw_only=True)
class Finding:
    code: FindingCode
    line: int
    last_line: int
    tokens: int = 0
    count: int = 0
    """Of the things that `code` names: blocks, runs, turns, steps, misses or results."""
    subject: str | None = None
    """What started the turns, what caused the steps, what preceded the misses, or the commonest example."""
    subject_count: int = 0
    subject_line: int = 0
    hook: HookRecord | None = None
    loop: Loop | None = None
    agent: str | None = None
    path: Path | None = None
    agents: int = 1
    """A finding that several subagents share stands once, with the place of the costliest."""
    out_of: int = 0
    """The turns that the agent answered."""

    @property
    def account(self) -> str | None:
        """The account that its steps are counted in, if it is about steps."""
        if self.code in _PREFIXES:
            return f"{_PREFIXES[self.code]}{self.subject}"
        return self.code if self.code in FEWEST_STEPS else None

    def to_json(self) -> dict[str, Any]:
        facts = {name: getattr(self, name) for name in ("code", "line", "last_line", "tokens", "count")}
        details = {
            "subject": self.subject,
            "hook": self.hook and self.hook.to_json(),
            "loop": self.loop and self.loop.to_json(),
            "agent": self.agent,
            "agents": self.agents > 1 and self.agents,
            "file": self.path and path_text(self.path),
        }
        return facts | {name: detail for name, detail in details.items() if detail}


def findings_of(spent: AgentCosts) -> list[Finding]:
    """The costliest first. What a runaway spent is left out of the other findings."""
    outside = _outside_runaways(spent)
    found = [*map(runaway_finding, spent.runaways), *account_findings(outside), *_large_results(spent)]
    for hook in spent.hooks.values():
        found += _hook_findings(hook, outside.get(hook.account), spent)
    for finding in found:
        finding.agent, finding.path, finding.out_of = spent.agent, spent.path, spent.answered_turns
        if examples := _examples_outside_runaways(spent, finding.code):
            finding.subject, cost = max(examples, key=lambda example: (example[1].steps, example[1].tokens))
            finding.subject_count, finding.subject_line = cost.steps, cost.line
    return ranked(found)


def ranked(findings: list[Finding]) -> list[Finding]:
    return sorted(findings, key=lambda each: (-each.tokens, each.code != "runaway", each.line))


def merged(findings: list[Finding]) -> list[Finding]:
    """Joins the findings of several subagents that say the same."""
    kept: dict[object, Finding] = {}
    for finding in ranked(findings):
        hook = finding.hook
        subject = finding.subject if finding.code in _PREFIXES else hook and hook.account
        key = id(finding) if finding.loop else (finding.code, subject)
        if (first := kept.get(key)) is None:
            kept[key] = evolve(finding, hook=hook and evolve(hook, reasons=hook.reasons.copy()))
            continue
        first.agents += 1
        first.tokens += finding.tokens
        first.count += finding.count
        first.out_of += finding.out_of
        if first.hook and hook:
            first.hook.add(hook)
    return list(kept.values())


def tokens_in_findings(spent: AgentCosts, findings: list[Finding]) -> int:
    """Findings overlap, so this counts each step once. A large result's cost cannot be told apart."""
    steps = _outside_runaways(spent).get(accounts.ANY, Cost(0)).tokens
    of_steps = sum(each.tokens for each in findings if each.code not in ("runaway", "large_results"))
    apart = sum(each.tokens for each in findings if each.code in ("runaway", "large_results"))
    return min(min(steps, of_steps) + apart, spent.costs.tokens)


def account_findings(costs: dict[str, Cost]) -> Iterator[Finding]:
    """Those that need nothing but a turn's or a session's accounts."""
    for code, fewest in FEWEST_STEPS.items():
        if (cost := costs.get(code)) and cost.steps >= fewest:
            yield _of_cost(code, cost)
    for code, prefix in _PREFIXES.items():
        for account, cost in costs.items():
            if account.startswith(prefix) and cost.steps > 0:
                finding = _of_cost(code, cost, account.removeprefix(prefix))
                finding.count = cost.times if code == "unasked_turns" else cost.steps
                yield finding


def _of_cost(code: FindingCode, cost: Cost, subject: str | None = None) -> Finding:
    return Finding(
        code=code,
        line=cost.line,
        last_line=cost.last_line,
        tokens=cost.tokens,
        count=cost.steps,
        subject=subject,
    )


def _outside_runaways(spent: AgentCosts) -> dict[str, Cost]:
    costs = {account: evolve(cost) for account, cost in spent.costs.accounts.items()}
    for loop in spent.runaways:
        for account, inside in loop.spent.accounts.items():
            if cost := costs.get(account):
                cost.steps -= inside.steps
                cost.tokens -= inside.tokens
                if account == accounts.UNPROMPTED_TURNS + loop.kind:
                    cost.times -= loop.stalled_rounds
                    # The chain's first turn is still news, and by itself is no second finding.
                    cost.steps *= cost.times > 1
    return costs


def _examples_outside_runaways(spent: AgentCosts, account: str) -> list[tuple[str, Cost]]:
    return [
        (example, cost)
        for example, cost in spent.examples.get(account, {}).items()
        if not any(loop.first_line <= cost.last_line <= loop.last_line for loop in spent.runaways)
    ]


def runaway_finding(loop: Loop) -> Finding:
    return Finding(
        code="runaway",
        line=loop.first_line,
        last_line=loop.last_line,
        tokens=loop.tokens,
        count=loop.count,
        loop=loop,
    )


def _hook_findings(hook: HookRecord, cost: Cost | None, spent: AgentCosts) -> Iterator[Finding]:
    def finding(code: FindingCode, line: int | None, count: int, tokens: int = 0) -> Finding:
        first, last = line or hook.line, cost.last_line if cost and tokens else hook.last_line
        return Finding(code=code, line=first, last_line=last, count=count, tokens=tokens, hook=hook)

    is_within_runaways = cost is not None and cost.steps <= 0 and bool(spent.runaways)
    tokens = cost.tokens if cost else 0
    if hook.is_broken and not is_within_runaways:
        yield finding("broken_hook", hook.trouble_line, hook.blocks, tokens)
    elif cost.steps > 0 if cost else hook.blocks >= MANY_BLOCKS and not spent.runaways:
        yield finding("hook_blocks", hook.block_line, hook.blocks, tokens)
    if hook.failures:
        yield finding("failing_hook", hook.trouble_line, hook.failures)
    if hook.milliseconds >= max(SLOW_HOOK_MILLISECONDS, hook.timed_runs * SLOW_RUN_MILLISECONDS):
        yield finding("slow_hook", hook.line, hook.timed_runs)


def _large_results(spent: AgentCosts) -> Iterator[Finding]:
    large = sorted(spent.context.large_results, key=lambda item: -item.tokens)
    if large:
        yield Finding(
            code="large_results",
            line=large[0].line,
            last_line=large[0].line,
            tokens=sum(item.tokens for item in large),
            count=len(large),
            subject=large[0].label,
        )

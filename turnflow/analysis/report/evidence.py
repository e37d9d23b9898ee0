"""Finds the marks that a finding, a hook's figures or the chart of the context stand for."""

from collections import defaultdict
from collections.abc import Sequence

from turnflow.analysis.report.marks import Mark
from turnflow.analysis.report.traced import TracedFile
from turnflow.analysis.why.findings import Finding
from turnflow.analysis.why.hook_records import HookRecord
from turnflow.analysis.why.ledger import AgentCosts


class MarkIndex:
    def __init__(self, files: Sequence[TracedFile], agents: Sequence[AgentCosts]) -> None:
        self._agents = {agent.agent: agent for agent in agents}
        self._steps: defaultdict[str, list[tuple[str | None, Mark]]] = defaultdict(list)
        self._runs: defaultdict[str, list[tuple[str | None, Mark]]] = defaultdict(list)
        self._calls: list[tuple[str | None, Mark]] = []
        for file in files:
            for mark in file.marks:
                entry = mark.agent or file.agent, mark
                for account in mark.accounts:
                    self._steps[account].append(entry)
                if mark.hook:
                    self._runs[mark.hook.account].append(entry)
                elif mark.kind == "call" and mark.mode != "inner":
                    self._calls.append(entry)

    def runs_of(self, hook: HookRecord) -> list[Mark]:
        return [mark for _, mark in self._runs[hook.account]]

    def behind(self, finding: Finding) -> list[Mark]:
        """A runaway has none, as it is one stretch of the timeline."""
        if finding.hook:
            entries = [entry for entry in self._runs[finding.hook.account] if _shows(entry[1], finding)]
        elif finding.account:
            entries = [entry for entry in self._steps[finding.account] if not self._is_in_runaway(*entry)]
            if finding.code == "unasked_turns":
                entries = [(agent, step) for agent, step in entries if step.number == 1]
        elif finding.code == "large_results":
            large = {
                (agent.agent, item.line)
                for agent in self._agents.values()
                for item in agent.context.large_results
            }
            entries = [(agent, mark) for agent, mark in self._calls if (agent, mark.end_line) in large]
        else:
            entries = []
        # The subagents' findings stand apart from the main agent's.
        return [mark for agent, mark in entries if (agent is None) == (finding.agent is None)]

    def _is_in_runaway(self, agent: str | None, step: Mark) -> bool:
        runaways = self._agents[agent].runaways if agent in self._agents else ()
        return any(loop.first_line <= step.end_line <= loop.last_line for loop in runaways)


def _shows(run: Mark, finding: Finding) -> bool:
    if finding.code == "slow_hook":
        return run.duration_ms is not None
    return run.status == ("failed" if finding.code == "failing_hook" else "blocked")

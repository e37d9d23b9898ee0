"""All that `why --session` shows, with a link from each figure to the items behind it."""

from collections import defaultdict
from typing import NamedTuple

from turnflow.analysis.prices import price_of
from turnflow.analysis.report import Outline
from turnflow.analysis.report.evidence import MarkIndex
from turnflow.analysis.report.marks import Mark
from turnflow.analysis.report.traced import TracedFile
from turnflow.analysis.why.context import CarriedItem
from turnflow.analysis.why.findings import Finding
from turnflow.analysis.why.hook_records import HookRecord
from turnflow.analysis.why.ledger import AgentCosts
from turnflow.render.report.addresses import Addresses
from turnflow.render.report.words import capitalised, gist
from turnflow.render.text import plural
from turnflow.render.why import findings
from turnflow.render.why.session import ITEM_KINDS, SERIOUS, item_words, session_facts, session_headline
from turnflow.render.why.words import dollars, duration, share, short_id

_MOST_FINDINGS = 100
_MOST_SUBAGENTS = 200


class FindingRow(NamedTuple):
    statement: str
    tokens: int
    share: str
    is_serious: bool
    lines: str
    address: str
    evidence: str | None
    advice: str
    items: str | None
    """The key of the list of its items."""


class CarriedRow(NamedTuple):
    item: CarriedItem
    words: str
    address: str


class HookRow(NamedTuple):
    hook: HookRecord
    title: str
    tokens: int
    time: str
    items: str | None


class SubagentRow(NamedTuple):
    name: str
    task: str
    spent: AgentCosts
    price: str
    address: str | None


class SessionParts:
    def __init__(self, outline: Outline, addresses: Addresses) -> None:
        explanation = outline.explanation
        self._session = session = explanation.session
        self._addresses, self._cwd = addresses, explanation.cwd
        self._index = MarkIndex(outline.files, session.agents)
        self.list_titles: dict[str, str] = {}
        self.lists: defaultdict[Mark, list[str]] = defaultdict(list)
        """The keys of the lists that each mark is in."""
        self.headline, self.facts = session_headline(session), session_facts(explanation)
        found = session.findings
        kept = {id(each) for each in sorted(found, key=lambda f: f.code not in SERIOUS)[:_MOST_FINDINGS]}
        self.findings = [self._finding(n, each) for n, each in enumerate(found, 1) if id(each) in kept]
        self.unlisted_findings = len(found) - len(kept)
        whole = sum(session.input_by_kind.values())
        self.kinds = [
            (kind, ITEM_KINDS[kind], share(tokens, whole), 100 * tokens / whole)
            for kind, tokens in session.input_by_kind.items()
            if tokens > 0
        ]
        self.carried = [
            CarriedRow(item, item_words(agent, item, self._cwd), addresses.of_line(agent.agent, item.line))
            for agent, item in session.carried_by_agent
        ]
        hooks = (self._hook(n, hook) for n, hook in enumerate(session.hooks.values(), 1))
        self.hooks = sorted(hooks, key=lambda row: (-row.tokens, -row.hook.milliseconds))
        self.subagents = self._subagents(outline)
        own = [mark for mark in outline.main.marks if mark.agent is None]
        compactions = [mark for mark in own if mark.kind == "compaction"]
        self.compactions = self._list("compactions", "Compactions", compactions)
        self.misses = self._list("cache-misses", "Cache misses", [m for m in own if m.missed_tokens])

    def _list(self, key: str, title: str, marks: list[Mark]) -> str | None:
        if not marks:
            return None
        self.list_titles[key] = title
        for mark in marks:
            self.lists[mark].append(key)
        return key

    def _finding(self, number: int, finding: Finding) -> FindingRow:
        statement = capitalised(findings.statement(finding))
        return FindingRow(
            statement,
            finding.tokens,
            share(finding.tokens, self._session.costs.tokens),
            finding.code in SERIOUS,
            findings.lines_of(finding),
            self._addresses.of_line(finding.agent, finding.line),
            findings.evidence(finding, self._cwd),
            findings.advice(finding),
            self._list(f"finding-{number}", statement, self._index.behind(finding)),
        )

    def _hook(self, number: int, hook: HookRecord) -> HookRow:
        cost, title = self._session.costs.accounts.get(hook.account), findings.hook_title(hook)
        time = f"{duration(hook.milliseconds / 1000)} in {plural(hook.timed_runs, 'run')}"
        items = self._list(f"hook-{number}", capitalised(title), self._index.runs_of(hook))
        return HookRow(hook, title, cost.tokens if cost else 0, time if hook.timed_runs else "", items)

    def _subagents(self, outline: Outline) -> list[SubagentRow]:
        files = {file.agent: file for file in outline.subagents}
        turns = {turn.agent: turn for turn in reversed(outline.explanation.subagent_turns)}
        rows = []
        for spent in sorted(self._session.agents[1:], key=lambda each: -each.costs.tokens)[:_MOST_SUBAGENTS]:
            name, price = short_id(spent.agent or ""), dollars(price_of(spent.bill)) if spent.bill else ""
            if file := files.get(spent.agent):
                task, address = task_of(file), self._addresses.of_subagent(spent.agent)
            elif turn := turns.get(spent.agent):
                task, address = gist(turn.prompt), self._addresses.of_line(None, turn.line)
            else:
                task, address = "", None
            rows.append(SubagentRow(name, task, spent, price, address))
        return rows


def task_of(file: TracedFile) -> str:
    """The parent's name for the task comes first, as the subagent's own prompt may be encrypted."""
    own = file.sections[0].first.prompt if file.sections else None
    return gist(file.spawn.subject if file.spawn and file.spawn.subject else own)

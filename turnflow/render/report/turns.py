"""The list of turns: which come first and open, and what each says of itself."""

from collections import defaultdict
from typing import NamedTuple

from turnflow.analysis.report import Outline
from turnflow.analysis.report.marks import Section
from turnflow.analysis.report.traced import TracedFile
from turnflow.render.report import charts, words
from turnflow.render.report.addresses import prefix_of
from turnflow.render.report.answer import AnswerPart, facts_of_turn
from turnflow.render.report.charts import Bar, ContextChart, Slice
from turnflow.render.why import choose_turn
from turnflow.render.why.answer import answer, own_answer

_ALL_OPEN_UP_TO = 4
_SUBAGENTS_OPEN_UP_TO = 2
_EXPLAINED_TURNS = 200
_CHARTED_SUBAGENTS = 20


class TurnCard(NamedTuple):
    file: TracedFile
    section: Section
    prefix: str
    answer: str
    is_runaway: bool
    slices: list[Slice]
    bars: list[Bar]
    facts: list[AnswerPart]
    lines: tuple[int, int]


class SubagentCard(NamedTuple):
    file: TracedFile
    turns: list[TurnCard]
    chart: ContextChart | None


class TurnList:
    def __init__(self, outline: Outline, turn: int | None) -> None:
        main = outline.main
        self.leads_with_turn = turn is not None or sum(bool(s.costs.by_cause) for s in main.sections) <= 1
        """Otherwise the page leads with the whole session."""
        number = choose_turn(main.explanation, turn).number if main.sections else 0
        chosen = next((s for s in main.sections if s.first.number <= number <= s.last.number), None)
        self.lead = chosen if self.leads_with_turn else None
        everything = [section for file in outline.files for section in file.sections]
        by_worth = sorted(everything, key=lambda s: (s is not chosen, not s.runaways, -s.costs.tokens))
        self._explained = set(by_worth[:_EXPLAINED_TURNS])
        self.measure = "tokens" if main.explanation.session.costs.tokens else "steps"
        self.cards = self._cards(main)
        is_short = len(main.sections) <= _ALL_OPEN_UP_TO
        self.opened = set(main.sections) if is_short else {self.lead}
        self.shows_subagents = is_short and len(outline.subagents) <= _SUBAGENTS_OPEN_UP_TO
        if self.shows_subagents:
            self.opened |= {file.sections[0] for file in outline.subagents if file.sections}
        self.first = [card for card in self.cards if card.section is self.lead and not is_short]
        self.rest = [card for card in self.cards if is_short or card.section is not self.lead]
        charted = sorted(outline.subagents, key=lambda file: -file.explanation.tokens)[:_CHARTED_SUBAGENTS]
        self.subagents: defaultdict[Section | None, list[SubagentCard]] = defaultdict(list)
        """By the turn in which they were spawned, if that is known."""
        for file in outline.subagents:
            if file.sections:
                chart = charts.context_chart(file.growth) if file in charted else None
                self.subagents[file.home].append(SubagentCard(file, self._cards(file), chart))

    def _cards(self, file: TracedFile) -> list[TurnCard]:
        largest = max((charts.size_of(each.costs, self.measure) for each in file.sections), default=0)
        return [self._card(file, section, largest) for section in file.sections]

    def _card(self, file: TracedFile, section: Section, largest: int) -> TurnCard:
        first, last = section.first, section.last
        runaways = (loop for loop in file.explanation.runaways if loop.agent is None)
        is_within = any(loop.first_turn <= first.number <= loop.last_turn for loop in runaways)
        is_told = section in self._explained and section is not self.lead
        # The table at the top of the page is the session's, and so already that of its only turn.
        is_tabled = section.costs.by_cause != file.explanation.session.costs.by_cause or file.number > 0
        names = words.cause_names(of_subagent=file.is_of_subagent)
        lines = [first.line, last.end_line or last.line]
        lines += (line for mark in section.marks for line in (mark.line, mark.end_line) if line)
        return TurnCard(
            file,
            section,
            prefix_of(file),
            own_answer(last) if first is last else answer(last),
            bool(section.runaways) or is_within,
            list(charts.slices(section.costs, self.measure, largest)),
            charts.bars(section.costs, names) if is_tabled else [],
            facts_of_turn(file.explanation, last) if is_told else [],
            (min(lines), max(lines)),
        )

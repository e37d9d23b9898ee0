"""The timeline as the JSON that the page's script draws."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from turnflow.analysis.report import Outline
from turnflow.analysis.report.folds import REPEAT, Fold, find_folds
from turnflow.analysis.report.marks import Mark, Section
from turnflow.analysis.report.traced import TracedFile
from turnflow.render.report import words
from turnflow.render.report.addresses import Addresses
from turnflow.render.text import plural
from turnflow.render.why.answer import own_answer
from turnflow.render.why.ending import how_it_ended
from turnflow.render.why.findings import hook_title
from turnflow.render.why.words import CAUSE_NAMES, ranked

Json = dict[str, Any]

_ROUNDS = {"goal": "goal loop", "compaction": "compaction loop", REPEAT: "the same calls and results"}


class TimelineData:
    def __init__(self, outline: Outline, addresses: Addresses, lists: Mapping[Mark, Sequence[str]]) -> None:
        """`lists` gives the keys of the lists that a mark is in."""
        self._addresses = addresses
        self._lists = lists
        session = outline.explanation.session
        self._agents = {agent.agent: agent for agent in session.agents}
        self._missing = set(session.missing_subagents)

    def of_section(self, file: TracedFile, section: Section) -> Json:
        agents = {name: n for n, name in enumerate(dict.fromkeys([None, *(m.agent for m in section.marks)]))}
        folds = find_folds(section)
        return {
            "marks": [self._mark(file, section, mark, agents[mark.agent]) for mark in section.marks],
            "folds": [_fold(file, fold, agents[fold.agent]) for fold in folds],
        }

    def _mark(self, file: TracedFile, section: Section, mark: Mark, agent: int) -> Json:
        """Empty fields are left out."""
        usage = mark.usage
        texts = [[text.name, text.text, text.form] for text in mark.texts or () if text.form != "story"]
        facts = [[name, fact, "fact"] for name, fact in self._facts(file, section, mark)]
        if mark.hook:
            # The label holds the command, unless that is long.
            title = hook_title(mark.hook)
            texts = [text for text in texts if not (text[0] == "command" and f"`{text[1]}`" in title)]
        fields = {
            "id": mark.id,
            "end": mark.end,
            "kind": mark.kind,
            "agent": agent,
            "title": words.mark_title(mark),
            "subject": _subject(mark),
            "status": mark.status != "ok" and mark.status,
            "mode": mark.mode != "sync" and mark.mode,
            "inferred": mark.inferred,
            "lines": [mark.line, mark.end_line] if mark.end_line > mark.line else [mark.line],
            "nth": self._addresses.place_on_line(mark),
            "turn": mark.kind == "start" and not agent and mark.number,
            "time": mark.time and mark.time[:32],
            "took": _took(mark),
            "cause": mark.charged_to,
            "causes": [list(link) if link.kind else [link.mark, link.line] for link in mark.causes],
            "usage": usage and [usage.input, usage.cached, usage.output],
            "story": list(self._story(mark)),
            "texts": [*facts, *texts],
            "textsCut": mark.texts is None,
            "child": self._addresses.of_subagent(mark.child),
            "lists": self._lists.get(mark),
        }
        return {name: value for name, value in fields.items() if value}

    def _story(self, mark: Mark) -> Iterator[str]:
        if mark.left_out:
            yield from words.tally_lines(mark.left_out)
        elif winner := mark.lost_to:
            rival = hook_title(winner.hook) if winner.hook else "another hook"
            did = (
                "blocked the call"
                if winner.status == "blocked"
                else "finished later, and the last rewrite wins"
            )
            yield f"Its rewrite was not used: {rival} {did}."
        elif mark.kind == "ending" and mark.turn:
            yield f"{words.capitalised(how_it_ended(mark.turn))}."
        elif mark.kind == "subagent" and mark.child in self._missing:
            yield "Its own file was not found, so its steps and tokens are not on this page."
        else:
            yield from (text.text for text in mark.texts or () if text.form == "story" and text.text)

    def _facts(self, file: TracedFile, section: Section, mark: Mark) -> Iterator[tuple[str, str]]:
        if mark.hook:
            yield "hook", hook_title(mark.hook)
        if mark.missed_tokens:
            yield "cache miss", f"{plural(mark.missed_tokens, 'token')} were paid for in full again"
        if mark.kind == "subagent" and mark.child and (spent := self._agents.get(mark.child)):
            yield "work", f"{plural(spent.model_steps, 'step')}, {plural(spent.costs.tokens, 'token')}"
        if mark.kind != "start" or (turn := mark.turn) is None:
            return
        if starter := words.starter(turn):
            yield "started by", starter
        # These turns share their section, and so have no table of their own.
        if turn.agent is not None or section.first is not section.last:
            yield "answer", own_answer(turn)
            names = words.cause_names(of_subagent=file.is_of_subagent or turn.agent is not None)
            costs = [(cause, cost) for cause, cost in ranked(turn.costs.by_cause) if cost.tokens]
            if costs:
                yield "tokens", ", ".join(f"{cost.tokens:,} {names[cause]}" for cause, cost in costs)


def _subject(mark: Mark) -> str:
    if mark.kind in ("start", "mail") and mark.subject.startswith("<"):
        return words.gist(mark.turn.prompt if mark.turn else mark.subject) or mark.subject
    return mark.subject


def _took(mark: Mark) -> str | None:
    if mark.duration_ms is not None:
        return words.elapsed(mark.duration_ms / 1000)
    has_span = mark.end_line > mark.line or (mark.kind == "subagent" and mark.end_time != mark.time)
    return words.time_between(mark.time, mark.end_time) if has_span else None


def _fold(file: TracedFile, fold: Fold, agent: int) -> Json:
    stop = words.stop_event(of_subagent=file.is_of_subagent or fold.agent is not None)
    return {
        "id": fold.first.id,
        "last": fold.last.id,
        "kind": "fold",
        "agent": agent,
        "cause": fold.trigger if fold.trigger in CAUSE_NAMES else "tool_result",
        "title": f"{fold.rounds:,} more rounds",
        "subject": _ROUNDS.get(fold.trigger, f"{stop} loop"),
        "lines": [fold.first.line, max(fold.last.line, fold.last.end_line)],
        "nth": "fold",
        "took": words.time_between(fold.first.time, fold.last.end_time),
        "story": words.tally_lines(fold.tally),
    }

"""Fills the page's template. The answer and the charts are plain HTML; only the timeline needs the script."""

import base64
import hashlib
from collections.abc import Iterator, Mapping
from importlib.resources import files
from typing import NamedTuple

import jinja2
import orjson

from turnflow.analysis.report import Outline
from turnflow.analysis.report.marks import Section
from turnflow.analysis.why.costs import Cost, Costs
from turnflow.render.report.answer import answer_for
from turnflow.render.report.data import section_json, section_title
from turnflow.render.text import clip, plural, safe
from turnflow.render.why import choose_turn
from turnflow.render.why.answer import answer
from turnflow.render.why.words import CAUSE_NAMES, excerpt, ranked, share

SIGNATURE = '<meta name="generator" content="turnflow report">'
_SCRIPTS = ("layout.js", "inspector.js", "timeline.js")
_ALL_OPEN_UP_TO = 4
_TOOLS_SHOWN = 3
_RUNAWAYS_EXPLAINED = 5


class Bar(NamedTuple):
    cause: str
    name: str
    cost: Cost
    share: str
    percent: float
    is_part: bool = False


class Slice(NamedTuple):
    cause: str
    start: float
    size: float
    """The size is in percent."""


def render_page(outline: Outline, turn: int | None) -> str:
    explanation, sections = outline.explanation, outline.sections
    lead = answer_for(explanation, turn)
    number = choose_turn(explanation, turn).number if sections else 0
    chosen = next((each for each in sections if each.first.number <= number <= each.last.number), None)
    runaways = sorted((each for each in sections if each.runaways), key=lambda each: -each.costs.tokens)
    runaways = runaways[:_RUNAWAYS_EXPLAINED]
    # Except in a short, quiet session, the turns that matter come first.
    is_short = len(sections) <= _ALL_OPEN_UP_TO and not runaways
    first = [chosen, *runaways] if turn or chosen in runaways else [*runaways, chosen]
    opened = sections if is_short else list(dict.fromkeys(filter(None, first)))
    style, script = _read("page.css"), "\n".join(map(_read, _SCRIPTS))
    measure = "tokens" if outline.costs.tokens else "steps"
    largest = max((_size(each.costs.by_cause, measure) for each in sections), default=0)
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.globals.update(plural=plural, excerpt=excerpt, clip=clip, answer=answer, title=section_title)
    environment.filters.update(thousands="{:,}".format, code=lambda text: text.split("`"))
    return environment.from_string(_read("page.html")).render(
        signature=SIGNATURE,
        policy=f"default-src 'none'; style-src {_hash(style)}; script-src {_hash(script)}; "
        "img-src data:; base-uri 'none'; form-action 'none'",
        style=style,
        script=script,
        file=safe(explanation.path.name if explanation.path else ""),
        explanation=explanation,
        lead=lead,
        costs=outline.costs,
        measure=measure,
        bars=list(_bars(outline.costs, measure)),
        slices={each: list(_slices(each.costs, measure, largest)) for each in sections},
        sections=sections,
        opened=opened,
        others=[each for each in sections if each not in opened],
        answers={each: answer_for(explanation, each.last.number) for each in runaways if each is not chosen},
        cuts=cuts(outline),
        cause_names=_embedded(CAUSE_NAMES),
        data=lambda section: _embedded(section_json(section, explanation.path)),
    )


def cuts(outline: Outline) -> list[str]:
    """What the budget took. A shortened text says so itself."""
    sections = outline.sections
    marks = [mark for section in sections for mark in section.marks]
    unlisted = outline.explanation.turn_count - sum(map(_turns_in, sections))
    undrawn = sum(_turns_in(section) for section in sections if not section.marks)
    skipped = sum(mark.left_out.steps for mark in marks if mark.left_out)
    bare = sum(mark.texts is None for mark in marks)
    found = {
        f"the heading and timeline of {plural(unlisted, 'early turn')}": unlisted,
        f"the timeline of {plural(undrawn, 'early turn')}": undrawn,
        f"{plural(skipped, 'step')} in the middle of very long turns": any(m.left_out for m in marks),
        f"the texts of {plural(bare, 'early item')}": bare,
    }
    return [words for words, count in found.items() if count]


def _turns_in(section: Section) -> int:
    return section.last.number - section.first.number + 1


def _size(costs: Mapping[str, Cost], measure: str) -> int:
    return sum(getattr(cost, measure) for cost in costs.values())


def _bars(costs: Costs, measure: str) -> Iterator[Bar]:
    whole = _size(costs.by_cause, measure)

    def bar(cause: str, name: str, cost: Cost, is_part: bool = False) -> Bar:
        size = getattr(cost, measure)
        return Bar(cause, name, cost, share(size, whole), round(100 * size / (whole or 1), 2), is_part)

    for cause, cost in ranked(costs.by_cause):
        if cost.steps or cost.tokens:
            yield bar(cause, CAUSE_NAMES[cause], cost)
        if cause == "tool_result":
            polls = {f"polling: {name}": each for name, each in costs.polling.items()}
            parts = [(name, each) for name, each in ranked(costs.by_tool | polls) if each.steps]
            yield from (bar(cause, clip(name, 40), each, True) for name, each in parts[:_TOOLS_SHOWN])


def _slices(costs: Costs, measure: str, whole: int) -> Iterator[Slice]:
    start = 0.0
    for cause in CAUSE_NAMES:
        if cost := costs.by_cause.get(cause):
            size = 100 * getattr(cost, measure) / (whole or 1)
            yield Slice(cause, round(start, 1), round(size, 1))
            start += size


def _read(name: str) -> str:
    return files(__package__).joinpath(name).read_text(encoding="utf-8")


def _hash(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"


def _embedded(value: object) -> str:
    """JSON that cannot end the script element that holds it."""
    return orjson.dumps(value).replace(b"<", b"\\u003c").decode()

"""Fills the page's templates. Answers, findings and charts are plain HTML; the timeline needs the script."""

import base64
import hashlib
from importlib.resources import files

import jinja2
import orjson

from turnflow.analysis.report import Outline
from turnflow.render.report import charts, words
from turnflow.render.report.addresses import Addresses, prefix_of, subagent_address
from turnflow.render.report.answer import answer_for, cited
from turnflow.render.report.data import TimelineData
from turnflow.render.report.session import SessionParts, task_of
from turnflow.render.report.turns import TurnList
from turnflow.render.text import clip, plural, safe
from turnflow.render.why.words import short_id

SIGNATURE = '<meta name="generator" content="turnflow report">'
_STYLES = ("page.css", "timeline.css")
_SCRIPTS = ("dom.js", "layout.js", "texts.js", "inspector.js", "timeline.js", "search.js", "navigation.js")


def render_page(outline: Outline, turn: int | None, cuts: list[str]) -> str:
    explanation, addresses = outline.explanation, Addresses(outline)
    session, names = explanation.session, words.session_cause_names(outline)
    # This comes first, as it refuses a turn that the session lacks.
    lead = answer_for(explanation, turn)
    turns, parts = TurnList(outline, turn), SessionParts(outline, addresses)
    data = TimelineData(outline, addresses, parts.lists)
    bill = [line for agent in session.agents for line in agent.bill] if session.price.known_usd else []
    style, script = "\n".join(map(_read, _STYLES)), "\n".join(map(_read, _SCRIPTS))
    settings = {
        "causeNames": dict(words.cause_names(of_subagent=False)),
        "subagentCauseNames": dict(words.cause_names(of_subagent=True)),
        "lists": parts.list_titles,
    }
    environment = _environment()
    environment.globals.update(
        explanation=explanation,
        session=session,
        parts=parts,
        turns=turns,
        data=lambda card: _embedded(data.of_section(card.file, card.section)),
    )
    return environment.get_template("page.html").render(
        signature=SIGNATURE,
        policy=f"default-src 'none'; style-src {_hash(style)}; script-src {_hash(script)}; "
        "img-src data:; base-uri 'none'; form-action 'none'",
        style=style,
        script=script,
        settings=_embedded(settings),
        file=safe(explanation.path.name if explanation.path else ""),
        lead=lead,
        bars=charts.bars(session.costs, names, bill),
        chart=charts.context_chart(outline.main.growth),
        cuts=cuts,
    )


def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(_read),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    helpers = (plural, clip, short_id, cited, task_of, prefix_of, subagent_address)
    environment.globals.update({helper.__name__: helper for helper in helpers}, wording=words)
    environment.filters.update(thousands="{:,}".format, code=lambda text: text.split("`"))
    return environment


def _read(name: str) -> str:
    return files(__package__).joinpath(name).read_text(encoding="utf-8")


def _hash(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"


def _embedded(value: object) -> str:
    """JSON that cannot end the script element that holds it."""
    return orjson.dumps(value).replace(b"<", b"\\u003c").decode()

"""Reads a session once, into its explanation and a timeline of bounded size."""

from os import PathLike

from attrs import frozen

from turnflow.analysis.report.budget import Budget, SizeLimiter
from turnflow.analysis.report.builder import Describe
from turnflow.analysis.report.marks import Section
from turnflow.analysis.report.tracer import Tracer
from turnflow.analysis.why import Explanation, explain
from turnflow.analysis.why.costs import Costs
from turnflow.sources import open_session

__all__ = ["Budget", "Outline", "outline"]


@frozen(kw_only=True)
class Outline:
    explanation: Explanation
    """It holds the chosen turn, and the last turn of each section."""
    sections: list[Section]
    costs: Costs
    """The costs of the whole session, whatever the budget took."""
    budget: Budget


def outline(
    path: str | PathLike[str], describe: Describe, budget: Budget, turn: int | None = None
) -> Outline:
    """The budget spares `turn`, or without one the runaways."""
    limiter = SizeLimiter(budget)
    with open_session(path, detail=True) as session:
        tracer = Tracer(limiter, session.state, describe, turn)
        explanation = explain(session, session.path, listener=tracer)
    explanation.note_problems(session)
    sections = limiter.finish()
    turns = {*explanation.turns, *(section.last for section in sections)}
    explanation.turns = sorted(turns, key=lambda each: each.number)
    return Outline(explanation=explanation, sections=sections, costs=tracer.costs, budget=budget)

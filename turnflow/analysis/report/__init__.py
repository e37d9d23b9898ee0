"""Reads a session and its subagents once, into their explanation and a timeline of bounded size."""

from collections import defaultdict
from collections.abc import Callable
from os import PathLike

from attrs import frozen

from turnflow.analysis.report.budget import Budget, SizeLimiter
from turnflow.analysis.report.builder import Describe
from turnflow.analysis.report.growth import ContextGrowth
from turnflow.analysis.report.marks import Section
from turnflow.analysis.report.subagents import place_subagents
from turnflow.analysis.report.traced import TracedFile
from turnflow.analysis.report.tracer import Tracer
from turnflow.analysis.why import Explanation, explain
from turnflow.analysis.why.family import add_subagents
from turnflow.sources import open_session

__all__ = ["Budget", "Outline", "outline"]

_SESSION_POINTS, _SUBAGENT_POINTS = 600, 120


@frozen(kw_only=True)
class Outline:
    main: TracedFile
    subagents: list[TracedFile]
    """Those that have files of their own."""

    @property
    def explanation(self) -> Explanation:
        """Its `session` covers the subagents, and all that the budget took."""
        return self.main.explanation

    @property
    def files(self) -> list[TracedFile]:
        return [self.main, *self.subagents]


def outline(
    path: str | PathLike[str], new_describer: Callable[[], Describe], budget: Budget, turn: int | None = None
) -> Outline:
    """The budget spares `turn`, or without one the runaways."""
    limiter = SizeLimiter(budget)
    files: list[TracedFile] = []

    def trace(file: str | PathLike[str]) -> Explanation:
        growth = ContextGrowth(_SUBAGENT_POINTS if files else _SESSION_POINTS)
        try:
            with open_session(file, detail=True, hook_runs=True) as session:
                chosen = 0 if files and turn else turn
                tracer = Tracer(limiter, growth, session.state, new_describer(), chosen)
                explanation = explain(session, session.path, listener=tracer)
        finally:
            number = limiter.end_file()
        explanation.note_problems(session)
        files.append(TracedFile(explanation, growth, number))
        return explanation

    session = trace(path)
    add_subagents(session, trace)
    counted = {id(agent) for agent in session.session.agents}
    main, *subagents = (file for file in files if id(file.explanation.session.main) in counted)
    sections: defaultdict[int, list[Section]] = defaultdict(list)
    for section in limiter.sections():
        sections[section.file].append(section)
    for file in (main, *subagents):
        file.sections = sections[file.number]
        turns = {*file.explanation.turns, *(section.last for section in file.sections)}
        file.explanation.turns = sorted(turns, key=lambda each: each.number)
    place_subagents(main, subagents)
    return Outline(main=main, subagents=subagents)

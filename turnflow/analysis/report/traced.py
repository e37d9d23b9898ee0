"""What was drawn from one file."""

from attrs import define, field

from turnflow.analysis.report.growth import ContextGrowth
from turnflow.analysis.report.marks import Mark, Section
from turnflow.analysis.why import Explanation


@define(eq=False)
class TracedFile:
    """The session's own file, or a subagent's."""

    explanation: Explanation
    """It holds the chosen turn, and the last turn of each section."""
    growth: ContextGrowth
    number: int
    sections: list[Section] = field(factory=list)
    spawn: Mark | None = None
    """The subagent's mark in its parent's timeline."""
    home: Section | None = None
    """The turn of the session in which the subagent, or an ancestor of it, was spawned."""

    @property
    def agent(self) -> str | None:
        """None for the session's own file."""
        return self.explanation.session.main.agent

    @property
    def is_of_subagent(self) -> bool:
        """It may be so even if the report was asked for this very file."""
        opening = self.explanation.opening
        return self.number > 0 or bool(opening and opening.parent)

    @property
    def marks(self) -> list[Mark]:
        return [mark for section in self.sections for mark in section.marks]

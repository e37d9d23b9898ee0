"""A session as one self-contained HTML page."""

import os
from html import escape
from os import PathLike
from pathlib import Path

from attrs import frozen

from turnflow.analysis.report import Budget, outline
from turnflow.analysis.why import Explanation
from turnflow.config.writing import replace_file
from turnflow.errors import InputError
from turnflow.render.report.cuts import cuts
from turnflow.render.report.page import SIGNATURE, render_page
from turnflow.render.report.words import Storyteller

__all__ = ["Budget", "Report", "report"]


@frozen(repr=False)
class Report:
    html: str
    explanation: Explanation
    cuts: list[str]
    """What the page leaves out to stay within its budget, in words."""

    def save(self, output: str | PathLike[str]) -> None:
        """Write the page, with mode 0600. It replaces nothing but an earlier report."""
        if _is_earlier_report(Path(output)):
            os.chmod(output, 0o600)
        replace_file(Path(output), self.html.encode())

    def __repr__(self) -> str:
        return f"<Report of {self.explanation.path}: turns={self.explanation.turn_count}>"

    def _repr_html_(self) -> str:
        frame = 'title="turnflow report" sandbox="allow-scripts" style="width:100%;height:820px;border:0"'
        return f'<div><iframe {frame} srcdoc="{escape(self.html)}"></iframe></div>'


def report(
    path: str | PathLike[str],
    output: str | PathLike[str] | None = None,
    *,
    turn: int | None = None,
    full: bool = False,
    budget: Budget | None = None,
) -> Report:
    """Draw a session file, and save the page as `output` if given.

    It leads with `turn`, or else with the whole session. With `full` it cuts nothing, however large it gets.
    """
    if output is not None:
        _is_earlier_report(Path(output))  # to refuse before a long read
    found = outline(path, Storyteller, Budget.unlimited() if full else budget or Budget(), turn)
    left_out = cuts(found)
    result = Report(render_page(found, turn, left_out), found.explanation, left_out)
    if output is not None:
        result.save(output)
    return result


def _is_earlier_report(output: Path) -> bool:
    """False if nothing is there. Raises InputError if something else is."""
    if not output.exists():
        return False
    if output.is_file():
        with output.open("rb") as file:
            if SIGNATURE.encode() in file.read(256):
                return True
    what = "is a folder" if output.is_dir() else "exists and is not a turnflow report"
    raise InputError(f"{output}: it {what}, so nothing was written. Name another file for the page.")

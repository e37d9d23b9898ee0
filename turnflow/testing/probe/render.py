"""A probe's report as terminal text."""

import os
import shlex
import shutil
import sys
import textwrap
from collections.abc import Iterator

from turnflow.render.text import Tone, clip, paint, plural, safe
from turnflow.testing.probe.report import RULES, ProbeFinding, ProbeReport

_LABEL = 9


def render_probe(report: ProbeReport, hooks_file: str | None = None) -> Iterator[str]:
    """`hooks_file` goes into the commands that reproduce the findings."""
    options = [*(("--hooks", hooks_file) if hooks_file else ()), *(() if report.in_place else ("--scratch",))]
    for finding in report.findings:
        yield from _finding(finding, options)
        yield ""
    yield _verdict(report)
    for note in report.notes:
        yield from _row("note", note.message)
    width = max(len(handler.event) for handler, _ in report.runs)
    for number, (handler, runs) in enumerate(report.runs):
        label = paint(("" if number else "hooks").ljust(_LABEL), "faint")
        yield f"  {label} {handler.event:<{width}} {plural(runs, 'run'):>10}  {clip(handler.label, 60)}"
    yield from _row("covered", "; ".join(report.covered) or "nothing in full")
    if report.not_covered:
        advice = "" if report.interrupted else ". A larger --budget reaches these."
        yield from _row("cut short", "; ".join(report.not_covered) + advice)
    if report.not_in_copy:
        yield from _row("not seen", " ".join([*report.not_in_copy, "--in-place uses the real files."]))
    yield from _row("rules", f"Judged by the rules of {RULES}. Claude Code's differ.")


def _finding(finding: ProbeFinding, options: list[str]) -> Iterator[str]:
    yield f"{paint(finding.code, 'bad')}: {finding.handler.event} hook {paint(clip(finding.hook), 'strong')}"
    yield from _row("problem", f"It {finding.summary}")
    yield from _row("fix", finding.fault.fix)
    yield f"  {paint('declared'.ljust(_LABEL), 'faint')} {safe(_near(finding.place))}"
    command = ["turnflow", "run", _near(str(finding.scenario)), *options]
    yield f"  {paint('see it'.ljust(_LABEL), 'faint')} {safe(shlex.join(command))}"


def _verdict(report: ProbeReport) -> str:
    found = plural(len(report.findings), "finding") if report.findings else "No findings"
    tone: Tone = "bad" if report.findings else "warn" if report.not_covered or report.notes else "good"
    ended = ", but the budget ran out before the search did" if report.not_covered else ""
    if report.interrupted:
        ended = ", until it was interrupted"
    sessions = plural(report.sessions, "session")
    return f"{paint(found, tone)} in {sessions} ({report.seconds:.1f} s, seed {report.seed}){ended}."


def _row(label: str, text: str) -> Iterator[str]:
    width = min(max(shutil.get_terminal_size((112, 0)).columns, 60), 112) - _LABEL - 3
    # Unbroken in a pipe, so that a search finds a whole phrase.
    lines = (
        textwrap.wrap(safe(text), width, break_long_words=False, break_on_hyphens=False)
        if sys.stdout.isatty()
        else [safe(text)]
    )
    for number, line in enumerate(lines):
        yield f"  {paint(('' if number else label).ljust(_LABEL), 'faint')} {line}"


def _near(path: str) -> str:
    return path.removeprefix(os.path.join(os.getcwd(), ""))

"""A probe's report as terminal text."""

import os
import shlex
import shutil
import sys
import textwrap
from collections.abc import Iterator, Sequence

from turnflow.config.choice import choose_host
from turnflow.hosts import HOSTS
from turnflow.render.hooks import describe_untested
from turnflow.render.text import Tone, clip, paint, plural, safe
from turnflow.testing.probe.gate import ProbeVerdict, verdict_of
from turnflow.testing.probe.outcomes import CHANGED_FILES
from turnflow.testing.probe.report import HostDifference, ProbeFinding, ProbeReport

_LABEL = 9
_HOST_LABEL = 12
_TONES: dict[ProbeVerdict, Tone] = {"sound": "good", "not shown": "warn", "faulty": "bad"}


def render_probe(
    report: ProbeReport,
    hooks_file: str | None = None,
    *,
    is_named: bool = False,
    shown: Sequence[ProbeFinding] | None = None,
) -> Iterator[str]:
    """`hooks_file` goes into the commands that reproduce the findings; with `is_named`, each one's own.

    `shown` are the findings that are not ignored.
    """
    shown = report.findings if shown is None else shown
    for finding in shown:
        # A hook that was found for one host is not found for the other.
        file = hooks_file or (
            _near(finding.place).rpartition(":")[0] if is_named or report.host == "both" else None
        )
        options = [*(("--hooks", file) if file else ()), *(() if report.in_place else ("--scratch",))]
        options += ("--setup", report.setup) if report.setup else ()
        if finding.difference:
            yield from _difference(finding, finding.difference, options)
        else:
            yield from _finding(finding, options, names_hosts=report.host == "both")
        yield ""
    yield _verdict(report)
    for hook in report.untested:
        yield from _row("untested", describe_untested(hook))
    for note in report.notes:
        yield from _row("note", note.message) if note.kind != "budget" else ()
    for handler, runs in report.runs:
        verdict, outcomes = verdict_of(report, handler), report.outcomes[handler.id]
        done = [
            f"changed {plural(count, 'file')}" if outcome == CHANGED_FILES else f"{count:,} {outcome}"
            for outcome, count in outcomes.most_common()
        ]
        counts = ": ".join(filter(None, (plural(runs, "run"), ", ".join(done))))
        label = paint(verdict.ljust(_LABEL), _TONES[verdict])
        yield f"  {label} {handler.event} {clip(handler.label, 60)} ({counts})"
    if report.not_covered:
        advice = "" if report.interrupted else ". A larger --budget reaches these."
        yield from _row("cut short", "; ".join(report.not_covered) + advice)
    if report.not_in_copy:
        yield from _row("not seen", " ".join([*report.not_in_copy, "--in-place uses the real files."]))
    others = (host.title for name, host in HOSTS.items() if name not in report.hosts)
    hint = "".join(f" {title}'s differ: --host both compares them." for title in others)
    yield from _row("rules", f"Judged by the rules of {report.rules}.{hint}")


def _finding(finding: ProbeFinding, options: list[str], *, names_hosts: bool) -> Iterator[str]:
    yield _title(finding)
    yield from _row("problem", f"It {finding.summary}")
    yield from _row("fix", finding.fault.fix)
    if names_hosts:
        yield from _row("seen on", " and ".join(HOSTS[host].title for host in finding.hosts))
    yield from _where(finding, options, _LABEL)


def _difference(finding: ProbeFinding, difference: HostDifference, options: list[str]) -> Iterator[str]:
    yield _title(finding) + (f", on {safe(difference.input)}" if difference.input else "")
    rows = [(HOSTS[host].title, outcome) for host, outcome in difference.outcomes.items()]
    rows += [("fix", difference.fix), ("answer", difference.answer or "")]
    for other in finding.also:
        only = f"{other.code}, seen on {HOSTS[other.hosts[0]].title}"
        rows.append(("also", f"{only}: it {other.summary} {other.fault.fix}"))
    for label, text in rows:
        yield from _row(label, text, _HOST_LABEL) if text else ()
    yield from _where(finding, options, _HOST_LABEL)


def _title(finding: ProbeFinding) -> str:
    return f"{paint(finding.code, 'bad')}: {finding.handler.event} hook {paint(clip(finding.hook), 'strong')}"


def _where(finding: ProbeFinding, options: list[str], width: int) -> Iterator[str]:
    """These are never wrapped, so that they can be copied."""
    yield f"  {paint('declared'.ljust(width), 'faint')} {safe(_near(finding.place))}"
    implied = choose_host(None, ".", options[1] if "--hooks" in options else None)
    for number, (host, scenario) in enumerate(finding.scenarios.items()):
        command = [
            "turnflow",
            "run",
            _near(str(scenario)),
            *(("--host", host) if host != implied else ()),
            *options,
        ]
        yield f"  {paint(('' if number else 'see it').ljust(width), 'faint')} {safe(shlex.join(command))}"


def _verdict(report: ProbeReport) -> str:
    verdict = verdict_of(report)
    found = plural(len(report.findings), "finding") if report.findings else "No findings"
    ended = ", but the budget ran out before the search did" if report.not_covered else ""
    if report.interrupted:
        ended = ", until it was interrupted"
    sessions = plural(report.sessions, "session")
    but = f" Not tested: {plural(len(report.untested), 'hook')}." if report.untested else ""
    said = paint(f"{verdict.capitalize()}.", _TONES[verdict])
    if not (report.runs or report.findings):
        return f"{said} No hook was run.{but}"
    return f"{said} {found} in {sessions} ({report.seconds:.1f} s, seed {report.seed}){ended}.{but}"


def _row(label: str, text: str, label_width: int = _LABEL) -> Iterator[str]:
    width = min(max(shutil.get_terminal_size((112, 0)).columns, 60), 112) - label_width - 3
    # Unbroken in a pipe, so that a search finds a whole phrase.
    lines = (
        textwrap.wrap(safe(text), width, break_long_words=False, break_on_hyphens=False)
        if sys.stdout.isatty()
        else [safe(text)]
    )
    for number, line in enumerate(lines):
        yield f"  {paint(('' if number else label).ljust(label_width), 'faint')} {line}"


def _near(path: str) -> str:
    return path.removeprefix(os.path.join(os.getcwd(), ""))

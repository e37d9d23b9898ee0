"""`hooks doctor` as terminal text, and as annotations."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from typing import cast

from turnflow.analysis.doctor.finding import Diagnosis, DoctorFinding, Severity
from turnflow.config.files import HookFile
from turnflow.config.ignores import NOT_TESTED
from turnflow.hosts import HOSTS
from turnflow.lifecycle.events import HostName
from turnflow.render.github import Level, annotation
from turnflow.render.listing import why_skipped
from turnflow.render.text import Tone, clip, labelled, paint, plural, safe, wrapped

_TONES: Mapping[Severity, Tone] = {"error": "bad", "warning": "warn", "note": "faint"}
_LEVELS: Mapping[Severity, Level] = {"error": "error", "warning": "warning", "note": "notice"}
_WIDEST = 1000


def diagnosis_lines(diagnosis: Diagnosis, *, strict: bool = False) -> Iterator[str]:
    for finding in diagnosis.findings:
        yield from _finding_lines(finding)
        yield ""
    for part in diagnosis.parts or (diagnosis,):
        title = HOSTS[cast(HostName, part.host)].title
        yield f"Files, as {title} reads them" if part.files else f"{title} finds no file with hooks."
        yield from labelled((safe(file.document.path), _fate(file)) for file in part.files)
    if diagnosis.untested:
        yield "Not tested, as turnflow does not model their event or their type"
        yield from labelled(
            (
                f"{safe(hook.file.document.path)}:{hook.line}",
                f"{hook.definition.event} {hook.type} hook {clip(hook.label, 60)}",
            )
            for hook in diagnosis.untested
        )
    yield from ["Good to know"] * bool(diagnosis.notes)
    for note in diagnosis.notes:
        yield from wrapped(f"{safe(note.file)}:{note.line}: {note.message} {note.fix}")
    if diagnosis.is_comparison:
        yield "Only declarations were compared. To compare what scripts do: turnflow probe --host both"
    yield _verdict(diagnosis, strict)


def annotation_lines(diagnosis: Diagnosis, *, strict: bool = False) -> Iterator[str]:
    for finding in diagnosis.findings:
        only = f"On {HOSTS[finding.host].title}: " if finding.host else ""
        yield annotation(
            _LEVELS[finding.severity],
            finding.code,
            only + finding.message,
            *(f"{HOSTS[host].title} {outcome}" for host, outcome in finding.outcomes),
            finding.fix and f"Fix: {finding.fix}",
            _elsewhere(finding) and f"Also: {_elsewhere(finding)}",
            file=finding.file,
            line=finding.line,
        )
    for hook in diagnosis.unaccepted:
        message = (
            f"turnflow does not model this {hook.definition.event} {hook.type} hook, so it was not tested."
        )
        level: Level = "warning" if strict else "notice"
        yield annotation(level, NOT_TESTED, message, file=hook.file.document.path, line=hook.line)
    yield _verdict(diagnosis, strict)


def _verdict(diagnosis: Diagnosis, strict: bool) -> str:
    counts = Counter(finding.severity for finding in diagnosis.findings)
    tally = ", ".join(plural(counts[severity], severity) for severity in _TONES if counts[severity])
    return (
        (f"{tally}." if tally else paint("No problems found.", "good"))
        + f" {plural(len(diagnosis.untested), 'hook')} not tested." * bool(diagnosis.untested)
        + f" {plural(len(diagnosis.ignored), 'finding')} ignored." * bool(diagnosis.ignored)
        + " That fails --strict." * (diagnosis.fails(strict=strict) and not diagnosis.has_errors)
    )


def _elsewhere(finding: DoctorFinding) -> str:
    """The other hooks that have the same cause."""
    if not finding.also:
        return ""
    lines: dict[str, dict[str, None]] = defaultdict(dict)
    for other in sorted(finding.also, key=lambda other: (other.file != finding.file, other.file, other.line)):
        lines[other.file][str(other.line)] = None
    places = (
        f"{'line' if len(numbers) == 1 else 'lines'} {', '.join(numbers)}"
        + f" of {file}" * (file != finding.file)
        for file, numbers in lines.items()
    )
    return f"{plural(len(finding.also), 'more hook')} with this cause, at {'; '.join(places)}"


def _finding_lines(finding: DoctorFinding) -> Iterator[str]:
    severity = paint(finding.severity, _TONES[finding.severity])
    only = f" on {HOSTS[finding.host].title}" if finding.host else ""
    yield f"{paint(f'{safe(finding.file)}:{finding.line}', 'strong')}: {severity} [{finding.code}]{only}"
    yield from wrapped(clip(finding.message, _WIDEST))
    if finding.outcomes:
        rows = [(HOSTS[host].title, outcome) for host, outcome in finding.outcomes]
        yield from labelled(
            (label, clip(text, _WIDEST)) for label, text in (*rows, ("fix", finding.fix)) if text
        )
    else:
        yield f"  {paint('fix:', 'good')} {clip(finding.fix, _WIDEST)}"
    if finding.also:
        yield from wrapped(f"also: {clip(_elsewhere(finding), _WIDEST)}")


def _fate(file: HookFile) -> str:
    if file.skipped:
        return f"skipped: {why_skipped(file)}"
    return "dropped whole" if file.error else f"{plural(len(file.declarations), 'hook')} loaded"

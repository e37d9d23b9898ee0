"""`hooks doctor` as terminal text."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import cast

from turnflow.analysis.doctor.finding import Diagnosis, DoctorFinding, Severity
from turnflow.config.files import HookFile
from turnflow.hosts import HOSTS
from turnflow.lifecycle.events import HostName
from turnflow.render.listing import why_skipped
from turnflow.render.text import Tone, clip, labelled, paint, plural, safe, wrapped

_TONES: Mapping[Severity, Tone] = {"error": "bad", "warning": "warn", "note": "faint"}
_WIDEST = 1000


def diagnosis_lines(diagnosis: Diagnosis) -> Iterator[str]:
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
    for note in diagnosis.notes:
        yield "Good to know"
        yield from wrapped(f"{safe(note.file)}:{note.line}: {note.message} {note.fix}")
    if diagnosis.parts:
        yield "Only declarations were compared. To compare what scripts do: turnflow probe --host both"
    counts = Counter(finding.severity for finding in diagnosis.findings)
    tally = ", ".join(plural(counts[severity], severity) for severity in _TONES if counts[severity])
    verdict = f"{tally}." if tally else paint("No problems found.", "good")
    yield verdict + f" {plural(len(diagnosis.untested), 'hook')} not tested." * bool(diagnosis.untested)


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


def _fate(file: HookFile) -> str:
    if file.skipped:
        return f"skipped: {why_skipped(file)}"
    return "dropped whole" if file.error else f"{plural(len(file.declarations), 'hook')} loaded"

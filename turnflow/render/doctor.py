"""`hooks doctor` as terminal text."""

from collections import Counter
from collections.abc import Iterator, Mapping

from turnflow.analysis.doctor.finding import Diagnosis, Severity
from turnflow.config.files import HookFile
from turnflow.render.listing import why_skipped
from turnflow.render.text import Tone, clip, labelled, paint, plural, safe, wrapped

_TONES: Mapping[Severity, Tone] = {"error": "bad", "warning": "warn", "note": "faint"}
_WIDEST = 1000


def diagnosis_lines(diagnosis: Diagnosis) -> Iterator[str]:
    for finding in diagnosis.findings:
        severity = paint(finding.severity, _TONES[finding.severity])
        yield f"{paint(f'{safe(finding.file)}:{finding.line}', 'strong')}: {severity} [{finding.code}]"
        yield from wrapped(clip(finding.message, _WIDEST))
        yield f"  {paint('fix:', 'good')} {clip(finding.fix, _WIDEST)}"
        yield ""
    if diagnosis.files:
        yield "Files"
        yield from labelled((safe(file.document.path), _fate(file)) for file in diagnosis.files)
    for note in diagnosis.notes:
        yield "Good to know"
        yield from wrapped(f"{safe(note.file)}:{note.line}: {note.message} {note.fix}")
    counts = Counter(finding.severity for finding in diagnosis.findings)
    tally = ", ".join(plural(counts[severity], severity) for severity in _TONES if counts[severity])
    yield f"{tally}." if tally else paint("No problems found.", "good")


def _fate(file: HookFile) -> str:
    if file.skipped:
        return f"skipped: {why_skipped(file)}"
    return "dropped whole" if file.error else f"{plural(len(file.declarations), 'hook')} loaded"

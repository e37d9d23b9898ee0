"""Sets aside the findings that are ignored, and leaves one finding for each cause."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator

from attrs import evolve

from turnflow.analysis.doctor.finding import Diagnosis, DoctorFinding, ordered
from turnflow.config.ignores import NOT_TESTED, Ignores
from turnflow.config.lines import Place
from turnflow.hooks.handler import Handler
from turnflow.hosts import HOSTS

_BLOCKING = {
    rules.consequences.always_blocking
    for host in HOSTS.values()
    for rules in host.events.values()
    if rules.consequences and rules.exit_2_blocks
}


def sifted(diagnosis: Diagnosis, ignores: Ignores) -> Diagnosis:
    hooks = _HooksByPlace(diagnosis)

    def is_ignored(finding: DoctorFinding) -> bool:
        return ignores.covers(finding.code, hooks.at(finding), finding.file)

    ignored = list(filter(is_ignored, diagnosis.findings))
    # To ignore that a hook is untrusted must not hide the error that stood behind that.
    cleared = {(finding.file, hook.id) for finding in ignored for hook in hooks.at(finding)}
    uncovered = [
        finding
        for finding in diagnosis.behind_trust
        if any((finding.file, hook.id) in cleared for hook in hooks.at(finding))
    ]
    findings = ordered((*diagnosis.findings, *uncovered))
    # The first note of a kind says it all, unless a finding has said it already.
    notes: dict[str, DoctorFinding] = {}
    codes = {finding.code for finding in findings}
    for note in (note for note in diagnosis.notes if note.code not in codes and not is_ignored(note)):
        notes.setdefault(note.code, note)
    return evolve(
        diagnosis,
        findings=ordered(_once_for_each_cause(one for one in findings if not is_ignored(one))),
        ignored=tuple(filter(is_ignored, findings)),
        notes=tuple(notes.values()),
        unaccepted=tuple(
            hook
            for hook in diagnosis.untested
            if not ignores.covers(NOT_TESTED, [hook.definition], hook.file.document.path)
        ),
    )


class _HooksByPlace:
    """A finding is about the hook in which it lies, or else about those of its group."""

    def __init__(self, diagnosis: Diagnosis) -> None:
        self._hooks: dict[tuple[str, Place], list[Handler]] = defaultdict(list)
        for hook in (hook for part in diagnosis.parts or (diagnosis,) for hook in part.listed):
            for place in (hook.declaration.place, hook.declaration.place[:-2]):
                self._hooks[str(hook.file.document.path), place].append(hook.definition)

    def at(self, finding: DoctorFinding) -> list[Handler]:
        around = ((finding.file, finding.place[:depth]) for depth in range(len(finding.place), 0, -1))
        return next((self._hooks[key] for key in around if key in self._hooks), [])


def _once_for_each_cause(findings: Iterable[DoctorFinding]) -> Iterator[DoctorFinding]:
    groups: dict[Hashable, list[DoctorFinding]] = defaultdict(list)
    for finding in findings:
        cause = finding.cause or (finding.file, finding.message, finding.fix, finding.outcomes)
        groups[finding.code, finding.severity, finding.host, cause].append(finding)
    for group in groups.values():
        # A hook that blocks at every run does more harm than one that fails, so it speaks for the others.
        worst = next((one for one in group if _always_blocks(one)), group[0])
        yield evolve(worst, also=tuple(one for one in group if one is not worst))


def _always_blocks(finding: DoctorFinding) -> bool:
    texts = (finding.message, *(outcome for _, outcome in finding.outcomes))
    return any(words in text for words in _BLOCKING for text in texts)

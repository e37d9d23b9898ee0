"""Makes one list of the findings and the notes of both hosts."""

from collections.abc import Collection, Mapping, Sequence

from attrs import evolve

from turnflow.hooks.handler import Handler
from turnflow.hosts import HOSTS
from turnflow.lifecycle.events import HostName
from turnflow.testing.probe.plans import Plan
from turnflow.testing.probe.report import HostDifference, Note, ProbeFinding, ProbeReport, Symptom


def differing(
    hook: Handler, difference: HostDifference, plan: Plan, hosts: tuple[HostName, ...]
) -> ProbeFinding:
    outcomes = " ".join(f"{HOSTS[name].title} {outcome}." for name, outcome in difference.outcomes.items())
    given = f" on {difference.input}" if difference.input else ""
    fault = Symptom(
        code="hosts-differ",
        problem=f"does different things{given}. {outcomes}",
        consequence=outcomes,
        fix=difference.fix,
    )
    return ProbeFinding(fault=fault, handler=hook, plan=plan, hosts=hosts, difference=difference)


def merged_findings(
    differences: Sequence[ProbeFinding], parts: Sequence[ProbeReport], first: Mapping[str, Handler]
) -> list[ProbeFinding]:
    """A fault on both hosts stands once. One on a single host goes under its hook's difference, if any.

    `first` gives, by a hook's id on either host, the handler that stands for it.
    """
    faults: list[ProbeFinding] = []
    for finding in (finding for part in parts for finding in part.findings):
        alike = (
            known
            for known in faults
            if (first[known.handler.id], known.code) == (first[finding.handler.id], finding.code)
            and finding.hosts[0] not in known.hosts
        )
        if known := next(alike, None):
            _join(known, finding)
        else:
            faults.append(finding)
    by_hook = {finding.handler.id: finding for finding in differences}
    merged = list(differences)
    for finding in faults:
        host, differs = finding.hosts[0], by_hook.get(first[finding.handler.id].id)
        if len(finding.hosts) > 1 or not (differs and differs.difference):
            merged.append(finding)
        elif (host, finding.code) not in differs.difference.explains:
            differs.also.append(finding)
    return merged


def _join(known: ProbeFinding, other: ProbeFinding) -> None:
    """Each keeps its own plan, as the same fault may take another input on the other host."""
    ours, theirs = known.fault.consequence, other.fault.consequence
    known.fault = evolve(known.fault, consequence=ours if ours == theirs else f"{ours} {theirs}")
    known.hosts += other.hosts
    known.other_plans[other.hosts[0]] = other.plan


def merged_notes(
    parts: Mapping[HostName, ProbeReport], first: Mapping[str, Handler], differing_hooks: Collection[str]
) -> list[Note]:
    hosts: dict[Note, list[HostName]] = {}
    for name, part in parts.items():
        for note in part.notes:
            hosts.setdefault(evolve(note, handler=first[note.handler.id]), []).append(name)
    return [
        note if len(names) > 1 else evolve(note, text=f"{note.text} (on {HOSTS[names[0]].title})")
        for note, names in hosts.items()
        if not (note.handler.id in differing_hooks and note.text.startswith("never "))
    ]

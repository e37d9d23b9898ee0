"""One diagnosis from those of several files, projects and plugins."""

from collections.abc import Sequence

from attrs import evolve

from turnflow.analysis.doctor.differences import by_host
from turnflow.analysis.doctor.finding import Diagnosis, ordered
from turnflow.analysis.doctor.pairs import where
from turnflow.config.files import distinct


def joined(parts: Sequence[Diagnosis]) -> Diagnosis:
    """Either all of `parts` are comparisons of the two hosts, or none is."""
    singles = [single for part in parts for single in part.parts or (part,)]
    hosts = dict.fromkeys(single.host for single in singles)
    per_host = tuple(of_one_host([single for single in singles if single.host == name]) for name in hosts)
    if len(per_host) == 1:
        return per_host[0]
    whole = evolve(of_one_host(parts), host="both", parts=per_host)
    return whole if whole.is_comparison else evolve(whole, findings=ordered(by_host(per_host)))


def of_one_host(parts: Sequence[Diagnosis]) -> Diagnosis:
    return evolve(
        parts[0],
        findings=ordered(finding for part in parts for finding in part.findings),
        files=tuple(distinct(file for part in parts for file in part.files)),
        notes=tuple(note for part in parts for note in part.notes),
        listed=tuple({where(hook): hook for part in parts for hook in part.listed}.values()),
        untested=tuple({where(hook): hook for part in parts for hook in part.untested}.values()),
        behind_trust=tuple(finding for part in parts for finding in part.behind_trust),
    )

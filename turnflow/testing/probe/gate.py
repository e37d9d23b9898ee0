"""A probe as a gate in CI: the three verdicts, ignored findings, `--strict` and annotations."""

from collections.abc import Iterator, Sequence
from typing import Any, Literal

from attrs import evolve, frozen

from turnflow.config.hookset import HookSet
from turnflow.config.ignores import NOT_TESTED, Ignores
from turnflow.config.targets import Target
from turnflow.errors import InputError
from turnflow.hooks.handler import Handler
from turnflow.hosts import split_hook_id
from turnflow.render.github import Level, annotation
from turnflow.render.hooks import describe_untested
from turnflow.render.text import plural
from turnflow.testing.probe.report import ProbeFinding, ProbeReport

ProbeVerdict = Literal["sound", "not shown", "faulty"]
_WORST_LAST: tuple[ProbeVerdict, ...] = ("sound", "not shown", "faulty")


def verdict_of(report: ProbeReport, hook: Handler | None = None) -> ProbeVerdict:
    """On one hook, or else on all. A hook is sound only if it stepped in, and nothing about it is open."""
    if any(hook in (None, finding.handler, *finding.others) for finding in report.findings):
        return "faulty"
    is_open = any(note.kind != "remark" and hook in (None, note.handler) for note in report.notes)
    return "not shown" if is_open or report.interrupted or (hook is None and report.untested) else "sound"


def sets_to_probe(targets: Sequence[Target], *, on_both: bool) -> list[tuple[Target, HookSet]]:
    """All are loaded before any runs. Raises InputError if a file is faulty, or if none has a hook."""
    sets: dict[object, tuple[Target, HookSet]] = {}
    for target in targets:
        hooks = target.load()
        if hooks.handlers or hooks.untested:
            # A plugin that each host reads from the same files needs only one comparison.
            files = frozenset(hook.file.document.path for hook in hooks.listed)
            sets.setdefault(files if on_both else target, (target, hooks))
    if not sets:
        raise InputError("no host would run a hook from there. `turnflow hooks doctor` says why.")
    return list(sets.values())


@frozen
class Gated:
    """A report, with what its owner has accepted set aside."""

    report: ProbeReport
    ignored: tuple[ProbeFinding, ...]
    unshown: tuple[tuple[str, str], ...]
    """The place and a sentence, for each thing that the probe left open."""

    @property
    def whole(self) -> ProbeReport:
        """Verdicts go by this, as to accept a fault does not make a hook sound."""
        return evolve(self.report, findings=[*self.report.findings, *self.ignored])

    @classmethod
    def of(cls, report: ProbeReport, ignores: Ignores) -> "Gated":
        kept, ignored = list[ProbeFinding](), list[ProbeFinding]()
        for one in report.findings:
            is_ignored = ignores.covers(one.code, (one.handler, *one.others), _file_of(one.place))
            (ignored if is_ignored else kept).append(one)
        left_open = [
            (Handler(id="", event=hook.event, command=hook.hook), hook.place, describe_untested(hook))
            for hook in report.untested
        ]
        # A loop that its owner has accepted also explains why its hook used up the budget.
        faulty = [finding.handler for finding in report.findings]
        left_open += (
            (note.handler, _place_of(note.handler), note.message)
            for note in report.notes
            if note.kind == "open" or (note.kind == "budget" and note.handler not in faulty)
        )
        unshown = [
            (place, text)
            for hook, place, text in left_open
            if not ignores.covers(NOT_TESTED, [hook], _file_of(place))
        ]
        return cls(evolve(report, findings=kept), tuple(ignored), tuple(unshown))

    def fails(self, *, strict: bool) -> bool:
        return bool(self.report.findings or (strict and self.unshown))

    def to_json(self) -> dict[str, Any]:
        data = self.report.to_json()
        for row, (hook, _) in zip(data["coverage"]["hooks"], self.report.runs, strict=True):
            row["verdict"] = verdict_of(self.whole, hook)
        data["notes"] += (
            {"hook": hook.hook, "message": describe_untested(hook), "kind": "open"}
            for hook in self.report.untested
        )
        return {"verdict": verdict_of(self.whole), **data, "ignored": [one.to_json() for one in self.ignored]}

    def closing_lines(self, *, strict: bool) -> Iterator[str]:
        if self.ignored:
            yield f"{plural(len(self.ignored), 'finding')} ignored."
        if strict and self.unshown:
            yield f"{plural(len(self.unshown), 'thing')} left open. That fails --strict."

    def annotation_lines(self, *, strict: bool) -> Iterator[str]:
        for finding in self.report.findings:
            yield _annotation("error", finding.code, finding.message, finding.place)
        for place, text in self.unshown:
            yield _annotation("warning" if strict else "notice", NOT_TESTED, text, place)
        report = self.report
        found = f"{plural(len(report.findings), 'finding')} in {plural(report.sessions, 'session')}"
        yield f"{verdict_of(self.whole).capitalize()}: {found}, by the rules of {report.rules}."


def gated_json(results: Sequence[Gated]) -> dict[str, Any]:
    """Of several sets, the lists are joined, and `reports` has each set's own report."""
    reports = [result.to_json() for result in results]
    if len(reports) == 1:
        return reports[0]
    lists = ("findings", "notes", "not_tested", "ignored")
    return {name: [item for report in reports for item in report[name]] for name in lists} | {
        "verdict": max((report["verdict"] for report in reports), key=_WORST_LAST.index),
        "reports": reports,
    }


def _annotation(level: Level, code: str, text: str, place: str) -> str:
    return annotation(level, code, text, file=_file_of(place), line=int(place.rpartition(":")[2] or 1))


def _place_of(hook: Handler) -> str:
    parts = split_hook_id(hook.id)
    return f"{parts[2]}:1" if parts else ""


def _file_of(place: str) -> str | None:
    return place.rpartition(":")[0] or None

"""A probe as a gate in CI: several sets of hooks, ignored findings, `--strict` and annotations."""

from collections.abc import Iterator, Sequence
from typing import Any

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
        left_open += ((note.handler, _place_of(note.handler), note.message) for note in report.notes)
        unshown = [
            (place, text)
            for hook, place, text in left_open
            if not ignores.covers(NOT_TESTED, [hook], _file_of(place))
        ]
        if report.not_covered and not ignores.covers(NOT_TESTED):
            unshown.append(("", f"The budget did not reach the end of: {'; '.join(report.not_covered)}."))
        return cls(evolve(report, findings=kept), tuple(ignored), tuple(unshown))

    def fails(self, *, strict: bool) -> bool:
        return bool(self.report.findings or (strict and self.unshown))

    def to_json(self) -> dict[str, Any]:
        return self.report.to_json() | {"ignored": [finding.to_json() for finding in self.ignored]}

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
        yield f"{found}, by the rules of {report.rules}."


def gated_json(results: Sequence[Gated]) -> dict[str, Any]:
    """Of several sets, the lists are joined, and `reports` has each set's own report."""
    reports = [result.to_json() for result in results]
    if len(reports) == 1:
        return reports[0]
    lists = ("findings", "notes", "not_tested", "ignored")
    return {name: [item for report in reports for item in report[name]] for name in lists} | {
        "reports": reports
    }


def _annotation(level: Level, code: str, text: str, place: str) -> str:
    return annotation(level, code, text, file=_file_of(place), line=int(place.rpartition(":")[2] or 1))


def _place_of(hook: Handler) -> str:
    parts = split_hook_id(hook.id)
    return f"{parts[2]}:1" if parts else ""


def _file_of(place: str) -> str | None:
    return place.rpartition(":")[0] or None

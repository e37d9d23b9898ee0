"""What the doctor reports."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, Literal

from attrs import asdict, field, frozen

from turnflow.config.declarations import Notice
from turnflow.config.documents import ConfigError, Document
from turnflow.config.files import HookFile
from turnflow.config.hookset import ListedHook
from turnflow.config.lines import Place
from turnflow.lifecycle.events import HostName
from turnflow.lifecycle.host import Host

Severity = Literal["error", "warning", "note"]
"""An error means that the hook cannot work as written."""
_UNCHECKED = ("no-hooks", "plugin-not-installed", "skill-not-tested", "not-compared")


@frozen
class DoctorFinding:
    code: str
    severity: Severity
    file: str
    line: int
    message: str
    fix: str
    """Empty only for a difference that nothing removes."""
    place: Place = field(default=(), eq=False, repr=False)
    host: HostName | None = None
    """Where both hosts were checked: the only one that it applies to."""
    outcomes: tuple[tuple[HostName, str], ...] = ()
    """For `hosts-differ`: what each host does."""
    cause: str = field(default="", eq=False, repr=False)
    """What it has in common with other findings of its code that one change would mend."""
    also: tuple["DoctorFinding", ...] = field(default=(), repr=False)
    """Those other findings."""

    def summary(self) -> dict[str, Any]:
        extras = {
            "host": self.host,
            "outcomes": dict(self.outcomes),
            "also": [one.summary() for one in self.also],
        }
        own = asdict(self, filter=lambda attribute, _: attribute.name not in (*extras, "place", "cause"))
        return own | {name: value for name, value in extras.items() if value}


@frozen(kw_only=True)
class Contrast:
    """One way in which the hosts treat a hook differently."""

    on: str = ""
    """The input on which they differ. Empty if it is any."""
    claude: str
    codex: str
    fix: str
    """What works on both. Empty if nothing does."""
    about: str | None = None
    """The key of the declaration that causes it."""

    @property
    def outcomes(self) -> tuple[tuple[HostName, str], ...]:
        return ("claude", self.claude), ("codex", self.codex)


@frozen
class Diagnosis:
    findings: tuple[DoctorFinding, ...]
    files: tuple[HookFile, ...] = ()
    """Each file that declares hooks, whether or not the host loads it."""
    notes: tuple[DoctorFinding, ...] = ()
    """What the author of a healthy hook should know of the host."""
    host: HostName | Literal["both"] = "codex"
    listed: tuple[ListedHook, ...] = field(default=(), repr=False)
    untested: tuple[ListedHook, ...] = ()
    """Hooks of an event or a type that turnflow does not model. Only their loading was checked."""
    behind_trust: tuple[DoctorFinding, ...] = field(default=(), repr=False)
    """Errors that are not reported until their hooks are trusted."""
    parts: tuple["Diagnosis", ...] = field(default=(), repr=False)
    """Where both hosts were checked: that of each."""
    is_comparison: bool = field(default=False, repr=False)
    """Whether each hook was checked by both hosts' rules, and not only by its own host's."""
    ignored: tuple[DoctorFinding, ...] = ()
    unaccepted: tuple[ListedHook, ...] = field(default=(), repr=False)
    """The untested hooks that no rule ignores."""

    @property
    def has_errors(self) -> bool:
        return any(finding.severity == "error" for finding in self.findings)

    def fails(self, *, strict: bool = False) -> bool:
        """With `strict`, so does a warning, and whatever could not be checked."""
        is_doubtful = any(one.severity == "warning" or one.code in _UNCHECKED for one in self.findings)
        return self.has_errors or (strict and (is_doubtful or bool(self.unaccepted)))

    def summary(self) -> dict[str, Any]:
        return {
            "host": self.host,
            "findings": [finding.summary() for finding in self.findings],
            "notes": [note.summary() for note in self.notes],
            "ignored": [finding.summary() for finding in self.ignored],
            "untested": [
                {
                    "file": str(hook.file.document.path),
                    "line": hook.line,
                    "event": hook.definition.event,
                    "type": hook.type,
                    "handler": hook.label,
                }
                for hook in self.untested
            ],
        }


@frozen
class Site:
    """A place in a file, at which findings are made."""

    document: Document
    place: Place = ()

    @classmethod
    def of(cls, path: Path) -> "Site":
        return cls(Document(path))

    @classmethod
    def of_hook(cls, hook: ListedHook) -> "Site":
        return cls(hook.file.document, hook.declaration.place)

    def __truediv__(self, key: str | int) -> "Site":
        return Site(self.document, (*self.place, key))

    def finding(
        self, severity: Severity, code: str, message: str, fix: str, cause: str = ""
    ) -> DoctorFinding:
        path, line = str(self.document.path), self.document.line(self.place)
        return DoctorFinding(code, severity, path, line, message, fix, self.place, cause=cause)


def with_one_error(findings: Iterable[DoctorFinding]) -> Iterator[DoctorFinding]:
    """A hook's errors after the first are left out, as they lie behind a link that is already broken."""
    broken = False
    for finding in findings:
        if not (broken and finding.severity == "error"):
            yield finding
        broken |= finding.severity == "error"


def ordered(findings: Iterable[DoctorFinding]) -> tuple[DoctorFinding, ...]:
    """By file and line. The hooks of one group share what is wrong with its matcher."""
    distinct = list({(finding, finding.place): finding for finding in findings}.values())
    order = {path: at for at, path in enumerate(dict.fromkeys(finding.file for finding in distinct))}
    return tuple(sorted(distinct, key=lambda one: (order[one.file], one.line)))


def dropped(host: Host, file: HookFile, error: ConfigError) -> DoctorFinding:
    message = f"{error.cause}. {host.title} drops the whole file: {never_run(declared_count(file))}."
    return DoctorFinding("file-dropped", "error", str(error.path), error.line, message, error.fix)


def noticed(file: HookFile, notice: Notice, if_skipped: str = "It never runs.") -> DoctorFinding:
    message = f"{notice.message[0].upper()}{notice.message[1:]}.{f' {if_skipped}' * notice.skips}"
    site = Site(file.document, notice.place)
    return site.finding("error" if notice.skips else "warning", notice.code, message, notice.fix)


def no_hooks_in(path: Path) -> DoctorFinding:
    return Site.of(path).finding(
        "note", "no-hooks", "This file declares no hooks.", 'Put them under "hooks", by event.'
    )


def hooks_in(value: Any) -> int:
    """How many handlers a person would count in `value`, whatever its shape."""
    if isinstance(value, dict) and ("type" in value or "command" in value) and "hooks" not in value:
        return 1
    items = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return sum(map(hooks_in, items))


def declared_count(file: HookFile) -> int:
    data = file.document.data
    is_mixed = file.document.is_toml or file.place != ("hooks",)
    has_hooks = isinstance(data, dict) and (is_mixed or "hooks" in data)
    return hooks_in(file.events or (data.get("hooks") if has_hooks else data))


def never_run(count: int) -> str:
    return {0: "no hook in it ever runs", 1: "its 1 hook never runs"}.get(
        count, f"its {count} hooks never run"
    )

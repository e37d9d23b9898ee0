"""What the doctor reports."""

from typing import Any, Literal

from attrs import asdict, frozen

from turnflow.config.documents import Document
from turnflow.config.files import HookFile
from turnflow.config.lines import Place

Severity = Literal["error", "warning", "note"]
"""An error means that the hook cannot work as written."""


@frozen
class DoctorFinding:
    code: str
    severity: Severity
    file: str
    line: int
    message: str
    fix: str


@frozen
class Diagnosis:
    findings: tuple[DoctorFinding, ...]
    files: tuple[HookFile, ...] = ()
    """Each file that declares hooks, whether or not Codex loads it."""
    notes: tuple[DoctorFinding, ...] = ()
    """What the author of a healthy hook should know of the host."""

    @property
    def has_errors(self) -> bool:
        return any(finding.severity == "error" for finding in self.findings)

    def summary(self) -> dict[str, Any]:
        return {
            "findings": [asdict(finding) for finding in self.findings],
            "notes": list(map(asdict, self.notes)),
        }


@frozen
class Site:
    """A place in a file, at which findings are made."""

    document: Document
    place: Place = ()

    def __truediv__(self, key: str | int) -> "Site":
        return Site(self.document, (*self.place, key))

    def finding(self, severity: Severity, code: str, message: str, fix: str) -> DoctorFinding:
        return DoctorFinding(
            code, severity, str(self.document.path), self.document.line(self.place), message, fix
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
    return hooks_in(file.events or (data.get("hooks") if is_mixed else data))


def never_run(count: int) -> str:
    return {0: "no hook in it ever runs", 1: "its 1 hook never runs"}.get(
        count, f"its {count} hooks never run"
    )

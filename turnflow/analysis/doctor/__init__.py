"""`hooks doctor`: follows each declared hook down the chain that must hold for it to run.

File loads, hooks on, project trusted, hook trusted and enabled, matcher can match, command resolves,
timeout as meant. A hook gets one error, for its first broken link. Nothing is executed or written.
"""

from pathlib import Path
from typing import Literal

from attrs import evolve

from turnflow.analysis.doctor import claude, codex
from turnflow.analysis.doctor.differences import compared
from turnflow.analysis.doctor.finding import Diagnosis, DoctorFinding
from turnflow.config.choice import choose_host
from turnflow.config.claude.layers import PROJECT_SOURCES
from turnflow.errors import InputError
from turnflow.hosts import HOSTS
from turnflow.lifecycle.events import HostName

__all__ = ["Diagnosis", "DoctorFinding", "diagnose"]

_OF_FOLDER = {"codex": codex.diagnose_folder, "claude": claude.diagnose_folder}
_OF_FILE = {"codex": codex.diagnose_file, "claude": claude.diagnose_file}


def diagnose(
    cwd: str | Path = ".",
    *,
    hooks: str | Path | None = None,
    host: HostName | Literal["both"] | None = None,
    home: Path | None = None,
    system: Path | None = None,
) -> Diagnosis:
    """Check the hooks of a session in `cwd`; or the file `hooks` alone, with trust left aside.

    Without `host`, it follows from the file or the project.
    """
    if host == "both":
        parts = {name: diagnose(cwd, hooks=hooks, host=name, home=home, system=system) for name in HOSTS}
        if hooks is None:
            parts = _with_copies(parts, Path(cwd).resolve(), home)
        return compared(claude=parts["claude"], codex=parts["codex"])
    name = choose_host(host, cwd, hooks)
    if hooks is None:
        return _OF_FOLDER[name](Path(cwd).resolve(), home, system)
    path = Path(cwd, hooks)
    if path.is_dir():
        raise InputError(f"{path}: it is a folder; name the hooks file in it")
    if not path.exists():
        raise InputError(f"{path}: there is no such file")
    return _OF_FILE[name](path, Path(cwd).resolve(), home)


def _with_copies(parts: dict[HostName, Diagnosis], cwd: Path, home: Path | None) -> dict[HostName, Diagnosis]:
    """Where a project has hooks for one host alone, the other is checked as if they were copied to it."""
    own = {
        name: [file for file in part.files if file.source in PROJECT_SOURCES] for name, part in parts.items()
    }
    lacking = [name for name in parts if not own[name]]
    paths = [file.path for files in own.values() for file in files if file.path.suffix == ".json"]
    if not (lacking and paths):
        return parts
    [name] = lacking
    each = [parts[name], *(_OF_FILE[name](path, cwd, home, on_this_machine=True) for path in paths)]
    with_copies = evolve(
        parts[name],
        findings=tuple(one for part in each for one in part.findings if one.code != "no-hooks"),
        files=tuple(file for part in each for file in part.files),
        listed=tuple(hook for part in each for hook in part.listed),
    )
    return parts | {name: with_copies}

"""`hooks doctor`: follows each declared hook down the chain that must hold for it to run.

File loads, hooks on, project trusted, hook trusted and enabled, matcher can match, command resolves,
timeout as meant. A hook gets one error, for its first broken link. Nothing is executed or written.
"""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from attrs import evolve

from turnflow.analysis.doctor import claude, codex
from turnflow.analysis.doctor.combining import joined, of_one_host
from turnflow.analysis.doctor.differences import compared
from turnflow.analysis.doctor.finding import Diagnosis, DoctorFinding
from turnflow.analysis.doctor.sifting import sifted
from turnflow.analysis.doctor.twins import with_twins
from turnflow.config.checkouts import as_copied
from turnflow.config.claude.layers import PROJECT_SOURCES
from turnflow.config.ignores import Ignores
from turnflow.config.targets import (
    HostChoice,
    Paths,
    Target,
    as_paths,
    checkout_targets,
    find_targets,
    session_target,
)
from turnflow.hosts import HOSTS
from turnflow.lifecycle.events import HostName

__all__ = ["Diagnosis", "DoctorFinding", "diagnose"]

_OF_FOLDER = {"codex": codex.diagnose_folder, "claude": claude.diagnose_folder}
_OF_FILE = {"codex": codex.diagnose_file, "claude": claude.diagnose_file}


def diagnose(
    cwd: str | Path = ".",
    *,
    hooks: Paths | None = None,
    host: HostChoice = None,
    home: Path | None = None,
    system: Path | None = None,
    ignore: Iterable[str] | Ignores = (),
) -> Diagnosis:
    """Check the files and folders in `hooks`, with trust left aside.

    Without any, check the hooks of a session in `cwd`, and the plugin that `cwd` is a checkout of.
    Without `host`, it follows from the file or the project. `ignore` holds `CODE` or `CODE:HOOK`.
    """
    cwd = Path(cwd).resolve()
    ignores = ignore if isinstance(ignore, Ignores) else Ignores(ignore, cwd)
    if named := as_paths(hooks, cwd):
        parts = list(_of_targets(find_targets(named, host, cwd), host, home))
    else:
        session = _of_session(cwd, host, home, system)
        plugins = list(_of_targets(checkout_targets(host, cwd), host, home))
        is_empty = not session.files and all(finding.code == "no-hooks" for finding in session.findings)
        parts = plugins if plugins and is_empty else [session, *plugins]
    return sifted(_without_bystanders(joined(parts), named), ignores)


def _without_bystanders(diagnosis: Diagnosis, named: Sequence[Path]) -> Diagnosis:
    """Beside files that have hooks, one that has none is worth a word only if it was named."""
    if not diagnosis.listed and not any(part.listed for part in diagnosis.parts):
        return diagnosis
    kept = (one for one in diagnosis.findings if one.code != "no-hooks" or Path(one.file) in named)
    return evolve(diagnosis, findings=tuple(kept))


def _of_session(cwd: Path, host: HostChoice, home: Path | None, system: Path | None) -> Diagnosis:
    if host != "both":
        return with_twins(_OF_FOLDER[session_target(host, cwd).host](cwd, home, system))
    parts = _with_copies({name: with_twins(_OF_FOLDER[name](cwd, home, system)) for name in HOSTS}, cwd, home)
    return compared(claude=parts["claude"], codex=parts["codex"])


def _of_targets(targets: Sequence[Target], host: HostChoice, home: Path | None) -> Iterator[Diagnosis]:
    if host != "both":
        yield from (_of_files(target.files, target.host, target.cwd, home) for target in targets)
        return
    for place, cwd in {target.place: target.cwd for target in targets}.items():
        own = {target.host: target.files for target in targets if target.place == place}
        # A host that can read no file in such a form says so of the files themselves.
        foreign = tuple(path for paths in own.values() for path in paths if path.suffix != ".json")
        parts = {
            name: _of_files(own.get(name) or as_copied(own, name) or foreign, name, cwd, home)
            for name in HOSTS
        }
        yield compared(claude=parts["claude"], codex=parts["codex"])


def _of_files(paths: Sequence[Path], host: HostName, cwd: Path, home: Path | None) -> Diagnosis:
    parts = [_OF_FILE[host](path, cwd, home) for path in paths] or [Diagnosis((), host=host)]
    return with_twins(of_one_host(parts))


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

"""`hooks doctor`: follows each declared hook down the chain that must hold for it to run.

File loads, hooks on, project trusted, hook trusted and enabled, matcher can match, command resolves,
timeout as meant. A hook gets one error, for its first broken link. Nothing is executed or written.
"""

from pathlib import Path
from typing import Literal

from turnflow.analysis.doctor import claude, codex
from turnflow.analysis.doctor.differences import compared
from turnflow.analysis.doctor.finding import Diagnosis, DoctorFinding
from turnflow.config.choice import choose_host
from turnflow.errors import InputError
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
        return compared(
            claude=diagnose(cwd, hooks=hooks, host="claude", home=home, system=system),
            codex=diagnose(cwd, hooks=hooks, host="codex", home=home, system=system),
        )
    name = choose_host(host, cwd, hooks)
    if hooks is None:
        return _OF_FOLDER[name](Path(cwd).resolve(), home, system)
    path = Path(cwd, hooks)
    if path.is_dir():
        raise InputError(f"{path}: it is a folder; name the hooks file in it")
    if not path.exists():
        raise InputError(f"{path}: there is no such file")
    return _OF_FILE[name](path, Path(cwd).resolve(), home)

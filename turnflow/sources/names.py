"""What a user may give for a session: a path, a session id or the start of one, or `-` for stdin."""

import io
import os
import re
from os import PathLike
from pathlib import Path
from typing import Any

from turnflow.errors import InputError

STDIN = "-"
_SHORTEST_PREFIX = 4
_ID = r"(?i)[0-9a-f][0-9a-f-]*"
# Each program names a file after its session. Codex adds `_` and another id after a revert.
_ID_IN_NAME = r"(?:rollout-|agent-)?(?:\d{4}-\d\d-\d\dT[\d-]{8}(?:\.\d+)?-)?([^._]*)"
_IDS_SHOWN = 5


# Before Python 3.12 only the platform's own kind of `Path` can be subclassed.
class SavedStdin(type(Path())):  # type: ignore[misc]
    """A path that prints as `-`, and opens as a private copy of stdin. The copy lasts as long as it does."""

    copy_name: str

    def __fspath__(self) -> str:
        return getattr(self, "copy_name", str(self))

    def __reduce__(self) -> tuple[Any, ...]:
        """A worker is given the copy's name, but not the duty to delete it."""
        return SavedStdin, (STDIN,), {"copy_name": self.copy_name}


def as_path(name: str | PathLike[str]) -> Path:
    """Unlike `Path(name)`, it leaves a `SavedStdin` what it is."""
    return name if isinstance(name, Path) else Path(name)


def is_stdin(name: str | PathLike[str]) -> bool:
    return os.fspath(name) == STDIN


def open_stdin() -> io.FileIO:
    if os.isatty(0):
        raise InputError(f"{STDIN}: stdin is a terminal. Pipe a session into the command, or name a file.")
    file = io.FileIO(0, closefd=False)
    file.name = STDIN
    return file


def file_named(name: str | PathLike[str]) -> Path:
    """The file itself if there is one. Of the files of a session id, the one that changed last."""
    if not _may_be_id(name):
        return as_path(name)
    return max(_files_of_id(os.fspath(name), "file"), key=changed_at)


def paths_named(name: str | PathLike[str]) -> list[Path]:
    """For a command that reads many files, or one twice: all files of an id, and a copy of stdin."""
    if is_stdin(name):
        return [_save_stdin()]
    if _may_be_id(name):
        return _files_of_id(os.fspath(name), "file or folder")
    if not os.path.lexists(name):
        raise InputError(f"{name}: no such file or folder")
    return [as_path(name)]


def changed_at(path: Path) -> int:
    try:
        return path.stat().st_mtime_ns
    except OSError:
        return 0


def _save_stdin() -> SavedStdin:
    from shutil import copyfileobj
    from tempfile import mkstemp
    from weakref import finalize

    saved = SavedStdin(STDIN)
    descriptor, saved.copy_name = mkstemp(prefix="turnflow-stdin-")
    finalize(saved, Path(saved.copy_name).unlink, missing_ok=True)
    with open(descriptor, "wb") as copy, open_stdin() as stdin:
        copyfileobj(stdin, copy)
    return saved


def _may_be_id(name: str | PathLike[str]) -> bool:
    text = os.fspath(name)
    return len(text) >= _SHORTEST_PREFIX and not os.path.lexists(text) and bool(re.fullmatch(_ID, text))


def _files_of_id(name: str, expected: str) -> list[Path]:
    from turnflow.sources.folders import default_folders, session_files

    prefix, folders = name.lower(), default_folders()
    by_id: dict[str, list[Path]] = {}
    for path in session_files(folders):
        if (found := re.match(_ID_IN_NAME, path.name)) and found[1].startswith(prefix):
            by_id.setdefault(found[1], []).append(path)
    if prefix in by_id or len(by_id) == 1:
        return by_id.get(prefix) or by_id.popitem()[1]
    if not by_id:
        where = ", ".join(map(str, folders)) or "the folders of Codex, Claude Code and turnflow"
        raise InputError(f"{name}: no such {expected}, and no session with such an id in {where}")
    listed = ", ".join(sorted(by_id)[:_IDS_SHOWN]) + (", ..." if len(by_id) > _IDS_SHOWN else "")
    raise InputError(f"{name}: {len(by_id)} session ids start like this, so give more of one: {listed}")

"""Finds session files."""

import io
import os
import re
from collections.abc import Iterable, Iterator
from os import PathLike
from pathlib import Path

from turnflow.errors import TurnflowError
from turnflow.lifecycle.events import SessionOpened, TurnStarted
from turnflow.log.packing import is_compressed, unpacked
from turnflow.sources.names import as_path, changed_at
from turnflow.sources.session import open_session

_SUFFIXES = (".jsonl", ".jsonl.zst", ".jsonl.gz")
_FIRST_KEY = re.compile(
    rb'(?:\xef\xbb\xbf)?\s*(?:\{ ?"id":|(?:\[\s*\{\s*|\{ ?)"(?:(?:timestamp|parentUuid|type)":|seq": ?1,))'
)
_FIRST_BYTES = 64


def default_folders() -> list[Path]:
    """Those of Codex's, Claude Code's and our own folders that exist."""
    from turnflow import places

    codex = places.codex_home()
    folders = [
        codex / "sessions",
        codex / "archived_sessions",
        places.claude_home() / "projects",
        places.log_folder(),
    ]
    return [folder for folder in folders if folder.is_dir()]


def live_folders() -> list[Path]:
    """Where Codex and Claude Code write the sessions that are running. They need not exist yet."""
    from turnflow import places

    return [places.codex_home() / "sessions", places.claude_home() / "projects"]


def session_files(paths: Iterable[str | PathLike[str]]) -> Iterator[Path]:
    """Each named file, and the files under each named folder that are named like sessions."""
    return (path for path, is_likely in all_files(paths) if is_likely)


def all_files(paths: Iterable[str | PathLike[str]]) -> Iterator[tuple[Path, bool]]:
    """Each file, sorted by name, and whether it was named or is named like a session.

    Links are followed. A folder that cannot be listed is yielded itself, so that opening it says why.
    """
    for path in map(as_path, paths):
        if not path.is_dir():
            yield path, True
            continue
        refusals: list[OSError] = []
        visited = set()
        for folder, subfolders, names in os.walk(path, onerror=refusals.append, followlinks=True):
            if (real := os.path.realpath(folder)) in visited:
                subfolders.clear()
                continue
            visited.add(real)
            subfolders.sort()
            yield from ((Path(folder, name), name.endswith(_SUFFIXES)) for name in sorted(names))
        yield from ((Path(refusal.filename), True) for refusal in refusals)


def starts_like_session(path: Path) -> bool:
    """A glance, for a file whose name says nothing."""
    try:
        if not path.is_file():
            return False
        with io.FileIO(path) as file:
            start = file.read(_FIRST_BYTES)
            if is_compressed(start):
                file.seek(0)
                start = unpacked(io.BufferedReader(file)).read(_FIRST_BYTES)
    except (OSError, EOFError):
        return False
    return _FIRST_KEY.match(start) is not None


def newest_session() -> Path | None:
    """The main session in the default folders that changed last. Failing that, the newest other one."""
    other = None
    for path in sorted(session_files(default_folders()), key=changed_at, reverse=True):
        try:
            if _is_main(path):
                return path
        except TurnflowError:
            continue
        other = other or path
    return other


def _is_main(path: Path) -> bool:
    """Whether it is no subagent's, and has a turn."""
    with open_session(path) as session:
        for record in session:
            if isinstance(record.event, SessionOpened) and record.event.parent:
                return False
            if isinstance(record.event, TurnStarted):
                return record.event.started_by != "parent"
    return False

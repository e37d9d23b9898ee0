"""The one way in which turnflow changes a user's config: draft, show, then write all of it or none."""

import contextlib
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from attrs import frozen

from turnflow.config.documents import Document, is_file, read_document, read_text
from turnflow.config.lines import Place
from turnflow.config.splicing import Values, spliced, with_text
from turnflow.config.writing import replace_file
from turnflow.errors import InputError
from turnflow.places import path_text

StateChanges = Mapping[str, Mapping[str, str | bool | None]]
"""For each key of `hooks.state`, the fields to set. None removes a field."""


@frozen
class ConfigChange:
    path: Path
    before: str | None
    """None if there is no such file."""
    after: str | None


class Draft:
    """Files as they would be. Two names of one file share its text."""

    def __init__(self, originals: dict[Path, Document | None] | None = None) -> None:
        self._originals = {} if originals is None else originals
        self._edited: dict[Path, Document | None] = {}

    def afresh(self) -> "Draft":
        """One without changes, of the files as this one found them."""
        return Draft(self._originals)

    def copy(self) -> "Draft":
        other = self.afresh()
        other._edited = dict(self._edited)
        return other

    def find(self, path: Path) -> Document | None:
        """Raises ConfigError."""
        real = real_path(path)
        if real not in self._originals:
            self._originals[real] = _read(path)
        return self._edited.get(real, self._originals[real])

    def read(self, path: Path) -> Document:
        """A missing file is an empty one."""
        found = self.find(path)
        return Document(path, found.text, found.data) if found else Document(path)

    def replace(self, path: Path, document: Document | None) -> None:
        self._edited[real_path(path)] = document

    def set(self, path: Path, values: Values) -> None:
        document = self.read(path)
        if (edited := spliced(document, values)) is not document:
            self.replace(path, edited)

    def states(self, config: Path) -> dict[str, Mapping[str, Any]]:
        return {key.strip(): state for key, state in self._stored_states(config).items()}

    def set_states(self, config: Path, changes: StateChanges) -> None:
        states = self._stored_states(config)
        spelled = {key.strip(): key for key in states}
        values: dict[Place, Any] = {}
        for key, fields in changes.items():
            require_utf8(key)
            place = ("hooks", "state", spelled.get(key, key))
            old = states.get(place[-1])
            new = {name: value for name, value in {**(old or {}), **fields}.items() if value is not None}
            if old is not None and new:
                values |= {(*place, name): new.get(name) for name in fields if new.get(name) != old.get(name)}
            elif old or new:
                values[place] = new or None
        self.set(config, values)

    def _stored_states(self, config: Path) -> Mapping[str, Mapping[str, Any]]:
        states: Mapping[str, Mapping[str, Any]] = self.read(config).data.get("hooks", {}).get("state", {})
        return states

    def changes(self) -> list[ConfigChange]:
        """Raises InputError if one of the files is read-only."""
        pairs = ((real, self._originals[real], new) for real, new in self._edited.items())
        found = (
            ConfigChange(real, old.text if old else None, new.text if new else None)
            for real, old, new in pairs
        )
        changes = [change for change in found if change.before != change.after]
        for change in changes:
            if not is_writable(change.path):
                raise InputError(f"{change.path} is read-only, so nothing was changed")
        return changes


def edit_states(config: Path, changes: StateChanges) -> None:
    """Make all the changes in one atomic write, or raise InputError and make none."""
    with locked(config.parent):
        draft = Draft()
        draft.set_states(config, changes)
        write_changes(draft.changes())


def write_changes(changes: Sequence[ConfigChange]) -> None:
    """Each file is replaced atomically. If one cannot be, those before it get their old text back."""
    for change in changes:
        if (read_text(change.path) if is_file(change.path) else None) != change.before:
            raise InputError(f"{change.path} has changed meanwhile, so nothing was done. Run this again.")
    with contextlib.ExitStack() as undo:
        for change in changes:
            _write(change.path, change.after)
            undo.callback(_write, change.path, change.before)
        undo.pop_all()


def require_utf8(path: str | Path) -> None:
    """For a path that is to be written into a config."""
    if path_text(path) != str(path):
        raise InputError(f"{path}: its name is not UTF-8, so no config can hold it. Nothing was changed.")


def real_path(path: str | Path) -> Path:
    return Path(os.path.realpath(path))


def is_writable(path: Path) -> bool:
    """A file is replaced by a new one beside it, so its folder counts too."""
    real = real_path(path)
    return all(os.access(each, os.W_OK) for each in (real, real.parent) if os.path.exists(each))


def _read(path: Path) -> Document | None:
    if not is_file(path):
        if os.path.exists(path):
            raise InputError(f"{path} is no regular file, so nothing was changed")
        return None
    # Claude Code takes a blank file and a byte order mark. For any other fault, the reader has the words.
    return with_text(Document(path), read_text(path)) or read_document(path)


def _write(path: Path, text: str | None) -> None:
    if text is None:
        path.unlink()
    else:
        replace_file(path, text.encode())


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Two of our commands at once must not lose each other's edit."""
    folder.mkdir(parents=True, exist_ok=True)
    if sys.platform == "win32":
        yield
        return
    import fcntl

    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)

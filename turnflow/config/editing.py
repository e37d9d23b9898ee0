"""Edits `hooks.state` in the user's config.toml, and checks that nothing else in it has changed."""

import contextlib
import os
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError

from turnflow.config.documents import ConfigError, parse_toml, read_if_present
from turnflow.config.layers import merge
from turnflow.config.writing import replace_file
from turnflow.errors import InputError

Changes = Mapping[str, Mapping[str, str | bool | None]]
"""For each key, the fields to set. None removes a field."""


def edit_states(path: Path, changes: Changes) -> None:
    """Make all the changes in one atomic write, or raise InputError and make none."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with _locked(path.parent):
        document = read_if_present(path)
        stored = {key.strip(): key for key in document.data.get("hooks", {}).get("state", {})}
        changes = {stored.get(key, key): fields for key, fields in changes.items()}
        wanted = _essence(merge(document.data, {"hooks": {"state": changes}}))
        if wanted == _essence(document.data):
            return
        if path.exists() and not os.access(path, os.W_OK):
            raise InputError(f"{path} is read-only, so nothing was changed")
        mark = "\ufeff" if document.text.startswith("\ufeff") else ""
        text = document.text.removeprefix(mark)
        newline = "\r\n" if 0 < text.count("\n") == text.count("\r\n") else "\n"
        try:
            text = _edited(text.replace(newline, "\n"), changes).replace("\n", newline)
            content = (mark + text).encode()
            is_faithful = _essence(parse_toml(path, text)) == wanted
        except (TOMLKitError, ValueError, ConfigError):
            is_faithful = False
        if not is_faithful:
            raise InputError(
                f"{path}: hooks.state is written in a form that cannot be edited safely, so nothing was "
                'changed. Give each entry a table of its own, as in [hooks.state."KEY"].'
            )
        replace_file(path, content)


def _edited(text: str, changes: Changes) -> str:
    document = tomlkit.parse(text)
    hooks: Any = document.get("hooks", {})
    states = hooks.get("state", {})
    inline = any(isinstance(table, tomlkit.items.InlineTable) for table in (hooks, states))
    appended = []
    for key, fields in changes.items():
        given = {name: value for name, value in fields.items() if value is not None}
        if key in states:
            entry = states[key]
            for name in fields.keys() - given.keys():
                entry.pop(name, None)
            entry.update(given)
            # The comments under an entry's header may be about what follows it.
            if not entry and "#" not in tomlkit.dumps({key: entry}).replace(key, ""):
                del states[key]
        elif given and inline:
            entry = tomlkit.inline_table()
            entry.update(given)
            hooks.setdefault("state", tomlkit.inline_table())[key] = entry
        elif given:
            appended.append(tomlkit.dumps({"hooks": {"state": {key: given}}}))
    text = document.as_string()
    if appended and text and not text.endswith("\n\n"):
        text += "\n" if text.endswith("\n") else "\n\n"
    return text + "\n".join(appended)


def _essence(data: Mapping[str, Any]) -> dict[str, Any]:
    """What a config means: removed fields and empty tables say nothing, and NaN equals NaN."""
    items = ((key, _essence(value) if isinstance(value, dict) else value) for key, value in data.items())
    return {key: value if value == value else "nan" for key, value in items if value not in (None, {})}


@contextlib.contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """Two of our commands at once must not lose each other's edit."""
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

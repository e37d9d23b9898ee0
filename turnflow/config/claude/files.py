"""Reads one of Claude Code's JSON files, with the hooks that it declares."""

from collections.abc import Callable
from functools import reduce
from operator import getitem
from pathlib import Path
from typing import Any

from attrs import evolve

from turnflow.config.claude.entries import declare
from turnflow.config.claude.schema import check_settings
from turnflow.config.documents import ConfigError, Document, ShapeError, is_file, parse_json, read_text
from turnflow.config.files import HookFile
from turnflow.config.layers import Source


def read_json(path: Path) -> Document:
    """Claude Code takes a byte order mark, and an empty file for an empty object. Raises ConfigError."""
    text = read_text(path).removeprefix("\ufeff")
    return Document(path, text, parse_json(path, text)) if text.strip() else Document(path)


def table_in(path: Path) -> dict[str, Any]:
    """The object in a file whose faults Claude Code passes over."""
    try:
        return table_at(read_json(path).data) if is_file(path) else {}
    except ConfigError:
        return {}


def table_at(value: Any, *keys: str) -> dict[str, Any]:
    """The object that `keys` lead to, or an empty one."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, dict) else {}


def read_settings(path: Path, source: Source) -> HookFile:
    return read_hooks(HookFile(document=Document(path), source=source, key=str(path)), check_settings)


def read_hooks(file: HookFile, check: Callable[[Any], object]) -> HookFile:
    """`file` with its content, which `check` may refuse by raising ShapeError."""
    try:
        file = evolve(file, document=read_json(file.document.path))
        check(file.document.data)
    except ConfigError as error:
        return evolve(file, error=error)
    except ShapeError as error:
        return evolve(file, error=file.document.blame(error))
    return declared_in(file)


def declared_in(file: HookFile) -> HookFile:
    """`file` with what its document declares."""
    try:
        events = reduce(getitem, file.place, file.document.data)
    except KeyError:
        return file
    try:
        declarations, notices = declare(events, file.place)
    except ShapeError as error:
        return evolve(file, events=events, error=file.document.blame(error))
    return evolve(file, events=events, declarations=declarations, notices=notices)

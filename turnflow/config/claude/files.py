"""Reads one of Claude Code's JSON files, with the hooks that it declares."""

import codecs
import re
from collections.abc import Callable
from functools import reduce
from operator import getitem
from pathlib import Path
from typing import Any

from attrs import evolve

from turnflow.config.claude.entries import declare
from turnflow.config.claude.schema import check_settings
from turnflow.config.documents import (
    MAX_BYTES,
    ConfigError,
    Document,
    ShapeError,
    is_file,
    parse_json,
    read_bytes,
)
from turnflow.config.files import HookFile
from turnflow.config.layers import Source
from turnflow.config.shapes import TABLE, expect

# JavaScript's strings may hold half a surrogate pair, which no log could. The group is what stays.
_HALF_A_PAIR = re.compile(r"(\\\\|\\u[dD][89abAB]\w\w\\u[dD][c-fC-F]\w\w)|\\u[dD][89a-fA-F]\w\w")


def decoded(path: Path, limit: int = MAX_BYTES) -> str:
    """Claude Code takes a byte order mark, that of UTF-16 too, and replaces bad bytes. Raises ConfigError."""
    raw = read_bytes(path, limit)
    return raw.decode("utf-16" if raw.startswith(codecs.BOM_UTF16_LE) else "utf-8-sig", "replace")


def read_json(path: Path, limit: int = MAX_BYTES) -> Document:
    """An empty file is an empty object. Raises ConfigError."""
    text = _HALF_A_PAIR.sub(lambda found: found[1] or r"\ufffd", decoded(path, limit))
    return Document(path, text, parse_json(path, text)) if text.strip() else Document(path)


def table_in(path: Path, limit: int = MAX_BYTES) -> dict[str, Any]:
    """The object in a file whose faults Claude Code passes over."""
    try:
        return table_at(read_json(path, limit).data) if is_file(path) else {}
    except ConfigError:
        return {}


def table_at(value: Any, *keys: str) -> dict[str, Any]:
    """The object that `keys` lead to, or an empty one."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, dict) else {}


def read_settings(path: Path, source: Source) -> HookFile:
    file = HookFile(document=Document(path), source=source, key=str(path))
    return read_hooks(file, _remove_faulty_settings if file.is_managed else check_settings)


def _remove_faulty_settings(data: Any) -> None:
    """In a managed file, a faulty setting costs only itself."""
    for key in list(expect(data, (), TABLE)):
        try:
            check_settings({key: data[key]})
        except ShapeError:
            del data[key]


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

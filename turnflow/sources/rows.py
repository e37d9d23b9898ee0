"""Parsed lines of another program's file: what a damaged one still holds, and values of the right type."""

import re
from codecs import BOM_UTF8
from itertools import islice
from typing import Any, TypeVar

import orjson

from turnflow.log.blocks import Unreadable

Row = dict[str, Any]
_T = TypeVar("_T")
_JSON_TYPES: dict[type, str] = {dict: "object", list: "list", str: "string"}

_ROW_START = rb'\{ ?"(?:timestamp|parentUuid|type|record_type)": ?'
_MAX_STARTS_TRIED = 16
_MAX_COUNT = 2**40
# JavaScript leaves half a surrogate pair where it cuts a string. That is valid JSON, but orjson refuses it.
_ESCAPE = rb"(?i)(\\\\|\\ud[89ab]..\\ud[c-f]..)|\\ud[89a-f][0-9a-f]{2}"


class MalformedRowError(Exception):
    """A row lacks a field that its type needs, or has one of the wrong type."""


def salvage(line: bytes) -> tuple[list[Row], str | None]:
    """The whole rows in a line that may not parse as it stands, and what is wrong with it, if anything."""
    if isinstance(line, Unreadable):
        return [], line.decode()
    line = line.removeprefix(BOM_UTF8).strip()
    if not line:
        return [], None
    if (row := _parse(line)) is not None:
        return [row], None
    line = re.sub(_ESCAPE, lambda found: found[1] or rb"\ufffd", line)
    if (row := _parse(line)) is not None:
        return [row], None
    line = line.decode(errors="replace").encode()
    if (row := _parse(line)) is not None:
        return [row], "the line holds bytes that are not UTF-8, which were replaced"
    for start in islice(re.compile(_ROW_START).finditer(line, 1), _MAX_STARTS_TRIED):
        last = _parse(line[start.start() :])
        # A line that was cut may happen to end with an inner object, which has no time of its own.
        if last is not None and "timestamp" in last:
            if (first := _parse(line[: start.start()])) is not None:
                return [first, last], "the line holds two records; both were read"
            return [last], "the line starts with a broken record; the whole one after it was read"
    return [], "the line is not a whole JSON record and was passed over"


def _parse(data: bytes) -> Row | None:
    try:
        row = orjson.loads(data)
    except orjson.JSONDecodeError:
        return None
    return row if isinstance(row, dict) else None


def string(value: Any) -> str:
    return value if type(value) is str else ""


def count(value: Any) -> int:
    """Zero if it is missing."""
    if type(value) is int and 0 <= value < _MAX_COUNT:
        return value
    is_number = isinstance(value, int | float) or (
        type(value) is str and value.isdecimal() and len(value) < 20
    )
    number = int(value) if is_number else -1 if value else 0
    if not 0 <= number < _MAX_COUNT:
        raise MalformedRowError(f"{value!r:.40} is no count")
    return number


def required(row: Row, name: str, kind: type[_T]) -> _T:
    value = row.get(name)
    if type(value) is not kind:
        raise MalformedRowError(f"{name} is missing or no {_JSON_TYPES[kind]}")
    return value


def objects(value: Any) -> list[Row]:
    """Those in a list."""
    return [item for item in value if type(item) is dict] if type(value) is list else []


def blocks_in(content: Any, kind: str) -> list[Row]:
    """The parts of a message that have this type."""
    found = []
    for part in content if type(content) is list else ():
        if type(part) is dict and part.get("type") == kind:
            found.append(part)
    return found


def mapping(value: Any) -> Row:
    return value if type(value) is dict else {}


def texts(content: Any) -> list[str]:
    """The text parts of a message or an output, which is a string or a list of parts."""
    if type(content) is str:
        return [content]
    if type(content) is not list:
        return []
    found = []
    for part in content:
        if type(part) is dict and type(text := part.get("text")) is str:
            found.append(text)
    return found


def text_of(content: Any) -> str:
    return content if type(content) is str else "\n".join(texts(content))


def media_in(content: Any) -> int:
    """How many parts of an output are images or documents."""
    if type(content) is not list:
        return 0
    return sum(part.get("type") in ("image", "input_image", "document") for part in objects(content))

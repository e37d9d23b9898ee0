"""Fills the `input` of an `mcp_tool` handler from the event's stdin."""

import re
from collections.abc import Callable, Mapping
from typing import Any

import orjson

_PLACEHOLDER = re.compile(r"\$\{([^{}]+)\}")


def expand(template: Any, stdin: Mapping[str, Any]) -> Any:
    """A string that is one placeholder takes its value's type. A path that names nothing is a KeyError."""

    def filled(text: str) -> Any:
        if whole := _PLACEHOLDER.fullmatch(text):
            return _look_up(whole[1], stdin)
        return _PLACEHOLDER.sub(lambda found: _as_text(_look_up(found[1], stdin)), text)

    return _with_strings(template, filled)


def expand_as_text(template: Any, stdin: Mapping[str, Any]) -> Any:
    """Every placeholder gives text, and one that names nothing gives none."""

    def text_of(found: re.Match[str]) -> str:
        try:
            return _as_text(_look_up(found[1], stdin))
        except KeyError:
            return ""

    return _with_strings(template, lambda text: _PLACEHOLDER.sub(text_of, text))


def _with_strings(template: Any, fill: Callable[[str], Any]) -> Any:
    if isinstance(template, dict):
        return {key: _with_strings(item, fill) for key, item in template.items()}
    if isinstance(template, list):
        return [_with_strings(item, fill) for item in template]
    return fill(template) if isinstance(template, str) else template


def _look_up(path: str, value: Any) -> Any:
    for name in path.split("."):
        if not isinstance(value, Mapping) or name not in value:
            raise KeyError(path)
        value = value[name]
    return value


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else orjson.dumps(value).decode()

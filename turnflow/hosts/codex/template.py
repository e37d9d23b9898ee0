"""Fills the `input` of an `mcp_tool` handler from the event's stdin."""

import re
from collections.abc import Mapping
from typing import Any

import orjson

_PLACEHOLDER = re.compile(r"\$\{([^{}]+)\}")


def expand(template: Any, stdin: Mapping[str, Any]) -> Any:
    """Raises KeyError with the path of a placeholder that names nothing."""
    if isinstance(template, dict):
        return {key: expand(item, stdin) for key, item in template.items()}
    if isinstance(template, list):
        return [expand(item, stdin) for item in template]
    if not isinstance(template, str):
        return template
    if whole := _PLACEHOLDER.fullmatch(template):
        return _look_up(whole[1], stdin)
    return _PLACEHOLDER.sub(lambda found: _as_text(_look_up(found[1], stdin)), template)


def _look_up(path: str, value: Any) -> Any:
    for name in path.split("."):
        if not isinstance(value, Mapping) or name not in value:
            raise KeyError(path)
        value = value[name]
    return value


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else orjson.dumps(value).decode()

"""`$CODEX_HOME/.env`, which Codex loads into its own environment and so passes on to hooks and commands.

Codex's reader differs from Python's: it expands a bare `$NAME`, and passes over a value with a bare space.
"""

import re
from collections.abc import Mapping
from pathlib import Path

from turnflow.config.documents import ConfigError, is_file, read_text

_DOUBLE_QUOTED = r'"(?:[^"\\]|\\.)*+"'
_VALUE_PART = rf"""'[^']*+'|{_DOUBLE_QUOTED}|(?:[^\s'"\\]|\\.)++"""
_ASSIGNMENT = re.compile(
    rf"^[ \t]*+(?:export[ \t]++)?([A-Za-z_][\w.]*+)[ \t]*+=[ \t]*+"
    rf"(?:#[^\n]*|((?:{_VALUE_PART})*+)[ \t]*+(?:#[^\n]*)?)$",
    re.MULTILINE | re.DOTALL | re.ASCII,
)
_ESCAPE_OR_VARIABLE = re.compile(r"\\(.)|\$\{([^}]*)\}|\$([^\W_]*)", re.DOTALL)


def read_dotenv(path: Path, environment: Mapping[str, str]) -> dict[str, str]:
    """Like Codex, it passes over what it cannot read, and over names that start with `CODEX_`."""
    try:
        text = read_text(path).removeprefix("\ufeff").replace("\r\n", "\n") if is_file(path) else ""
    except ConfigError:
        return {}
    variables: dict[str, str] = {}

    def expanded(found: re.Match[str]) -> str:
        if escaped := found[1]:
            return "\n" if escaped == "n" else escaped
        name = found[2] or found[3] or ""
        return variables.get(name, environment.get(name, ""))

    def unquoted(part: str) -> str:
        if part[0] == "'":
            return part[1:-1]
        return _ESCAPE_OR_VARIABLE.sub(expanded, part[1:-1] if part[0] == '"' else part)

    for name, value in _ASSIGNMENT.findall(text):
        if not name.upper().startswith("CODEX_") and "\0" not in value:
            variables[name] = "".join(map(unquoted, re.findall(_VALUE_PART, value, re.DOTALL)))
    return variables

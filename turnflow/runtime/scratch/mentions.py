"""What the text of a command or a script says about the places that it uses. Nothing is run."""

import os
import re
from collections.abc import Iterator, Mapping

FOLDER_VARIABLES = (
    *("CODEX_HOME", "CLAUDE_CONFIG_DIR"),
    *("XDG_CONFIG_HOME", "XDG_STATE_HOME", "XDG_DATA_HOME", "XDG_CACHE_HOME"),
)
_SESSION_VARIABLES = frozenset(
    {"CLAUDECODE", "CLAUDE_CODE_SESSION_ID", "CLAUDE_ENV_FILE"}
    | {"CLAUDE_PROJECT_DIR", "CLAUDE_PLUGIN_ROOT", "CLAUDE_PLUGIN_DATA"}
)
_ROOT = rf"(?:~|\$\{{?(?P<variable>HOME|{'|'.join(FOLDER_VARIABLES)})\b\}}?)"
_PATHS = (
    re.compile(rf"""{_ROOT}"?(?P<rest>/[^\s"'`:;|&<>(){{}}$*]+)"""),
    re.compile(rf"""["']{_ROOT}(?P<rest>/[^\n"'`:;|&<>(){{}}$*]+)["']"""),
)
# As in `Path.home() / ".codex" / "logs"` and `join(homedir(), ".codex", "logs")`.
_JOINED_TO_HOME = re.compile(
    r"""(?:\.home\(\)|homedir\(\)|\.HOME|["']~["']\))((?:\s*[/,]\s*["'][^"'\n]+["'])+)"""
)
_QUOTED = re.compile(r"""["']([^"']+)["']""")
_WORD = re.compile(r"[\w.-]+")

LOOKS_UPWARDS = re.compile(
    r"""\.\./|["']\.\.["']|\.parent\.parent|\.parents\[|dirname\W+(os\.path\.)?dirname"""
)
ASKS_FOR_HOME = re.compile(r"(?<!\\)\$\{?HOME\b|\.HOME\b|[\"']HOME[\"']|expanduser|homedir|\.home\(")
ASKS_FOR_PROJECT = re.compile(r"cwd|\b(PWD|pwd)\b|rev-parse|PROJECT_DIR|abspath|realpath|resolve\(")


def outside_an_agent(env: Mapping[str, str]) -> dict[str, str]:
    """Started from within Claude Code, we inherit variables that lead to that session's real files."""
    unwanted = _SESSION_VARIABLES if "CLAUDECODE" in env else {"CLAUDE_ENV_FILE"}
    return {name: value for name, value in env.items() if name not in unwanted}


def paths_in(text: str, env: Mapping[str, str]) -> Iterator[str]:
    """The absolute paths that it spells from the home, or from an agent's folder."""
    for pattern in _PATHS:
        for found in pattern.finditer(text):
            if folder := env.get(found["variable"] or "HOME"):
                yield os.path.normpath(folder + found["rest"])
    for found in _JOINED_TO_HOME.finditer(text):
        yield os.path.normpath("/".join([env.get("HOME", ""), *_QUOTED.findall(found[1])]))


def words_in(text: str) -> set[str]:
    """Those that may name a file, a module or a variable."""
    words = set(_WORD.findall(text))
    return words | {word.partition(".")[0] for word in words}

"""The files and variables that a hook's code looks for and does not get. Nothing is run."""

import glob
import os
import re
from collections.abc import Iterator, Mapping
from itertools import chain

from attrs import frozen

from turnflow.config.scripts import SCRIPT_SUFFIXES
from turnflow.runtime.scratch.code import without_comment_lines

_MOST = 6
_ASSIGNED = re.compile(r"""(?<![\w$-])([A-Za-z_]\w*)=("[^"\n]*"|'[^'\n]*'|[^\s;&|]*)""")
_BOUND = re.compile(r"\b(?:for|read(?: -\w+)*) ((?:[A-Z_]+ ?)+)")
_EXPANSION = re.compile(r"\$\{(\w+)(?::?[-=]([^{}]*))?\}|\$(\w+)")
_SUBSTITUTION = re.compile(r"\$\([^()]*\)")
_TESTED = re.compile(r"""(?:\[|\btest|&&|\|\|) (?:! )?-[defrsx] +((?:"[^"\n]+"|'[^'\n]+'|[^\s;\]"'])+)""")
_OPENED = re.compile(
    r"""\b(?:exists|existsSync|isfile|isdir|Path|open|readFileSync)\(\s*["']([^"'\n]+)["']"""
)
_LITERAL = r"""["'][\w.*~/-]{1,120}["']"""
_JOINED = re.compile(rf"(?:join\([^'\"\n]{{0,60}}|/ )({_LITERAL}(?:\s*[,/]\s*{_LITERAL})*)")
_NAMED = re.compile(
    r"""(?<![^\s"'=(])((?:~/|\$\{?\w+\}?/)?(?:\.\w[\w.-]*|[\w.*-]+)(?:/[\w.*-]+)*)(?![^\s"');])"""
)
_DATA_FILE = re.compile(r"\w\.(?:jsonl?|md|txt|toml|ya?ml|ini|conf|cfg|state|flag|lock)$")
_HOME = re.compile(r"home|HOME|expanduser")
_SHELL_VARIABLE = re.compile(r"(?<!\\)\$\{?([A-Z][A-Z0-9_]+)\b")
_VARIABLE = re.compile(
    r"""(?:environ(?:\.get)?|[gG]etenv|ENV|process\.env)\s*[(\[{.]\s*["']?([A-Z][A-Z0-9_]+)\b"""
)
_OF_THE_SHELL = re.compile(r"BASH\w*|PIPESTATUS|RANDOM|SECONDS|LINENO|IFS|OSTYPE|E?UID|PPID|OPT\w+|REPLY|NF")


@frozen
class Wants:
    files: tuple[str, ...]
    variables: tuple[str, ...]

    def __str__(self) -> str:
        """A sentence, or nothing."""
        kinds = (("missing files", self.files), ("unset variables", self.variables))
        parts = [f"these {kind}: {', '.join(names[:_MOST])}" for kind, names in kinds if names]
        return f"Its code looks for {'; and '.join(parts)}." if parts else ""


def wants_of(code: Mapping[str, str], variables: Mapping[str, str], cwd: str) -> Wants:
    """`code` has each script's text by its path. `variables` and `cwd` are what the hook starts with."""
    texts = {path: without_comment_lines(text) for path, text in code.items()}
    shell = "\n".join(text for path, text in texts.items() if not path.endswith(("py", "js", "ts")))
    assigned = dict(reversed(_ASSIGNED.findall(shell)))
    own = {name for name, value in assigned.items() if not re.search(rf"\b{name}\b", value)} | set(
        " ".join(_BOUND.findall(shell)).split()
    )
    whole = "\n".join(texts.values())
    read = chain(
        (name for name in _SHELL_VARIABLE.findall(shell) if name not in own), _VARIABLE.findall(whole)
    )
    unset = (name for name in read if name not in variables and not _OF_THE_SHELL.fullmatch(name))
    paths = (_expanded(path, assigned, variables) for path in _paths(shell, whole))
    missing = [path for path in dict.fromkeys(paths) if _is_missing(path, variables, cwd)]
    # A name that is also the end of a longer path stands for the same file.
    files = (path for path in missing if not any(other.endswith(f"/{path}") for other in missing))
    return Wants(tuple(files), tuple(dict.fromkeys(unset)))


def _paths(shell: str, whole: str) -> Iterator[str]:
    """Those whose presence it tests come first."""
    yield from _TESTED.findall(_SUBSTITUTION.sub(".", shell))
    yield from _OPENED.findall(whole)
    for found in _JOINED.finditer(whole):
        path = "/".join(part[1:-1] for part in re.findall(_LITERAL, found[1]))
        start = whole[max(found.start() - 20, 0) : found.start(1)].rpartition("\n")[2]
        if re.search("[./]", path):
            yield f"~/{path}" if _HOME.search(start) else path
    yield from (path for path in _NAMED.findall(whole) if _DATA_FILE.search(path))


def _expanded(path: str, assigned: Mapping[str, str], variables: Mapping[str, str]) -> str:
    """A part that only a run would tell becomes a star."""

    def value(found: re.Match[str]) -> str:
        name = found[1] or found[3]
        if name == "HOME":
            return "~"
        if name in ("PWD", "CLAUDE_PROJECT_DIR") or name.lower() == "cwd":
            return "."
        if name in assigned and name not in seen:
            seen.add(name)
            return _EXPANSION.sub(value, assigned[name].strip("\"'")) if "$(" not in assigned[name] else "*"
        return variables.get(name) or found[2] or "*"

    seen: set[str] = set()
    return os.path.normpath(re.sub("[\"']", "", _EXPANSION.sub(value, path)))


def _is_missing(path: str, variables: Mapping[str, str], cwd: str) -> bool:
    name = os.path.basename(path)
    if not re.search(r"\w", path) or re.search(r"[\s$(){}\0]", path) or name.endswith(tuple(SCRIPT_SUFFIXES)):
        return False
    spelled = variables.get("HOME", "") + path[1:] if path.startswith("~/") else path.removeprefix("*/")
    return not any(glob.iglob(spelled, root_dir=cwd, include_hidden=True))

"""The text of a hook's command and of its scripts. Nothing is run."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from turnflow.config.documents import is_file
from turnflow.config.hookset import HookSet
from turnflow.config.scripts import SCRIPT_SUFFIXES, is_common_runtime, named_by
from turnflow.hooks.handler import Handler
from turnflow.hosts import HOSTS

_MAX_SCRIPT = 200_000
_MAX_SCRIPTS = 40
_MODULE = re.compile(r"^[ \t]*(?:from|import)[ \t]+\.*([\w.]+)(?:[ \t]+import[ \t]+\(?\s*(\w+))?", re.M)
_RELATIVE = re.compile(r"""["'](\.{1,2}/[\w./-]{1,200})["']""")
_SCRIPT = re.compile(rf"(?<![\w./-])[\w./-]{{1,200}}(?:{'|'.join(map(re.escape, SCRIPT_SUFFIXES))})\b")
_COMMENT = re.compile(r"(?:^|(?<=\s))(?:#|// ).*", re.M)
# A branch of a shell's `case` may start with a star, as a line of a block comment does.
_COMMENT_LINE = re.compile(r"^[ \t]*(?:#|//|/\*|\*(?!\S*\))).*", re.M)


def without_comment_lines(text: str) -> str:
    return _COMMENT_LINE.sub("", text)


def variables_of(handler: Handler, hooks: HookSet, cwd: Path, env: Mapping[str, str]) -> dict[str, str]:
    """Those with which the host starts it in `cwd`, as far as they are known before a session."""
    launch = HOSTS[hooks.host].launch(handler, {"session_id": ""}, str(cwd))
    return {**env, **hooks.setup.variables, **launch.variables}


def line_of(handler: Handler) -> str:
    return " ".join((handler.shell_line, *(handler.args or ())))


def code_of(handler: Handler, hooks: HookSet, cwd: Path, *, follow: bool = False) -> dict[str, str]:
    """By path, each script that it names. Its command comes first, under the empty path.

    With `follow`, the scripts and modules that those name come too.
    """
    named = named_by(handler, cwd, variables_of(handler, hooks, cwd, os.environ))
    paths = [each.path for each in named if each.kind == "script" and not is_common_runtime(each.path)]
    texts = {"": line_of(handler)}
    roots = list(filter(None, (handler.plugin_root, str(cwd))))
    paths += _used_by(texts[""], roots) if follow else ()
    while paths and len(texts) <= _MAX_SCRIPTS:
        if (path := paths.pop(0)) not in texts and is_file(Path(path)):
            with suppress(OSError), open(path, encoding="utf-8", errors="replace") as script:
                texts[path] = script.read(_MAX_SCRIPT)
                paths += _used_by(texts[path], [os.path.dirname(path), *roots]) if follow else ()
    return {path: text for path, text in texts.items() if "\0" not in text}


def _used_by(text: str, folders: list[str]) -> Iterator[str]:
    """Paths that may exist. One that starts with a variable is tried from each of the usual folders."""
    text = _COMMENT.sub("", text)
    names = [name.lstrip("/") for name in _SCRIPT.findall(text)]
    names += [f"{name}{suffix}" for name in _RELATIVE.findall(text) for suffix in (".js", ".ts")]
    for module, member in _MODULE.findall(text):
        names += [f"{module.replace('.', '/')}{end}.py" for end in ("", f"/{member}")]
    for name in dict.fromkeys(names):
        for spelled in {name, name.partition("/")[2] or name}:
            yield from (os.path.normpath(f"{folder}/{spelled}") for folder in folders)

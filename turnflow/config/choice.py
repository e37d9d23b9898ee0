"""Which host a file of hooks or a project was written for."""

import contextlib
import os
from pathlib import Path
from typing import get_args

from turnflow.config.claude.files import decoded
from turnflow.config.claude.layers import project_settings
from turnflow.config.documents import ConfigError, is_file
from turnflow.config.projects import project_root
from turnflow.errors import InputError
from turnflow.lifecycle.events import HostName
from turnflow.places import claude_home, codex_home


def choose_host(host: HostName | None, cwd: str | Path = ".", file: str | Path | None = None) -> HostName:
    """`host`, or else the one that `file` or the project is for. Where both or neither fit, it is Codex."""
    if host is None:
        is_claudes = (
            _is_claudes_project(Path(cwd).resolve()) if file is None else _is_claudes(Path(cwd, file))
        )
        return "claude" if is_claudes else "codex"
    if host not in get_args(HostName):
        raise InputError(f"{host!r} is no host. Choose {' or '.join(get_args(HostName))}.")
    return host


def is_named_as_settings(path: Path) -> bool:
    return path.suffix == ".json" and "settings" in path.name


def _is_claudes(path: Path) -> bool:
    """Codex installs Claude Code's plugins too, so one fits both unless it is in Claude Code's folder."""
    folder = Path(os.path.realpath(path.parent))
    if folder.name == ".codex" or folder.is_relative_to(codex_home()) or path.suffix == ".toml":
        return False
    is_installed = folder.is_relative_to(claude_home() / "plugins")
    return is_named_as_settings(path) or path.suffix == ".md" or folder.name == ".claude" or is_installed


def _is_claudes_project(cwd: Path) -> bool:
    """Many projects have settings that hold only permissions. Those say nothing of whose hooks are meant."""
    root = project_root(cwd, [".git"])
    if any(os.path.isdir(folder / ".codex") for folder in (cwd, *cwd.parents) if folder.is_relative_to(root)):
        return False
    return any(mentions_hooks(path) for path in project_settings(cwd))


def mentions_hooks(path: Path) -> bool:
    # It is not parsed, as a broken file is when the right host matters most.
    with contextlib.suppress(ConfigError):
        return is_file(path) and ("hooks" if path.suffix == ".toml" else '"hooks"') in decoded(path)
    return False

"""Finds the hooks that a host would find, and decides which of them may run.

Each function takes `host`. Without it, `choose_host` tells the host from the file or the project.
`home` is the host's config folder, and `system` is the folder of its managed settings.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

from turnflow.config.choice import choose_host
from turnflow.config.claude import discovery as claude
from turnflow.config.codex import discovery as codex
from turnflow.config.codex.discovery import record_baselines
from turnflow.config.hookset import HookSet
from turnflow.lifecycle.events import HostName

__all__ = ["choose_host", "discover", "list_hooks", "load_files", "load_hooks", "record_baselines"]


class _Discovery(Protocol):
    def discover(
        self, cwd: str | Path, home: Path | None, system: Path | None, *, bypass_trust: bool
    ) -> HookSet: ...

    def list_hooks(self, cwd: str | Path, home: Path | None, system: Path | None) -> HookSet: ...

    def load_hooks(
        self, paths: Sequence[Path], cwd: Path, home: Path | None, *, with_config: bool
    ) -> HookSet: ...


_BY_HOST: dict[HostName, _Discovery] = {"codex": codex, "claude": claude}


def discover(
    cwd: str | Path = ".",
    *,
    host: HostName | None = None,
    home: Path | None = None,
    system: Path | None = None,
    bypass_trust: bool = False,
) -> HookSet:
    """The hooks of a session in `cwd`. It writes nothing.

    Raises InputError where the host refuses to load its config or to start.
    """
    return _BY_HOST[choose_host(host, cwd)].discover(cwd, home, system, bypass_trust=bypass_trust)


def list_hooks(
    cwd: str | Path = ".",
    *,
    host: HostName | None = None,
    home: Path | None = None,
    system: Path | None = None,
) -> HookSet:
    """Like `discover`, but it lists the hooks even where a session would refuse to start."""
    return _BY_HOST[choose_host(host, cwd)].list_hooks(cwd, home, system)


def load_hooks(
    path: str | Path,
    *,
    host: HostName | None = None,
    cwd: str | Path = ".",
    home: Path | None = None,
    with_config: bool = True,
) -> HookSet:
    """The hooks of one file. It was named on purpose, so they need no stored trust.

    Raises InputError if the file is missing, or if the host would drop it whole.
    """
    cwd = Path(cwd).absolute()
    return load_files([cwd / path], choose_host(host, cwd, path), cwd, home, with_config=with_config)


def load_files(
    paths: Sequence[Path], host: HostName, cwd: Path, home: Path | None = None, *, with_config: bool = True
) -> HookSet:
    """`load_hooks` for several files, whose hooks run in one session."""
    return _BY_HOST[host].load_hooks(paths, cwd, home, with_config=with_config)

"""Turns the files and folders that a user names into sets of hooks that run together."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Literal

from attrs import evolve, frozen

from turnflow.config.checkouts import (
    FilesByHost,
    as_copied,
    enclosing_plugin,
    marketplace_plugins,
    plugin_manifests,
    plugin_of,
    plugins_below,
    project_files,
    project_of,
)
from turnflow.config.choice import choose_host
from turnflow.config.discovery import discover, list_hooks, load_files
from turnflow.config.hookset import HookSet
from turnflow.errors import InputError
from turnflow.lifecycle.events import HostName

Paths = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]
HostChoice = HostName | Literal["both"] | None


@frozen(kw_only=True)
class Target:
    """A project's hooks for one host, a plugin's, one file's, or those that a host finds in a folder."""

    place: Path
    """The project, the plugin or the file."""
    host: HostName
    cwd: Path
    """Where a session with these hooks starts."""
    files: tuple[Path, ...] = ()
    """A plugin's manifest stands for all its hooks. With no files, the host discovers them in `cwd`."""

    def load(self, home: Path | None = None) -> HookSet:
        """Named hooks need no stored trust. Raises InputError if the host would drop a file whole."""
        if self.files:
            return load_files(self.files, self.host, self.cwd, home)
        return discover(self.cwd, host=self.host, home=home)


def find_targets(paths: Paths | None = None, host: HostChoice = None, cwd: str | Path = ".") -> list[Target]:
    """What `paths` name, each once. Raises InputError for a missing path, or a folder without hooks.

    With no paths, it is the plugins that `cwd` is a checkout of, or else what the host discovers there.
    With `host="both"`, each target keeps the host that it was written for.
    """
    cwd = Path(cwd).resolve()
    if named := as_paths(paths, cwd):
        return _merged(target for path in named for target in _named(path, host, cwd))
    return checkout_targets(host, cwd) or [session_target(host, cwd)]


def as_paths(paths: Paths | None, cwd: Path) -> list[Path]:
    """A link to a file is not followed, as a host goes by where the link lies."""
    given = [paths] if isinstance(paths, str | os.PathLike) else paths or ()
    return [path.parent.resolve() / path.name for path in (Path(cwd, each) for each in given)]


def list_targets(
    paths: Paths | None = None, host: HostName | None = None, cwd: str | Path = "."
) -> list[tuple[Target, HookSet]]:
    """Each target with its hooks. With no paths, a plugin's checkout follows what the host discovers."""
    cwd = Path(cwd).resolve()
    if paths:
        return [(target, target.load()) for target in find_targets(paths, host, cwd)]
    session = session_target(host, cwd)
    found = list_hooks(cwd, host=session.host)
    plugins = [(target, target.load()) for target in checkout_targets(host, cwd)]
    return [(session, found), *plugins] if found.files or not plugins else plugins


def session_target(host: HostChoice, cwd: Path) -> Target:
    return Target(place=cwd, host=choose_host(None if host == "both" else host, cwd), cwd=cwd)


def checkout_targets(host: HostChoice, cwd: Path) -> list[Target]:
    """The plugin that `cwd` lies in, and those of a marketplace there, if they have hooks."""
    roots = dict.fromkeys(filter(None, (enclosing_plugin(cwd), *marketplace_plugins(cwd))))
    return [target for root in roots for target in _of_plugin(root, host, cwd)]


def _named(path: Path, host: HostChoice, cwd: Path) -> list[Target]:
    if os.path.isdir(path):
        return _in_folder(path.resolve(), host, cwd)
    if not os.path.exists(path):
        raise InputError(f"{path}: there is no such file or folder")
    name, project = choose_host(None if host == "both" else host, cwd, path), project_of(path.parent)
    return [Target(place=project or plugin_of(path) or path, host=name, cwd=project or cwd, files=(path,))]


def _in_folder(folder: Path, host: HostChoice, cwd: Path) -> list[Target]:
    project = project_of(folder) or folder
    own = {
        name: inside
        for name, files in project_files(project).items()
        if (inside := tuple(file for file in files if file.is_relative_to(folder)))
    }
    targets = [
        Target(place=project, host=name, cwd=project, files=files) for name, files in _chosen(own, host)
    ]
    targets += (target for root in plugins_below(folder) for target in _of_plugin(root, host, cwd))
    loose = (folder / name for name in ("hooks.json", "settings.json") if os.path.isfile(folder / name))
    targets = targets or [target for path in loose for target in _named(path, host, cwd)]
    if not targets:
        raise InputError(
            f"{folder}: it has no hooks in .codex/, .claude/, a hooks.json or a plugin. "
            "Name the file that declares them."
        )
    return targets


def _of_plugin(root: Path, host: HostChoice, cwd: Path) -> Iterator[Target]:
    for name, files in _chosen(plugin_manifests(root), host):
        yield Target(place=root, host=name, cwd=cwd, files=files)


def _chosen(files: FilesByHost, host: HostChoice) -> Iterable[tuple[HostName, tuple[Path, ...]]]:
    """A host that has no files of its own gets the other's, as if they were copied to it."""
    if host is None or host == "both":
        return files.items()
    fitting = files.get(host) or as_copied(files, host)
    return [(host, fitting)] if fitting else []


def _merged(targets: Iterable[Target]) -> list[Target]:
    """The files of one project run in one session, however they were named."""
    merged: dict[tuple[Path, HostName], Target] = {}
    for target in targets:
        known = merged.get((target.place, target.host), target)
        files = tuple(dict.fromkeys((*known.files, *target.files)))
        merged[target.place, target.host] = evolve(known, files=files)
    return list(merged.values())

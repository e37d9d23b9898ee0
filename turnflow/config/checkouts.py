"""Where a repository keeps hooks: in a project's own folders, and in plugins that are not installed."""

import os
from collections.abc import Iterator
from pathlib import Path

from turnflow.config.choice import mentions_hooks
from turnflow.config.claude.agents import with_hooks
from turnflow.config.claude.plugins import DEFAULT_HOOKS, MANIFEST
from turnflow.config.documents import is_file
from turnflow.config.plugins import manifest_in
from turnflow.config.projects import checkout_root
from turnflow.lifecycle.events import HostName
from turnflow.places import claude_home, codex_home

FilesByHost = dict[HostName, tuple[Path, ...]]

_MARKETPLACES = (".claude-plugin/marketplace.json", ".agents/plugins/marketplace.json")
# What lies in these is other people's, or is broken on purpose.
_NOT_SEARCHED = frozenset(
    {"node_modules", "venv", "vendor", "site-packages", "test", "tests", "__tests__", "fixtures", "testdata"}
)
_MAX_DEPTH = 5


def project_of(folder: Path) -> Path | None:
    """The project whose `.codex` or `.claude` this is. A user's own such folder has none."""
    is_personal = folder in (codex_home(), claude_home())
    return folder.parent if folder.name in (".codex", ".claude") and not is_personal else None


def project_files(project: Path) -> FilesByHost:
    """A file of general settings counts only if it speaks of hooks."""
    codex, claude = project / ".codex", project / ".claude"
    settings = (claude / "settings.json", claude / "settings.local.json")
    found: FilesByHost = {
        "codex": (*filter(is_file, [codex / "hooks.json"]), *filter(mentions_hooks, [codex / "config.toml"])),
        "claude": (*filter(mentions_hooks, settings), *with_hooks(claude.glob("agents/**/*.md"))),
    }
    return {name: files for name, files in found.items() if files}


def plugin_manifests(root: Path) -> FilesByHost:
    """For each host that the plugin was written for, the file that stands for its hooks, if it has any."""
    manifests: dict[HostName, Path | None] = {"codex": manifest_in(root), "claude": root / MANIFEST}
    if manifests["codex"] == manifests["claude"]:
        del manifests["codex"]
    elif manifests["codex"] is None and is_file(root / DEFAULT_HOOKS):
        manifests["claude"] = root / DEFAULT_HOOKS  # Claude Code needs no manifest.
    return {
        name: (path,)
        for name, path in manifests.items()
        if path and is_file(path) and (is_file(root / DEFAULT_HOOKS) or mentions_hooks(path))
    }


def as_copied(files: FilesByHost, host: HostName) -> tuple[Path, ...]:
    """What `host` would read if it were given another host's files. It goes by its own manifest, if any."""
    copied: list[Path] = []
    for path in (path for paths in files.values() for path in paths if path.suffix == ".json"):
        root = path.parent.parent if path.parent.name.endswith("-plugin") else path.parent
        if path in (manifest_in(root), root / MANIFEST):
            own = {"codex": manifest_in(root), "claude": root / MANIFEST}[host]
            copied += [file for file in (own, root / DEFAULT_HOOKS) if file and is_file(file)][:1]
        else:
            copied.append(path)
    return tuple(dict.fromkeys(copied))


def plugin_of(path: Path) -> Path | None:
    """The root of the plugin whose manifest or default file of hooks this is."""
    root = path.parent.parent
    manifests = (file for files in plugin_manifests(root).values() for file in files)
    return root if manifest_in(root) and path in (root / DEFAULT_HOOKS, *manifests) else None


def enclosing_plugin(folder: Path) -> Path | None:
    """The root of the plugin whose checkout holds `folder`."""
    top = checkout_root(folder) or folder
    return next((up for up in (folder, *folder.parents) if up.is_relative_to(top) and manifest_in(up)), None)


def marketplace_plugins(folder: Path) -> Iterator[Path]:
    if any(is_file(folder / name) for name in _MARKETPLACES):
        yield from plugins_below(folder)


def plugins_below(folder: Path) -> Iterator[Path]:
    """`folder` too, if it is one. Links, hidden folders, dependencies and tests are not searched."""
    for parent, inner, _ in os.walk(folder):
        root = Path(parent)
        if manifest_in(root) or ("hooks" in inner and is_file(root / DEFAULT_HOOKS) and not project_of(root)):
            yield root
        is_deep = len(root.parts) - len(folder.parts) >= _MAX_DEPTH
        inner[:] = sorted(name for name in inner if not (is_deep or name[0] == "." or name in _NOT_SEARCHED))

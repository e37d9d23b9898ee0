"""Claude Code's installed plugins, and the files in which they declare hooks."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from attrs import evolve, frozen

from turnflow.config.claude.entries import GUARD_EVENTS, refuse_stray_guards
from turnflow.config.claude.files import declared_in, read_hooks, read_json, table_at, table_in
from turnflow.config.claude.layers import ClaudeConfig
from turnflow.config.claude.trust import project_key
from turnflow.config.documents import ConfigError, Document, ShapeError, is_file
from turnflow.config.files import HookFile
from turnflow.config.plugins import Plugin
from turnflow.config.projects import checkout_root
from turnflow.config.shapes import TABLE, TEXT, Kind, fields
from turnflow.hosts.claude.tools import plain_name

MANIFEST = ".claude-plugin/plugin.json"
INSTALLS = "plugins/installed_plugins.json"
DEFAULT_HOOKS = "hooks/hooks.json"


def _paths_that(end: str, *, or_objects: bool = True) -> Kind:
    def fits(item: Any) -> bool:
        is_path = isinstance(item, str) and f"{item}/".startswith("./") and item.endswith(end)
        return is_path or (or_objects and isinstance(item, dict))

    name = f'a path such as "./NAME{end}", or a list of those'
    return Kind(name, lambda value: all(map(fits, value if isinstance(value, list) else [value])))


_MANIFEST_FIELDS = {
    "name": Kind(
        "a name without spaces", lambda value: TEXT.accepts(value) and value != "" and " " not in value
    ),
    "version": TEXT,
    "hooks": _paths_that(".json"),
    "agents": _paths_that(".md", or_objects=False),
    **dict.fromkeys(("commands", "skills"), _paths_that("")),
}


@frozen
class ClaudePlugin(Plugin):
    untrusted: bool = False
    """Only a project that is not trusted enables it."""

    @property
    def data(self) -> Path:
        return self.home / "plugins" / "data" / plain_name(f"{self.name}-{self.marketplace}")

    @property
    def is_portable(self) -> bool:
        return False

    def read_manifest(self) -> Document | ConfigError:
        """Claude Code needs no manifest, but does not load a plugin that has a faulty one."""
        if not is_file(self.root / MANIFEST):
            return Document(self.root / MANIFEST)
        try:
            document = read_json(self.root / MANIFEST)
            fields(document.data, (), _MANIFEST_FIELDS, "name")
        except ConfigError as error:
            return error
        except ShapeError as error:
            return document.blame(error)
        return document

    def listed(self, key: str) -> list[Any]:
        """The manifest takes one item, or a list of them."""
        declared = self.declared(key)
        return declared if isinstance(declared, list) else [] if declared is None else [declared]


def installed_plugins(config: ClaudeConfig) -> Iterator[ClaudePlugin]:
    """Those that the settings name and that are installed for this project, disabled ones too."""
    wanted, cleared = (
        enabled_plugins(config, even_untrusted=True),
        enabled_plugins(config, even_untrusted=False),
    )
    installs = table_at(table_in(config.home / INSTALLS), "plugins")
    for key, enabled in wanted.items():
        name, _, marketplace = key.partition("@")
        if root := _install_path(installs.get(key), config.cwd):
            yield ClaudePlugin(name, marketplace, root, config.home, enabled, untrusted=not cleared.get(key))


def enabled_plugins(config: ClaudeConfig, *, even_untrusted: bool) -> dict[str, bool]:
    tables = config.given("enabledPlugins", even_untrusted=even_untrusted)
    return {
        key: value is True or isinstance(value, list) for _, table in tables for key, value in table.items()
    }


def _install_path(entries: Any, cwd: Path) -> Path | None:
    """The first version of the file has one entry for a plugin, and the second has one for each scope."""
    installs = [table_at(entry) for entry in (entries if isinstance(entries, list) else [entries])]
    here = (None, str(cwd), str(project_key(cwd)))
    for install in sorted(installs, key=lambda install: install.get("projectPath") not in here):
        if isinstance(path := install.get("installPath"), str) and os.path.isdir(path):
            return Path(path)
    return None


def plugin_around(path: Path, home: Path) -> ClaudePlugin | None:
    """The plugin that `path` lies in, installed or not. A settings file belongs to none."""
    if path.parent.name in (".codex", ".claude") or path.parent == home:
        return None
    checkout = checkout_root(path.parent)
    for root in path.parents:
        if root.parent.parent.parent == home / "plugins" / "cache":
            return ClaudePlugin(root.parent.name, root.parent.parent.name, root, home)
        if is_file(root / MANIFEST):
            return ClaudePlugin(root.name, "inline", root, home, is_checkout=True)
        if root == checkout:
            break
    root = path.parent.parent
    return (
        ClaudePlugin(root.name, "inline", root, home, is_checkout=True)
        if path == root / DEFAULT_HOOKS
        else None
    )


def plugin_files(plugin: ClaudePlugin) -> list[HookFile]:
    """The default file, and then what the manifest adds to it."""
    manifest = plugin.manifest
    if isinstance(manifest, ConfigError):
        return [evolve(_file(plugin, Document(manifest.path)), error=manifest)]
    declared = plugin.listed("hooks")
    default = [plugin.root / DEFAULT_HOOKS] if is_file(plugin.root / DEFAULT_HOOKS) else []
    paths = dict.fromkeys((*default, *filter(None, map(plugin.path_of, declared))))
    is_list = isinstance(plugin.declared("hooks"), list)
    inline = [
        declared_in(evolve(_file(plugin, manifest), place=("hooks", index) if is_list else ("hooks",)))
        for index, item in enumerate(declared)
        if isinstance(item, dict)
    ]
    files = [*(read_plugin_file(path, plugin) for path in paths), *inline]
    # A guard that cannot load costs the plugin all of its hooks.
    if any(file.error and not set(GUARD_EVENTS).isdisjoint(file.error.place) for file in files):
        return [file if file.error else evolve(file, skipped="plugin-broken") for file in files]
    return files


def read_plugin_file(path: Path, plugin: ClaudePlugin) -> HookFile:
    def check(data: Any) -> None:
        refuse_stray_guards({key: item for key, item in fields(data, (), {}).items() if key != "hooks"}, ())
        fields(data, (), {"hooks": TABLE}, "hooks")

    return read_hooks(_file(plugin, Document(path)), check)


def _file(plugin: ClaudePlugin, document: Document) -> HookFile:
    return HookFile(document=document, source="plugin", key=str(document.path), plugin=plugin)

"""Every file that declares hooks, in Codex's order, those that Codex passes over included."""

import os
from collections.abc import Iterable, Iterator
from functools import reduce
from operator import getitem
from pathlib import Path
from typing import Any, Literal

from attrs import evolve, field, frozen

from turnflow.config.declarations import Declaration, Notice, declare, events_of_file
from turnflow.config.documents import ConfigError, Document, ShapeError, is_file, read_document
from turnflow.config.layers import Config, Layer, Source
from turnflow.config.lines import Place
from turnflow.config.plugins import Plugin, installed_plugins
from turnflow.hooks.event_rules import spelled
from turnflow.hosts.codex.events import EVENTS

Skip = Literal[
    "feature-off",
    "managed-only",
    "project-untrusted",
    "worktree-copy",
    "plugins-off",
    "plugin-disabled",
    "plugin-broken",
]


@frozen(kw_only=True, eq=False)
class HookFile:
    document: Document
    source: Source
    key: str
    """The start of its hooks' trust keys."""
    place: Place = ("hooks",)
    """Where in the document the events stand."""
    events: Any = field(factory=dict, repr=False)
    """What stands there."""
    declarations: tuple[Declaration, ...] = ()
    notices: tuple[Notice, ...] = ()
    error: ConfigError | None = None
    """Why the host drops the whole file."""
    skipped: Skip | None = None
    """Why the host does not look at it."""
    layer: Layer | None = None
    plugin: Plugin | None = None
    agent_type: str | None = None
    """The subagent that the file defines."""

    @property
    def path(self) -> Path:
        """Codex's `sourcePath`. Requirements may give a folder as theirs."""
        return self.document.path if self.plugin else Path(self.key)

    @property
    def is_managed(self) -> bool:
        return self.source in ("system", "managed", "legacyManagedConfigFile")

    @property
    def has_groups(self) -> bool:
        return self.error is None and any(event in self.events and self.events[event] for event in EVENTS)

    @property
    def warnings(self) -> Iterator[str]:
        if self.error:
            yield f"no hook is loaded from {self.error}"
        for notice in self.notices:
            yield f"{self.document.path}:{self.document.line(notice.place)}: {notice.message}"

    def key_of(self, hook: Declaration) -> str:
        return f"{self.key}:{spelled(hook.event, '_')}:{hook.place[-3]}:{hook.place[-1]}"


def hook_files(config: Config) -> list[HookFile]:
    files = [_requirements(config.requirements)]
    for layer in config.layers:
        files += _layer_files(layer)
    for plugin in installed_plugins(config):
        files += plugin_files(plugin)
    return [
        evolve(file, skipped=_why_skipped(file, config))
        for file in files
        if file.error or (file.events and list(file.events) != ["state"])
    ]


def distinct(files: Iterable[HookFile]) -> list[HookFile]:
    """A file may be named both itself and by its plugin's manifest."""
    return list({(file.document.path, file.place): file for file in files}.values())


def read_hook_file(path: Path, source: Source, plugin: Plugin | None = None) -> HookFile:
    key = f"{plugin.id}:{path.relative_to(plugin.root).as_posix()}" if plugin else str(path)
    file = HookFile(document=Document(path), source=source, key=key, plugin=plugin)
    try:
        return declared_in(evolve(file, document=read_document(path)))
    except ConfigError as error:
        return evolve(file, error=error)


def declared_in(file: HookFile) -> HookFile:
    """`file` with what its document declares."""
    content = reduce(getitem, file.place[:-1], file.document.data)
    try:
        events = (
            content.get("hooks", {}) if file.document.is_toml else events_of_file(content, file.place[:-1])
        )
        declarations, notices = declare(events, file.place)
    except ShapeError as error:
        return evolve(file, error=file.document.blame(error))
    return evolve(file, events=events, declarations=declarations, notices=notices)


def plugin_files(plugin: Plugin) -> list[HookFile]:
    """The files that the manifest names, or its inline hooks. Where it is faulty, the default file."""
    declared = plugin.declared("hooks")
    items = declared if isinstance(declared, list) else [declared]
    if all(isinstance(item, str) for item in items):
        if paths := [path for path in map(plugin.path_of, items) if path]:
            return [read_hook_file(path, "plugin", plugin) for path in paths]
    elif len(items) == 2 and isinstance(items[0], str) and isinstance(items[1], dict):
        return []  # Codex reads this pair as a description and a table of unknown events
    elif declared is not None and not any(file.error for file in inline_files(plugin)):
        return inline_files(plugin)
    default = plugin.root / "hooks" / "hooks.json"
    return [read_hook_file(default, "plugin", plugin)] if is_file(default) and not plugin.is_portable else []


def inline_files(plugin: Plugin) -> list[HookFile]:
    declared, manifest = plugin.declared("hooks"), plugin.manifest
    assert isinstance(manifest, Document)
    hooks = (*plugin.own_part, "hooks")
    places = [(*hooks, at) for at in range(len(declared))] if isinstance(declared, list) else [hooks]
    return [
        declared_in(
            HookFile(
                document=manifest,
                source="plugin",
                key=f"{plugin.id}:plugin.json#hooks[{index}]",
                place=(*place, "hooks"),
                plugin=plugin,
            )
        )
        for index, place in enumerate(places)
    ]


def _requirements(document: Document) -> HookFile:
    folder = document.data.get("hooks", {}).get("managed_dir", "")
    key = os.path.normpath(folder) if os.path.isabs(folder) else str(document.path)
    return declared_in(HookFile(document=document, source="system", key=key))


def _layer_files(layer: Layer) -> Iterator[HookFile]:
    own = layer.document.path
    if layer.hooks_folder is None:
        yield declared_in(HookFile(document=layer.document, source=layer.source, key=str(own), layer=layer))
        return
    for folder in dict.fromkeys((layer.hooks_folder, own.parent)):
        for path in filter(is_file, (folder / "hooks.json", folder / "config.toml")):
            if path == own and not layer.untrusted:
                file = declared_in(HookFile(document=layer.document, source=layer.source, key=str(own)))
            else:
                file = read_hook_file(path, layer.source)
            yield evolve(file, layer=layer)


def _why_skipped(file: HookFile, config: Config) -> Skip | None:
    layer, plugin = file.layer, file.plugin
    if plugin and not plugin.enabled:
        return "plugin-disabled"
    if config.switched_off("hooks"):
        return "feature-off"
    if config.managed_only and not file.is_managed:
        return "managed-only"
    if layer and layer.hooks_folder not in (None, file.path.parent):
        return "worktree-copy"
    if layer and layer.untrusted:
        return "project-untrusted"
    if plugin and config.switched_off("plugins"):
        return "plugins-off"
    if plugin and isinstance(plugin.manifest, ConfigError):
        return "plugin-broken"
    return None

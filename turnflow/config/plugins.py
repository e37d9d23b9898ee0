"""Installed plugins: which version is active, and where its hooks and MCP servers are declared."""

import contextlib
import os
import re
from collections.abc import Iterator, Mapping
from functools import cached_property, cmp_to_key
from pathlib import Path, PurePosixPath
from typing import Any

from attrs import field, frozen

from turnflow.config.documents import (
    ConfigError,
    Document,
    ShapeError,
    is_file,
    read_document,
    read_if_present,
)
from turnflow.config.hashes import bundle_hash, name_for
from turnflow.config.layers import Config, merge
from turnflow.config.lines import Place
from turnflow.config.projects import checkout_root
from turnflow.config.servers import McpServer, read_servers
from turnflow.config.shapes import TABLE, TEXT, TEXTS, Kind, one_of, record

_MANIFESTS = (".codex-plugin/plugin.json", ".claude-plugin/plugin.json", ".cursor-plugin/plugin.json")
_MANIFEST_FIELDS = {"name": TEXT, "version": TEXT.or_null, "description": TEXT.or_null, "keywords": TEXTS}
_PORTABLE_SCHEMAS = "https://agent-plugins.org/schemas/"
_PORTABLE_NAME = re.compile(r"(?!.*(?:--|\.\.))[a-z0-9](?:[a-z0-9.-]{0,62}[a-z0-9])?")
_PORTABLE_FIELDS = {
    "$schema": one_of(f"{_PORTABLE_SCHEMAS}1.0.0/plugin.schema.json"),
    "name": Kind(
        "up to 64 small letters, digits, single dots and single hyphens",
        lambda value: TEXT.accepts(value) and _PORTABLE_NAME.fullmatch(value) is not None,
    ),
    **dict.fromkeys(("version", "description", "homepage", "repository", "license"), TEXT),
    "author": TABLE,
    "keywords": TEXTS,
}
_EXTENSION = ("extensions", "com.openai")
_ID = re.compile(r"(\w[\w.-]*)@([\w-]+)", re.ASCII)
_SEMVER = re.compile(r"(\d+)\.(\d+)\.(\d+)(?:-([\w.-]+))?(?:\+[\w.-]+)?", re.ASCII)
_SERVER_POLICY = ("enabled", "enabled_tools", "disabled_tools", "default_tools_approval_mode", "tools")


@frozen
class Plugin:
    name: str
    marketplace: str
    root: Path
    home: Path
    enabled: bool = True
    is_checkout: bool = field(default=False, kw_only=True)
    """It lies where its author works on it, and is not installed."""

    @property
    def id(self) -> str:
        return f"{self.name}@{self.marketplace}"

    @property
    def data(self) -> Path:
        return self.home / "plugins" / "data" / f"{self.name}-{self.marketplace}"

    @property
    def installed_root(self) -> Path:
        """Where the host would put a checkout. There the folder is named for the version, not the plugin."""
        if not self.is_checkout:
            return self.root
        stated = self.manifest.data if isinstance(self.manifest, Document) else None
        name, version = (stated.get(key) if isinstance(stated, dict) else None for key in ("name", "version"))
        folders = (self.marketplace, _folder_name(name, self.name), _folder_name(version, "local"))
        return self.home.joinpath("plugins", "cache", *folders)

    @property
    def baseline(self) -> Path:
        """Where Codex keeps the first bundle hash that it saw, for approvals that name none."""
        return self.home / ".hook-trust" / name_for(self.home / "config.toml", self.id)

    @cached_property
    def bundle(self) -> str | OSError:
        """The hash of its folder, or why it has none."""
        try:
            return bundle_hash(self.root)
        except OSError as error:
            return error

    @cached_property
    def manifest(self) -> Document | ConfigError:
        return self.read_manifest()

    def read_manifest(self) -> Document | ConfigError:
        """Without a good manifest, Codex ignores the plugin in silence."""
        path = manifest_in(self.root)
        if path is None:
            fix = f'Add {_MANIFESTS[0]} with {{"name": "{self.name}"}}, or install the plugin again.'
            return ConfigError(self.root, 1, "the plugin has no manifest", fix)
        try:
            document = read_document(path)
            if self.is_portable:
                record(document.data, (), _PORTABLE_FIELDS, "name")
            else:
                record(document.data or {}, (), _MANIFEST_FIELDS)
        except ConfigError as error:
            return error
        except ShapeError as error:
            return document.blame(error)
        return document

    @cached_property
    def is_portable(self) -> bool:
        """It has a root plugin.json, which hides every other manifest and has no default hooks."""
        return manifest_in(self.root) == self.root / "plugin.json"

    @property
    def own_part(self) -> Place:
        """Where in the manifest the fields stand that are meant for Codex."""
        return _EXTENSION if self.is_portable else ()

    def declared(self, key: str) -> Any:
        part = self.manifest.data if isinstance(self.manifest, Document) else None
        for step in (*self.own_part, key):
            part = part.get(step) if isinstance(part, dict) else None
        return part

    def path_of(self, written: Any) -> Path | None:
        """A path in the manifest counts only if it starts with ./ and stays inside the plugin."""
        if not isinstance(written, str) or not written.startswith("./") or "\0" in written:
            return None
        relative = PurePosixPath(written[2:])
        inside = relative.parts and ".." not in relative.parts and not relative.is_absolute()
        return self.root / relative if inside else None


def installed_plugins(config: Config) -> Iterator[Plugin]:
    """Those that the config names and the cache holds, disabled ones too, in Codex's order."""
    for key, entry in sorted(config.settings.get("plugins", {}).items()):
        if (parts := _ID.fullmatch(key)) and (root := _active_version(config.home, parts[1], parts[2])):
            yield Plugin(parts[1], parts[2], root, config.home, entry.get("enabled", True))


def plugin_around(path: Path, home: Path) -> Plugin | None:
    """The plugin that `path` lies in, installed or not. A project's own hooks belong to none."""
    if path.parent.name in (".codex", ".claude") or path.parent == home:
        return None
    checkout = checkout_root(path.parent)
    for root in path.parents:
        if manifest_in(root):
            if root.parent.parent.parent == home / "plugins" / "cache":
                return Plugin(root.parent.name, root.parent.parent.name, root, home)
            return Plugin(root.name, "local", root, home, is_checkout=True)
        if root == checkout:
            break
    return None


def plugin_servers(plugin: Plugin, config: Config) -> dict[str, McpServer]:
    """Codex passes over a plugin's faulty server, and keeps the rest."""
    declared = "./mcp.json" if plugin.is_portable else plugin.declared("mcpServers")
    path = plugin.path_of(declared) or plugin.root / ".mcp.json"
    if not isinstance(declared, dict):
        try:
            declared = read_document(path).data if is_file(path) else {}
        except ConfigError:
            return {}
    entries = declared.get("mcpServers", declared) if isinstance(declared, dict) else {}
    policies = config.settings["plugins"][plugin.id].get("mcp_servers", {})
    servers: dict[str, McpServer] = {}
    for name, entry in entries.items() if isinstance(entries, Mapping) else ():
        with contextlib.suppress(ShapeError):
            policy = record(policies.get(name, {}), (), {})
            entry = merge(
                record(entry, (), {}), {key: policy[key] for key in _SERVER_POLICY if key in policy}
            )
            if isinstance(entry.get("cwd"), str):
                entry["cwd"] = str(plugin.root / entry["cwd"])
            servers |= read_servers({name: {key: item for key, item in entry.items() if item is not None}})
    return servers


def manifest_in(root: Path) -> Path | None:
    with contextlib.suppress(ConfigError):
        data = read_if_present(root / "plugin.json").data
        if isinstance(data, dict) and str(data.get("$schema")).startswith(_PORTABLE_SCHEMAS):
            return root / "plugin.json"
    return next((root / name for name in _MANIFESTS if is_file(root / name)), None)


def _folder_name(stated: Any, otherwise: str) -> str:
    return stated if isinstance(stated, str) and re.fullmatch(r"\w[\w.+-]{0,99}", stated) else otherwise


def _active_version(home: Path, name: str, marketplace: str) -> Path | None:
    folder = home / "plugins" / "cache" / marketplace / name
    try:
        with os.scandir(folder) as entries:
            versions = sorted(entry.name for entry in entries if entry.is_dir(follow_symlinks=False))
    except OSError:
        return None
    if not versions:
        return None
    return folder / ("local" if "local" in versions else max(versions, key=cmp_to_key(_compare_versions)))


def _compare_versions(left: str, right: str) -> int:
    """As semantic versions if both are, else as text."""
    one, other = _SEMVER.fullmatch(left), _SEMVER.fullmatch(right)
    newer = _precedence(one) > _precedence(other) if one and other else left > right
    return 1 if newer else -1


def _precedence(version: re.Match[str]) -> tuple[Any, ...]:
    *numbers, prerelease = version.groups("")
    labels = [(0, int(label)) if label.isdecimal() else (1, label) for label in prerelease.split(".")]
    return (*map(int, numbers), not prerelease, labels, version[0])

"""Finds the hooks that Codex would find, and decides which of them may run."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

from attrs import evolve

from turnflow.config.choice import is_named_as_settings
from turnflow.config.declarations import Declaration
from turnflow.config.documents import ConfigError, Document
from turnflow.config.files import HookFile, declared_in, distinct, hook_files, plugin_files, read_hook_file
from turnflow.config.hashes import declaration_hash
from turnflow.config.hookset import HookSet, ListedHook
from turnflow.config.layers import Config, load_config
from turnflow.config.plugins import Plugin, installed_plugins, plugin_around, plugin_servers
from turnflow.config.servers import McpServer, admitted, read_servers
from turnflow.config.setup import read_setup
from turnflow.config.standing import with_standing
from turnflow.config.writing import replace_file
from turnflow.errors import InputError
from turnflow.hooks.handler import Handler, hook_id
from turnflow.places import codex_home


def discover(cwd: str | Path, home: Path | None, system: Path | None, *, bypass_trust: bool) -> HookSet:
    config = load_config(cwd, home, system)
    hooks = survey(config, bypass_trust=bypass_trust)
    for file in hooks.files:
        for notice in file.notices if file.document is config.requirements and not file.skipped else ():
            if notice.skips:
                cause = f"Codex refuses to start, as a required hook cannot load: {notice.message}"
                raise ConfigError(file.document.path, file.document.line(notice.place), cause, notice.fix)
    return hooks


def list_hooks(cwd: str | Path, home: Path | None, system: Path | None) -> HookSet:
    return survey(load_config(cwd, home, system))


def survey(config: Config, *, bypass_trust: bool = False) -> HookSet:
    """What Codex's `hooks/list` reports for a config that has loaded."""
    files = hook_files(config)
    loaded = [file for file in files if not file.skipped]
    states = config.states
    listed = [with_standing(hook, states.get(hook.key, {}), config) for hook in _listed(loaded)]
    handlers, withheld = [], []
    for hook in listed:
        handler = hook.definition
        if hook.enabled and bypass_trust:
            handlers.append(evolve(handler, pins=(), modified=False))
        elif hook.runs or (hook.enabled and handler.modified):
            handlers.append(handler)
        else:
            withheld.append(hook.as_withheld())
    return HookSet(
        listed=tuple(listed),
        handlers=tuple(handlers),
        withheld=tuple(withheld),
        warnings=tuple(_warnings(loaded)),
        mcp_servers=_servers(config),
        setup=read_setup(config),
        files=tuple(files),
    )


def load_hooks(paths: Sequence[Path], cwd: Path, home: Path | None, *, with_config: bool) -> HookSet:
    files = distinct(hooks_alone(file) for path in paths for file in named_files(path, home))
    for file in files:
        if file.error:
            raise file.error
    hooks = hooks_of(files)
    if not with_config:
        return hooks
    try:
        config = load_config(cwd, home)
    except InputError as error:
        if any(handler.mcp for handler in hooks.handlers):
            raise
        return evolve(hooks, warnings=(*hooks.warnings, f"Codex's defaults stand in for its config: {error}"))
    return evolve(hooks, mcp_servers=_servers(config), setup=read_setup(config))


def named_files(path: Path, home: Path | None = None) -> list[HookFile]:
    """The file at `path`, as a plugin's if it lies in one. A manifest stands for its plugin's hooks."""
    path = path.parent.resolve() / path.name
    plugin = plugin_around(path, (home or codex_home()).resolve())
    if plugin and isinstance(plugin.manifest, Document) and plugin.manifest.path == path:
        return plugin_files(plugin)
    return [read_hook_file(path, "plugin" if plugin else "file", plugin)]


def is_claude_settings(document: Document) -> bool:
    """False for a file that could not be parsed, which has no text."""
    return is_named_as_settings(document.path) and bool(document.text) and isinstance(document.data, dict)


def hooks_alone(file: HookFile) -> HookFile:
    """Claude Code's settings stand for a hooks.json that holds only their `hooks`."""
    document = file.document
    if not is_claude_settings(document):
        return file
    hooks = {"hooks": document.data.get("hooks", {})}
    return declared_in(evolve(file, document=evolve(document, data=hooks), error=None))


def hooks_of(files: Sequence[HookFile]) -> HookSet:
    """All the hooks of `files`, with trust left aside."""
    listed = tuple(_listed(files, with_bundles=False))
    return HookSet(
        listed=listed,
        handlers=tuple(hook.definition for hook in listed),
        warnings=tuple(_warnings(files, with_bundles=False)),
        files=tuple(files),
    )


def record_baselines(hooks: HookSet) -> None:
    """Pin each plugin whose approval names no bundle hash to the bundle seen now, as Codex does."""
    for path, digest in {hook.baseline for hook in hooks.listed if hook.baseline}:
        # In a read-only home the session still holds the plugin to the bundle that it opened with.
        with contextlib.suppress(OSError):
            if not path.exists():
                replace_file(path, digest.encode())


def _listed(files: Sequence[HookFile], *, with_bundles: bool = True) -> Iterator[ListedHook]:
    order = 0
    for file in files:
        for declaration in file.declarations:
            bundle = file.plugin.bundle if file.plugin and with_bundles else None
            if isinstance(bundle, OSError):
                continue
            yield ListedHook(
                key=file.key_of(declaration),
                hash=declaration_hash(declaration) + (f"/{bundle}" if bundle else ""),
                file=file,
                declaration=declaration,
                definition=_handler(file, declaration, order),
            )
            order += 1


def _handler(file: HookFile, hook: Declaration, order: int) -> Handler:
    return Handler(
        id=hook_id(hook.event, order, str(file.path)),
        event=hook.event,
        matcher=hook.matcher,
        command=hook.command,
        mcp=hook.mcp_target,
        timeout=hook.timeout,
        is_async=hook.is_async,
        fails_closed=hook.fails_closed,
        context_limit=hook.context_limit,
        status_message=hook.written.get("statusMessage"),
        source=file.source,
        plugin_root=str(file.plugin.root) if file.plugin else None,
        plugin_data=str(file.plugin.data) if file.plugin else None,
    )


def declared_twice(files: Sequence[HookFile]) -> Iterator[tuple[HookFile, HookFile]]:
    """Each hooks.json and config.toml that declare hooks side by side."""
    for one, other in pairwise(files):
        if one.layer is not None and one.layer is other.layer and one.has_groups and other.has_groups:
            yield one, other


def _warnings(files: Sequence[HookFile], *, with_bundles: bool = True) -> Iterator[str]:
    for one, other in declared_twice(files):
        yield f"hooks are loaded from both {one.path} and {other.path}; keep them in one"
    for file in files:
        document = file.document
        yield from file.warnings
        for hook in file.declarations:
            if file.plugin and with_bundles and isinstance(file.plugin.bundle, OSError):
                where = f"{document.path}:{document.line(hook.place)}"
                yield f"{where}: this hook is skipped, as its plugin cannot be hashed: {file.plugin.bundle}"


def _servers(config: Config) -> dict[str, McpServer]:
    """A name in the config hides a plugin's server, and an earlier plugin hides a later one's."""
    configured = config.settings.get("mcp_servers", {})
    required = config.requirements.data
    servers = admitted(read_servers(configured), required.get("mcp_servers"))
    if config.switched_off("plugins") or required.get("mcp_servers") == {}:
        return servers
    for plugin in installed_plugins(config):
        if plugin.enabled and isinstance(plugin.manifest, Document):
            offered = admitted(plugin_servers(plugin, config), _allowed_of(plugin, required))
            servers = {name: offered[name] for name in offered if name not in configured} | servers
    return servers


def _allowed_of(plugin: Plugin, required: Mapping[str, Any]) -> Mapping[str, Any] | None:
    lists = {key: entry.get("mcp_servers") for key, entry in required.get("plugins", {}).items()}
    return None if all(allowed is None for allowed in lists.values()) else lists.get(plugin.id) or {}

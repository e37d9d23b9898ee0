"""Finds the hooks that Claude Code would find, and decides which of them may run."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from attrs import evolve

from turnflow.config.claude.agents import agent_files, plugin_agent_types, read_agent
from turnflow.config.claude.damage import damaged_files
from turnflow.config.claude.files import read_settings
from turnflow.config.claude.handlers import ClaudeHook, handler_of, headers_of
from turnflow.config.claude.layers import ClaudeConfig, bare_config, load_config
from turnflow.config.claude.plugins import (
    MANIFEST,
    ClaudePlugin,
    installed_plugins,
    plugin_around,
    plugin_files,
    read_plugin_file,
)
from turnflow.config.claude.servers import read_servers
from turnflow.config.claude.setup import read_setup
from turnflow.config.documents import ConfigError
from turnflow.config.files import HookFile, distinct
from turnflow.config.hookset import HookSet, Trust
from turnflow.lifecycle.values import McpSource


def discover(
    cwd: str | Path, home: Path | None, system: Path | None, *, bypass_trust: bool = False
) -> HookSet:
    return survey(load_config(cwd, home, system, bypass_trust=bypass_trust))


def list_hooks(cwd: str | Path, home: Path | None, system: Path | None) -> HookSet:
    """No fault in its settings keeps Claude Code from starting."""
    return discover(cwd, home, system)


def survey(config: ClaudeConfig) -> HookSet:
    files = [*config.layers, *agent_files(config)]
    for plugin in installed_plugins(config):
        files += [
            file if plugin.enabled else evolve(file, skipped="plugin-disabled")
            for file in plugin_files(plugin)
        ]
    return with_surroundings(hooks_of(files, config), config)


def load_hooks(paths: Sequence[Path], cwd: Path, home: Path | None, *, with_config: bool) -> HookSet:
    config = load_config(cwd, home) if with_config else bare_config(cwd, home)
    files = distinct(file for path in paths for file in named_files(path, config.home))
    for file in files:
        if file.error:
            raise file.error
    return named_hooks(files, config, with_config=with_config)


def named_files(path: Path, home: Path) -> list[HookFile]:
    """The file at `path`, as a plugin's if it lies in one. A manifest stands for its plugin's hooks."""
    path = path.parent.resolve() / path.name
    if path.suffix.lower() == ".toml":
        raise ConfigError(
            path, 1, "Claude Code reads no TOML", "Write its hooks as JSON, or choose --host codex."
        )
    if path.suffix == ".md" and (agent := read_agent(path, "file")):
        return [agent]
    plugin = plugin_around(path, home)
    if plugin is None:
        return [read_settings(path, "file")]
    return plugin_files(plugin) if path == plugin.root / MANIFEST else [read_plugin_file(path, plugin)]


def named_hooks(files: Sequence[HookFile], config: ClaudeConfig, *, with_config: bool = True) -> HookSet:
    """The hooks of files that were named on purpose. No other file can switch them off."""
    own = [file for file in files if not (file.plugin or file.agent_type)]
    for file in own:
        config = config.with_named(file)
    hooks = hooks_of(files, config, switches=evolve(config, layers=tuple(own)))
    agent_types = [file.agent_type for file in files if file.agent_type]
    if not with_config:
        return evolve(hooks, setup=read_setup(config, agent_types=agent_types))
    plugins = {file.plugin for file in files if isinstance(file.plugin, ClaudePlugin)}
    return with_surroundings(hooks, config, list(plugins), agent_types)


def hooks_of(
    files: Sequence[HookFile], config: ClaudeConfig, switches: ClaudeConfig | None = None
) -> HookSet:
    """`switches` holds the settings that can disable hooks, if those are not all of `config`."""
    loaded = [file for file in files if not file.skipped]
    listed = list(_listed(loaded, config, switches or config))
    in_scope = [hook for hook in listed if hook.is_modelled and not hook.is_passed_over]
    running = [hook for hook in in_scope if hook.runs]
    return HookSet(
        host="claude",
        listed=tuple(listed),
        handlers=tuple(hook.definition for hook in running),
        withheld=tuple(hook.as_withheld() for hook in in_scope if not hook.runs),
        untested=tuple(hook for hook in listed if not hook.is_modelled),
        warnings=tuple(warning for file in loaded for warning in file.warnings),
        files=tuple(file for file in files if file.error or file.events or file.notices),
        http_headers={
            hook.definition.id: headers_of(hook.declaration, config)
            for hook in running
            if hook.definition.http
        },
    )


def with_surroundings(
    hooks: HookSet, config: ClaudeConfig, named: Sequence[ClaudePlugin] = (), agent_types: Sequence[str] = ()
) -> HookSet:
    """`hooks` with the MCP servers, the agents and the settings of the session around them."""
    plugins = [*(each for each in installed_plugins(config) if each.enabled and not each.untrusted), *named]
    servers = read_servers(config, plugins)
    types = [
        *(file.agent_type for file in agent_files(config) if file.agent_type),
        *(name for plugin in plugins for name in plugin_agent_types(plugin)),
        *agent_types,
    ]
    damage = (f"{error.path}:{error.line}: {error.cause}, so {cost}" for error, cost in damaged_files(config))
    return evolve(
        hooks,
        warnings=(*hooks.warnings, *damage),
        mcp_servers={name: server for name, (_, server) in servers.items()},
        setup=read_setup(config, [McpSource(name, source) for name, (source, _) in servers.items()], types),
    )


def _listed(files: Sequence[HookFile], config: ClaudeConfig, switches: ClaudeConfig) -> Iterator[ClaudeHook]:
    declared = ((file, declaration) for file in files for declaration in file.declarations)
    for order, (file, declaration) in enumerate(declared):
        handler = handler_of(file, declaration, order, config)
        yield ClaudeHook(
            key=handler.id,
            file=file,
            declaration=declaration,
            definition=handler,
            enabled=switch_against(file, switches) is None,
            host_trust=_trust(file, config),
        )


def switch_against(file: HookFile, config: ClaudeConfig) -> tuple[HookFile, str] | None:
    """The file and the setting that disable the hooks of `file`. Managed hooks heed no other."""
    if off := config.managed("disableAllHooks") if file.is_managed else config.hooks_disabled_by:
        return off, "disableAllHooks"
    only = config.managed("allowManagedHooksOnly")
    forced = any(
        layer.is_managed and file.plugin and table.get(file.plugin.id) is True
        for layer, table in config.given("enabledPlugins")
    )
    return (only, "allowManagedHooksOnly") if only and not (file.is_managed or forced) else None


def _trust(file: HookFile, config: ClaudeConfig) -> Trust:
    if file.is_managed:
        return "managed"
    is_unasked = isinstance(file.plugin, ClaudePlugin) and file.plugin.untrusted
    return "trusted" if config.counts(file) and not is_unasked else "untrusted"

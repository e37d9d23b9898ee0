"""The first links of the chain: does Claude Code look at the file, and does the file load?"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from turnflow.analysis.doctor.finding import (
    DoctorFinding,
    Site,
    declared_count,
    dropped,
    hooks_in,
    never_run,
    noticed,
)
from turnflow.config.claude.agents import read_agent, with_hooks
from turnflow.config.claude.damage import damaged_files
from turnflow.config.claude.discovery import switch_against
from turnflow.config.claude.files import table_in
from turnflow.config.claude.layers import ClaudeConfig
from turnflow.config.claude.plugins import ClaudePlugin, enabled_plugins, installed_plugins
from turnflow.config.claude.trust import state_file
from turnflow.config.documents import Document
from turnflow.config.files import HookFile
from turnflow.config.hookset import HookSet
from turnflow.config.plugins import Plugin
from turnflow.config.projects import checkout_root
from turnflow.hosts import CLAUDE

_NEAR_MISSES = ("hooks.json", "hooks/hooks.json", "settings.jsonc", "setting.json", "config.json")


def file_findings(found: HookSet, config: ClaudeConfig) -> Iterator[DoctorFinding]:
    for file in found.files:
        if file.skipped:
            yield from _skipped(file, config)
        elif file.error and file.plugin and file.error is file.plugin.manifest:
            message = (
                f"{file.error.cause}. "
                f"Claude Code does not load the plugin {file.plugin.name}, so its hooks never run."
            )
            yield DoctorFinding(
                "plugin-broken", "error", str(file.error.path), file.error.line, message, file.error.fix
            )
        elif file.error:
            yield dropped(CLAUDE, file, file.error)
        else:
            yield from (noticed(file, notice) for notice in file.notices if notice.code != "unknown-event")
    switches = Counter(switch_against(hook.file, config) for hook in found.listed if not hook.enabled)
    for (file, key), count in ((switch, count) for switch, count in switches.items() if switch):
        message = f"{key} is true, so {'1 hook never runs' if count == 1 else f'{count} hooks never run'}."
        fix = "Ask the administrator to remove it." if file.is_managed else "Remove it."
        code = "hooks-disabled" if key == "disableAllHooks" else "managed-only"
        yield Site(file.document, (key,)).finding("error", code, message, fix)


def _skipped(file: HookFile, config: ClaudeConfig) -> Iterator[DoctorFinding]:
    assert file.plugin is not None
    lost = never_run(declared_count(file))
    if file.skipped == "plugin-broken":
        message = f"A guard in another file of the plugin does not load, so this file is skipped: {lost}."
        yield Site(file.document, file.place).finding("error", file.skipped, message, "Correct that file.")
        return
    place = ("enabledPlugins", file.plugin.id)
    for origin, _ in list(config.given(*place, even_untrusted=True))[-1:]:
        message = f"The plugin {file.plugin.id} is disabled, so {lost}."
        yield Site(origin.document, place).finding("note", "plugin-disabled", message, "Set it to true.")


def untrusted(found: HookSet, config: ClaudeConfig) -> Iterator[DoctorFinding]:
    """One warning. The hooks do work as written, as soon as the user has answered the dialog."""
    if waiting := [hook for hook in found.listed if hook.enabled and hook.trust == "untrusted"]:
        message = (
            f"The folder {config.cwd} is not trusted in {state_file(config.home)}. Until it is, neither an "
            f"interactive session nor turnflow runs the project's hooks, {len(waiting)} in all. "
            "`claude -p` does not ask."
        )
        fix = "If you trust the folder, start `claude` in it and accept."
        file = waiting[0].file
        yield Site(file.document, file.place).finding("warning", "project-untrusted", message, fix)


def not_installed(config: ClaudeConfig) -> Iterator[DoctorFinding]:
    installed = {plugin.id for plugin in installed_plugins(config)}
    for key, enabled in enabled_plugins(config, even_untrusted=True).items():
        if enabled and key not in installed and not key.endswith("@builtin"):
            *_, (origin, _) = config.given("enabledPlugins", key, even_untrusted=True)
            message = (
                f"The plugin {key} is enabled but not installed here, so its hooks, if any, were not checked."
            )
            site = Site(origin.document, ("enabledPlugins", key))
            yield site.finding("note", "plugin-not-installed", message, "Install it in Claude Code.")


def damaged(config: ClaudeConfig) -> Iterator[DoctorFinding]:
    for error, cost in damaged_files(config):
        message = f"{error.cause}, so {cost}."
        yield DoctorFinding("file-damaged", "warning", str(error.path), error.line, message, error.fix)


def misplaced(config: ClaudeConfig) -> Iterator[DoctorFinding]:
    """Hooks in files near those that Claude Code reads."""
    plugin_roots = {plugin.root for plugin in installed_plugins(config)}
    for folder in dict.fromkeys((config.home, config.cwd / ".claude")):
        for path in (folder / name for name in _NEAR_MISSES if folder not in plugin_roots):
            if hooks_in(table_in(path)):
                yield _not_read(path)
    if hooks_in(config.state.get("hooks")):
        yield _not_read(state_file(config.home), config.home)
    checkout = checkout_root(config.cwd)
    for folder in (folder for folder in config.cwd.parents if folder.is_relative_to(checkout or folder)):
        path = folder / ".claude" / "settings.json"
        if folder != Path.home() and path.parent != config.home and hooks_in(table_in(path).get("hooks")):
            message = f"Claude Code reads this file only when it starts in {folder}, so not in this session."
            yield Site.of(path).finding(
                "warning", "file-not-read", message, "Start Claude Code in that folder."
            )


def paths_outside(plugins: Iterable[Plugin | None]) -> Iterator[DoctorFinding]:
    """Files of hooks that a plugin's manifest names, and that do not lie in the plugin."""
    for plugin in plugins:
        if isinstance(plugin, ClaudePlugin) and isinstance(plugin.manifest, Document) and plugin.enabled:
            for item in plugin.listed("hooks"):
                if isinstance(item, str) and not plugin.path_of(item):
                    message = f'Claude Code ignores the hooks path "{item}", so the hooks there never run.'
                    site = Site(plugin.manifest, ("hooks",))
                    yield site.finding("error", "plugin-hooks-ignored", message, "Keep it inside the plugin.")


def in_frontmatter(config: ClaudeConfig) -> Iterator[DoctorFinding]:
    """Hooks in Markdown files that discovery does not list."""
    for folder in dict.fromkeys((config.home, config.cwd / ".claude")):
        for path in with_hooks(folder.glob("agents/**/*.md")):
            if read_agent(path, "file") is None:
                message = "No agent can be read from this frontmatter, so its hooks are not listed."
                fix = "Give it a name and a description, in valid YAML without aliases."
                yield Site.of(path).finding("warning", "file-not-read", message, fix)
        for path in with_hooks((*folder.glob("skills/*/SKILL.md"), *folder.glob("commands/**/*.md"))):
            message = "turnflow does not read the hooks of skills and commands, so these were not tested."
            fix = 'To test them, copy them under "hooks" in a JSON file, and name that with --hooks.'
            yield Site.of(path).finding("note", "skill-not-tested", message, fix)


def never_read(files: Sequence[HookFile]) -> Iterator[DoctorFinding]:
    """A named file that lies among Claude Code's own, under a name that it does not read."""
    for file in files:
        if file.path.as_posix().endswith(tuple(f"/.claude/{name}" for name in _NEAR_MISSES)):
            yield _not_read(file.path)


def _not_read(path: Path, folder: Path | None = None) -> DoctorFinding:
    folder = folder or (path.parent.parent if path.parent.name == "hooks" else path.parent)
    message = (
        "Outside a plugin, Claude Code reads hooks only from its settings, so those in this file never run."
    )
    return Site.of(path).finding(
        "warning", "file-not-read", message, f'Move them under "hooks" in {folder / "settings.json"}.'
    )


def nothing_declared(config: ClaudeConfig) -> DoctorFinding:
    user = config.home / "settings.json"
    message = (
        f"No hooks are declared. Claude Code reads {user}, the project's .claude/settings.json and "
        ".claude/settings.local.json, agents and plugins."
    )
    return Site.of(user).finding("note", "no-hooks", message, 'Put them under "hooks" in one of those files.')

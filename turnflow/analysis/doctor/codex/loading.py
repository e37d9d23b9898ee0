"""The first links of the chain: does Codex look at the file, and does the file load?"""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path

from turnflow.analysis.doctor.finding import DoctorFinding, Site, declared_count, never_run
from turnflow.config.codex.discovery import declared_twice
from turnflow.config.documents import ConfigError, Document, is_file
from turnflow.config.files import HookFile, inline_files
from turnflow.config.layers import Config
from turnflow.config.plugins import Plugin
from turnflow.config.projects import checkout_root

_NEAR_MISSES = ("hooks/hooks.json", "hooks.toml", "hooks.jsonc", "hook.json")


def refused(error: ConfigError) -> DoctorFinding:
    message = f"{error.cause}. Codex refuses to load its config, so no hook runs."
    return DoctorFinding("config-invalid", "error", str(error.path), error.line, message, error.fix)


def rules_dropped(error: ConfigError) -> DoctorFinding:
    message = f"{error.cause}. Codex applies none of your rules for commands, not even those of other files."
    return DoctorFinding("rules-dropped", "warning", str(error.path), error.line, message, error.fix)


def skipped(file: HookFile, config: Config, files: Sequence[HookFile]) -> DoctorFinding | None:
    """Why Codex passes over the file. None if it does not, or if nothing is lost by that."""
    site, layer, plugin = Site(file.document, file.place), file.layer, file.plugin
    count = declared_count(file)
    if not (count or file.error):
        return None
    lost = never_run(count)
    match file.skipped:
        case "feature-off" | "plugins-off":
            switch = config.switched_off("hooks" if file.skipped == "feature-off" else "plugins")
            assert switch is not None
            name = ".".join(map(str, switch[1]))
            fix = "Ask the administrator to remove it." if switch[0] is config.requirements else "Remove it."
            message = f"{name} = false turns the feature off, so Codex skips {file.document.path}: {lost}."
            return Site(*switch).finding("error", file.skipped, message, fix)
        case "managed-only":
            message = f"{config.requirements.path} sets allow_managed_hooks_only, so {lost}."
            return site.finding("error", file.skipped, message, "Ask the administrator to adopt the hooks.")
        case "project-untrusted" if layer:
            table = f"[projects.{json.dumps(str(layer.untrusted), ensure_ascii=False)}]"
            message = f"The project {layer.untrusted} is not trusted, so Codex skips this file: {lost}."
            fix = (
                f'If you trust the project, set trust_level = "trusted" under {table} in {config.user.path}.'
            )
            return site.finding("error", file.skipped, message, fix)
        case "worktree-copy" if layer and layer.hooks_folder:
            main = layer.hooks_folder / file.path.name
            if not file.error and any(other.path == main and other.events == file.events for other in files):
                return None
            message = (
                f"In a linked worktree Codex reads {main} instead, and this copy differs: it never runs."
            )
            return site.finding("error", file.skipped, message, "Bring the change into the main checkout.")
        case "plugin-disabled" if plugin:
            place = ("plugins", plugin.id, "enabled")
            message = f"The plugin {plugin.id} is disabled, so {lost}."
            return Site(config.origin(place), place).finding(
                "note", file.skipped, message, "Set enabled = true."
            )
        case "plugin-broken" if plugin:
            return next(manifest_findings(plugin))
    return None


def manifest_findings(plugin: Plugin) -> Iterator[DoctorFinding]:
    manifest = plugin.manifest
    if isinstance(manifest, ConfigError):
        message = f"{manifest.cause}. Codex ignores the plugin {plugin.name}, so its hooks never run."
        yield DoctorFinding(
            "plugin-broken", "error", str(manifest.path), manifest.line, message, manifest.fix
        )
        return
    declared = plugin.declared("hooks")
    items = declared if isinstance(declared, list) else [] if declared is None else [declared]
    site = Site(manifest, (*plugin.own_part, "hooks"))
    if plugin.is_portable and not items and is_file(plugin.root / "hooks" / "hooks.json"):
        message = (
            "This root plugin.json hides the plugin's other manifests and names no hooks for Codex, "
            "so those in hooks/hooks.json never run."
        )
        fix = 'Add "extensions": {"com.openai": {"hooks": "./hooks/hooks.json"}}.'
        yield site.finding("error", "plugin-hooks-ignored", message, fix)
    if all(isinstance(item, str) for item in items):
        # Codex falls back on the default file, which may be the one that was meant.
        for item in (
            item
            for item in items
            if not plugin.path_of(item) and (plugin.is_portable or item != "hooks/hooks.json")
        ):
            message = f'Codex ignores the hooks path "{item}", so the hooks there never run.'
            yield site.finding(
                "error", "plugin-hooks-ignored", message, "Start it with ./, inside the plugin."
            )
    elif error := next((file.error for file in inline_files(plugin) if file.error), None):
        message = f"{error.cause}. Codex ignores the manifest's hooks, so they never run."
        yield DoctorFinding("plugin-hooks-ignored", "error", str(error.path), error.line, message, error.fix)


def unhashable(file: HookFile) -> DoctorFinding | None:
    if file.plugin is None or not isinstance(file.plugin.bundle, OSError):
        return None
    lost = never_run(len(file.declarations))
    message = f"Codex cannot hash the plugin ({file.plugin.bundle}), so {lost}."
    fix = "Put a plain, readable copy in its place."
    return Site(file.document, file.place).finding("error", "plugin-unhashable", message, fix)


def side_by_side(files: Sequence[HookFile]) -> Iterator[DoctorFinding]:
    for one, other in declared_twice(files):
        message = f"Hooks are declared both here and in {one.path}. Codex runs both sets, and warns of it."
        yield Site(other.document, other.place).finding(
            "note", "both-forms", message, "Keep them in one file."
        )


def misplaced(config: Config) -> Iterator[DoctorFinding]:
    """Hooks in files near those that Codex reads."""
    read = [layer.hooks_folder for layer in config.layers if layer.hooks_folder]
    for folder in (folder for folder in read if not is_file(folder / "hooks.json")):
        for path in filter(is_file, (folder / name for name in _NEAR_MISSES)):
            message = (
                "Codex reads hooks only from hooks.json and config.toml, so those in this file never run."
            )
            fix = f"Move them to {folder / 'hooks.json'}."
            yield Site(Document(path)).finding("warning", "file-not-read", message, fix)
    if checkout_root(config.cwd) is None:
        for folder in (parent / ".codex" for parent in config.cwd.parents if parent != Path.home()):
            if is_file(folder / "hooks.json") and folder.resolve() not in map(Path.resolve, read):
                message = f"{folder.parent} is no Git repository, so in its subfolders these hooks never run."
                fix = "Start Codex in that folder, or run `git init` there."
                yield Site(Document(folder / "hooks.json")).finding("warning", "file-not-read", message, fix)


def nothing_declared(config: Config) -> DoctorFinding:
    folders = ", ".join(str(layer.hooks_folder) for layer in config.layers if layer.hooks_folder)
    message = f"No hooks are declared. Codex reads hooks.json and config.toml in: {folders}."
    fix = f"Put them in {config.home / 'hooks.json'}, or in .codex/hooks.json in the project."
    return Site(config.user).finding("note", "no-hooks", message, fix)

"""Codex's configuration as seen from one folder: its layers in order, and their merged settings."""

import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, Literal, get_args

from attrs import field, frozen

from turnflow.config.declarations import declare
from turnflow.config.documents import ConfigError, Document, ShapeError, read_if_present
from turnflow.config.lines import Place
from turnflow.config.projects import checkout_root, main_checkout, project_root
from turnflow.config.servers import read_servers
from turnflow.config.shapes import COUNT, FLAG, TABLE, TEXT, TEXTS, Kind, one_of, record
from turnflow.lifecycle.values import Sandbox
from turnflow.places import spelled_codex_home

Source = Literal["system", "user", "project", "local", "managed", "legacyManagedConfigFile", "plugin", "file"]
"""The hosts' names, and `file` for one that was named on purpose."""

SYSTEM = Path("/etc/codex")
_HOOKS_FLAGS = ("hooks", "codex_hooks")
_FEATURES = dict.fromkeys((*_HOOKS_FLAGS, "plugins"), FLAG)
_POLICIES = ("on-request", "on-failure", "never", "untrusted")
_SETTINGS = {
    **dict.fromkeys(("features", "hooks", "mcp_servers", "plugins", "projects"), TABLE),
    "project_root_markers": TEXTS,
    "approval_policy": Kind(
        '"on-request", "never" or a granular table',
        lambda value: value in _POLICIES or (TABLE.accepts(value) and TABLE.accepts(value.get("granular"))),
    ),
    "sandbox_mode": one_of(*get_args(Sandbox)),
    "sandbox_workspace_write": TABLE,
    "default_permissions": TEXT,
    **dict.fromkeys(("model_context_window", "model_auto_compact_token_limit"), COUNT),
}
_WORKSPACE_WRITE = {"writable_roots": TEXTS, "exclude_slash_tmp": FLAG, "exclude_tmpdir_env_var": FLAG}
_REQUIREMENTS = {
    **dict.fromkeys(("features", "feature_requirements", "hooks", "mcp_servers", "plugins"), TABLE),
    "allow_managed_hooks_only": FLAG,
}
_STATE = {"enabled": FLAG, "trusted_hash": TEXT, "trusted_content_hash": TEXT}


@frozen
class Layer:
    source: Source
    document: Document
    """Its config.toml, which is empty if there is none."""
    hooks_folder: Path | None
    """Where its hooks are read from. For a linked worktree that is in the main checkout."""
    untrusted: Path | None = None
    """For a project layer that does not count: the folder whose trust would make it count."""


@frozen(kw_only=True)
class Config:
    cwd: Path
    user: Document
    requirements: Document
    layers: tuple[Layer, ...]
    """From the lowest precedence to the highest."""
    settings: Mapping[str, Any] = field(repr=False)
    trust_level: Literal["trusted", "untrusted"] | None
    """What the user has said of the project."""

    @property
    def home(self) -> Path:
        return self.user.path.parent

    @property
    def managed_only(self) -> bool:
        return self.requirements.data.get("allow_managed_hooks_only") is True

    @property
    def states(self) -> dict[str, Mapping[str, Any]]:
        """`hooks.state` by key. Only the user's counts: a project cannot trust itself."""
        return {key.strip(): state for key, state in self.user.data.get("hooks", {}).get("state", {}).items()}

    def switched_off(self, feature: Literal["hooks", "plugins"]) -> tuple[Document, Place] | None:
        """The setting that turns `feature` off, if one does."""
        pinned = self.requirements.data
        tables = [(pinned, "features"), (pinned, "feature_requirements"), (self.settings, "features")]
        for data, table in tables:
            for name in _HOOKS_FLAGS if feature == "hooks" else (feature,):
                if (value := data.get(table, {}).get(name)) is not None:
                    place = (table, name)
                    origin = self.requirements if data is pinned else self.origin(place)
                    return None if value else (origin, place)
        return None

    def origin(self, place: Place) -> Document:
        """The file that the merged setting at `place` comes from."""
        return _origin([layer.document for layer in self.layers if not layer.untrusted], place)


def load_config(cwd: str | Path, home: Path | None = None, system: Path | None = None) -> Config:
    """Raises ConfigError where Codex refuses to load it."""
    cwd, home = Path(cwd).resolve(), home.resolve() if home else spelled_codex_home()
    system = system or SYSTEM
    requirements = _read_requirements(system / "requirements.toml")
    user = read_if_present(home / "config.toml")
    below = [Layer("system", read_if_present(system / "config.toml"), system), Layer("user", user, home)]
    above = Layer("legacyManagedConfigFile", read_if_present(system / "managed_config.toml"), None)
    outside = _settings([layer.document for layer in (*below, above)], whole=False)
    layers = (*below, *_project_layers(cwd, home, outside), above)
    settings = _settings([layer.document for layer in layers if not layer.untrusted], whole=True)
    if "profile" in outside:
        document = _origin([layer.document for layer in (*below, above)], ("profile",))
        fix = "Remove it, and start Codex with --profile NAME, which reads NAME.config.toml."
        raise ConfigError(document.path, document.line(("profile",)), "Codex has dropped `profile`", fix)
    checkout = checkout_root(cwd)
    levels = (
        _trust_levels(outside).get(str(path))
        for path in (cwd, checkout, checkout and main_checkout(checkout))
    )
    return Config(
        cwd=cwd,
        user=user,
        requirements=requirements,
        layers=layers,
        settings=settings,
        trust_level=next(filter(None, levels), None),
    )


def _trust_levels(settings: Mapping[str, Any]) -> dict[str, Any]:
    return {path: entry.get("trust_level") for path, entry in settings.get("projects", {}).items()}


def _project_layers(cwd: Path, home: Path, settings: Mapping[str, Any]) -> Iterator[Layer]:
    root = project_root(cwd, settings.get("project_root_markers", [".git"]))
    checkout = checkout_root(cwd)
    main = checkout and main_checkout(checkout)
    levels = _trust_levels(settings)
    for folder in reversed((cwd, *cwd.parents)):
        own = folder / ".codex"
        if not folder.is_relative_to(root) or not os.path.isdir(own) or own.resolve() == home.resolve():
            continue
        shared = own
        if checkout and main and folder.is_relative_to(checkout):
            shared = main / own.relative_to(checkout)
        decider = next((path for path in (folder, root, main) if path and levels.get(str(path))), None)
        if decider and levels[str(decider)] == "trusted":
            yield Layer("project", read_if_present(own / "config.toml"), shared)
        else:
            yield Layer("project", Document(own / "config.toml"), shared, decider or main or root)


def _read_requirements(path: Path) -> Document:
    document = read_if_present(path)
    try:
        data = record(document.data, (), _REQUIREMENTS)
        for table in ("features", "feature_requirements"):
            record(data.get(table, {}), (table,), _FEATURES)
        _check_entries(data.get("plugins", {}), ("plugins",), {"mcp_servers": TABLE})
        declare(record(data.get("hooks", {}), ("hooks",), {"managed_dir": TEXT}), ("hooks",))
    except ShapeError as error:
        raise document.blame(error) from None
    return document


def _settings(documents: list[Document], *, whole: bool) -> Mapping[str, Any]:
    """The merged settings. Until they are `whole`, a project may still complete or replace a value."""
    merged: dict[str, Any] = {}
    for document in documents:
        try:
            _check_layer(document.data)
        except ShapeError as error:
            raise document.blame(error) from None
        merged = merge(merged, document.data)
    try:
        if whole:
            declare(merged.get("hooks", {}), ("hooks",))
            read_servers(merged.get("mcp_servers", {}))
            if merged.get("approval_policy") == "untrusted":
                fix = (
                    'Remove it. To be asked about every command, give the project trust_level = "untrusted".'
                )
                raise ShapeError(("approval_policy",), 'Codex has dropped approval_policy = "untrusted"', fix)
    except ShapeError as error:
        raise _origin(documents, error.place).blame(error) from None
    return merged


def _check_layer(data: Mapping[str, Any]) -> None:
    record(data, (), _SETTINGS)
    record(data.get("features", {}), ("features",), _FEATURES)
    record(data.get("sandbox_workspace_write", {}), ("sandbox_workspace_write",), _WORKSPACE_WRITE)
    hooks = record(data.get("hooks", {}), ("hooks",), {"state": TABLE})
    _check_entries(hooks.get("state", {}), ("hooks", "state"), _STATE)
    _check_entries(data.get("projects", {}), ("projects",), {"trust_level": one_of("trusted", "untrusted")})
    _check_entries(data.get("plugins", {}), ("plugins",), {"enabled": FLAG, "mcp_servers": TABLE})


def _check_entries(table: Mapping[str, Any], place: Place, fields: Mapping[str, Kind]) -> None:
    for name, entry in record(table, place, dict.fromkeys(table, TABLE)).items():
        record(entry, (*place, name), fields)


def _origin(documents: Iterable[Document], place: Place) -> Document:
    # A list is replaced whole, so the layer that gave it holds all that lies within.
    keys = next((place[:at] for at, step in enumerate(place) if isinstance(step, int)), place)
    return max(reversed(list(documents)), key=lambda document: document.depth(keys))


def merge(lower: Mapping[str, Any], higher: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(lower)
    for key, value in higher.items():
        both_tables = isinstance(value, dict) and isinstance(lower.get(key), dict)
        merged[key] = merge(lower[key], value) if both_tables else value
    return merged

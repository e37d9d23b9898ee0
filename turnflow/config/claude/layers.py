"""Claude Code's configuration as seen from one folder: its settings files, and which of them count."""

import json
import os
import sys
from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

from attrs import evolve, field, frozen

from turnflow.config.claude.files import read_settings, table_at
from turnflow.config.claude.trust import has_accepted, is_trusted, project_key, read_state
from turnflow.config.documents import is_file
from turnflow.config.files import HookFile
from turnflow.config.layers import Source
from turnflow.places import claude_home

MANAGED = Path("/Library/Application Support/ClaudeCode" if sys.platform == "darwin" else "/etc/claude-code")
PROJECT_SOURCES = ("project", "local")


@frozen(kw_only=True)
class ClaudeConfig:
    cwd: Path
    home: Path
    layers: tuple[HookFile, ...] = ()
    """From the lowest precedence to the highest, those that Claude Code drops included."""
    state: Mapping[str, Any] = field(factory=dict, repr=False)
    """What `.claude.json` holds."""
    trusted: bool = False
    """Whether the project's own files may make anything run."""
    trusted_by_name: bool = False
    """Whether that trust is its own, not a parent's or a flag's. Only then do shared allow rules count."""

    def counts(self, file: HookFile) -> bool:
        return self.trusted or file.source not in PROJECT_SOURCES

    def given(self, *keys: str, even_untrusted: bool = False) -> Iterator[tuple[HookFile, Any]]:
        """Each file that sets the setting at `keys`, with its value."""
        for file in self.layers:
            table = table_at(file.document.data, *keys[:-1])
            if table.get(keys[-1]) is not None and not file.error and (even_untrusted or self.counts(file)):
                yield file, table[keys[-1]]

    def texts(self, *keys: str, even_untrusted: bool = False) -> tuple[str, ...] | None:
        """Lists accumulate across the files. None if no file has this one."""
        lists = [
            [value] if isinstance(value, str) else value
            for _, value in self.given(*keys, even_untrusted=even_untrusted)
        ]
        items = (item for each in lists for item in each if isinstance(item, str))
        return tuple(dict.fromkeys(items)) if lists else None

    def managed(self, key: str) -> HookFile | None:
        """The managed file that turns this setting on."""
        return _switched_on([(file, value) for file, value in self.given(key) if file.is_managed])

    @cached_property
    def hooks_disabled_by(self) -> HookFile | None:
        """Only the local file of a trusted project can undo the user's `disableAllHooks`."""
        given = self.given("disableAllHooks", even_untrusted=True)
        return _switched_on(
            [(file, off) for file, off in given if off or (file.source != "project" and self.counts(file))]
        )

    @cached_property
    def variables(self) -> dict[str, str]:
        """The settings' `env`, without what no process could be given."""
        variables = {
            name: value if isinstance(value, str) else json.dumps(value)
            for _, table in self.given("env")
            for name, value in table.items()
        }
        return {
            name: value
            for name, value in variables.items()
            if name and "=" not in name and "\0" not in name + value
        }

    @property
    def environment(self) -> dict[str, str]:
        return {**os.environ, **self.variables}

    def with_named(self, named: HookFile) -> "ClaudeConfig":
        """A named file ranks just below managed settings. To name a project's settings is to trust it."""
        path = os.path.realpath(named.path)
        others = [file for file in self.layers if os.path.realpath(file.path) != path]
        is_the_projects = any(file.source in PROJECT_SOURCES for file in self.layers if file not in others)
        layers = sorted((*others, named), key=lambda file: file.is_managed)
        return evolve(self, layers=tuple(layers), trusted=self.trusted or is_the_projects)


def _switched_on(given: list[tuple[HookFile, Any]]) -> HookFile | None:
    return given[-1][0] if given and given[-1][1] is True else None


def bare_config(cwd: str | Path, home: Path | None = None) -> ClaudeConfig:
    """That of a user who has no settings."""
    return ClaudeConfig(cwd=Path(cwd).resolve(), home=(home or claude_home()).resolve())


def load_config(
    cwd: str | Path, home: Path | None = None, system: Path | None = None, *, bypass_trust: bool = False
) -> ClaudeConfig:
    config = bare_config(cwd, home)
    state = read_state(config.home)
    return evolve(
        config,
        layers=tuple(
            read_settings(path, source) for path, source in _paths(config, system or MANAGED).items()
        ),
        state=state,
        trusted=bypass_trust or is_trusted(config.cwd, state),
        trusted_by_name=has_accepted(project_key(config.cwd), state),
    )


def project_settings(cwd: Path) -> dict[Path, Source]:
    """The shared file is read from the session's folder alone, the local one from the repository's too."""
    return {
        cwd / ".claude" / "settings.json": "project",
        cwd / ".claude" / "settings.local.json": "local",
        project_key(cwd) / ".claude" / "settings.local.json": "local",
    }


def _paths(config: ClaudeConfig, system: Path) -> dict[Path, Source]:
    paths: dict[Path, Source] = {config.home / "settings.json": "user"}
    for path, source in project_settings(config.cwd).items():
        # In the user's home folder, the project's file is the user's own and is read once.
        if Path(os.path.realpath(path.parent), path.name) not in paths:
            paths[path] = source
    for path in (system / "managed-settings.json", *sorted(system.glob("managed-settings.d/[!.]*.json"))):
        paths[path] = "managed"
    return {path: source for path, source in paths.items() if is_file(path)}

"""Whether the user has trusted a folder in Claude Code."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from turnflow.config.claude.files import table_at, table_in
from turnflow.config.projects import checkout_root, main_checkout
from turnflow.places import claude_home

MAX_STATE_BYTES = 2**28
"""Older releases kept the history of prompts in `.claude.json`, so it can be large."""


def state_file(home: Path) -> Path:
    """`.claude.json` lies in a config folder that was chosen, and beside the default one."""
    is_default = not os.environ.get("CLAUDE_CONFIG_DIR") and home == claude_home()
    return (Path.home() if is_default else home) / ".claude.json"


def project_key(cwd: Path) -> Path:
    """The folder under which `.claude.json` keeps what it knows of a project."""
    checkout = checkout_root(cwd)
    return (checkout and main_checkout(checkout)) or checkout or cwd


def read_state(home: Path) -> dict[str, Any]:
    return table_in(state_file(home), MAX_STATE_BYTES)


def is_trusted(cwd: Path, state: Mapping[str, Any]) -> bool:
    """Whether a session starts without the trust dialog. A parent's trust ends at a repository's root."""
    checkout = checkout_root(cwd)
    around = (folder for folder in (cwd, *cwd.parents) if checkout is None or folder.is_relative_to(checkout))
    return any(has_accepted(folder, state) for folder in (project_key(cwd), *around))


def has_accepted(folder: Path, state: Mapping[str, Any]) -> bool:
    return table_at(state, "projects", str(folder)).get("hasTrustDialogAccepted") is True

"""The folders that turnflow, Codex and Claude Code keep their files in."""

import os
from pathlib import Path


def codex_home() -> Path:
    return _folder("CODEX_HOME", ".codex")


def spelled_codex_home() -> Path:
    """As it stands in trust keys. Codex follows the links in `$CODEX_HOME`, but not those in `~/.codex`."""
    return codex_home() if os.environ.get("CODEX_HOME") else Path(os.path.abspath(Path.home() / ".codex"))


def claude_home() -> Path:
    return _folder("CLAUDE_CONFIG_DIR", ".claude")


def state_folder() -> Path:
    from platformdirs import user_state_path

    return user_state_path("turnflow", appauthor=False)


def log_folder() -> Path:
    return state_folder() / "logs"


def recorder_folder() -> Path:
    return state_folder() / "recorder"


def hook_run_folder() -> Path:
    return state_folder() / "hook-runs"


def cache_folder() -> Path:
    from platformdirs import user_cache_path

    return user_cache_path("turnflow", appauthor=False)


def open_private(path: str, flags: int) -> int:
    """An `opener` for `open`: our files hold prompts and tool output, so only their owner reads them."""
    return os.open(path, flags, 0o600)


def path_text(path: object) -> str:
    """A path that JSON can hold, even if its name is not UTF-8."""
    return str(path).encode(errors="backslashreplace").decode()


def _folder(variable: str, default: str) -> Path:
    return Path(os.environ.get(variable) or Path.home() / default).resolve()

"""Finds what a session points to: a hook's command, and a subagent's file."""

import glob
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from turnflow.errors import TurnflowError
from turnflow.hooks.handler import Handler
from turnflow.hooks.moments import Moment
from turnflow.hosts import MOMENT_OF
from turnflow.hosts.codex.events import split_hook_id


def subagent_file(parent: Path, child: str) -> Path | None:
    """A subagent's file bears its id, and lies beside its parent's, below it, or in a later day's folder."""
    if not child.replace("-", "").replace("_", "").isalnum():
        return None
    name = f"*{child}.jsonl*"
    places = ["", f"{glob.escape(parent.name.partition('.')[0])}/*/"]
    if parent.parent.name.isdecimal():
        places += ["../[0-9]*/", "../../[0-9]*/01/"]
    found = (file for place in places for file in glob.iglob(place + name, root_dir=parent.parent))
    return next((parent.parent / file for file in found), None)


def subagent_folder_files(parent: Path) -> list[Path]:
    """Claude Code keeps a session's subagents in a folder that is named after it."""
    return sorted((parent.parent / parent.name.partition(".")[0] / "subagents").rglob("agent-*.jsonl*"))


def command_on_disk(hook: str, cwd: str) -> str | None:
    """The command that a hook's id stands for today, if its config is at hand and leaves no doubt."""
    hooks = _hooks_around(hook, cwd)
    event, _, path = split_hook_id(hook) or (None, 0, "")
    # The number in an id counts the hooks of all files, so it shifts when any of them changes.
    found = [each for each in hooks if each.id == hook] or [
        each for each in hooks if each.event == event and each.id.endswith(f":{path}")
    ]
    return found[0].label if len(found) == 1 else None


def guards_on_disk(hook: str, cwd: str) -> list[Handler]:
    """The PreToolUse hooks that could block a call today, in the config that `hook` belongs to."""
    return [
        each
        for each in _hooks_around(hook, cwd)
        if MOMENT_OF[each.event] is Moment.BEFORE_TOOL and not each.is_async
    ]


def _hooks_around(hook: str, cwd: str) -> Sequence[Handler]:
    parts = split_hook_id(hook)
    try:
        if parts is None or not (file := Path(parts[2])).is_file():
            return ()
        return _load(file, Path(cwd) if cwd else file.parent, file.stat().st_mtime_ns)
    except (TurnflowError, OSError, ValueError):
        return ()


@lru_cache(maxsize=64)
def _load(file: Path, cwd: Path, changed: int) -> Sequence[Handler]:
    """What Codex would list along with the hooks of `file`. `changed` only keeps the cache fresh."""
    from turnflow.config.discovery import discover, load_hooks

    # The session may have run with another Codex home: the one that holds the file.
    for home in (None, file.parent):
        with suppress(TurnflowError, OSError):
            listed = discover(cwd, home=home).listed
            if any(hook.file.path == file for hook in listed):
                return [hook.definition for hook in listed]
    return load_hooks(file, cwd=cwd, with_servers=False).handlers

"""Finds what a session points to: a hook's command, and a subagent's file."""

import glob
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from turnflow.errors import TurnflowError
from turnflow.hooks.handler import Handler, split_hook_id


def subagent_file(parent: Path, child: str) -> Path | None:
    """A subagent's file bears its id, and lies beside its parent's, below it, or in a later day's folder."""
    if not child.replace("-", "").replace("_", "").isalnum():
        return None
    name = f"*{child}.jsonl*"
    places = ["", f"{glob.escape(parent.stem)}/*/"]
    if parent.parent.name.isdecimal():
        places += ["../[0-9]*/", "../../[0-9]*/01/"]
    found = (file for place in places for file in glob.iglob(place + name, root_dir=parent.parent))
    return next((parent.parent / file for file in found), None)


@lru_cache(maxsize=64)
def _hooks_on_disk(file: Path, cwd: Path, changed: int) -> tuple[Sequence[Handler], Sequence[Handler]]:
    """All that Codex would list in `cwd`, and the file's own. `changed` only keeps the cache fresh."""
    from turnflow.config.discovery import discover, load_hooks

    listed: list[Handler] = []
    # The session may have run with another Codex home: the one that holds the file.
    for home in (None, file.parent):
        with suppress(TurnflowError, OSError):
            listed += [hook.definition for hook in discover(cwd, home=home).listed]
    return listed, load_hooks(file, cwd=cwd, with_servers=False).handlers


def command_on_disk(hook: str, cwd: str) -> str | None:
    """The command that a hook's id stands for today, if its config is at hand and leaves no doubt."""
    parts = split_hook_id(hook)
    if parts is None:
        return None
    event, _, name = parts
    file = Path(name)
    try:
        if not file.is_file():
            return None
        listed, own = _hooks_on_disk(file, Path(cwd) if cwd else file.parent, file.stat().st_mtime_ns)
    except (TurnflowError, OSError, ValueError):
        return None
    # The number in an id counts the hooks of all files, so it shifts when any of them changes.
    found = [each for each in listed if each.id == hook][:1] or [each for each in own if each.event == event]
    return found[0].label if len(found) == 1 else None

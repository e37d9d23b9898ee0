"""Finds what a session points to: a hook's command, and a subagent's file."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from turnflow.errors import TurnflowError
from turnflow.hooks.handler import Handler
from turnflow.hooks.moments import Moment
from turnflow.hosts import MOMENT_OF, split_hook_id


class SubagentFinder:
    """A subagent's file bears its id. This lists each folder once, however many subagents there are."""

    def __init__(self) -> None:
        self._listings: dict[tuple[Path, str], dict[str, Path]] = {}

    def find(self, parent: Path, child: str) -> Path | None:
        found = (self._listing(*place).get(child) for place in _places_around(parent))
        return next(filter(None, found), None)

    def _listing(self, folder: Path, pattern: str) -> dict[str, Path]:
        """By each ending of a name that could be an id."""
        if (folder, pattern) not in self._listings:
            listing = self._listings[folder, pattern] = {}
            for file in sorted(folder.glob(f"{pattern}*.jsonl*")):
                words = file.name.partition(".jsonl")[0].split("-")
                for start in range(len(words)):
                    listing.setdefault("-".join(words[start:]), file)
        return self._listings[folder, pattern]


def _places_around(parent: Path) -> Iterator[tuple[Path, str]]:
    """Beside the parent, below it, and then anywhere in the Codex home that holds it."""
    yield parent.parent, ""
    yield parent.parent / parent.name.partition(".")[0], "**/"
    folder = parent.absolute().parent
    is_dated = len(folder.parts) > 3 and all(part.isdecimal() for part in folder.parts[-3:])
    if is_dated or folder.name == "archived_sessions":
        sessions = folder.parents[2] if is_dated else folder.parent / "sessions"
        yield sessions, "[0-9]*/[0-9]*/[0-9]*/"
        yield sessions.parent / "archived_sessions", ""


def subagent_file(parent: Path, child: str) -> Path | None:
    return SubagentFinder().find(parent, child)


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
            listed = discover(cwd, host="codex", home=home).listed
            if any(hook.file.path == file for hook in listed):
                return [hook.definition for hook in listed]
    return load_hooks(file, cwd=cwd, with_config=False).handlers

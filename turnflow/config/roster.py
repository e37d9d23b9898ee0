"""The hooks that Codex had when a wrapped one ran. A run's record has only the command.

The list gives a run its place in the order and its settings, and tells which hooks left no record.
"""

from contextlib import suppress
from pathlib import Path

from attrs import evolve

from turnflow.config.recorder import config_stamp
from turnflow.config.writing import replace_file
from turnflow.errors import TurnflowError
from turnflow.lifecycle.events import HooksListed
from turnflow.log.codec import decode, encode


def save_roster(cwd: str, path: str) -> None:
    """The recorder calls this in the background. The file's name holds the stamp of the config."""
    if roster := current_roster(cwd, Path(path)):
        replace_file(Path(path), encode(roster))


def saved_roster(path: Path) -> HooksListed | None:
    with suppress(OSError, ValueError):
        return decode(HooksListed, path.read_bytes())
    return None


def current_roster(cwd: str, path: Path) -> HooksListed | None:
    """Today's list, if the config is still the one that `path` is named after."""
    from turnflow.config.codex.discovery import list_hooks

    try:
        listed = [hook for hook in list_hooks(cwd, None, None).listed if hook.enabled]
        if not path.name.partition(".")[0].endswith(f"-{config_stamp(cwd)}"):
            return None
    except (TurnflowError, OSError, ValueError):
        return None
    # An MCP hook's input may hold a secret.
    handlers = (
        evolve(each, mcp=each.mcp and evolve(each.mcp, input={}), pins=(), modified=False)
        for each in (hook.definition for hook in listed)
    )
    return HooksListed(
        handlers=tuple(handlers),
        unwrapped=tuple(hook.definition.id for hook in listed if not hook.declaration.is_wrapped),
        untrusted=tuple(hook.definition.id for hook in listed if not hook.runs_in_host),
    )

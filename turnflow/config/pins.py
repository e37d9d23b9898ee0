"""Pins: the bytes that a hook's scripts had when `hooks trust` approved it.

The store has one small file for each hook, so that damage to one costs no other its protection.
docs/reference/trust.md gives the format. Every later release must read version 1.
"""

import contextlib
import json
from collections.abc import Mapping
from pathlib import Path

from attrs import frozen

from turnflow.config.hashes import ABSENT, bundle_hash, name_for, script_hash
from turnflow.config.writing import replace_file
from turnflow.hooks.handler import Handler, Pin
from turnflow.places import state_folder

_VERSION = 1
# These change with each upgrade of the system, as interpreters do.
_SYSTEM_PROGRAMS = ("/bin/", "/sbin/", "/usr/bin/", "/usr/sbin/", "/dev/")


class DamagedPinsError(Exception):
    """A record is there, but this release cannot tell what it pins."""


@frozen
class PinRecord:
    """The place in the store for one hook of one Codex home."""

    config: Path
    key: str

    @property
    def path(self) -> Path:
        return state_folder() / "pins" / f"{name_for(self.config, self.key)}.json"

    def read(self, hook_hash: str) -> Mapping[str, str]:
        """Each pinned script's digest. Empty if the hook was not approved here with this hash."""
        try:
            stored = json.loads(self.path.read_bytes())
        except (FileNotFoundError, NotADirectoryError):
            return {}
        except (OSError, ValueError, RecursionError):
            raise DamagedPinsError from None
        match stored:
            case {"version": version, "hash": str(approved), "scripts": dict(scripts)} if (
                version == _VERSION
                and scripts
                and all(isinstance(digest, str) for digest in scripts.values())
            ):
                return scripts if approved == hook_hash else {}
        raise DamagedPinsError

    def write(self, hook_hash: str, scripts: Mapping[str, str]) -> None:
        if not scripts:
            self.remove()
            return
        owner = {"config": str(self.config), "key": self.key}
        stored = {"version": _VERSION, **owner, "hash": hook_hash, "scripts": dict(scripts)}
        replace_file(self.path, f"{json.dumps(stored, indent=2)}\n".encode())

    def move_to(self, key: str) -> None:
        other = PinRecord(self.config, key)
        other.remove()
        with contextlib.suppress(FileNotFoundError):
            self.path.rename(other.path)

    def remove(self) -> None:
        self.path.unlink(missing_ok=True)


def current_scripts(handler: Handler, cwd: Path) -> dict[str, str]:
    """The digest of each script that the command names in `cwd`, ABSENT for one that is not there."""
    from turnflow.config.scripts import is_common_runtime, named_by

    return {
        named.path: script_hash(named.path)
        for named in named_by(handler, cwd)
        if named.kind == "script"
        and not is_common_runtime(named.path)
        and not named.path.startswith(_SYSTEM_PROGRAMS)
        # The bundle hash covers these.
        and not (handler.plugin_root and Path(named.path).is_relative_to(handler.plugin_root))
    }


def pins_for(current: Mapping[str, str], approved: Mapping[str, str]) -> tuple[Pin, ...]:
    """What each script must be. At a path that was never approved: a copy of an approved one, or absent."""
    return tuple(
        Pin(path=path, digest=approved.get(path, digest if digest in approved.values() else ABSENT))
        for path, digest in current.items()
    )


def changed_pin(handler: Handler) -> str | None:
    """The path of the first script or plugin folder that is no longer what was trusted."""
    return next((pin.path for pin in handler.pins if not _holds(pin)), None)


def _holds(pin: Pin) -> bool:
    try:
        return pin.digest == (bundle_hash(Path(pin.path)) if pin.kind == "bundle" else script_hash(pin.path))
    except OSError:
        return False

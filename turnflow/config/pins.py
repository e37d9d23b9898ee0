"""Pins: the bytes that a hook's scripts had when `hooks trust` approved it."""

from pathlib import Path

from turnflow.config.hashes import bundle_hash, script_hash
from turnflow.hooks.handler import Handler, Pin


def changed_pin(handler: Handler) -> str | None:
    """The path of the first script or plugin folder that is no longer what was trusted."""
    return next((pin.path for pin in handler.pins if not holds(pin)), None)


def holds(pin: Pin) -> bool:
    try:
        return pin.digest == (bundle_hash(Path(pin.path)) if pin.kind == "bundle" else script_hash(pin.path))
    except OSError:
        return False

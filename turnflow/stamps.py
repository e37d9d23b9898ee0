"""Tells whether a file is still as it was, without reading it."""

import os
import time

SETTLED_NS = 20_000_000
"""A file that changed so recently could change again within the same tick of its clock."""

Version = tuple[int, ...]
Stamp = Version | None


def version_of(found: os.stat_result) -> Version:
    """It differs after a change, unless that came within a tick of the one before."""
    return found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns


def stamp_of(found: os.stat_result) -> Stamp:
    """It is the same only while the file is. None if that cannot be told yet."""
    is_settled = time.time_ns() - found.st_ctime_ns >= SETTLED_NS
    return version_of(found) if is_settled else None


def stamp_at(path: str) -> Stamp:
    """A file that is not there has a stamp too."""
    try:
        return stamp_of(os.stat(path))
    except (OSError, ValueError):
        return ()


def are_unchanged(stamps: dict[str, Stamp]) -> bool:
    return all(stamp is not None and stamp == stamp_at(path) for path, stamp in stamps.items())

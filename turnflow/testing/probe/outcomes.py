"""What a run of a hook came to, and what hooks left behind in the scratch copy."""

import os
import re
from collections.abc import Mapping
from contextlib import suppress

from turnflow.analysis.doctor.advice import deeds_of
from turnflow.stamps import Version, version_of
from turnflow.testing.result import HookRun

PASSED, WARNED, CHANGED_FILES = "passed", "warned", "changed files"
IDLE = frozenset({PASSED, "ignored", "failed", "cut short"})
"""The outcomes with which a hook has not stepped in."""
GIT_INDEX = "/.git/index"
# What a runtime or a launcher keeps for itself is no work of the hook's.
_CACHE = re.compile(
    r"/(?:__pycache__|\.venv|\.npm|\.bun|node-compile-cache|tsx-\d+|Library/Caches"
    r"|\.(?:cache|local/share)/(?:uv|pip|deno|node|go-build|mise))$"
)
_LOCK = re.compile(r"uv-\w+\.lock")


def outcome_of(run: HookRun) -> str:
    verdict = run.verdict
    if verdict is None:
        return "cut short"
    if verdict.fault or run.never_launched:
        return "failed"
    if deeds := deeds_of(verdict):
        return deeds[0]
    if verdict.wake_text or verdict.first_prompt:
        return "started a turn"
    if verdict.title:
        return "named the session"
    return WARNED if verdict.warning else "ignored" if verdict.ignored_output else PASSED


def stamps_in(root: str) -> dict[str, Version]:
    """Of each file, by its real path. No link is followed."""
    stamps: dict[str, Version] = {}
    for folder, folders, names in os.walk(root):
        folders[:] = [name for name in folders if not _CACHE.search(f"{folder}/{name}")]
        for path in (f"{folder}/{name}" for name in names if not _LOCK.fullmatch(name)):
            with suppress(FileNotFoundError):  # A process that a hook detached may still be at work.
                status = os.lstat(path)
                # Even `git status` writes the index anew, but only staging changes its size.
                stamps[path.removeprefix(root)] = (
                    (status.st_size,) if path.endswith(GIT_INDEX) else version_of(status)
                )
    return stamps


def changed_files(before: Mapping[str, Version], after: Mapping[str, Version]) -> frozenset[str]:
    return frozenset(path for path, _ in before.items() ^ after.items())

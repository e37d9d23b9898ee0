"""Makes new processes wait while file descriptors run short. A hook that failed for that would fail open."""

import asyncio
import errno
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager

from turnflow.errors import TurnflowError

SHORTAGES = (errno.EMFILE, errno.ENFILE, errno.EAGAIN)
"""Of descriptors, or of processes."""
_FOR_ONE_PROCESS = 10
_FOR_OTHER_WORK = 22
"""Transcripts, pinned scripts, MCP servers and imports need some too."""
_LONGEST_PAUSE_SECONDS = 0.25
_GIVE_UP_SECONDS = 30

_running: set[object] = set()


class ShortageError(TurnflowError):
    """No process can start, and none of ours is left whose end would change that."""


@contextmanager
def counted_process() -> Iterator[None]:
    """Waiting has no time limit while one of these runs."""
    _running.add(token := object())
    try:
        yield
    finally:
        _running.discard(token)


class Backoff:
    def __init__(self) -> None:
        self._pause = 0.002
        self._idle_since = time.monotonic()

    async def pause(self) -> None:
        if _running:
            self._idle_since = time.monotonic()
        elif time.monotonic() - self._idle_since > _GIVE_UP_SECONDS:
            raise ShortageError(
                f"no process could start for {_GIVE_UP_SECONDS} s, as there are too many open files or "
                "processes, so the session has stopped. Raise the limit with ulimit."
            )
        await asyncio.sleep(self._pause)
        self._pause = min(self._pause * 2, _LONGEST_PAUSE_SECONDS)


async def wait_for_descriptors() -> None:
    """Start the process before awaiting anything else, or another may take them."""
    backoff = Backoff()
    while not _can_open(_FOR_ONE_PROCESS + (_FOR_OTHER_WORK if _running else 0)):
        await backoff.pause()


def _can_open(count: int) -> bool:
    descriptors: list[int] = []
    try:
        descriptors.append(os.open(os.devnull, os.O_RDONLY))
        descriptors.extend(os.dup(descriptors[0]) for _ in range(count - 1))
    except OSError as error:
        return error.errno not in SHORTAGES
    finally:
        for descriptor in descriptors:
            os.close(descriptor)
    return True

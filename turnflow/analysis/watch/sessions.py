"""Keeps a follower on each session that is being written, and decides what is news."""

import math
import os
import stat
import time
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from os import PathLike
from pathlib import Path

from turnflow.analysis.watch.follower import Follower, Sight
from turnflow.analysis.watch.updates import Runaway, SessionStatus, Unfollowed, WatchUpdate
from turnflow.analysis.why import Loop
from turnflow.errors import InputError, TurnflowError
from turnflow.sources.changes import changed_files, growing_files
from turnflow.sources.folders import default_folders, live_folders, session_files
from turnflow.sources.following import FileRewrittenError
from turnflow.sources.problems import NotASessionError

LIVE_SECONDS = 30 * 60
"""A session is live for this long after its file was last written."""
JUST_NOW_SECONDS = 60
MAX_FOLLOWED = 100
"""Each takes a thread and a descriptor. One that has to make room is taken up again when it changes."""
PATIENCE_SECONDS = 0.3
"""A follower that needs longer is heard at a later look, so that one large file holds up no other."""
_CLOSING_SECONDS = 2.0

_Version = tuple[int, int, int]


class LiveSessions:
    def __init__(
        self, folders: str | PathLike[str] | Iterable[str | PathLike[str]] = (), *, cache: bool = True
    ) -> None:
        named = [folders] if isinstance(folders, str | PathLike) else list(folders)
        for name in (name for name in named if not os.path.isdir(name)):
            cause = "it is a file. For one file, use `turnflow why --follow`" if os.path.exists(name) else ""
            raise InputError(f"{name}: {cause or 'no such folder'}")
        self.folders = list(dict.fromkeys(Path(folder).resolve() for folder in named or live_folders()))
        self._stores = self.folders if named else default_folders()
        self._stored: set[str] = set()
        """The names of the sessions that were archived or compressed when the watch began."""
        self._cache = cache
        self._began = time.time()
        self._versions: dict[Path, _Version] = {}
        self._old: dict[Path, tuple[int, float]] = {}
        """The size of each file when the watch began, and for how long it had then been still."""
        self._followers: dict[Path, Follower] = {}
        self._sights: dict[Path, Sight] = {}
        self._warned: dict[tuple[Path, str], list[Runaway]] = {}
        """By file and session id, as a file may be written anew."""
        self._given_up: set[Path] = set()

    @property
    def sessions(self) -> list[SessionStatus]:
        """The live ones. A subagent is left out once it has finished."""
        statuses = (sight.status for sight in self._sights.values())
        since = time.time() - LIVE_SECONDS
        return [one for one in statuses if one.changed > since and (one.is_working or not one.opening.parent)]

    @property
    def runaways(self) -> list[Runaway]:
        """All that it has warned of, each as it is now. The one whose file changed last comes last."""
        warned = (runaway for runaways in self._warned.values() for runaway in runaways)
        return sorted(warned, key=lambda runaway: (runaway.session.changed, runaway.loop.last_line))

    def follow(self) -> Generator[list[WatchUpdate], None, None]:
        """What is new, at least twice a second, until it is closed."""
        with closing(self), closing(changed_files(self.folders, self.start)) as changes:
            for paths in changes:
                yield self.look(paths)

    def start(self) -> None:
        """Takes stock of the files, and begins to follow the live ones."""
        live = []
        for path in growing_files(self.folders):
            if found := _stat(path):
                self._versions[path] = _version(found)
                self._old[path] = found.st_size, max(self._began - found.st_mtime, 0)
                if self._began - found.st_mtime < LIVE_SECONDS:
                    live.append((found.st_mtime, path, found))
        self._stored = {*map(_name, session_files(self._stores))} - {*map(_name, self._versions)}
        for _, path, found in sorted(live)[-MAX_FOLLOWED:]:
            self._wake(path, found)

    def look(self, paths: Iterable[Path]) -> list[WatchUpdate]:
        """At the files that it follows, and at these."""
        changed = []
        for path in {*paths, *self._followers} - self._given_up:
            if (found := _stat(path)) is None:
                self._drop(path)
            elif self._versions.get(path) != _version(found):
                self._versions[path] = _version(found)
                is_live = path in self._followers or time.time() - found.st_mtime < LIVE_SECONDS
                if not is_live or _name(path) in self._stored:
                    self._old.setdefault(path, (found.st_size, math.inf))
                if is_live:
                    changed.append((found.st_mtime, path, found))
        for _, path, found in sorted(changed)[-MAX_FOLLOWED:]:
            self._wake(path, found)
        deadline = time.monotonic() + PATIENCE_SECONDS
        updates: list[WatchUpdate] = []
        for follower in list(self._followers.values()):
            follower.await_sight(deadline - time.monotonic())
            if (sight := follower.sight) and sight is not self._sights.get(follower.path):
                updates += self._news(sight)
            if follower.error:
                updates += self._after_error(follower.path, follower.error)
        return updates

    def close(self) -> None:
        followers, deadline = list(self._followers.values()), time.monotonic() + _CLOSING_SECONDS
        for follower in followers:
            self._drop(follower.path)
        for follower in followers:
            follower.join(max(deadline - time.monotonic(), 0))

    def _wake(self, path: Path, found: os.stat_result) -> None:
        follower = self._followers.pop(path, None)
        if follower is None:
            if len(self._followers) >= MAX_FOLLOWED:
                self._drop(next(iter(self._followers)))
            follower = Follower(path, self._old.get(path, (0, 0))[0], cache=self._cache)
        self._followers[path] = follower
        follower.wake(found)

    def _drop(self, path: Path) -> None:
        self._sights.pop(path, None)
        if follower := self._followers.pop(path, None):
            follower.stop()

    def _after_error(self, path: Path, error: Exception) -> Iterator[Unfollowed]:
        self._drop(path)
        if (found := _stat(path)) is None:
            return
        if isinstance(error, FileRewrittenError):
            self._old[path] = found.st_size, 0
            self._wake(path, found)
            return
        self._given_up.add(path)
        if not isinstance(error, NotASessionError):
            # Whatever is wrong with one session, the others still need their watch.
            yield Unfollowed(str(error) if isinstance(error, TurnflowError) else f"{path}: {error!r}")

    def _news(self, sight: Sight) -> Iterator[WatchUpdate]:
        status = sight.status
        before, self._sights[status.path] = self._sights.get(status.path), sight
        if before is None or before.status != status:
            yield status
        warned = self._warned.setdefault((status.path, status.opening.session_id), [])
        for loop in sorted(sight.runaways, key=lambda loop: loop.first_line):
            # One runaway may show as several loops, and which is the costliest changes as it goes on.
            known = next((at for at, each in enumerate(warned) if each.loop.overlaps(loop)), None)
            if known is not None:
                warned[known] = Runaway(status, loop)
            elif self._is_current(loop, sight):
                warned.append(Runaway(status, loop))
                yield warned[-1]

    def _is_current(self, loop: Loop, sight: Sight) -> bool:
        """A session that is resumed may hold a runaway of last month."""
        if loop.last_line > sight.old_lines:
            return True
        status, (_, stillness) = sight.status, self._old[sight.status.path]
        limit = LIVE_SECONDS if status.is_working else JUST_NOW_SECONDS
        return loop.last_line >= status.turn.line and stillness < limit


def _stat(path: Path) -> os.stat_result | None:
    try:
        found = os.stat(path)
    except OSError:
        return None
    return found if stat.S_ISREG(found.st_mode) else None


def _name(path: Path) -> str:
    return path.name.partition(".jsonl")[0]


def _version(found: os.stat_result) -> _Version:
    return found.st_ino, found.st_size, found.st_mtime_ns

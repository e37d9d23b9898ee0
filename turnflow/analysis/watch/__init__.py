"""Follows all live sessions, and tells of each runaway once, while it happens."""

from collections.abc import Generator, Iterable
from contextlib import closing
from os import PathLike

from turnflow.analysis.watch.sessions import LiveSessions
from turnflow.analysis.watch.updates import Runaway, SessionStatus, Unfollowed, WatchUpdate

__all__ = ["LiveSessions", "Runaway", "SessionStatus", "Unfollowed", "WatchUpdate", "watch"]


def watch(
    folders: str | PathLike[str] | Iterable[str | PathLike[str]] = (), *, cache: bool = True
) -> Generator[WatchUpdate, None, None]:
    """Each change of a session's status and each new runaway, for as long as you iterate.

    `folders` are by default those in which Codex and Claude Code keep their sessions.
    """
    with closing(LiveSessions(folders, cache=cache).follow()) as ticks:
        for updates in ticks:
            yield from updates

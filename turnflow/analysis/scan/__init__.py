"""Finds, among any number of sessions, those that ran away, and where the tokens went."""

import os
import stat
from collections.abc import Iterable, Iterator, Sequence
from datetime import date, datetime, time
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from turnflow.analysis.scan.copies import copied_turns
from turnflow.analysis.scan.reading import Reading
from turnflow.analysis.scan.result import ScanResult
from turnflow.analysis.scan.summary import Job, SessionSummary, Skipped
from turnflow.analysis.scan.workers import Progress
from turnflow.analysis.why.links import SubagentFinder, subagent_folder_files
from turnflow.analysis.why.times import moment
from turnflow.errors import InputError
from turnflow.places import path_text
from turnflow.sources.folders import all_files, default_folders, starts_like_session
from turnflow.sources.index.store import cache_root
from turnflow.sources.names import paths_named

if TYPE_CHECKING:
    from concurrent.futures import Executor

__all__ = ["ScanResult", "SessionSummary", "Skipped", "scan"]

GROUP_KEYS = ("project", "day", "model", "cause", "hook")
_CLOCK_SLACK_SECONDS = 24 * 3600


def scan(
    paths: str | PathLike[str] | Iterable[str | PathLike[str]] = (),
    *,
    since: date | None = None,
    until: date | None = None,
    by: str | Sequence[str] = (),
    subagents: bool = False,
    jobs: int | None = None,
    executor: "Executor | None" = None,
    cache: bool = True,
    progress: Progress | None = None,
) -> ScanResult:
    """Read the named files and folders, by default those of Codex, Claude Code and turnflow.

    `since` and `until` keep the sessions that were active in between, both included; without a time zone
    they are local time. `by` names the keys of `groups`, in which each step counts on its own day.
    With `subagents`, the files of the sessions' subagents are read too, wherever they are. The
    files are read by `executor`, whose workers must see the same paths, or else by up to `jobs` processes.
    """
    keys = group_keys(by)
    names = [paths] if isinstance(paths, str | PathLike) else paths
    named = [path for name in names for path in paths_named(name)]
    if since is not None and not isinstance(since, datetime):
        since = datetime.combine(since, time())
    if until is not None and not isinstance(until, datetime):
        until = datetime.combine(until, time.max)
    if since and until and since.timestamp() > until.timestamp():
        raise InputError(
            f"the period ends ({until:%Y-%m-%d %H:%M}) before it begins ({since:%Y-%m-%d %H:%M})"
        )
    stats, skipped = _survey(named or default_folders(), since)
    reading = Reading(stats, cache_root() if cache else None, jobs, executor, progress)
    sessions: dict[Path, SessionSummary] = {}

    def read(todo: list[Job]) -> None:
        for result in reading.summaries(todo):
            if isinstance(result, Skipped):
                skipped.append(result)
            elif since and _last_active(result, stats[result.path]) < since.timestamp():
                skipped.append(_older(result.path, since))
            elif until and _first_active(result, stats[result.path]) > until.timestamp():
                skipped.append(Skipped(result.path, "newer", f"it began after {until:%Y-%m-%d %H:%M}"))
            else:
                sessions[result.path] = result

    read([Job(path, bool(named)) for path in stats])
    finder, searched = SubagentFinder(), set[Path]()
    while subagents and (parents := [each for path, each in sessions.items() if path not in searched]):
        searched.update(sessions)
        known = {path.resolve() for path in stats}
        more, _ = _survey(
            [file for file in _subagent_files(parents, finder) if file.resolve() not in known], since
        )
        stats.update(more)
        read([Job(path, bool(named)) for path in more])
    in_part = []
    for session, copied, owner in copied_turns(list(sessions.values())):
        del sessions[session.path]
        if len(copied) < len(session.steps_by_turn):
            in_part.append(Job(session.path, bool(named), copied))
        else:
            skipped.append(Skipped(session.path, "copy", f"its turns are counted in {path_text(owner.path)}"))
    read(in_part)
    ranked = sorted(
        sessions.values(), key=lambda s: (-s.finding_tokens, not s.runaway, -s.costs.tokens, s.path)
    )
    result = ScanResult(ranked, sorted(skipped, key=lambda file: file.path))
    if keys:
        from turnflow.analysis.prices import cached_rates
        from turnflow.analysis.scan.groups import group

        with cached_rates(reading.cache_root) as rates:
            result.bill = group(ranked, keys, _local_day(since), _local_day(until), rates)
    return result


def _subagent_files(parents: list[SessionSummary], finder: SubagentFinder) -> Iterator[Path]:
    for parent in parents:
        yield from subagent_folder_files(parent.path)
        yield from filter(None, (finder.find(parent.path, child) for child in parent.children))


def group_keys(by: str | Sequence[str]) -> list[str]:
    """A string holds them with commas in between."""
    keys = [key.strip() for key in (by.split(",") if isinstance(by, str) else by)]
    for key in keys:
        if key not in GROUP_KEYS:
            raise InputError(f"cannot group by {key!r:.40}: the keys are {', '.join(GROUP_KEYS)}")
    return list(dict.fromkeys(keys))


def _local_day(when: datetime | None) -> date | None:
    return when and (when.astimezone() if when.tzinfo else when).date()


def _survey(paths: list[Path], since: datetime | None) -> tuple[dict[Path, os.stat_result], list[Skipped]]:
    """The files that are worth opening, and the others."""
    stats, skipped = {}, []
    # A file that has not changed since then holds nothing later. The slack is for clocks that disagree.
    stale = min(since.timestamp(), datetime.now().timestamp()) - _CLOCK_SLACK_SECONDS if since else 0
    # A file that is also named keeps that standing, as the later entry wins.
    for path, is_likely in dict(all_files(sorted(paths, key=Path.is_file))).items():
        if not (is_likely or starts_like_session(path)):
            skipped.append(Skipped(path, "other", "neither its name nor its first bytes are a session's"))
            continue
        try:
            found = path.stat()
        except OSError as error:
            skipped.append(Skipped(path, "unreadable", f"cannot be read: {error.strerror}"))
            continue
        if not stat.S_ISREG(found.st_mode):
            cause = "the folder cannot be listed" if stat.S_ISDIR(found.st_mode) else "it is no regular file"
            skipped.append(Skipped(path, "unreadable", cause))
        elif since and max(found.st_mtime, found.st_ctime) < stale:
            skipped.append(_older(path, since))
        else:
            stats[path] = found
    return stats, skipped


def _last_active(session: SessionSummary, file: os.stat_result) -> float:
    """The oldest rollouts give their records no times."""
    ended = moment(session.ended)
    return ended.timestamp() if ended else file.st_mtime


def _first_active(session: SessionSummary, file: os.stat_result) -> float:
    started = moment(session.started)
    return started.timestamp() if started else _last_active(session, file)


def _older(path: Path, since: datetime) -> Skipped:
    return Skipped(path, "older", f"it was last active before {since:%Y-%m-%d %H:%M}")

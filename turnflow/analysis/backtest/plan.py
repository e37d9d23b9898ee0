"""Checks what a backtest is asked to do, and does it."""

import os
from collections import Counter
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path

from turnflow.analysis.backtest.judge import Judge, Progress
from turnflow.analysis.backtest.result import Backtest, HookTally
from turnflow.analysis.backtest.survey import survey
from turnflow.analysis.untested import split_off_untested
from turnflow.config.hookset import HookSet
from turnflow.errors import InputError
from turnflow.hooks.event_rules import HookEvent
from turnflow.hosts import HOSTS
from turnflow.lifecycle.events import HostName
from turnflow.runtime.blocking import run_blocking
from turnflow.runtime.player import PathLike, chosen_hooks
from turnflow.runtime.scratch import Venue
from turnflow.sources.folders import all_files, starts_like_session
from turnflow.sources.names import paths_named


def backtest(
    hooks: PathLike | HookSet,
    paths: PathLike | Iterable[PathLike],
    *,
    event: str | Iterable[str] | None = None,
    jobs: int | None = None,
    cwd: PathLike | None = None,
    in_place: bool | None = None,
    progress: Progress | None = None,
    host: HostName | None = None,
    allow_network: bool = False,
    setup: str | None = None,
) -> Backtest:
    """Run `hooks`, for real, at each point of the sessions in `paths`. No tool call is executed.

    They run in a scratch copy of the project, unless `in_place`, which is the default if `cwd` is given.
    `event` names the events to judge, by default those that have hooks. `jobs` sessions are judged at a
    time, by default one per core. `progress` is told the lines done and the total. Without `host`, the
    hooks' file says whose rules apply. A hook that calls another machine runs only with `allow_network`.
    The command `setup` prepares the copy for each session.
    """
    in_place = cwd is not None if in_place is None else in_place
    plan = BacktestPlan(
        hooks,
        paths,
        event=event,
        cwd=cwd or ".",
        in_place=in_place,
        host=host,
        allow_network=allow_network,
        setup=setup,
    )
    return plan.run(jobs=jobs, progress=progress)


class BacktestPlan:
    """A backtest that has run nothing yet. `handlers` are the hooks that it will run."""

    def __init__(
        self,
        hooks: PathLike | HookSet,
        paths: PathLike | Iterable[PathLike],
        *,
        event: str | Iterable[str] | None = None,
        cwd: PathLike = ".",
        in_place: bool = False,
        host: HostName | None = None,
        allow_network: bool = False,
        setup: str | None = None,
    ) -> None:
        self.cwd = Path(cwd).resolve()
        if not self.cwd.is_dir():
            raise InputError(f"{cwd}: no such folder")
        chosen = chosen_hooks(hooks, self.cwd, host=host)
        self.hooks, self.untested = split_off_untested(chosen, self.cwd, allow_network=allow_network)
        named = [event] if isinstance(event, str) else list(event or ())
        # Where a hook is not run, nobody knows what its event comes to, and an old block may well remain.
        unknown = {hook.event for hook in self.untested} - {hook.event for hook in self.hooks.handlers}
        self.events = tuple(each for each in _events(chosen, named) if each not in unknown)
        self.handlers = [handler for handler in self.hooks.handlers if handler.event in self.events]
        self.files = _files([paths] if isinstance(paths, str | os.PathLike) else list(paths))
        # With no hook to run, there is nothing to make a copy for.
        self.venue = Venue(self.cwd, self.hooks, in_place=in_place or not self.handlers)
        self._setup = setup if self.handlers else None

    def run(self, *, jobs: int | None = None, progress: Progress | None = None) -> Backtest:
        if jobs is not None and jobs < 1:
            raise InputError(f"jobs must be at least 1, not {jobs}")
        found = survey(self.files, lambda: progress and progress(0, 1))
        if not found.sources:
            others = len(found.passed_over) - 1
            raise InputError(found.passed_over[0] + (f" (nor can {others} more be used)" if others else ""))
        result = Backtest(
            events=self.events,
            host=self.hooks.host,
            untested=self.untested,
            hooks={handler.id: HookTally(handler) for handler in self.handlers},
            files=Counter(source.program for source in found.sources),
            copied_turns=sum(source.inherited_turns + len(source.copies) for source in found.sources),
            problems=list(found.passed_over),
        )
        with closing(self.venue):
            judge = Judge(self.hooks, found, result, self.venue, progress, self._setup)
            run_blocking(lambda: judge.judge_all(jobs or os.cpu_count() or 1))
        return result


def _events(hooks: HookSet, named: list[str]) -> tuple[HookEvent, ...]:
    host = HOSTS[hooks.host]
    wanted = [*map(host.event_named, named)] or [hook.event for hook in hooks.handlers]
    if not (wanted or hooks.untested):
        # With no hooks at all, the question is what the old ones did.
        wanted = [event for event, rules in host.events.items() if rules.output]
    return tuple(event for event in host.events if event in wanted)


def _files(paths: list[PathLike]) -> list[Path]:
    files: dict[str, Path] = {}
    for file, is_likely in all_files([path for name in paths for path in paths_named(name)]):
        if is_likely or starts_like_session(file):
            files.setdefault(os.path.realpath(file), file)
    if not files:
        where = ", ".join(map(str, paths)) or "no folder"
        raise InputError(f"no .jsonl file, compressed or not, and no other session file was found in {where}")
    return list(files.values())

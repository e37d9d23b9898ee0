"""Checks what a backtest is asked to do, and does it."""

import os
from collections import Counter
from collections.abc import Iterable
from contextlib import ExitStack, closing
from pathlib import Path

from turnflow.analysis.backtest.judge import Judge, Progress, Version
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
from turnflow.runtime.scratch.kinds import AGENT_FOLDERS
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
    against: PathLike | HookSet | None = None,
) -> Backtest:
    """Run `hooks`, for real, at each point of the sessions in `paths`. No tool call is executed.

    They run in a scratch copy of the project, unless `in_place`, which is the default if `cwd` is given.
    `event` names the events to judge, by default those that have hooks. `jobs` sessions are judged at a
    time, by default one per core. `progress` is told the lines done and the total. Without `host`, the
    hooks' file says whose rules apply. A hook that calls another machine runs only with `allow_network`.
    The command `setup` prepares the copy for each session. `against` names an older version of the hooks, or
    a checkout that has one. It runs too, and stands in place of what the sessions recorded.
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
        against=against,
    )
    return plan.run(jobs=jobs, progress=progress)


class BacktestPlan:
    """A backtest that has run nothing yet. `versions` are the new hooks, and the old ones if any."""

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
        against: PathLike | HookSet | None = None,
    ) -> None:
        self.cwd = Path(cwd).resolve()
        if not self.cwd.is_dir():
            raise InputError(f"{cwd}: no such folder")
        places = [(chosen_hooks(hooks, self.cwd, host=host), self.cwd)]
        self._against = (
            None if against is None else "the old hooks" if isinstance(against, HookSet) else str(against)
        )
        if against is not None:
            old, project = _old_place(against, hooks, self.cwd)
            places.append((chosen_hooks(old, project, host=places[0][0].host), project))
        named = [event] if isinstance(event, str) else list(event or ())
        split = [split_off_untested(*place, allow_network=allow_network) for place in places]
        self.untested = [hook for _, untested in split for hook in untested]
        # Where a hook is not run, nobody knows what its event comes to, and an old block may well remain.
        unknown = {
            each
            for local, untested in split
            for each in {hook.event for hook in untested} - {hook.event for hook in local.handlers}
        }
        self.events = tuple(
            each for each in _events([chosen for chosen, _ in places], named) if each not in unknown
        )
        self.files = _files([paths] if isinstance(paths, str | os.PathLike) else list(paths))
        self.versions = []
        for (local, _), (_, project) in zip(split, places, strict=True):
            tallies = {hook.id: HookTally(hook) for hook in local.handlers if hook.event in self.events}
            # With no hook to run, there is nothing to make a copy for.
            self.versions.append(
                Version(local, Venue(project, local, in_place=in_place or not tallies), tallies)
            )
        self._setup = setup

    def run(self, *, jobs: int | None = None, progress: Progress | None = None) -> Backtest:
        if jobs is not None and jobs < 1:
            raise InputError(f"jobs must be at least 1, not {jobs}")
        found = survey(self.files, lambda: progress and progress(0, 1))
        if not found.sources:
            others = len(found.passed_over) - 1
            raise InputError(found.passed_over[0] + (f" (nor can {others} more be used)" if others else ""))
        new, old = (*self.versions, None)[:2]
        assert new
        result = Backtest(
            events=self.events,
            host=new.hooks.host,
            untested=self.untested,
            hooks=new.tallies,
            against=self._against,
            old_hooks=old.tallies if old else {},
            shared_commands=_shared_commands(new, old) if old else 0,
            files=Counter(source.program for source in found.sources),
            copied_turns=sum(source.inherited_turns + len(source.copies) for source in found.sources),
            problems=list(found.passed_over),
        )
        with ExitStack() as venues:
            for version in self.versions:
                venues.enter_context(closing(version.venue))
            judge = Judge(new, old, found, result, progress, self._setup)
            run_blocking(lambda: judge.judge_all(jobs or os.cpu_count() or 1))
        return result


def _old_place(
    against: PathLike | HookSet, new: PathLike | HookSet, cwd: Path
) -> tuple[Path | HookSet, Path]:
    """The old hooks and the project that they run in. Those of another checkout run its scripts."""
    if isinstance(against, HookSet):
        return against, cwd
    old = Path(os.path.abspath(cwd / against))
    if not old.is_dir():
        is_projects = old.parent.name in AGENT_FOLDERS and old.parent.parent != Path.home()
        return old, old.parent.parent.resolve() if is_projects else cwd
    path = None if isinstance(new, HookSet) else Path(os.path.abspath(cwd / new))
    if path is None or not path.is_relative_to(cwd):
        raise InputError(
            f"{against} is a folder, and the new hooks' file is not in {cwd}. Name the old file."
        )
    return old / path.relative_to(cwd), old.resolve()


def _shared_commands(new: Version, old: Version) -> int:
    if new.venue.cwd != old.venue.cwd:
        return 0
    before = {(hook.label, hook.args, hook.plugin_root) for hook in old.handlers}
    return sum((hook.label, hook.args, hook.plugin_root) in before for hook in new.handlers)


def _events(versions: list[HookSet], named: list[str]) -> tuple[HookEvent, ...]:
    host = HOSTS[versions[0].host]
    wanted = [*map(host.event_named, named)] or [hook.event for hooks in versions for hook in hooks.handlers]
    if not (wanted or any(hooks.untested for hooks in versions)):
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

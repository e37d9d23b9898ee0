"""Property-tests a user's real hooks, by driving them through generated sessions."""

from pathlib import Path
from typing import Any, Literal

from turnflow.config.breaker import without_breaker
from turnflow.config.hookset import HookSet
from turnflow.errors import InputError
from turnflow.hosts import HOSTS
from turnflow.lifecycle.events import HostName
from turnflow.runtime.blocking import run_blocking
from turnflow.runtime.player import PathLike, chosen_hooks
from turnflow.testing.probe.both import BothSearch, hooks_for_both
from turnflow.testing.probe.gate import verdict_of
from turnflow.testing.probe.report import Note, ProbeFinding, ProbeReport
from turnflow.testing.probe.search import DEFAULT_BUDGET, DEFAULT_OUT, Search

__all__ = [
    "Note",
    "ProbeFinding",
    "ProbeReport",
    "Search",
    "hooks_to_probe",
    "probe",
    "search_for",
    "verdict_of",
]


def probe(
    hooks: PathLike | HookSet | None = None,
    *,
    host: HostName | Literal["both"] | None = None,
    cwd: PathLike | None = None,
    in_place: bool | None = None,
    allow_network: bool = False,
    setup: str | None = None,
    seed: int = 0,
    budget: float = DEFAULT_BUDGET,
    out: PathLike = DEFAULT_OUT,
) -> ProbeReport:
    """Runs the hooks without asking. Each finding's scenario is saved in `out`, under `cwd`.

    They run in a scratch copy of the project, unless `in_place`, which is the default if `cwd` is given and
    `setup` is not. That command prepares the copy for each session.
    Without `host`, the hooks' file or the project says whose rules apply. A hook that calls another machine
    runs only with `allow_network`.
    """
    in_place, cwd = cwd is not None and not setup if in_place is None else in_place, cwd or "."
    search = search_for(
        hooks,
        host,
        cwd,
        seed=seed,
        budget=budget,
        out=out,
        in_place=in_place,
        allow_network=allow_network,
        setup=setup,
    )
    return run_blocking(search.run)


def search_for(
    hooks: PathLike | HookSet | None,
    host: HostName | Literal["both"] | None,
    cwd: PathLike = ".",
    **options: Any,
) -> Search | BothSearch:
    """A probe that has run nothing yet. The options are those of `Search`."""
    if host == "both":
        return BothSearch(hooks_for_both(hooks, Path(cwd).resolve()), cwd=cwd, **options)
    chosen = hooks.for_host(host) if isinstance(hooks, HookSet) else hooks_to_probe(hooks, cwd, host)
    return Search(chosen, cwd=cwd, **options)


def hooks_to_probe(file: PathLike | None, cwd: PathLike = ".", host: HostName | None = None) -> HookSet:
    """Those of `file`, or else those that the host runs in `cwd`. Raises InputError if there are none."""
    folder = Path(cwd).resolve()
    hooks = chosen_hooks(file, folder, host=host)
    if without_breaker(hooks).handlers or any(hook.runs for hook in hooks.untested):
        return hooks
    title = HOSTS[hooks.host].title
    if file is not None:
        raise InputError(" ".join((f"{file} declares no hook that {title} would run.", *hooks.warnings)))
    raise InputError(
        f"{title} would run no hook in {folder}, so there is nothing to probe. "
        "`turnflow hooks doctor` says why, and --hooks FILE probes a file's hooks without trust."
    )

"""Property-tests a user's real hooks, by driving them through generated sessions."""

from pathlib import Path

from turnflow.config.discovery import discover, load_hooks
from turnflow.config.hookset import HookSet
from turnflow.errors import InputError
from turnflow.runtime.blocking import run_blocking
from turnflow.runtime.player import PathLike
from turnflow.testing.probe.report import Note, ProbeFinding, ProbeReport
from turnflow.testing.probe.search import DEFAULT_BUDGET, DEFAULT_OUT, Search

__all__ = ["Note", "ProbeFinding", "ProbeReport", "Search", "hooks_to_probe", "probe"]


def probe(
    hooks: PathLike | HookSet | None = None,
    *,
    cwd: PathLike | None = None,
    in_place: bool | None = None,
    seed: int = 0,
    budget: float = DEFAULT_BUDGET,
    out: PathLike = DEFAULT_OUT,
) -> ProbeReport:
    """Runs the hooks without asking. Each finding's scenario is saved in `out`, under `cwd`.

    They run in a scratch copy of the project, unless `in_place`, which is the default if `cwd` is given.
    """
    in_place, cwd = cwd is not None if in_place is None else in_place, cwd or "."
    chosen = hooks if isinstance(hooks, HookSet) else hooks_to_probe(hooks, cwd)
    search = Search(chosen, cwd=cwd, seed=seed, budget=budget, out=out, in_place=in_place)
    return run_blocking(search.run)


def hooks_to_probe(file: PathLike | None, cwd: PathLike = ".") -> HookSet:
    """Those of `file`, or else those that Codex would run in `cwd`. Raises InputError if there are none."""
    folder = Path(cwd).resolve()
    hooks = discover(folder) if file is None else load_hooks(Path(file), cwd=folder)
    if hooks.handlers:
        return hooks
    if file is not None:
        raise InputError(" ".join((f"{file} declares no hook that Codex would run.", *hooks.warnings)))
    raise InputError(
        f"Codex would run no hook in {folder}, so there is nothing to probe. "
        "`turnflow hooks doctor` says why, and --hooks FILE probes a file's hooks without trust."
    )

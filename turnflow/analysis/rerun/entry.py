"""Checks what is asked of a recorded session, prepares the hooks and their copy, and plays it."""

from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

from attrs import evolve

from turnflow.analysis.rerun.outcome import Rerun
from turnflow.analysis.rerun.recording import RecordedScenario
from turnflow.analysis.rerun.rerunner import Rerunner
from turnflow.analysis.untested import Untested, places_of, split_off_untested
from turnflow.config.hookset import HookSet
from turnflow.errors import InputError
from turnflow.hosts import HOSTS
from turnflow.lifecycle.events import HostName
from turnflow.runtime.blocking import run_blocking
from turnflow.runtime.driver import Subscriber
from turnflow.runtime.player import PathLike, chosen_hooks
from turnflow.runtime.scratch import Venue, Workspace


def rerun(
    recording: RecordedScenario,
    *,
    as_recorded: bool = False,
    hooks: PathLike | HookSet | None = None,
    host: HostName | None = None,
    cwd: PathLike = ".",
    setup: str | None = None,
    allow_network: bool = False,
    bypass_hook_trust: bool = False,
    workspace: Workspace | None = None,
    log: PathLike | None = None,
    state_folder: Path | None = None,
    on_record: Subscriber | None = None,
) -> Rerun:
    """The hooks run in `workspace`, by default a scratch copy in which the command `setup` has run.

    No call is ever executed. With `as_recorded`, no hook is run either.
    """
    if host not in (None, recording.host):
        raise InputError(
            f"the session is {HOSTS[recording.host].title}'s, and is played only by its rules. "
            f"`turnflow backtest --host {host}` judges its calls by the other host's."
        )
    if as_recorded and (hooks is not None or setup):
        raise InputError("as recorded, a session runs no hook, so it takes neither hooks nor a setup")
    if recording.recorded.is_subagent and not as_recorded:
        raise InputError(
            "this is a subagent's session, which fires other hooks than a main agent's. "
            "Play it --as-recorded, or try new hooks on it with `turnflow backtest`."
        )
    if not recording.steps:
        raise InputError("the scenario has no step")
    chosen, untested, folder = None, list[Untested](), Path(cwd).resolve()
    with ExitStack() as stack:
        if not as_recorded:
            chosen = chosen_hooks(hooks, folder, bypass_hook_trust, recording.host)
            chosen, untested = _split_off_async(
                *split_off_untested(chosen, folder, allow_network=allow_network)
            )
        if chosen and workspace is None:
            venue = stack.enter_context(closing(Venue(folder, chosen, in_place=False)))
            workspace = stack.enter_context(venue.lend())
        if workspace and setup:
            run_blocking(partial(workspace.set_up, setup))
        path = None if log is None else Path(log)
        rerunner = Rerunner(
            recording, chosen, workspace, log=path, state_folder=state_folder, on_record=on_record
        )
        rerunner.result.untested = untested
        return run_blocking(rerunner.play)


def _split_off_async(hooks: HookSet, untested: list[Untested]) -> tuple[HookSet, list[Untested]]:
    """No file says when their results would have come. One that wakes an idle model needs no timing."""
    places = places_of(hooks)
    timed = [hook for hook in hooks.handlers if hook.is_async and not hook.wakes]
    untested += (
        Untested(event=hook.event, hook=hook.label, place=places.get(hook.id, ""), cause="async", subject="")
        for hook in timed
    )
    return evolve(hooks, handlers=tuple(hook for hook in hooks.handlers if hook not in timed)), untested

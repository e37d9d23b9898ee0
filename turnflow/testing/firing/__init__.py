"""`hooks try`: plays the shortest session in which one event fires, with that event's hooks alone."""

import tempfile
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

from attrs import evolve

from turnflow.analysis.untested import places_of, split_off_untested
from turnflow.config.discovery import choose_host, load_files
from turnflow.config.hookset import HookSet, Setup
from turnflow.config.targets import Paths, find_targets
from turnflow.errors import InputError
from turnflow.hooks.handler import Handler, hook_id
from turnflow.hooks.moments import Moment
from turnflow.hosts import HOSTS, host_named
from turnflow.lifecycle.events import HostName
from turnflow.lifecycle.host import Host
from turnflow.render.listing import skipped_lines
from turnflow.runtime.blocking import run_blocking
from turnflow.runtime.player import PathLike, Player
from turnflow.runtime.scratch import Venue, Workspace
from turnflow.testing.firing.occasion import Occasion
from turnflow.testing.firing.reading import FiredRun, Firing, read_firing
from turnflow.testing.spills import remove_spills

__all__ = ["FiredRun", "Firing", "try_hooks"]


def try_hooks(
    event: str,
    hooks: Paths | HookSet | None = None,
    *,
    command: str | None = None,
    host: HostName | None = None,
    cwd: PathLike = ".",
    in_place: bool = False,
    setup: str | None = None,
    allow_network: bool = False,
    **inputs: Any,
) -> Firing:
    """Fires `event` at the hooks that the host would run in `cwd`, at those of `hooks`, or at `command`.

    They run in a scratch copy that the command `setup` has prepared, unless `in_place`. No tool call is
    executed. `inputs` are the fields of `Occasion`, such as `bash="git reset --hard"`.
    """
    if command is not None and hooks:
        raise InputError("give either hooks or a command, not both")
    if setup and in_place:
        raise InputError("a setup command prepares the scratch copy, so it cannot run in place")
    folder = Path(cwd).resolve()
    if command is not None:
        chosen = _of_command(event, command, choose_host(host, folder))
    elif isinstance(hooks, HookSet):
        chosen = hooks.for_host(host)
    else:
        chosen, folder = _found(hooks, host, folder)
    rules = HOSTS[chosen.host]
    moment, occasion = _moment_of(event, rules), Occasion(**inputs)
    scenario = occasion.scenario(rules, moment, folder)
    runnable, untested = split_off_untested(_only(event, chosen), folder, allow_network=allow_network)
    with closing(Venue(folder, runnable, in_place=in_place)) as venue, venue.lend() as workspace:
        firing = run_blocking(lambda: _fire(scenario, occasion, moment, runnable, folder, workspace, setup))
    return evolve(
        firing,
        places=places_of(chosen),
        untested=tuple(untested),
        warnings=(*chosen.warnings, *skipped_lines(chosen)),
        left_out=tuple(venue.layout.left_out) if venue.layout else (),
    )


async def _fire(
    scenario: Mapping[str, Any],
    occasion: Occasion,
    moment: Moment,
    hooks: HookSet,
    cwd: Path,
    workspace: Workspace,
    setup: str | None,
) -> Firing:
    if setup:
        await workspace.set_up(setup)
    occasion.leave_its_file(moment, cwd, workspace)
    with tempfile.TemporaryDirectory(prefix="turnflow-try-") as folder:
        played = await Player(
            scenario,
            # Without `listed`, opening a session records no plugin's baseline in the user's home.
            hooks=evolve(hooks, listed=()),
            cwd=cwd,
            workspace=workspace,
            state_folder=folder,
            durable=False,
            name="the session",
            # Only a guard's answer is weighed against the user's own rules. Other events must get to fire.
            only_hooks_refuse=moment is not Moment.BEFORE_TOOL,
            await_async=max((hook.timeout for hook in hooks.handlers), default=0),
        ).play()
    remove_spills(played.records)
    return read_firing(played.records, hooks, moment, occasion.is_meant, workspace)


def _found(paths: Paths | None, host: HostName | None, cwd: Path) -> tuple[HookSet, Path]:
    """Several projects, plugins and files of one host take part together, as if all were installed."""
    first, *others = targets = find_targets(paths, host, cwd)
    if not others:
        return first.load(), first.cwd
    own = [target for target in targets if target.host == first.host]
    hooks = load_files([file for target in own for file in target.files], first.host, first.cwd)
    left = {target.host for target in others} - {first.host}
    warnings = (
        f"There are hooks for {HOSTS[name].title} too. To try those, add --host {name}." for name in left
    )
    return evolve(hooks, warnings=(*hooks.warnings, *warnings)), first.cwd


def _of_command(event: str, command: str, name: HostName) -> HookSet:
    if not command.strip() or "\0" in command:
        raise InputError("the command is blank, or holds a NUL")
    host = host_named(name)
    _moment_of(event, host)
    timeout = host.events[event].default_timeout
    handler = Handler(id=hook_id(event, 0, "--command"), event=event, command=command, timeout=timeout)
    return HookSet(host=name, handlers=(handler,), setup=Setup.ordinary(name))


def _moment_of(event: str, host: Host) -> Moment:
    if event in host.events:
        return host.events[event].moment
    others = "".join(f" Or add --host {name}." for name, other in HOSTS.items() if event in other.events)
    raise InputError(
        f"turnflow cannot fire {event!r} on {host.title}. Choose from {', '.join(host.events)}.{others}"
    )


def _only(event: str, hooks: HookSet) -> HookSet:
    return evolve(
        hooks,
        handlers=tuple(hook for hook in hooks.handlers if hook.event == event),
        withheld=tuple(hook for hook in hooks.withheld if hook.event == event),
        untested=tuple(hook for hook in hooks.untested if hook.definition.event == event),
    )

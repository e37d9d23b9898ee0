"""Finds each hook's counterpart on the other host, or reads its declaration as that host would."""

import json
import tempfile
from collections.abc import Mapping
from pathlib import Path

from attrs import Factory, evolve, frozen

from turnflow.config.breaker import without_breaker
from turnflow.config.discovery import choose_host, discover, load_hooks
from turnflow.config.documents import ConfigError
from turnflow.config.hookset import HookSet, ListedHook, Setup
from turnflow.errors import InputError
from turnflow.hooks.handler import Handler
from turnflow.hosts import HOSTS
from turnflow.lifecycle.events import HostName
from turnflow.runtime.player import PathLike

HookPair = Mapping[HostName, Handler]
"""One hook as each host runs it. A host that does not is missing."""


@frozen
class SharedHooks:
    sets: Mapping[HostName, HookSet]
    pairs: list[HookPair]
    refusals: Mapping[str, str] = Factory(dict)
    """By a hook's id, what the other host does in place of loading it."""


def other_than(host: HostName) -> HostName:
    return next(name for name in HOSTS if name != host)


def hooks_for_both(hooks: PathLike | HookSet | None, cwd: Path) -> SharedHooks:
    """Where a project has hooks for each host, each keeps its own. Otherwise both get the same."""
    if hooks is not None:
        return _shared(hooks if isinstance(hooks, HookSet) else _load(Path(hooks), cwd), cwd)
    found = {name: discover(cwd, host=name) for name in HOSTS}
    having = [each for each in found.values() if without_breaker(each).handlers]
    if not having:
        raise InputError(
            f"neither host would run a hook in {cwd}, so there is nothing to probe. "
            "`turnflow hooks doctor --host both` says why, and --hooks FILE needs no trust."
        )
    return _shared(having[0], cwd) if len(having) == 1 else SharedHooks(found, _twins(found))


def _load(file: Path, cwd: Path) -> HookSet:
    """A plugin's file may suit either host, and is read by the one that makes more of it."""
    likely, loaded, errors = choose_host(None, cwd, file), [], []
    for name in (likely, other_than(likely)):
        try:
            loaded.append(load_hooks(file, host=name, cwd=cwd))
        except InputError as error:
            errors.append(error)
    if not loaded:
        raise errors[0]
    fullest = max(loaded, key=lambda hooks: len(hooks.listed))
    if not (fullest.handlers or fullest.untested):
        raise InputError(
            " ".join((f"{file} declares no hook that either host would run.", *fullest.warnings))
        )
    return fullest


def _twins(found: Mapping[HostName, HookSet]) -> list[HookPair]:
    """Two hooks are one if they have the same event and the same command."""
    pairs: list[dict[HostName, Handler]] = []
    for name, hooks in found.items():
        for hook in hooks.handlers:
            alone = (pair for pair in pairs if name not in pair)
            alike = [
                pair
                for pair in alone
                if any((one.event, one.label) == (hook.event, hook.label) for one in pair.values())
            ]
            if not alike:
                pairs.append({})
            closest = (pair for pair in alike if any(one.matcher == hook.matcher for one in pair.values()))
            next(closest, alike[0] if alike else pairs[-1])[name] = hook
    return list(pairs)


def _shared(hooks: HookSet, cwd: Path) -> SharedHooks:
    """Each hook is read alone, so that one which costs the whole file does not hide the others."""
    host, listed = other_than(hooks.host), {hook.definition.id: hook for hook in hooks.listed}
    pairs: list[HookPair] = []
    carried, refusals = [], {}
    with tempfile.TemporaryDirectory(prefix="turnflow-both-") as folder:
        for handler in hooks.handlers:
            if handler.id not in listed:
                raise InputError("these hooks come from no file, so the other host cannot read them")
            read = _read_by(host, listed[handler.id], cwd, Path(folder))
            if isinstance(read, str):
                refusals[handler.id] = read
                pairs.append({hooks.host: handler})
            else:
                carried.append(evolve(listed[handler.id], definition=read))
                pairs.append({hooks.host: handler, host: read})
    theirs = HookSet(
        host=host,
        listed=tuple(carried),
        handlers=tuple(hook.definition for hook in carried),
        mcp_servers=hooks.mcp_servers,
        setup=Setup.ordinary(host),
    )
    both = {hooks.host: hooks, host: theirs}
    return SharedHooks({name: both[name] for name in HOSTS}, pairs, refusals)


def _read_by(host: HostName, hook: ListedHook, cwd: Path, folder: Path) -> Handler | str:
    """The handler, or a phrase on why there is none."""
    own = hook.definition
    if own.event not in HOSTS[host].events:
        return f"has no {own.event} event, so it never runs the hook"
    if own.agent_type:
        return "reads no hooks from an agent's definition"
    group = {"hooks": [dict(hook.declaration.written)]} | ({"matcher": own.matcher} if own.matcher else {})
    path = folder / "hooks.json"
    path.write_text(json.dumps({"hooks": {own.event: [group]}}, default=str), encoding="ascii")
    try:
        loaded = load_hooks(path, host=host, cwd=cwd, home=folder, with_config=False)
    except ConfigError as error:
        cause = error.cause.replace(f"hooks.{own.event}[0].hooks[0].", "this hook's ")
        return f"drops the whole file, with all its hooks: {cause}"
    if not loaded.handlers:
        notices = (notice.message for file in loaded.files for notice in file.notices)
        return ": ".join(("skips the hook", *notices))
    if own.args and loaded.handlers[0].args is None:
        # It is not run, as a bare interpreter would take its stdin for a program.
        return f"ignores args, and runs only `{own.command}`"
    kept = ("id", "source", "plugin_root", "plugin_data", "pins", "modified")
    return evolve(loaded.handlers[0], **{name: getattr(own, name) for name in kept})

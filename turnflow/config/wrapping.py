"""Puts the recorder around Codex's hooks and takes it away, so that each hook keeps its standing."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Literal

from attrs import evolve, frozen

from turnflow.config.choice import is_named_as_settings
from turnflow.config.codex.discovery import named_files
from turnflow.config.declarations import Declaration
from turnflow.config.editing import ConfigChange, Draft, is_writable, real_path, require_utf8
from turnflow.config.files import HookFile, declared_in, hook_files, read_hook_file
from turnflow.config.hashes import declaration_hash
from turnflow.config.layers import Config, load_config
from turnflow.config.projects import is_tracked
from turnflow.config.undoing import Reversible
from turnflow.config.wrapper import install_recorder, wrap_command
from turnflow.errors import InputError
from turnflow.places import recorder_folder

Obstacle = Literal["managed", "plugin", "mcp_tool", "not-loaded", "read-only", "tracked", "trust-tracked"]


@frozen
class FiledHook:
    file: HookFile
    declaration: Declaration
    obstacle: Obstacle | None = None


@frozen(kw_only=True)
class Wrapping:
    changes: Sequence[ConfigChange]
    changed: Sequence[FiledHook]
    left: Sequence[FiledHook]
    """Those that would have been changed but for their `obstacle`."""
    already: int
    """How many command hooks needed no change."""
    config: Path
    """The file that holds their trust."""
    warnings: Sequence[str]
    elsewhere: Sequence[Path] = ()
    """After unwrapping: other files that still have wrapped hooks, such as another project's."""
    wrote_recorder: bool = False
    """Its files were missing or out of date."""


def wrap_hooks(
    files: Sequence[str | Path] = (),
    *,
    cwd: str | Path = ".",
    home: Path | None = None,
    system: Path | None = None,
    review: Callable[[Wrapping], object] = lambda _: None,
) -> Wrapping:
    """Wrap the command hooks of `files`, or else those that Codex loads in `cwd` and git does not track.

    It asks nothing. `review` sees the changes, if there are any, before one is written, and may raise.
    """
    if os.name == "nt":
        raise InputError("the recorder needs sh, bash or zsh, so hooks cannot be wrapped on Windows")
    require_utf8(recorder_folder())
    config = load_config(cwd, home, system)
    plan = _plan(config, files, _wrapped)
    draft = Draft()
    _rewrite(draft, config, plan.changed, _wrapped)
    plan = evolve(plan, changes=draft.changes())
    if plan.changes:
        review(plan)
    if plan.changes or plan.already:
        plan = evolve(plan, wrote_recorder=install_recorder())
    if plan.changes:
        _reversible(config, plan).write(draft)
    return plan


def unwrap_hooks(
    files: Sequence[str | Path] = (),
    *,
    cwd: str | Path = ".",
    home: Path | None = None,
    system: Path | None = None,
    review: Callable[[Wrapping], object] = lambda _: None,
) -> Wrapping:
    """Undo `wrap_hooks`. The records stay."""
    config = load_config(cwd, home, system)
    plan = _plan(config, files, _unwrapped)
    reversible = _reversible(config, plan)
    seen = {real_path(hook.file.document.path) for hook in (*plan.changed, *plan.left)}
    others = (read_hook_file(path, "file") for path in reversible.changed_files() if path not in seen)
    plan = evolve(
        plan,
        changes=reversible.undone(Draft()).changes(),
        elsewhere=[file.path for file in others if any(hook.is_wrapped for hook in file.declarations)],
    )
    if plan.changes:
        review(plan)
        reversible.write_undone(plan.changes)
    return plan


def _wrapped(hook: Declaration) -> str:
    return wrap_command(_unwrapped(hook))


def _unwrapped(hook: Declaration) -> str:
    return str(hook.written["command"])


def _reversible(config: Config, plan: Wrapping) -> Reversible:
    return Reversible(
        "wrap", config.home, partial(_rewrite, config=config, hooks=plan.changed, to=_unwrapped)
    )


def _plan(config: Config, names: Sequence[str | Path], to: Callable[[Declaration], str]) -> Wrapping:
    found = hook_files(config)
    named = {real_path(config.cwd / name): config.cwd / name for name in names}
    files = [file for path in named.values() for file in _named(path, found, config)] if named else found
    foreign = {real_path(file.document.path): file for file in found if file.is_managed or file.plugin}
    is_trust_tracked = real_path(config.user.path) not in named and is_tracked(config.user.path)
    hooks, already = [], 0
    for file in files:
        real = real_path(file.document.path)
        obstacle = _obstacle(foreign.get(real, file), is_named=real in named, must_load=to is _wrapped)
        for hook in file.declarations:
            if hook.command is None:
                hooks += [FiledHook(file, hook, "mcp_tool")] * (to is _wrapped)
            elif to(hook) == hook.stored["command"]:
                already += 1
            elif (
                not obstacle and is_trust_tracked and dict(_trust_moves(config.states, file, hook, to(hook)))
            ):
                hooks.append(FiledHook(file, hook, "trust-tracked"))
            else:
                hooks.append(FiledHook(file, hook, obstacle))
    return Wrapping(
        changes=(),
        changed=[hook for hook in hooks if not hook.obstacle],
        left=[hook for hook in hooks if hook.obstacle],
        already=already,
        config=config.user.path,
        warnings=[warning for file in files if not file.skipped for warning in file.warnings],
    )


def _named(path: Path, found: Sequence[HookFile], config: Config) -> list[HookFile]:
    if is_named_as_settings(path):
        raise InputError(f"{path} is Claude Code's. Only Codex's hooks can be wrapped.")
    files = [file for file in found if real_path(file.document.path) == real_path(path)]
    files = files or named_files(path, config.home)
    for file in files:
        if file.error:
            raise file.error
    return files


def _obstacle(file: HookFile, *, is_named: bool, must_load: bool) -> Obstacle | None:
    if file.is_managed or file.plugin:
        return "plugin" if file.plugin else "managed"
    if file.skipped and must_load and not is_named:
        return "not-loaded"
    if not is_writable(file.document.path):
        return "read-only"
    return "tracked" if not is_named and is_tracked(file.document.path) else None


def _rewrite(
    draft: Draft, config: Config, hooks: Sequence[FiledHook], to: Callable[[Declaration], str]
) -> None:
    """Give each of `hooks` its new form, and move its trust along."""
    chosen = {(hook.file, hook.declaration.place) for hook in hooks}
    for listed in dict.fromkeys(hook.file for hook in hooks):
        path = listed.document.path
        file = declared_in(evolve(listed, document=draft.read(path)))
        if file.error:
            raise file.error
        commands = [(hook, to(hook)) for hook in file.declarations if (listed, hook.place) in chosen]
        states = draft.states(config.user.path)
        moves = {key: new for hook, text in commands for key, new in _trust_moves(states, file, hook, text)}
        draft.set(path, {(*hook.place, "command"): text for hook, text in commands})
        draft.set_states(config.user.path, {key: {"trusted_hash": new} for key, new in moves.items()})


def _trust_moves(
    states: Mapping[str, Mapping[str, Any]], file: HookFile, hook: Declaration, command: str
) -> Iterator[tuple[str, str]]:
    """The two hashes change places, so a stale approval of the new form cannot come to life either.

    A file that is linked into several projects has a key in each.
    """
    old, new = declaration_hash(hook), declaration_hash(hook.with_command(command))
    position, real = file.key_of(hook).removeprefix(file.key), real_path(file.document.path)
    for key, state in states.items():
        fits = old != new and state.get("trusted_hash") in (old, new) and key.endswith(position)
        if fits and os.path.isabs(key) and real_path(key.removesuffix(position)) == real:
            yield key, new if state["trusted_hash"] == old else old

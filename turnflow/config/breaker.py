"""Installs and removes the breaker: a hook in the user's own config that ends a runaway turn."""

import os
import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import pairwise, zip_longest
from pathlib import Path

from attrs import evolve, frozen

from turnflow.config import files as codex_files
from turnflow.config.choice import choose_host
from turnflow.config.claude import files as claude_files
from turnflow.config.claude import layers as claude_layers
from turnflow.config.claude.discovery import switch_against
from turnflow.config.declarations import Declaration
from turnflow.config.documents import Document, is_file, read_text
from turnflow.config.editing import ConfigChange, Draft, require_utf8
from turnflow.config.files import HookFile
from turnflow.config.hashes import declaration_hash, script_hash
from turnflow.config.hookset import HookSet
from turnflow.config.layers import load_config
from turnflow.config.pins import PinRecord
from turnflow.config.undoing import Reversible
from turnflow.config.wrapper import lasting_python, wrap_command
from turnflow.errors import InputError
from turnflow.hooks.moments import Moment
from turnflow.hosts import HOSTS
from turnflow.lifecycle.events import HostName
from turnflow.places import claude_home, codex_home

DEFAULT_MAX_BLOCKS = 25
_PROGRAM = "turnflow-breaker.py"
_NAMEPLATE = ": turnflow breaker; "
"""It does nothing. Wherever a hook is shown by the start of its command, this says what it is."""
_TIMEOUT = 30


@frozen(kw_only=True)
class BreakerChange:
    host: HostName
    changes: Sequence[ConfigChange]
    """The program's own file among them."""
    program: Path
    max_blocks: int | None = None
    """None after a removal."""
    max_tokens: int | None = None
    switched_off: str | None = None
    """The setting that keeps the host from running the user's hooks here, the breaker among them."""


def is_breaker(command: str | None) -> bool:
    return bool(command and command.startswith(_NAMEPLATE) and _PROGRAM in command)


def without_breaker(hooks: HookSet) -> HookSet:
    return evolve(hooks, handlers=tuple(hook for hook in hooks.handlers if not is_breaker(hook.command)))


def install_breaker(
    max_blocks: int = DEFAULT_MAX_BLOCKS,
    max_tokens: int | None = None,
    *,
    host: HostName | None = None,
    cwd: str | Path = ".",
    home: Path | None = None,
    system: Path | None = None,
    review: Callable[[BreakerChange], object] = lambda _: None,
) -> BreakerChange:
    """Install and trust the breaker, or give the one that is there these limits.

    It asks nothing. `review` sees the changes, if there are any, before one is written, and may raise.
    """
    limits = {"--max-blocks": max_blocks} | ({} if max_tokens is None else {"--max-tokens": max_tokens})
    for name, limit in limits.items():
        if type(limit) is not int or limit < 1:
            raise InputError(f"{name} takes a whole number above 0, not {limit!r}")
    if os.name == "nt":
        raise InputError("the breaker's command needs a POSIX shell, so it cannot be installed on Windows")
    user, draft = _user_config(host, cwd, home, system), Draft()
    require_utf8(user.program)
    words = (lasting_python(), "-IS", user.program, *(word for limit in limits.items() for word in limit))
    # Python exits 2 if the program is gone, and that would send every turn back.
    user.add(draft, f"{_NAMEPLATE}{shlex.join(map(str, words))} || exit 1")
    program = user.program_change(Path(__file__).with_name("breaker_program.py").read_text("utf-8"))
    plan = BreakerChange(
        host=user.host,
        changes=[*program, *draft.changes()],
        program=user.program,
        max_blocks=max_blocks,
        max_tokens=max_tokens,
        switched_off=user.switched_off,
    )
    if plan.changes:
        review(plan)
        user.reversible.write(draft, first=program)
        user.pin(draft)
    return plan


def remove_breaker(
    *,
    host: HostName | None = None,
    cwd: str | Path = ".",
    home: Path | None = None,
    system: Path | None = None,
    review: Callable[[BreakerChange], object] = lambda _: None,
) -> BreakerChange:
    """Undo `install_breaker`."""
    user, draft = _user_config(host, cwd, home, system), Draft()
    changes = [*user.reversible.undone(draft).changes(), *user.program_change(None)]
    plan = BreakerChange(host=user.host, changes=changes, program=user.program)
    if changes:
        review(plan)
        user.reversible.write_undone(changes)
        user.unpin(draft.afresh())
    return plan


@frozen(kw_only=True)
class _UserConfig:
    """The user's own files of hooks on one host."""

    host: HostName
    paths: Sequence[Path]
    """The first is where hooks go, unless another has them all."""
    declared_in: Callable[[HookFile], HookFile]
    faults: Sequence[HookFile]
    """The files that the host drops."""
    trust: Path | None
    """Where trust is kept, on a host that trusts each hook by its position."""
    switched_off: str | None

    @property
    def program(self) -> Path:
        return self.paths[0].with_name(_PROGRAM)

    @property
    def reversible(self) -> Reversible:
        return Reversible("breaker", self.program.parent, self.remove)

    def program_change(self, wanted: str | None) -> list[ConfigChange]:
        found = read_text(self.program) if is_file(self.program) else None
        return [ConfigChange(self.program, found, wanted)] * (found != wanted)

    def add(self, draft: Draft, command: str) -> None:
        for moment in (Moment.BEFORE_STOP, Moment.BEFORE_SUBAGENT_STOP):
            event = HOSTS[self.host].event_at[moment]
            while len(found := [each for each in self._breakers(draft) if each[1].event == event]) > 1:
                self._remove(draft, *found[-1])
            if found:
                file, hook = found[0]
                # With either option it could not end a turn, or its failure would send one back.
                fields: dict[str, str | None] = dict.fromkeys(hook.written.keys() & {"async", "onFailure"})
                fields["command"] = wrap_command(command) if hook.is_wrapped else command
                draft.set(file.path, {(*hook.place, name): value for name, value in fields.items()})
            else:
                self._append(draft, event, command)
        if self.trust:
            trusted = {
                file.key_of(hook): {"trusted_hash": declaration_hash(hook), "enabled": None}
                for file, hook in self._breakers(draft)
            }
            draft.set_states(self.trust, trusted)

    def _append(self, draft: Draft, event: str, command: str) -> None:
        """In a group of its own after all others, so that none of them moves."""
        files = self._files(draft)
        file = next((file for file in files if file.has_groups), files[0])
        # A recorded session replays only if the answers of all its hooks are on record.
        is_recorded = any(hook.is_wrapped for each in files for hook in each.declarations)
        handler = {"type": "command", "command": wrap_command(command) if is_recorded else command}
        if not isinstance(groups := file.events.get(event, []), list):
            raise _misshapen(file, ("hooks", event), "a list")
        place = ("hooks", event, len(groups))
        draft.set(file.path, {place: {"hooks": [{**handler, "timeout": _TIMEOUT}]}})

    def remove(self, draft: Draft) -> None:
        while found := list(self._breakers(draft)):
            self._remove(draft, *found[-1])

    def _remove(self, draft: Draft, file: HookFile, hook: Declaration) -> None:
        _, event, index, _, _ = place = hook.place
        groups = file.events[event]
        # Where later groups would move up and lose their trust, an empty group stays.
        if len(groups[index]["hooks"]) == 1 and not (self.trust and index != len(groups) - 1):
            place = place[:3] if len(groups) > 1 else place[:2] if len(file.events) > 1 else place[:1]
        draft.set(file.path, {place: None})
        if self.trust:
            states, keys = draft.states(self.trust), _keys_from(file, hook)
            for key, following in zip_longest(keys, keys[1:]):
                draft.set_states(
                    self.trust,
                    {key: {**dict.fromkeys(states.get(key, ())), **states.get(following or "", {})}},
                )

    def pin(self, draft: Draft) -> None:
        if self.trust:
            scripts = {str(self.program): script_hash(str(self.program))}
            for file, hook in self._breakers(draft):
                PinRecord(self.trust, file.key_of(hook)).write(declaration_hash(hook.unwrapped), scripts)

    def unpin(self, before: Draft) -> None:
        if self.trust:
            for file, hook in reversed(list(self._breakers(before))):
                keys = _keys_from(file, hook)
                PinRecord(self.trust, keys[0]).remove()
                for key, following in pairwise(keys):
                    PinRecord(self.trust, following).move_to(key)

    def _files(self, draft: Draft) -> list[HookFile]:
        for error in filter(None, (file.error for file in self.faults)):
            raise error
        files = [
            self.declared_in(HookFile(document=draft.read(path), source="user", key=str(path)))
            for path in self.paths
        ]
        for file in files:
            if file.error:
                raise file.error
            for place, value in (((), file.document.data), (("hooks",), file.events)):
                if not isinstance(value, dict):
                    raise _misshapen(file, place, "an object")
        return files

    def _breakers(self, draft: Draft) -> Iterator[tuple[HookFile, Declaration]]:
        return (
            (file, hook)
            for file in self._files(draft)
            for hook in file.declarations
            if is_breaker(hook.command)
        )


def _misshapen(file: HookFile, place: tuple[str, ...], wanted: str) -> InputError:
    where = f"{file.path}:{file.document.line(place)}"
    return InputError(f"{where}: {'.'.join(place) or 'the whole'} must be {wanted}, so nothing was changed")


def _keys_from(file: HookFile, hook: Declaration) -> list[str]:
    """Its key, and those of the hooks after it in its group. They move up, with their trust."""
    _, event, group, _, first = hook.place
    indexes = range(int(first), len(file.events[event][group]["hooks"]))
    return [file.key_of(evolve(hook, place=(*hook.place[:-1], index))) for index in indexes]


def _of_codex(cwd: str | Path, home: Path | None, system: Path | None) -> _UserConfig:
    config = load_config(cwd, home, system)
    off = config.switched_off("hooks")
    if not off and config.managed_only:
        off = config.requirements, ("allow_managed_hooks_only",)
    return _UserConfig(
        host="codex",
        paths=(config.home / "hooks.json", config.user.path),
        declared_in=codex_files.declared_in,
        faults=[
            codex_files.read_hook_file(path, "user") for path in filter(is_file, [config.home / "hooks.json"])
        ],
        trust=config.user.path,
        switched_off=f"{'.'.join(map(str, off[1]))} in {off[0].path}" if off else None,
    )


def _of_claude(cwd: str | Path, home: Path | None, system: Path | None) -> _UserConfig:
    config = claude_layers.load_config(cwd, home, system)
    path = config.home / "settings.json"
    off = switch_against(HookFile(document=Document(path), source="user", key=str(path)), config)
    return _UserConfig(
        host="claude",
        paths=(path,),
        declared_in=claude_files.declared_in,
        faults=[file for file in config.layers if file.source == "user"],
        trust=None,
        switched_off=f"{off[1]} in {off[0].path}" if off else None,
    )


_BY_HOST: Mapping[HostName, Callable[[str | Path, Path | None, Path | None], _UserConfig]] = {
    "codex": _of_codex,
    "claude": _of_claude,
}


def _user_config(
    host: HostName | None, cwd: str | Path, home: Path | None, system: Path | None
) -> _UserConfig:
    """Someone who has only Claude Code means Claude Code, in whatever folder."""
    if not (host or home or codex_home().exists()) and claude_home().exists():
        host = "claude"
    return _BY_HOST[choose_host(host, cwd)](cwd, home, system)

"""Grants and revokes trust, and switches hooks off and on, in Codex's own `hooks.state`."""

from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path

from attrs import evolve, frozen

from turnflow.config.codex.discovery import survey
from turnflow.config.editing import edit_states
from turnflow.config.hashes import ABSENT
from turnflow.config.hookset import ListedHook
from turnflow.config.layers import SYSTEM, Config, load_config
from turnflow.config.pins import DamagedPinsError, PinRecord, current_scripts
from turnflow.errors import InputError


@frozen
class Approval:
    hook: ListedHook
    """The hook as it stood before its approval."""
    scripts: Mapping[str, str]
    """The digest of each script that is pinned."""


def trust_hooks(
    keys: Sequence[str] | None,
    *,
    cwd: str | Path = ".",
    home: Path | None = None,
    system: Path = SYSTEM,
    review: Callable[[Sequence[Approval]], None] = lambda _: None,
) -> list[Approval]:
    """Trust the hooks that `keys` name, and pin their scripts. None is every hook that lacks either.

    `review` sees the very hashes that will be stored, before anything is written, and may raise.
    """
    config = load_config(cwd, home, system)
    listed = _by_key(config)
    approvals = []
    for key in _chosen(keys, listed):
        hook = listed[key]
        scripts = current_scripts(hook.definition, config.cwd)
        approval = Approval(hook, {path: digest for path, digest in scripts.items() if digest != ABSENT})
        pinned = {pin.path for pin in hook.definition.pins}
        if keys is not None or hook.trust != "trusted" or approval.scripts.keys() - pinned:
            approvals.append(approval)
    if approvals:
        review(approvals)
        # Pins first: a crash between the two must not leave a hook trusted and its scripts free.
        for approval in approvals:
            _pin(approval, config)
        edit_states(config.user.path, {approval.hook.key: _hashes(approval.hook) for approval in approvals})
    return approvals


def revoke_hooks(
    keys: Sequence[str] | None, *, cwd: str | Path = ".", home: Path | None = None, system: Path = SYSTEM
) -> list[str]:
    """Take back trust and pins, of every listed hook if `keys` is None. Returns the keys that had trust.

    A key may also be one that is stored for a hook that is no longer listed.
    """
    config = load_config(cwd, home, system)
    states = config.states
    chosen = _chosen(keys, _by_key(config), also=states)
    edit_states(
        config.user.path, {key: {"trusted_hash": None, "trusted_content_hash": None} for key in chosen}
    )
    for key in chosen:
        PinRecord(config.user.path, key).remove()
    return [key for key in chosen if "trusted_hash" in states.get(key, {})]


def disable_hooks(
    keys: Sequence[str] | None, *, cwd: str | Path = ".", home: Path | None = None, system: Path = SYSTEM
) -> list[ListedHook]:
    """Switch hooks off, all if `keys` is None; their trust stays. Returns them as they now stand."""
    return _switch(keys, False, cwd, home, system)


def enable_hooks(
    keys: Sequence[str] | None, *, cwd: str | Path = ".", home: Path | None = None, system: Path = SYSTEM
) -> list[ListedHook]:
    """Undo `disable_hooks`. It grants no trust."""
    return _switch(keys, True, cwd, home, system)


def _switch(
    keys: Sequence[str] | None, enabled: bool, cwd: str | Path, home: Path | None, system: Path
) -> list[ListedHook]:
    config = load_config(cwd, home, system)
    listed = _by_key(config)
    chosen = _chosen(keys, listed)
    changes = {key: {"enabled": enabled} for key in chosen if listed[key].enabled != enabled}
    edit_states(config.user.path, changes)
    return [evolve(listed[key], enabled=enabled) for key in chosen]


def _by_key(config: Config) -> dict[str, ListedHook]:
    return {hook.key: hook for hook in survey(config).listed}


def _chosen(
    keys: Sequence[str] | None, listed: Mapping[str, ListedHook], also: Collection[str] = ()
) -> list[str]:
    managed = {key for key, hook in listed.items() if hook.file.is_managed}
    if keys is None:
        return [key for key in listed if key not in managed]
    chosen = list(dict.fromkeys(_whole_key(key, {*listed, *also}) for key in keys))
    if key := next((key for key in chosen if key in managed), None):
        raise InputError(f"{key} is managed: it always runs, and only its administrator can change that")
    return chosen


def _whole_key(given: str, known: Collection[str]) -> str:
    """A key may be shortened to any ending that only it has, such as `stop:0:0`."""
    if given in known:
        return given
    fitting = sorted(key for key in known if key.endswith((f":{given}", f"/{given}")))
    if not fitting:
        raise InputError(f"no hook here has the key {given}. `turnflow hooks list` shows the keys.")
    if len(fitting) > 1:
        raise InputError(f"{given} fits several hooks: {', '.join(fitting)}")
    return fitting[0]


def _hashes(hook: ListedHook) -> dict[str, str | None]:
    declaration, _, bundle = hook.hash.partition("/")
    return {"trusted_hash": declaration, "trusted_content_hash": bundle or None}


def _pin(approval: Approval, config: Config) -> None:
    hook = approval.hook
    record = PinRecord(config.user.path, hook.key)
    try:
        earlier = record.read(hook.pin_hash)
    except DamagedPinsError:
        earlier = {}
    # A user's hook may name another script in each project. Those approved elsewhere stay.
    here = {pin.path for pin in hook.definition.pins}
    record.write(
        hook.pin_hash, {path: earlier[path] for path in earlier if path not in here} | {**approval.scripts}
    )

"""A hook's standing: managed, trusted, modified or untrusted."""

from collections.abc import Mapping
from typing import Any

from attrs import evolve

from turnflow.config.hookset import ListedHook
from turnflow.config.layers import Config
from turnflow.config.pins import DamagedPinsError, PinRecord, current_scripts, pins_for
from turnflow.config.plugins import Plugin
from turnflow.hooks.handler import Pin


def with_standing(hook: ListedHook, state: Mapping[str, Any], config: Config) -> ListedHook:
    """`hook` as its entry of `hooks.state` and its pins leave it."""
    if hook.file.is_managed:
        return evolve(hook, host_trust="managed")
    hook = evolve(hook, enabled=state.get("enabled", True))
    if "trusted_hash" not in state:
        return hook
    fits = state["trusted_hash"] == hook.hash.partition("/")[0]
    hook = evolve(hook, host_trust="trusted" if fits else "modified")
    if hook.file.plugin:
        hook = _held_to_bundle(hook, hook.file.plugin, state.get("trusted_content_hash"))
    return _held_to_scripts(hook, config) if hook.host_trust == "trusted" else hook


def _held_to_scripts(hook: ListedHook, config: Config) -> ListedHook:
    record = PinRecord(config.user.path, hook.key)
    try:
        approved = record.read(hook.pin_hash)
    except DamagedPinsError:
        return evolve(hook, damaged_pins=record.path, definition=evolve(hook.definition, modified=True))
    if not approved:
        return hook
    current = current_scripts(hook.definition, config.cwd)
    pins = pins_for(current, approved)
    changed = tuple(pin.path for pin in pins if pin.digest != current[pin.path])
    definition = evolve(hook.definition, pins=hook.definition.pins + pins, modified=bool(changed))
    return evolve(hook, changed=changed, definition=definition)


def _held_to_bundle(hook: ListedHook, plugin: Plugin, approved: str | None) -> ListedHook:
    current = str(plugin.bundle)
    if approved is None and hook.host_trust == "trusted":
        try:
            approved = plugin.baseline.read_text("utf-8", "replace")
        except FileNotFoundError:
            approved, hook = current, evolve(hook, baseline=(plugin.baseline, current))
        except OSError:
            approved = ""
    # Unlike other modified hooks, a plugin's stays among the handlers, and fails each time.
    modified = hook.host_trust == "modified" or approved != current
    pin = Pin(path=str(plugin.root), digest=approved or current, kind="bundle")
    definition = evolve(hook.definition, pins=(pin,), modified=modified)
    return evolve(hook, host_trust="modified" if modified else "trusted", definition=definition)

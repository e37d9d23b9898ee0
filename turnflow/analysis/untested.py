"""The hooks that a verdict says nothing about."""

from pathlib import Path
from typing import Any, Literal

from attrs import evolve, frozen

from turnflow.analysis.network import remote_host
from turnflow.config.hookset import HookSet, ListedHook
from turnflow.hooks.event_rules import HookEvent
from turnflow.hosts import HOSTS


@frozen(kw_only=True)
class Untested:
    event: HookEvent
    hook: str
    place: str
    """The file and line that declare it."""
    cause: Literal["event", "type", "network", "async"]
    subject: str
    """The event or the type that turnflow does not model, or the host that the hook calls."""

    def to_json(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("event", "hook", "place", "cause", "subject")}


def unmodelled(hooks: HookSet) -> list[Untested]:
    def untested(hook: ListedHook) -> Untested:
        event = hook.definition.event
        has_event = event in HOSTS[hooks.host].events
        return Untested(
            event=event,
            hook=hook.label,
            place=place_of(hook),
            cause="type" if has_event else "event",
            subject=hook.type if has_event else event,
        )

    return list(map(untested, hooks.untested))


def split_off_untested(hooks: HookSet, cwd: Path, *, allow_network: bool) -> tuple[HookSet, list[Untested]]:
    """The hooks that may be given made-up secrets and real history, and all others."""
    places = places_of(hooks)
    remote = {
        hook.id: Untested(
            event=hook.event, hook=hook.label, place=places.get(hook.id, ""), cause="network", subject=host
        )
        for hook in hooks.handlers
        if not allow_network and (host := remote_host(hook, hooks, cwd))
    }
    local = tuple(hook for hook in hooks.handlers if hook.id not in remote)
    return evolve(hooks, handlers=local), [*remote.values(), *unmodelled(hooks)]


def places_of(hooks: HookSet) -> dict[str, str]:
    return {hook.definition.id: place_of(hook) for hook in hooks.listed}


def place_of(hook: ListedHook) -> str:
    return f"{hook.file.document.path}:{hook.line}"

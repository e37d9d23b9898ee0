"""The programs whose hook rules turnflow follows. Like the lifecycle, they are pure."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, get_args

from turnflow.errors import InputError
from turnflow.hooks.event_rules import HookEvent, spelled
from turnflow.hooks.moments import Moment
from turnflow.hosts.claude.events import EVENTS as CLAUDE_EVENTS
from turnflow.hosts.codex import CODEX
from turnflow.lifecycle.events import HostName
from turnflow.lifecycle.host import Host, Hosts
from turnflow.lifecycle.machines import DECIDED, Machines
from turnflow.lifecycle.state import State

if TYPE_CHECKING:
    from turnflow.hosts.claude.host import CLAUDE

__all__ = ["CLAUDE", "CODEX", "HOSTS", "MOMENT_OF", "host_named", "new_state", "split_hook_id"]


class _Hosts(Mapping[HostName, Host]):
    """Claude Code's rules are loaded on first use. Reading a session needs none of them."""

    def __getitem__(self, name: HostName) -> Host:
        if name == "claude":
            from turnflow.hosts.claude.host import CLAUDE

            return CLAUDE
        return {CODEX.name: CODEX}[name]

    def __iter__(self) -> Iterator[HostName]:
        return iter(get_args(HostName))

    def __len__(self) -> int:
        return len(get_args(HostName))


HOSTS: Hosts = _Hosts()

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Host:
        if name != "CLAUDE":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return HOSTS["claude"]


MOMENT_OF: Mapping[HookEvent, Moment] = {
    event: rules.moment for events in (CODEX.events, CLAUDE_EVENTS) for event, rules in events.items()
}
"""Hosts that share an event's name mean the same moment by it."""
_SPELLED_IN_IDS = {spelled(event, "-"): event for event in MOMENT_OF}


def split_hook_id(text: str) -> tuple[HookEvent, int, str] | None:
    """The event, the place in the list of hooks and the file; None if `text` is no hook's id."""
    name, _, rest = text.partition(":")
    order, _, path = rest.partition(":")
    event = _SPELLED_IN_IDS.get(name)
    return (event, int(order), path) if event and order.isdecimal() and len(order) < 10 else None


def host_named(name: str) -> Host:
    """Checks a name that a user gave."""
    for known in HOSTS:
        if known == name:
            return HOSTS[known]
    raise InputError(f"{name!r} is no host. Choose {' or '.join(HOSTS)}.")


def new_state(machines: Machines = DECIDED) -> State:
    """Before any event. It follows Codex until a session opens and names its host."""
    return State(hosts=HOSTS, host=CODEX, machines=machines)

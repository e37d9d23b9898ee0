"""The programs whose hook rules turnflow follows. Like the lifecycle, they are pure."""

from collections.abc import Iterator, Mapping
from functools import cache
from typing import TYPE_CHECKING, get_args

from turnflow.errors import InputError
from turnflow.hooks.event_rules import HookEvent, spelled
from turnflow.hooks.moments import Moment
from turnflow.hosts.claude.events import EVENTS as CLAUDE_EVENTS
from turnflow.hosts.codex.events import EVENTS as CODEX_EVENTS
from turnflow.lifecycle.events import HostName
from turnflow.lifecycle.machines import DECIDED, Machines
from turnflow.lifecycle.state import State

if TYPE_CHECKING:
    from turnflow.hosts.claude.host import CLAUDE
    from turnflow.hosts.codex.host import CODEX
    from turnflow.lifecycle.host import Host, Hosts

__all__ = ["CLAUDE", "CODEX", "HOSTS", "MOMENT_OF", "host_named", "new_state", "split_hook_id"]


@cache
def _loaded_host(name: HostName) -> "Host":
    if name == "codex":
        from turnflow.hosts.codex.host import CODEX

        return CODEX
    if name == "claude":
        from turnflow.hosts.claude.host import CLAUDE

        return CLAUDE
    raise KeyError(name)


class _Hosts(Mapping[HostName, "Host"]):
    """A host's rules are loaded on first use. Reading another program's file seldom needs any."""

    # The rules ask for their host at each event, and this way no Python code runs for that.
    __getitem__ = staticmethod(_loaded_host)

    def __iter__(self) -> Iterator[HostName]:
        return iter(get_args(HostName))

    def __len__(self) -> int:
        return len(get_args(HostName))


HOSTS: "Hosts" = _Hosts()

if not TYPE_CHECKING:

    def __getattr__(name: str) -> "Host":
        if name not in ("CLAUDE", "CODEX"):
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return HOSTS[name.lower()]


MOMENT_OF: Mapping[HookEvent, Moment] = {
    event: rules.moment for events in (CODEX_EVENTS, CLAUDE_EVENTS) for event, rules in events.items()
}
"""Hosts that share an event's name mean the same moment by it."""
_SPELLED_IN_IDS = {spelled(event, "-"): event for event in MOMENT_OF}


def split_hook_id(text: str) -> tuple[HookEvent, int, str] | None:
    """The event, the place in the list of hooks and the file; None if `text` is no hook's id."""
    name, _, rest = text.partition(":")
    order, _, path = rest.partition(":")
    event = _SPELLED_IN_IDS.get(name)
    return (event, int(order), path) if event and order.isdecimal() and len(order) < 10 else None


def host_named(name: str) -> "Host":
    """Checks a name that a user gave."""
    for known in HOSTS:
        if known == name:
            return HOSTS[known]
    raise InputError(f"{name!r} is no host. Choose {' or '.join(HOSTS)}.")


def new_state(machines: Machines = DECIDED) -> State:
    """Before any event. It follows Codex until a session opens and names its host."""
    return State(hosts=HOSTS, machines=machines)

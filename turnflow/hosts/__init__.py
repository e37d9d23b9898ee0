"""The programs whose hook rules turnflow follows. Like the lifecycle, they are pure."""

from collections.abc import Mapping

from turnflow.errors import InputError
from turnflow.hooks.event_rules import HookEvent, spelled
from turnflow.hooks.moments import Moment
from turnflow.hosts.claude import CLAUDE
from turnflow.hosts.codex import CODEX
from turnflow.lifecycle.host import Host, Hosts
from turnflow.lifecycle.machines import DECIDED, Machines
from turnflow.lifecycle.state import State

__all__ = ["CLAUDE", "CODEX", "HOSTS", "MOMENT_OF", "host_named", "new_state", "split_hook_id"]

HOSTS: Hosts = {CODEX.name: CODEX, CLAUDE.name: CLAUDE}

MOMENT_OF: Mapping[HookEvent, Moment] = {
    event: rules.moment for host in HOSTS.values() for event, rules in host.events.items()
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
    for host in HOSTS.values():
        if host.name == name:
            return host
    raise InputError(f"{name!r} is no host. Choose {' or '.join(HOSTS)}.")


def new_state(machines: Machines = DECIDED) -> State:
    """Before any event. It follows Codex until a session opens and names its host."""
    return State(hosts=HOSTS, host=CODEX, machines=machines)

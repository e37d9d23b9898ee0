"""The names of hook events: checking one that a user gave, and the families that they fall into."""

from turnflow.errors import InputError
from turnflow.hooks.protocol import EVENTS, HookEvent

TOOL_EVENTS = frozenset(event for event, rules in EVENTS.items() if "tool_name" in rules.stdin)
STOP_EVENTS = frozenset(event for event, rules in EVENTS.items() if "stop_hook_active" in rules.stdin)


def hook_event(name: str) -> HookEvent:
    for event in EVENTS:
        if event == name:
            return event
    raise InputError(f"{name!r} is no hook event. Codex has {', '.join(EVENTS)}.")

"""What a hook that fails at every run does to a session."""

from turnflow.hooks.handler import Handler
from turnflow.hosts.codex.events import EVENTS


def consequence(hook: Handler, exit_code: int | None = None, *, quiet: bool = False) -> str:
    """A sentence. `quiet` says that stderr may be empty, without which exit 2 is no block."""
    name = f"this {hook.event} hook"
    if hook.is_async:
        return f"Codex reports no failure of an async hook, so {name} does nothing, in silence."
    if (words := EVENTS[hook.event].consequences) is None:
        return f"So {name} fails each time, and does nothing."
    blocked, failed = words.always_blocking, words.always_failing
    if exit_code == 2 and EVENTS[hook.event].exit_2_blocks and not quiet:
        return f"Codex takes exit 2 for a block, so {name} {blocked}."
    return f'With onFailure: "block", {name} {blocked}.' if hook.fails_closed else f"So {name} {failed}."

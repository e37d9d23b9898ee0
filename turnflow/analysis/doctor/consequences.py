"""What a hook that fails at every run does to a session."""

from collections.abc import Mapping

from turnflow.hooks.handler import Handler
from turnflow.hooks.protocol import EVENTS, HookEvent

# If the failure counts as a block, and if it does not.
_OUTCOMES: Mapping[HookEvent, tuple[str, str]] = {
    "PreToolUse": ("blocks every tool that it matches", "fails open: the tool runs unchecked"),
    "PermissionRequest": ("denies every request that it matches", "fails open: normal approval goes ahead"),
    "PostToolUse": ("replaces the result of every tool that it matches", "fails, and no result is checked"),
    "UserPromptSubmit": ("blocks every prompt", "fails open: every prompt passes unchecked"),
    "SessionStart": ("ends the first turn of every session", "fails, and adds no context"),
    "SubagentStart": ("stops every subagent", "fails, and adds no context"),
    "PreCompact": ("aborts every turn that compacts", "fails, and compaction goes ahead"),
    "PostCompact": ("aborts every turn that compacts", "fails, and the turn goes on"),
    "Stop": ("blocks every stop: the turn loops for ever", "fails open: the turn ends unchecked"),
    "SubagentStop": (
        "blocks every stop: the subagent loops for ever",
        "fails open: the subagent ends unchecked",
    ),
}


def consequence(hook: Handler, exit_code: int | None = None, *, quiet: bool = False) -> str:
    """A sentence. `quiet` says that stderr may be empty, without which exit 2 is no block."""
    name = f"this {hook.event} hook"
    if hook.is_async:
        return f"Codex reports no failure of an async hook, so {name} does nothing, in silence."
    if hook.event not in _OUTCOMES:
        return f"So {name} fails each time, and does nothing."
    blocked, failed = _OUTCOMES[hook.event]
    if exit_code == 2 and EVENTS[hook.event].exit_2_blocks and not quiet:
        return f"Codex takes exit 2 for a block, so {name} {blocked}."
    return f'With onFailure: "block", {name} {blocked}.' if hook.fails_closed else f"So {name} {failed}."

"""The hook protocol as one table by event."""

import re
from collections.abc import Mapping
from typing import Any, Literal

from attrs import frozen

HookEvent = Literal[
    "PreModelRequest",
    "PostModelRequest",
    "PreToolUse",
    "PermissionRequest",
    "PostToolUse",
    "PreCompact",
    "PostCompact",
    "SessionStart",
    "SessionEnd",
    "UserPromptSubmit",
    "SubagentStart",
    "SubagentStop",
    "Stop",
    "Interrupt",
]

# The JSON that a hook may print. A field is a type (`object` takes anything), a set of words or a
# nested shape. Any other field makes the whole output invalid.
Shape = Mapping[str, "type | frozenset[str] | Shape"]


@frozen(kw_only=True)
class EventRules:
    stdin: tuple[str, ...]
    """The fields of stdin in Codex's order. One without a value is left out."""
    matches_on: str | None = None
    """The stdin field that a matcher is tried on; None if matchers are ignored."""
    output: Shape | None = None
    """None if stdout is not read at all."""
    plain_text: Literal["context", "ignored", "invalid"] = "ignored"
    exit_2_blocks: bool = False
    can_stop: bool = False
    """Whether `continue: false` has an effect."""
    can_fail_closed: bool = True
    """Whether `onFailure: "block"` is allowed."""
    default_timeout: int = 600
    max_timeout: int | None = None

    @property
    def takes_context(self) -> bool:
        specific = (self.output or {}).get("hookSpecificOutput")
        return isinstance(specific, Mapping) and "additionalContext" in specific


# Codex takes any of these as `hookEventName`, whichever event fired.
_NAMED_IN_OUTPUT = frozenset(
    {
        *("PreToolUse", "PermissionRequest", "PostToolUse", "PreCompact", "PostCompact", "SessionStart"),
        *("UserPromptSubmit", "SubagentStart", "SubagentStop", "Stop", "Interrupt"),
    }
)
_COMMON: Shape = {"continue": bool, "stopReason": str, "suppressOutput": bool, "systemMessage": str}
_BLOCK: Shape = {**_COMMON, "decision": frozenset({"block"}), "reason": str}
_PERMISSION: Shape = {
    "behavior": frozenset({"allow", "deny"}),
    "message": str,
    "updatedInput": object,
    "updatedPermissions": object,
    "interrupt": bool,
}
REQUIRED_FIELDS = frozenset({"hookEventName", "behavior"})


def _specific(**fields: type | frozenset[str] | Shape) -> Shape:
    return {"hookSpecificOutput": {"hookEventName": _NAMED_IN_OUTPUT, **fields}}


_AGENT = ("agent_id", "agent_type")
_WHERE = ("transcript_path", "cwd", "hook_event_name")
_MODE = ("model", "permission_mode")
_TURN = ("session_id", "turn_id", *_AGENT, *_WHERE, *_MODE)
_TOOL = (*_TURN, "tool_name", "tool_input")
_CALL = ("tool_use_id", "parent_tool_use_id", "workspace_cwd", "tool_target_is_remote")
_REQUEST = (
    *("kind", "request_id", "attempt_number", "session_id", "thread_id", "turn_id", "cwd"),
    *("transcript_path", "model", *_AGENT, "hook_event_name"),
)
_COMPACTION = EventRules(
    stdin=("session_id", "turn_id", *_AGENT, *_WHERE, "model", "trigger"),
    matches_on="trigger",
    output=_COMMON,
    can_stop=True,
)

# In the order in which Codex lists the hooks of one file.
EVENTS: Mapping[HookEvent, EventRules] = {
    "PreModelRequest": EventRules(stdin=_REQUEST, can_fail_closed=False),
    "PostModelRequest": EventRules(
        stdin=(*_REQUEST, "status", "error", "token_usage", "response_id"), can_fail_closed=False
    ),
    "PreToolUse": EventRules(
        stdin=(*_TOOL, *_CALL),
        matches_on="tool_name",
        output={
            **_BLOCK,
            "decision": frozenset({"block", "approve"}),
            **_specific(
                additionalContext=str,
                permissionDecision=frozenset({"allow", "deny", "ask"}),
                permissionDecisionReason=str,
                updatedInput=object,
            ),
        },
        exit_2_blocks=True,
    ),
    "PermissionRequest": EventRules(
        stdin=_TOOL,
        matches_on="tool_name",
        output={**_COMMON, **_specific(decision=_PERMISSION)},
        exit_2_blocks=True,
    ),
    "PostToolUse": EventRules(
        stdin=(*_TOOL, "tool_response", *_CALL),
        matches_on="tool_name",
        output={**_BLOCK, **_specific(additionalContext=str, updatedMCPToolOutput=object)},
        exit_2_blocks=True,
        can_stop=True,
    ),
    "PreCompact": _COMPACTION,
    "PostCompact": _COMPACTION,
    "SessionStart": EventRules(
        stdin=("session_id", *_WHERE, *_MODE, "source"),
        matches_on="source",
        output={**_COMMON, **_specific(additionalContext=str)},
        plain_text="context",
        can_stop=True,
    ),
    "SessionEnd": EventRules(
        stdin=("session_id", *_WHERE, "reason"),
        matches_on="reason",
        can_fail_closed=False,
        default_timeout=1,
        max_timeout=3,
    ),
    "UserPromptSubmit": EventRules(
        stdin=(*_TURN, "prompt"),
        output={**_BLOCK, **_specific(additionalContext=str)},
        plain_text="context",
        exit_2_blocks=True,
        can_stop=True,
    ),
    "SubagentStart": EventRules(
        stdin=("session_id", "turn_id", *_WHERE, *_MODE, *_AGENT),
        matches_on="agent_type",
        output={**_COMMON, **_specific(additionalContext=str)},
        plain_text="context",
    ),
    "SubagentStop": EventRules(
        stdin=(
            *("session_id", "turn_id", "transcript_path", "agent_transcript_path", "cwd", "hook_event_name"),
            *(*_MODE, "stop_hook_active", *_AGENT, "last_assistant_message"),
        ),
        matches_on="agent_type",
        output=_BLOCK,
        plain_text="invalid",
        exit_2_blocks=True,
        can_stop=True,
    ),
    "Stop": EventRules(
        stdin=(*_TURN, "stop_hook_active", "last_assistant_message"),
        output=_BLOCK,
        plain_text="invalid",
        exit_2_blocks=True,
        can_stop=True,
    ),
    "Interrupt": EventRules(
        stdin=_TURN,
        output={"systemMessage": str},
        plain_text="invalid",
        default_timeout=1,
        max_timeout=3,
    ),
}


def payload(event: HookEvent, facts: Mapping[str, Any]) -> dict[str, Any]:
    """The stdin of an `event` hook: those of `facts` that Codex sends, in its order."""
    known = {**facts, "hook_event_name": event}
    return {name: known[name] for name in EVENTS[event].stdin if name in known}


def spelled(event: HookEvent, separator: str) -> str:
    """`pre_tool_use` in trust keys, `pre-tool-use` in run ids."""
    return re.sub(r"\B(?=[A-Z])", separator, event).lower()

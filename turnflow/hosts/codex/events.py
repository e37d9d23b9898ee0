"""Codex's hook protocol, as one table by event."""

from collections.abc import Mapping
from typing import Any

from turnflow.hooks import fold
from turnflow.hooks.event_rules import Consequences, EventRules, HookEvent, Shape
from turnflow.hooks.moments import Moment
from turnflow.hosts.shared_words import (
    BLOCK_ANSWER,
    PROMPT_GUARD_CONSEQUENCES,
    TOOL_GUARD_CONSEQUENCES,
    specific_answer,
)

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


def _compaction(moment: Moment, after_failure: str) -> EventRules:
    return EventRules(
        moment=moment,
        stdin=("session_id", "turn_id", *_AGENT, *_WHERE, "model", "trigger"),
        matches_on="trigger",
        output=_COMMON,
        can_stop=True,
        consequences=Consequences(
            after_failure=after_failure,
            always_failing=f"fails, and {after_failure}",
            always_blocking="aborts every turn that compacts",
        ),
        valid_answer='{"continue": false, "stopReason": "..."}',
    )


# In the order in which Codex lists the hooks of one file.
EVENTS: Mapping[HookEvent, EventRules] = {
    "PreModelRequest": EventRules(
        moment=Moment.BEFORE_REQUEST,
        stdin=_REQUEST,
        can_fail_closed=False,
    ),
    "PostModelRequest": EventRules(
        moment=Moment.AFTER_REQUEST,
        stdin=(*_REQUEST, "status", "error", "token_usage", "response_id"),
        can_fail_closed=False,
    ),
    "PreToolUse": EventRules(
        moment=Moment.BEFORE_TOOL,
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
        fold=fold.first_objection_blocks,
        consequences=TOOL_GUARD_CONSEQUENCES,
        valid_answer=specific_answer(
            "PreToolUse", '"permissionDecision": "deny", "permissionDecisionReason": "..."'
        ),
    ),
    "PermissionRequest": EventRules(
        moment=Moment.APPROVAL,
        stdin=_TOOL,
        matches_on="tool_name",
        output={**_COMMON, **_specific(decision=_PERMISSION)},
        exit_2_blocks=True,
        fold=fold.first_objection_blocks,
        consequences=Consequences(
            after_failure="its verdict is lost and normal approval goes ahead",
            always_failing="fails open: normal approval goes ahead",
            always_blocking="denies every request that it matches",
        ),
        valid_answer=specific_answer(
            "PermissionRequest", '"decision": {"behavior": "deny", "message": "..."}'
        ),
    ),
    "PostToolUse": EventRules(
        moment=Moment.AFTER_TOOL,
        stdin=(*_TOOL, "tool_response", *_CALL),
        matches_on="tool_name",
        output={**_BLOCK, **_specific(additionalContext=str, updatedMCPToolOutput=object)},
        exit_2_blocks=True,
        can_stop=True,
        fold=fold.objections_are_feedback,
        consequences=Consequences(
            after_failure="the model sees the tool's own output",
            always_failing="fails, and no result is checked",
            always_blocking="replaces the result of every tool that it matches",
        ),
        valid_answer=BLOCK_ANSWER,
    ),
    "PreCompact": _compaction(Moment.BEFORE_COMPACTION, "compaction goes ahead"),
    "PostCompact": _compaction(Moment.AFTER_COMPACTION, "the turn goes on"),
    "SessionStart": EventRules(
        moment=Moment.SESSION_START,
        stdin=("session_id", *_WHERE, *_MODE, "source"),
        matches_on="source",
        output={**_COMMON, **_specific(additionalContext=str)},
        plain_text="context",
        can_stop=True,
        consequences=Consequences(
            after_failure="the turn goes on without its context",
            always_failing="fails, and adds no context",
            always_blocking="ends the first turn of every session",
        ),
        valid_answer=specific_answer("SessionStart", '"additionalContext": "..."'),
    ),
    "SessionEnd": EventRules(
        moment=Moment.SESSION_END,
        stdin=("session_id", *_WHERE, "reason"),
        matches_on="reason",
        can_fail_closed=False,
        default_timeout=1,
        max_timeout=3,
    ),
    "UserPromptSubmit": EventRules(
        moment=Moment.PROMPT,
        stdin=(*_TURN, "prompt"),
        output={**_BLOCK, **_specific(additionalContext=str)},
        plain_text="context",
        exit_2_blocks=True,
        can_stop=True,
        fold=fold.first_objection_blocks,
        consequences=PROMPT_GUARD_CONSEQUENCES,
        valid_answer=BLOCK_ANSWER,
    ),
    "SubagentStart": EventRules(
        moment=Moment.SUBAGENT_START,
        stdin=("session_id", "turn_id", *_WHERE, *_MODE, *_AGENT),
        matches_on="agent_type",
        output={**_COMMON, **_specific(additionalContext=str)},
        plain_text="context",
        consequences=Consequences(
            after_failure="the subagent goes on without its context",
            always_failing="fails, and adds no context",
            always_blocking="stops every subagent",
        ),
        valid_answer=specific_answer("SubagentStart", '"additionalContext": "..."'),
    ),
    "SubagentStop": EventRules(
        moment=Moment.BEFORE_SUBAGENT_STOP,
        stdin=(
            *("session_id", "turn_id", "transcript_path", "agent_transcript_path", "cwd", "hook_event_name"),
            *(*_MODE, "stop_hook_active", *_AGENT, "last_assistant_message"),
        ),
        matches_on="agent_type",
        output=_BLOCK,
        plain_text="invalid",
        exit_2_blocks=True,
        can_stop=True,
        fold=fold.a_stop_beats_blocks,
        consequences=Consequences(
            after_failure="the subagent's turn ends",
            always_failing="fails open: the subagent ends unchecked",
            always_blocking="blocks every stop: the subagent loops for ever",
        ),
        valid_answer=BLOCK_ANSWER,
    ),
    "Stop": EventRules(
        moment=Moment.BEFORE_STOP,
        stdin=(*_TURN, "stop_hook_active", "last_assistant_message"),
        output=_BLOCK,
        plain_text="invalid",
        exit_2_blocks=True,
        can_stop=True,
        fold=fold.a_stop_beats_blocks,
        consequences=Consequences(
            after_failure="the turn ends",
            always_failing="fails open: the turn ends unchecked",
            always_blocking="blocks every stop: the turn loops for ever",
        ),
        valid_answer=BLOCK_ANSWER,
    ),
    "Interrupt": EventRules(
        moment=Moment.INTERRUPT,
        stdin=_TURN,
        output={"systemMessage": str},
        plain_text="invalid",
        default_timeout=1,
        max_timeout=3,
        valid_answer='{"systemMessage": "..."}',
    ),
}
EVENT_AT = {rules.moment: event for event, rules in EVENTS.items()}


def payload(event: HookEvent, facts: Mapping[str, Any]) -> dict[str, Any]:
    """The stdin of an `event` hook: those of `facts` that Codex sends, in its order."""
    known = {**facts, "hook_event_name": event}
    return {name: known[name] for name in EVENTS[event].stdin if name in known}

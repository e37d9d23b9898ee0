"""Claude Code's hook protocol, as one table by event."""

from collections.abc import Mapping

from turnflow.hooks import fold
from turnflow.hooks.event_rules import Consequences, EventRules, HookEvent, Shape
from turnflow.hooks.moments import COMPACTIONS, NOTIFICATIONS, Moment
from turnflow.hosts.shared_words import (
    BLOCK_ANSWER,
    PROMPT_GUARD_CONSEQUENCES,
    TOOL_GUARD_CONSEQUENCES,
    specific_answer,
)

CLAUDE_VERSION = "2.1.358"

UNMODELLED_EVENTS: tuple[HookEvent, ...] = (
    *("Setup", "UserPromptExpansion", "PreSkillShellCommand", "MessageDisplay", "Notification"),
    *(
        "PermissionDenied",
        "InstructionsLoaded",
        "CwdChanged",
        "FileChanged",
        "DirectoryAdded",
        "ConfigChange",
    ),
    *("PreModelSwitch", "PostModelSwitch", "Elicitation", "ElicitationResult", "WorktreeCreate"),
    *("WorktreeRemove", "TaskCreated", "TaskCompleted", "TeammateIdle"),
)
"""Claude Code has these too. Their hooks are listed, and never run or tested."""

OUT_OF_TURN = COMPACTIONS | NOTIFICATIONS
"""The hooks of these moments are read in a simpler way, and no client is told how they end."""

COMMON: Shape = {
    "continue": bool,
    "stopReason": str,
    "suppressOutput": bool,
    "systemMessage": str,
    "decision": frozenset({"block", "approve"}),
    "reason": str,
}
_PERMISSION: Shape = {
    "behavior": frozenset({"allow", "deny"}),
    "message": str,
    "updatedInput": dict,
    "updatedPermissions": list,
    "interrupt": bool,
}

_WHERE = ("session_id", "transcript_path", "cwd", "prompt_id")
_AGENT = ("agent_id", "agent_type")
_MODEL = ("effort", "model", "context_window")
_TURN = (*_WHERE, "permission_mode", *_AGENT, *_MODEL, "hook_event_name")
_BARE = (*_WHERE, *_AGENT, "hook_event_name")
_TOOL = (*_TURN, "tool_name", "tool_input")
_STOP = ("last_assistant_message", "background_tasks", "session_crons")
_RESUMED = (
    *("seconds_since_last_response", "context_tokens"),
    *("prompt_cache_likely_expired", "estimated_cache_write_usd"),
)


def _output(event: HookEvent, **specific: type | frozenset[str] | Shape) -> Shape:
    return {**COMMON, "hookSpecificOutput": {"hookEventName": frozenset({event}), **specific}}


def _stop(event: HookEvent, moment: Moment, who: str, *more: str) -> EventRules:
    return EventRules(
        moment=moment,
        stdin=(*_TURN, "stop_hook_active", *more, *_STOP),
        matches_on="agent_type" if more else None,
        output=_output(event, additionalContext=str),
        exit_2_blocks=True,
        can_stop=True,
        can_fail_closed=False,
        fold=fold.context_blocks_too,
        consequences=Consequences(
            after_failure=f"{who} ends",
            always_failing=f"fails open: {who} ends unchecked",
            always_blocking=f"blocks every stop: {who} loops to the cap, or for ever if it calls tools",
        ),
        valid_answer=BLOCK_ANSWER,
    )


EVENTS: Mapping[HookEvent, EventRules] = {
    "SessionStart": EventRules(
        moment=Moment.SESSION_START,
        stdin=(*_BARE, "source", "model", "session_title", *_RESUMED),
        matches_on="source",
        output=_output("SessionStart", additionalContext=str, initialUserMessage=str, sessionTitle=str),
        plain_text="context",
        can_fail_closed=False,
        consequences=Consequences(
            after_failure="the session goes on without its context",
            always_failing="fails, and adds no context",
            always_blocking="fails, and adds no context",
        ),
        valid_answer=specific_answer("SessionStart", '"additionalContext": "..."'),
    ),
    "UserPromptSubmit": EventRules(
        moment=Moment.PROMPT,
        stdin=(*_WHERE, "permission_mode", *_AGENT, "hook_event_name", "prompt", "session_title"),
        output=_output(
            "UserPromptSubmit", additionalContext=str, sessionTitle=str, suppressOriginalPrompt=bool
        ),
        plain_text="context",
        exit_2_blocks=True,
        can_stop=True,
        fold=fold.first_block_wins,
        ends_early=True,
        default_timeout=30,
        consequences=PROMPT_GUARD_CONSEQUENCES,
        valid_answer=BLOCK_ANSWER,
    ),
    "PreToolUse": EventRules(
        moment=Moment.BEFORE_TOOL,
        stdin=(*_TOOL, "tool_use_id", "mcp_server"),
        matches_on="tool_name",
        output=_output(
            "PreToolUse",
            additionalContext=str,
            permissionDecision=frozenset({"allow", "deny", "ask", "defer"}),
            permissionDecisionReason=str,
            updatedInput=dict,
        ),
        exit_2_blocks=True,
        can_stop=True,
        fold=fold.strictest_decision_wins,
        consequences=TOOL_GUARD_CONSEQUENCES,
        valid_answer=specific_answer(
            "PreToolUse", '"permissionDecision": "deny", "permissionDecisionReason": "..."'
        ),
    ),
    "PermissionRequest": EventRules(
        moment=Moment.APPROVAL,
        stdin=(*_TOOL, "permission_suggestions", "mcp_server"),
        matches_on="tool_name",
        output=_output("PermissionRequest", decision=_PERMISSION),
        fold=fold.first_decision_wins,
        ends_early=True,
        consequences=Consequences(
            after_failure="its verdict is lost and the user is asked",
            always_failing="fails open: the user is asked",
            always_blocking="denies every request that it matches",
        ),
        valid_answer=specific_answer(
            "PermissionRequest", '"decision": {"behavior": "deny", "message": "..."}'
        ),
    ),
    "PostToolUse": EventRules(
        moment=Moment.AFTER_TOOL,
        stdin=(*_TOOL, "tool_response", "tool_use_id", "duration_ms", "mcp_server"),
        matches_on="tool_name",
        output=_output(
            "PostToolUse", additionalContext=str, updatedToolOutput=object, updatedMCPToolOutput=object
        ),
        exit_2_blocks=True,
        can_stop=True,
        fold=fold.blocks_are_feedback,
        ends_early=True,
        consequences=Consequences(
            after_failure="the model sees only the tool's own output",
            always_failing="fails, and no result is checked",
            always_blocking="adds its complaint to the result of every tool that it matches",
        ),
        valid_answer=BLOCK_ANSWER,
    ),
    "PostToolUseFailure": EventRules(
        moment=Moment.TOOL_FAILED,
        stdin=(*_TOOL, "tool_use_id", "error", "is_interrupt", "duration_ms", "mcp_server"),
        matches_on="tool_name",
        output=_output("PostToolUseFailure", additionalContext=str),
        exit_2_blocks=True,
        fold=fold.objections_are_feedback,
        consequences=Consequences(
            after_failure="the model sees only the tool's own error",
            always_failing="fails, and no error is checked",
            always_blocking="adds its complaint to the error of every tool that it matches",
        ),
        valid_answer=BLOCK_ANSWER,
    ),
    "PostToolBatch": EventRules(
        moment=Moment.AFTER_BATCH,
        stdin=(*_TURN, "tool_calls"),
        output=_output("PostToolBatch", additionalContext=str),
        exit_2_blocks=True,
        can_stop=True,
        consequences=Consequences(
            after_failure="the turn goes on",
            always_failing="fails, and no batch of calls is checked",
            always_blocking="ends every turn after its first calls",
        ),
        valid_answer=BLOCK_ANSWER,
    ),
    "Stop": _stop("Stop", Moment.BEFORE_STOP, "the turn"),
    "StopFailure": EventRules(
        moment=Moment.TURN_FAILED,
        stdin=(
            *_WHERE,
            *_AGENT,
            *_MODEL,
            "hook_event_name",
            "error",
            "error_details",
            "last_assistant_message",
        ),
        matches_on="error",
        can_fail_closed=False,
    ),
    "SubagentStart": EventRules(
        moment=Moment.SUBAGENT_START,
        stdin=_BARE,
        matches_on="agent_type",
        output=_output("SubagentStart", additionalContext=str),
        can_fail_closed=False,
        consequences=Consequences(
            after_failure="the subagent goes on without its context",
            always_failing="fails, and adds no context",
            always_blocking="fails, and adds no context",
        ),
        valid_answer=specific_answer("SubagentStart", '"additionalContext": "..."'),
    ),
    "SubagentStop": _stop(
        "SubagentStop", Moment.BEFORE_SUBAGENT_STOP, "the subagent", "agent_transcript_path"
    ),
    "PreCompact": EventRules(
        moment=Moment.BEFORE_COMPACTION,
        stdin=(*_BARE, "trigger", "custom_instructions"),
        matches_on="trigger",
        output=COMMON,
        plain_text="context",
        exit_2_blocks=True,
        consequences=Consequences(
            after_failure="compaction goes ahead",
            always_failing="fails, and compaction goes ahead",
            always_blocking="prevents every compaction",
        ),
        valid_answer=BLOCK_ANSWER,
    ),
    "PostCompact": EventRules(
        moment=Moment.AFTER_COMPACTION,
        stdin=(*_BARE, "trigger", "compact_summary"),
        matches_on="trigger",
        can_fail_closed=False,
    ),
    "Interrupt": EventRules(
        moment=Moment.INTERRUPT,
        stdin=(*_TURN, "source", "reason", "via"),
        matches_on="source",
        can_fail_closed=False,
    ),
    "SessionEnd": EventRules(
        moment=Moment.SESSION_END,
        stdin=(*_BARE, "reason"),
        matches_on="reason",
        can_fail_closed=False,
        default_timeout=1.5,
    ),
}
EVENT_AT = {rules.moment: event for event, rules in EVENTS.items()}

"""The allow-list: the keys and the words that are known to be structure. Whatever is not here is replaced."""

import re
from collections.abc import Mapping
from typing import Literal

from turnflow.analysis.why import calls
from turnflow.hosts import MOMENT_OF
from turnflow.hosts.codex.tools import PATCH_PROGRAMS, UNEXECUTED_TOOLS
from turnflow.sources.claude import attachments, origins, responses, transcript
from turnflow.sources.codex import tools, vocabulary
from turnflow.sources.streams import claude as claude_stream
from turnflow.sources.streams.claude_rows import RENAMED
from turnflow.sources.streams.codex_items import CALL_ITEMS

FieldKind = Literal["text", "count", "word", "tool", "time", "version", "model", "argv", "payload", "record"]
"""What may stay of a known key's value. Nothing of a `text` does. A `count` keeps a number, and the next five
a string that is of their kind. Within a `payload` only the keys of `PAYLOAD` are known."""
Fields = Mapping[str, FieldKind]


def _fields(**keys: str) -> dict[str, FieldKind]:
    return {key: kind for kind, names in keys.items() for key in names.split()}  # type: ignore[misc]


RECORD: Fields = _fields(
    text="""
        id uuid parentUuid logicalParentUuid leafUuid sessionId session_id messageId requestId promptId
        requestSessionId agentId agent_id toolUseID parentToolUseID sourceToolAssistantUUID tool_use_id
        parent_tool_use_id call_id turn_id thread_id response_id compaction_response_id task_id event_id
        parent_thread_id forked_from_id new_thread_id agent_thread_id receiver_thread_ids sender_thread_id
        hookRunId payload message content text thinking signature summary encrypted_content output item info
        cwd gitBranch git slug instructions base_instructions developer_instructions user_instructions
        isSidechain isMeta isCompactSummary isApiErrorMessage isReplay is_error isError is_backgrounded
        isSnapshotUpdate snapshot trackedFileBackups data attachment forkedFrom origin turnPosition
        goalNotMet met sentinel condition compactMetadata permissionDecision hookInfos hookErrors hookName
        hook_name hasOutput preventedContinuation stopReason stop_sequence blockingError stdout stderr
        timedOut prompt filename path response hookSpecificOutput additionalContext lastPrompt
        usage cache_creation server_tool_use iterations total_token_usage last_token_usage rate_limits
        subagent thread_spawn history_base thread_settings turn_attribution goal objective author recipient
        internal_chat_message_metadata_passthrough metadata replacement_history last_agent_message
        fragments aggregated_output formatted_output server invocation result Ok Err errors
        event delta tool_result_meta local_command subagent_type changes items agents_states description
    """,
    count="""
        input_tokens output_tokens total_tokens cached_input_tokens cache_write_input_tokens
        reasoning_output_tokens cache_creation_input_tokens cache_read_input_tokens
        ephemeral_1h_input_tokens ephemeral_5m_input_tokens model_context_window preTokens
        ordinal subagent_history_start_ordinal exit_code exitCode durationMs duration_ms timeoutMs
        hookCount maxTurns num_turns failedHookErrorIndexes
    """,
    word="""
        type subtype record_type role status phase kind level operation source reason trigger turn_trigger
        stop_reason terminal_reason outcome decision execution task_type content_item_kinds history_mode
        userType turnOrigin promptSource commandMode permissionMode approval_policy service_tier speed
        hookEvent hook_event toolCallEnded apiError error
    """,
    tool="name namespace tool",
    time="timestamp",
    version="version cli_version claude_code_version",
    model="model",
    argv="command",
    payload="input arguments action toolUseResult",
)
RECORD = {**{streamed: RECORD[name] for streamed, name in RENAMED.items()}, **RECORD}
"""The keys of a record of Codex or Claude Code."""

PAYLOAD: Fields = {
    **dict.fromkeys((*calls.SHELL_ARGUMENTS, *calls.TELLING_ARGUMENTS), "text"),
    **_fields(
        text="""
            chars cell_id chunk_id session_id wall_time_seconds task_id task_name message prompt
            agent_id agentId agent_path agent_type subagent_type isAsync output metadata stdout stderr
            content text old_string new_string edits new_str newText file_text
            hookSpecificOutput additionalContext
        """,
        count="exit_code",
        word="type",
        model="resolvedModel",
        argv="command",
        record="usage",
    ),
}
"""The keys of a tool's arguments and results, and of a hook's answer. Users and models write these."""

_CODEX_WORDS = """
    session_meta response_item event_msg turn_context compacted token_usage_record token_count state
    message agent_message user_message reasoning function_call function_call_output custom_tool_call
    custom_tool_call_output local_shell_call tool_search_call tool_search_output web_search_call
    image_generation_call task_started task_complete turn_started turn_complete turn_aborted item_completed
    thread_goal_updated thread_settings_applied entered_review_mode exec_command_end mcp_tool_call_end
    sub_agent_activity collab_agent_spawn_end CommandExecution FileChange McpToolCall CollabAgentToolCall
    UserMessage AgentMessage HookPrompt SubAgentActivity Plan EnteredReviewMode ContextCompaction Reasoning
    Text input_text output_text summary_text input_image developer commentary final_answer server goal
    started completed failed declined in_progress interrupted replaced budget_limited legacy paginated
    never untrusted on-request on-failure default priority flex unknown user.text hooks.additional_context
    thread.started turn.started turn.completed turn.failed item.started item.updated item.completed web_search
"""
_CLAUDE_WORDS = """
    user assistant system attachment queue-operation text thinking tool_use tool_result image document error
    end_turn stop_sequence enqueue dequeue remove popAll stop_hook_summary turn_duration scheduled_task_fire
    compact_boundary informational api_error local_command manual auto queued_command hook_additional_context
    hook_blocking_error hook_success hook_non_blocking_error hook_cancelled hook_stopped_continuation
    hook_system_message hook_progress bash_progress agent_progress max_turns_reached goal_status
    async_hook_response max_output_tokens accept reject hook config end_unknown stopped_during_run
    bypassPermissions dontAsk acceptEdits plan external standard fast stream_event result init success
    hook_started hook_response local_agent message_start message_delta error_max_turns error_max_budget_usd
    error_during_execution stop_hook_prevented hook_stopped startup resume clear compact fork
"""
WORDS = frozenset(
    {
        *(_CODEX_WORDS + _CLAUDE_WORDS).split(),
        *(*vocabulary.PASSED_OVER, *transcript.PASSED_OVER, *claude_stream.PASSED_OVER, *CALL_ITEMS),
        *(*transcript.NO_ANSWERS, *attachments.HOST_TEXTS, *origins.STATED_ORIGINS, *responses.BILLED_APART),
        *MOMENT_OF,
    }
)
WORD_ENDS = re.compile(r"(automation_|aborted|user_)?(.*?)(_run_now)?", re.DOTALL)
"""Readers know some families of words by their ends alone."""

_NAMESPACES = (*tools.UNNAMED_NAMESPACES, "collaboration")
_OTHER_TOOLS = """
    exec exec_command shell_command write_stdin spawn_agent send_input send_message close_agent resume_agent
    followup_task tool_search goal_objective
    Bash Task Agent Skill SlashCommand SendMessage ToolSearch AskUserQuestion EnterPlanMode ExitPlanMode
    TaskList TaskGet TaskStop KillShell Monitor
"""
_TOOLS = (
    *(*calls.WAITING_TOOLS, *calls.WAITING_FOR_AGENTS, *calls.EDITING_TOOLS, *calls.PLANNING_TOOLS),
    *(*calls.READING_TOOLS, *tools.ARGV_SHELLS, *UNEXECUTED_TOOLS, *_OTHER_TOOLS.split()),
)
TOOLS = frozenset(namespace + tool for namespace in ("", *_NAMESPACES) for tool in ("", *_TOOLS))
"""The programs' own tools, and their namespaces."""

NAMES_IN_FRAMES = frozenset({*TOOLS, *MOMENT_OF, "/compact"})
ARGV_WORDS = frozenset({*tools.SCRIPT_FLAGS, *PATCH_PROGRAMS})

_MODEL_WORDS = "opus|sonnet|haiku|fable|codex|mini|nano|max|pro|spark|sol|luna|terra|astra|latest"
FORMS: Mapping[str, re.Pattern[str]] = {
    "count": re.compile(r"[0-9]{1,12}"),
    "time": re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:\.\d{1,9})?(?:Z|[+-]\d\d:?\d\d)?"),
    "version": re.compile(r"\d{1,2}\.\d{1,3}\.\d{1,4}(?:-(?:alpha|beta)\.\d{1,3})?"),
    # The name of a private deployment or a tuned model has other words.
    "model": re.compile(
        rf"<synthetic>|(?:claude|gpt|codex|o\d)(?:-(?:{_MODEL_WORDS}|\d\d?(?:\.\d|o)?|20\d{{6}}))*(?:\[1m\])?"
    ),
}

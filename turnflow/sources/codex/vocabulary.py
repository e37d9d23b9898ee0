"""The records of a rollout that are known to tell nothing about a turn."""

PASSED_OVER = frozenset(
    {
        # Whole lines
        "world_state",
        "inter_agent_communication_metadata",
        # Items of the model's history
        "additional_tools",
        "compaction",
        "compaction_summary",
        "context_compaction",
        "ghost_snapshot",
        # Events, most of them display copies
        "agent_reasoning",
        "agent_reasoning_raw_content",
        "collab_agent_interaction_end",
        "collab_close_end",
        "collab_resume_end",
        "collab_waiting_end",
        "context_compacted",
        "dynamic_tool_call_request",
        "dynamic_tool_call_response",
        "exited_review_mode",
        "guardian_assessment",
        "image_generation_end",
        "item_started",
        "patch_apply_end",
        "thread_name_updated",
        "thread_rolled_back",
        "undo_completed",
        "view_image_tool_call",
        "web_search_end",
    }
)

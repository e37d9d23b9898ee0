"""The example answers and the consequences that are the same on both hosts."""

from turnflow.hooks.event_rules import Consequences, HookEvent

BLOCK_ANSWER = '{"decision": "block", "reason": "..."}'

PROMPT_GUARD_CONSEQUENCES = Consequences(
    after_failure="the prompt goes to the model",
    always_failing="fails open: every prompt passes unchecked",
    always_blocking="blocks every prompt",
)
TOOL_GUARD_CONSEQUENCES = Consequences(
    after_failure="the tool runs",
    always_failing="fails open: the tool runs unchecked",
    always_blocking="blocks every tool that it matches",
)


def specific_answer(event: HookEvent, fields: str) -> str:
    """An answer that has these fields under `hookSpecificOutput`."""
    return f'{{"hookSpecificOutput": {{"hookEventName": "{event}", {fields}}}}}'

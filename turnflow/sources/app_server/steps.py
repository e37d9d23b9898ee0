"""Where a model step begins and ends among a thread's messages.

A step's usage is sent after its calls have finished, and `ModelResponded` has to come before them. So a
step's messages are held until it is whole.
"""

from attrs import Factory, define

from turnflow.hooks.event_rules import HookEvent
from turnflow.lifecycle.values import Usage
from turnflow.sources.app_server.thread_log import StreamMessage
from turnflow.sources.rows import Row, count

MODEL_ITEMS = frozenset({"agentMessage", "reasoning", "plan"})
BETWEEN_STEPS: frozenset[str | HookEvent] = frozenset(
    {
        *("turn/started", "turn/completed", "userMessage", "hookPrompt", "contextCompaction"),
        *("SessionStart", "SessionEnd", "SubagentStart", "UserPromptSubmit", "PreModelRequest"),
        *("PreCompact", "PostCompact", "Stop", "SubagentStop", "Interrupt"),
    }
)
"""The methods, item types and hook events that show a step to be over, even if its usage never came."""


@define
class HeldStep:
    messages: list[StreamMessage] = Factory(list)
    items: list[Row] = Factory(list)
    """The items that show the step's calls."""
    text: str | None = None
    is_answer: bool = False
    """Its text is more than commentary."""
    has_calls: bool = False
    has_results: bool = False
    in_doubt: bool = False
    """It shows nothing but a usage of zero, which a failed request repeats."""


class UsageMeter:
    """Many reports of usage repeat the one before, or estimate the history's size."""

    def __init__(self) -> None:
        self._total: Row | None = None

    @property
    def has_reported(self) -> bool:
        return self._total is not None

    def new_usage(self, report: Row) -> Usage | None:
        previous, self._total, last = self._total, report["total"], report["last"]
        usage = Usage(*(count(last.get(f"{kind}Tokens")) for kind in ("input", "cachedInput", "output")))
        # A response that is said to have cost nothing leaves the total as it was.
        is_new = not last["totalTokens"] or (usage.input and self._total != previous)
        return usage if is_new else None

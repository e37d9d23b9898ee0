"""What Claude Code tells a headless client about a run."""

from collections.abc import Iterator
from typing import Literal

from turnflow.hooks.handler import Handler
from turnflow.hooks.moments import Moment
from turnflow.hooks.verdict import Fault, Verdict
from turnflow.hosts.claude.events import EVENTS
from turnflow.hosts.claude.wording import MAX_CHARACTERS, preview

_MESSAGES_SHOWN = frozenset(
    {
        Moment.PROMPT,
        Moment.BEFORE_TOOL,
        Moment.AFTER_TOOL,
        Moment.TOOL_FAILED,
        Moment.AFTER_BATCH,
        Moment.BEFORE_STOP,
    }
)
_COULD_NOT_RUN = (126, 127)


def shown(
    handler: Handler, verdict: Verdict, prompt: str, after_compaction: bool
) -> Iterator[tuple[Literal["message", "no_verdict"], str]]:
    moment = EVENTS[handler.event].moment
    if moment is Moment.PROMPT and verdict.status in ("blocked", "stopped"):
        is_stop = verdict.status == "stopped"
        quote = None if is_stop or verdict.hides_prompt else f"Original prompt: {prompt}"
        parts = (verdict.stop_reason if is_stop else verdict.reason, verdict.warning, quote)
        yield "message", "\n\n".join(filter(None, parts))
    elif verdict.warning and (
        moment in _MESSAGES_SHOWN or (moment is Moment.SESSION_START and after_compaction)
    ):
        is_long = len(verdict.warning) > MAX_CHARACTERS
        yield "message", preview(verdict.warning) if is_long else verdict.warning
    elif moment is Moment.BEFORE_TOOL and verdict.status == "failed" and _left_no_verdict(verdict.fault):
        yield "no_verdict", f"{handler.label} gave no verdict, so the call went on without one"


def _left_no_verdict(fault: Fault | None) -> bool:
    """An ordinary exit, such as 1, passes in silence."""
    return (
        fault is None or fault.exit_code is None or fault.exit_code < 0 or fault.exit_code in _COULD_NOT_RUN
    )

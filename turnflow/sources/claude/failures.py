"""Hook runs that crashed or timed out, and so failed open."""

from typing import Any

from turnflow.hooks.verdict import Fault, Verdict
from turnflow.hosts.codex.events import EVENTS
from turnflow.lifecycle import events as e
from turnflow.sources.rows import Row, string

_PREFIX = "Failed with non-blocking status code:"
_LONGEST_ERROR = 500


def failed_run(attachment: Row, line: int) -> list[e.Event]:
    """Nothing for a run that the user cancelled, or for an event that only Claude Code has."""
    event: Any = string(attachment.get("hookEvent"))
    fault = _fault(attachment)
    if fault is None or event not in EVENTS or event == "SessionEnd":
        return []
    hook = string(attachment.get("command") or attachment.get("hookName")) or event
    verdict = Verdict(status="failed", fault=fault)
    return [
        e.HookStarted(run=line, hook=hook, event=event),
        e.HookCompleted(run=line, hook=hook, event=event, verdict=verdict),
    ]


def _fault(attachment: Row) -> Fault | None:
    if attachment["type"] == "hook_cancelled":
        return Fault("timeout") if attachment.get("timedOut") else None
    said = string(attachment.get("stderr")).removeprefix(_PREFIX).strip()[:_LONGEST_ERROR] or None
    code = attachment.get("exitCode")
    return Fault("exit_code", said, code) if type(code) is int else None

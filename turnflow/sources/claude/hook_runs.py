"""The hook runs of which a transcript holds the time, the output or the failure."""

from turnflow.hooks.verdict import Fault, Verdict
from turnflow.hosts.claude.events import EVENTS
from turnflow.lifecycle import events as e
from turnflow.sources.rows import Row, count, string

FAILED = "Failed with non-blocking status code:"
_LONGEST_ERROR = 500


def run_events(
    line: int, event: str, hook: str, verdict: Verdict, facts: Row, call: str | None = None
) -> list[e.Event]:
    """One whole run. `facts` may hold its result. An event that turnflow does not model gives nothing."""
    if event not in EVENTS or event == "SessionEnd":
        return []
    result: list[e.Event] = []
    if "durationMs" in facts:
        took, code = count(facts["durationMs"]), facts.get("exitCode")
        if verdict.fault and verdict.fault.code == "timeout":
            result.append(e.HookErrored(run=line, code="timeout", duration_ms=took))
        else:
            stdout, stderr = string(facts.get("stdout")), string(facts.get("stderr"))
            code = code if type(code) is int else 0
            result.append(
                e.HookExited(run=line, exit_code=code, stdout=stdout, stderr=stderr, duration_ms=took)
            )
    return [
        e.HookStarted(run=line, hook=hook, event=event, call=call),
        *result,
        e.HookCompleted(run=line, hook=hook, event=event, verdict=verdict),
    ]


def verdict_in(attachment: Row) -> Verdict | None:
    """None for a run that the user cancelled."""
    if attachment["type"] == "hook_success":
        return Verdict(status="completed")
    if attachment["type"] == "hook_cancelled":
        return Verdict(status="failed", fault=Fault("timeout")) if attachment.get("timedOut") else None
    code = attachment.get("exitCode")
    return failure(string(attachment.get("stderr")), code if type(code) is int else None)


def failure(error: str, exit_code: int | None = None) -> Verdict:
    said = error.removeprefix(FAILED).strip()[:_LONGEST_ERROR] or None
    return Verdict(status="failed", fault=Fault("exit_code", said, exit_code))

"""A row of Claude Code's stream as its transcript would have it, and what a `result` row states."""

import re
from contextlib import suppress

import orjson
from attrs import evolve

from turnflow.lifecycle import events as e
from turnflow.lifecycle.values import Usage
from turnflow.sources.claude.responses import usage_in
from turnflow.sources.rows import Row, mapping, objects, string

RENAMED = {
    "written_at": "timestamp",
    "isSynthetic": "isMeta",
    "tool_use_result": "toolUseResult",
    "is_api_error_message": "isApiErrorMessage",
    "error": "apiError",
    "compact_metadata": "compactMetadata",
    "permission_decision": "permissionDecision",
    "call_ended": "toolCallEnded",
}
STEP_LIMIT = re.compile(r"\((\d{1,9})\)")


def transcript_row(row: Row) -> Row:
    facts = row | next(iter(objects(row.get("tool_result_meta"))), {})
    renamed = {new: facts[old] for old, new in RENAMED.items() if old in facts} | row
    # Older versions mark a request's error by this key alone.
    renamed.setdefault("isApiErrorMessage", bool(row.get("error")))
    return renamed


def hook_attachment(row: Row) -> Row | None:
    """What a `hook_response` shows that no other row does: a failure, or a Stop hook's context."""
    event, code = row.get("hook_event"), row.get("exit_code")
    names = {"hookEvent": event, "hookName": row.get("hook_name")}
    if row.get("outcome") == "error" and code != 2:
        return {"type": "hook_non_blocking_error", "exitCode": code, "stderr": row.get("stderr"), **names}
    if event == "Stop" and code == 0:
        with suppress(orjson.JSONDecodeError):
            said = mapping(mapping(orjson.loads(string(row.get("stdout")))).get("hookSpecificOutput"))
            if context := string(said.get("additionalContext")):
                return {"type": "hook_additional_context", "content": context, **names}
    return None


def limit_attachment(result: Row) -> Row | None:
    if result.get("subtype") != "error_max_turns":
        return None
    limit = STEP_LIMIT.search(_errors_in(result))
    return {"type": "max_turns_reached", "maxTurns": int(limit[1]) if limit else None}


def stated_ending(result: Row, seen: e.TurnEnded) -> e.TurnEnded:
    """`seen` is what the turn's other rows show. If that is an ordinary end, the result may know more."""
    if not (isinstance(seen, e.TurnCompleted) and seen.reason == "answered"):
        return seen
    reason, subtype = string(result.get("terminal_reason")), string(result.get("subtype"))
    if reason in ("stop_hook_prevented", "hook_stopped"):
        return evolve(seen, reason="tool_hook_stopped" if reason == "hook_stopped" else "hook_stopped")
    if subtype == "error_max_budget_usd":
        return evolve(seen, reason="budget")
    if reason.startswith("aborted"):
        return e.TurnInterrupted()
    if result.get("is_error") or subtype.startswith("error"):
        return e.TurnFailed(error=_errors_in(result) or string(result.get("result")) or subtype)
    return seen


def total_in(result: Row) -> Usage:
    """The main agent's tokens in the turn."""
    return usage_in(mapping(result.get("usage")))


def _errors_in(result: Row) -> str:
    errors = result.get("errors")
    return "; ".join(map(string, errors)) if type(errors) is list else ""

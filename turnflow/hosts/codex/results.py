"""What Codex tells the model of a call that did not simply run."""

import orjson

from turnflow.hosts.codex.tools import hook_names
from turnflow.hosts.codex.truncation import truncate_bytes
from turnflow.lifecycle import events as e
from turnflow.lifecycle.values import Call

_ERROR_BYTES = 900


def result_text(call: Call, end: e.ToolEnded) -> str:
    name = hook_names(call.name)[0]
    match end:
        case e.ToolFinished():
            return end.feedback or ""
        case e.ToolBlocked() if name in ("Bash", "apply_patch"):
            return f"Command blocked by PreToolUse hook: {end.reason.rstrip('.')}"
        case e.ToolBlocked():
            return f"Tool call blocked by PreToolUse hook: {end.reason.rstrip('.')}. Tool: {name}"
        case e.ToolDenied() if name == "Bash":
            rejection = f"Rejected({_quoted(end.reason or f'rejected by {end.by}')})"
            error = f"{call.name} failed: CreateProcess {{ message: {_quoted(rejection)} }}"
            return truncate_bytes(error, _ERROR_BYTES)
        case e.ToolDenied():
            return end.reason or f"rejected by {end.by}"
        case e.ToolRefused(code="unknown_tool"):
            return f"unsupported call: {call.name}"
        case e.ToolRefused(code="bad_arguments"):
            return "failed to parse function arguments"
        case e.ToolRefused(code="inexact_arguments"):
            return (
                "The call was not run: its arguments hold a value that cannot be passed on exactly, "
                "such as an integer of more than 64 bits. Send that value as a string."
            )
        case e.ToolRefused(code="bad_patch"):
            return "apply_patch verification failed: call apply_patch with a patch that parses"
        case e.ToolRefused():
            return "hook returned updatedInput without a string command"
        case e.ToolAborted(outcome_unknown=True):
            return (
                "The session crashed while this call ran. Its outcome is unknown, and it was not run again."
            )
    return "aborted by user"


def _quoted(text: str) -> str:
    return orjson.dumps(text).decode()

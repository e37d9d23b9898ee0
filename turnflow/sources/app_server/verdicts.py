"""Codex's summary of a hook run as a verdict, and its list of hooks as handlers."""

import re
from typing import Any

from turnflow.config.wrapper import unwrap_command
from turnflow.hooks.event_rules import HookEvent
from turnflow.hooks.handler import Handler, McpTarget, hook_id
from turnflow.hooks.verdict import Fault, FaultCode, Verdict
from turnflow.hosts.codex.events import EVENTS
from turnflow.sources.rows import Row

_EVENT_NAMED = {event[0].lower() + event[1:]: event for event in EVENTS}
_EXIT = re.compile(r"hook exited with code (-?\d{1,10})(?::\s*(.*))?", re.DOTALL)
_SPECIFIC = "hookSpecificOutput"
_LONGEST_SUBJECT = 200
# The first pattern that is found in Codex's error text. Its group is the subject, unless one is given.
_FAULTS: tuple[tuple[str, FaultCode, str | None], ...] = (
    (r"^hook timed out", "timeout", None),
    (r"^\w+ hook exited with code 2 but did not write", "silent_exit_2", None),
    (r"^\w+ hook returned non-JSON", "plain_text", None),
    (r"^\w+ hook returned .* without a non-empty (\w+)", "block_without_reason", None),
    (r"^\w+ hook returned (\w*[rR]eason) without", "reason_without_decision", None),
    (r"^\w+ hook returned updatedInput without", "rewrite_without_allow", f"{_SPECIFIC}.updatedInput"),
    (r" unsupported permissionDecision:allow$", "allow_without_rewrite", f"{_SPECIFIC}.permissionDecision"),
    (r"^\w+ hook returned unsupported (.*)", "unsupported", None),
    (r"^plugin contents changed", "changed", "its plugin"),
    (r"^hook input placeholder `\$\{(.*?)\}", "missing_template_field", None),
    (r"(.*\(os error \d+\))$", "not_started", None),
)


def event_of(hook: Row) -> HookEvent | None:
    """None for an event that a later Codex has added."""
    return _EVENT_NAMED.get(hook["eventName"])


def id_of(event: HookEvent, hook: Row) -> str:
    return hook_id(event, hook["displayOrder"], hook["sourcePath"])


def verdict_of(run: Row) -> Verdict:
    texts: dict[str, list[str]] = {}
    for entry in run["entries"]:
        texts.setdefault(entry["kind"], []).append(entry["text"])
    said: dict[str, Any] = {kind: "\n".join(parts) for kind, parts in texts.items()}
    fault = _fault(run, texts["error"]) if "error" in texts else None
    return Verdict(
        status=run["status"],
        warning=said.get("warning"),
        context=said.get("context"),
        reason=said.get("feedback"),
        stop_reason=said.get("stop"),
        fault=fault,
    )


def _fault(run: Row, errors: list[str]) -> Fault:
    text = errors[0]
    if found := _EXIT.fullmatch(text):
        stderr = "\n".join([found[2] or "", *errors[1:]]).strip()
        return Fault("exit_code", stderr.rpartition("\n")[2][:_LONGEST_SUBJECT] or None, int(found[1]))
    for pattern, code, subject in _FAULTS:
        if found := re.search(pattern, text[:_LONGEST_SUBJECT]):
            exit_code = 2 if code == "silent_exit_2" else None
            return Fault(code, subject or next(iter(found.groups()), None), exit_code)
    return Fault("mcp_error" if run["handlerType"] == "mcpTool" else "reported", text[:_LONGEST_SUBJECT])


def handlers_in(listed: list[Row]) -> tuple[Handler, ...]:
    """The enabled hooks of a `hooks/list` answer, which gives neither an MCP hook's input nor `onFailure`.

    Untrusted ones count too: the UI lets the user trust them just after it has listed them.
    """
    return tuple(
        Handler(
            id=id_of(event, hook),
            event=event,
            matcher=hook["matcher"],
            command=unwrap_command(hook.get("command") or "") or hook.get("command"),
            mcp=McpTarget(server=hook["server"], tool=hook["tool"], input={}) if "server" in hook else None,
            timeout=hook["timeoutSec"],
            is_async=hook.get("async", False),
            source=hook["source"],
        )
        for hook in listed
        if (event := event_of(hook)) and hook["enabled"]
    )

"""Turns what Claude Code sent to its client and to the model into the summary a subject prints."""

import re
from collections.abc import Iterator
from pathlib import Path

import model_view
from messages_api import Json, blocks
from run_log import Run, find_runs, timestamp
from verdicts import mark_harmless_errors, status

SOURCES = {
    "userSettings": "user",
    "projectSettings": "project",
    "localSettings": "local",
    "pluginHook": "plugin",
}
SKIPPED_SETTING = re.compile(r"Invalid setting skipped[^:]*: (\S+): (hooks\S*): (.*)")
APPROVAL_KINDS = {"Bash": "command", "Write": "patch", "Edit": "patch"}
# The stream's `terminal_reason`: the summary's `status` and `reason`. A turn with no request has none.
ENDINGS: dict[str | None, tuple[str, str | None]] = {
    None: ("completed", None),
    "completed": ("completed", None),
    "hook_stopped": ("completed", "hook_stopped"),
    "stop_hook_prevented": ("completed", "hook_stopped"),
    "tool_deferred": ("completed", "tool_deferred"),
    "aborted_streaming": ("interrupted", None),
    "aborted_tools": ("interrupted", None),
}


def summarize(log: list[Json], model_requests: list[Json], debug_log: str, config_dir: Path) -> Json:
    received = [record["msg"] for record in log if record["dir"] == "recv"]
    answers = [message["response"] for message in received if message["type"] == "control_response"]
    listing = [
        answer["response"] for answer in answers if answer["request_id"].startswith("get_hooks_listing")
    ][-1]
    hooks = [_hook(hook) for hook in listing["hooks"]]
    runs = find_runs(
        debug_log, [message for message in received if message.get("subtype") == "hook_response"], hooks
    )
    return {
        "hooks": hooks,
        "discovery_warnings": _discovery_warnings(listing, debug_log),
        "hook_runs": _hook_runs(runs, log, hooks, config_dir),
        "requests": list(model_view.requests(model_requests)),
        "approvals": [{"step": step, **_approval(request)} for step, request in _by_step(log, "answer")],
        "turns": list(_turns(log)),
        "warnings": list(_warnings(log)),
    }


def _by_step(log: list[Json], direction: str) -> Iterator[tuple[int | None, Json]]:
    step = None
    for record in log:
        if record["dir"] == "step":
            step = record["msg"]
        elif record["dir"] == direction:
            yield step, record["msg"]


def _hook(hook: Json) -> Json:
    return {
        "event": hook["event"],
        "matcher": hook["matcher"] or None,
        "if": hook.get("condition"),
        "type": hook["type"],
        "handler": hook["commandText"],
        "async": hook.get("runsInBackground", False),
        "source": SOURCES[hook["source"]],
        "enabled": not hook.get("disabled", False),
    }


def _discovery_warnings(listing: Json, debug_log: str) -> list[str]:
    """One for each file that was dropped whole, and one for each entry that was skipped alone."""
    files = {error["file"]: error["message"] for error in listing.get("errors", [])}
    entries = {
        (file, key): text for file, key, text in SKIPPED_SETTING.findall(debug_log) if file not in files
    }
    return [*files.values(), *entries.values()]


def _hook_runs(runs: list[Run], log: list[Json], hooks: list[Json], config_dir: Path) -> list[Json]:
    mark_harmless_errors(runs, config_dir)
    types = {hook["handler"]: hook["type"] for hook in hooks}
    steps = [record for record in log if record["dir"] == "step"]
    spans = list(_subagent_spans(log))
    return [
        {
            "step": [record["msg"] for record in steps if record["time"] <= run.time][-1],
            "agent": "subagent" if _in_subagent(run, spans) else "main",
            "event": run.event,
            "type": types.get(run.handler, "command"),
            "handler": run.handler,
            "status": status(run),
        }
        for run in runs
    ]


def _subagent_spans(log: list[Json]) -> Iterator[tuple[float, float]]:
    """When the main agent was waiting for a subagent."""
    start = None
    for _, message in _by_step(log, "recv"):
        if message.get("subtype") == "task_started" and not message.get("is_backgrounded"):
            start = timestamp(message["written_at"])
        elif message.get("subtype") == "task_notification" and start:
            yield start, timestamp(message["written_at"])
            start = None


def _in_subagent(run: Run, spans: list[tuple[float, float]]) -> bool:
    if run.event in ("SubagentStart", "SubagentStop"):
        return True
    about_a_tool = "Tool" in run.event or run.event == "PermissionRequest"
    return (
        about_a_tool
        and not run.name.endswith(":Agent")
        and any(start <= run.time <= end for start, end in spans)
    )


def _approval(request: Json) -> Json:
    agent = "subagent" if request.get("agent_id") else "main"
    kind = (
        "elicitation"
        if request["subtype"] == "elicitation"
        else APPROVAL_KINDS.get(request["tool_name"], "mcp")
    )
    command = {"command": request["input"]["command"]} if kind == "command" else {}
    return {"agent": agent, "kind": kind, **command, "answer": request["answer"]}


def _turns(log: list[Json]) -> Iterator[Json]:
    ending: tuple[str, str | None] | None = None  # where the result alone would mislead
    for step, message in _by_step(log, "recv"):
        if message.get("key") == "stop-hook-block-cap":
            ending = "completed", "stop_cap"
        elif message["type"] == "user" and _first_text(message).startswith(model_view.INTERRUPTION):
            ending = "interrupted", None
        elif message["type"] == "result":
            state, reason = ending or ENDINGS.get(message.get("terminal_reason"), ("failed", None))
            yield {"step": step, "agent": "main", "status": state, "reason": reason}
            ending = None


def _first_text(message: Json) -> str:
    return str(blocks(message["message"])[0].get("text", ""))


def _warnings(log: list[Json]) -> Iterator[Json]:
    """Notices to the client that carry a hook's words, or say that a guard gave no verdict."""
    seen = set()
    for step, message in _by_step(log, "recv"):
        # A compaction sends the messages that it keeps again.
        if message.get("uuid") in seen:
            continue
        seen.update(filter(None, [message.get("uuid")]))
        where = {"step": step, "agent": "main"}
        text = (
            message.get("content")
            if message.get("subtype") == "informational"
            else message.get("compact_error")
        )
        if message.get("tag") == "hook_no_verdict":
            yield {**where, "kind": "no_verdict", "text": text}
        elif text and model_view.MARK.search(text):
            yield {**where, "kind": "message", "text": text}
        elif message["type"] == "assistant" and _first_text(message).startswith("HOOK_"):
            yield {**where, "kind": "display", "text": _first_text(message)}

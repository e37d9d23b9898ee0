"""Decides what a subject is held to in Claude Code's cases. compare.py explains the patterns."""

import contextlib
import copy
import itertools
import json
import re

from compare import ANY, MARK, digest_long_text, wrapped

# Keys of Claude Code's stdin that must be there, but whose values are timings, estimates or advice.
CLAUDE_ANY = {
    *("duration_ms", "permission_suggestions", "effort", "message_id", "from_model"),
    *("seconds_since_last_response", "context_tokens", "estimated_cache_write_usd"),
    *("prompt_cache_likely_expired", "prompt_cache_warm", "cache_ttl", "pricing"),
}
CLAUDE_WORDING = {
    "Notification": "message",
    "PermissionDenied": "reason",
    "StopFailure": "last_assistant_message",
    "WorktreeCreate": "name",
}


def normalize_claude(result):
    """Remove prompt ids, the port, the order of hooks that run together, and unmarked notices."""
    result = json.loads(re.sub(r"127\.0\.0\.1:\d+", "127.0.0.1:{{port}}", json.dumps(result)))
    prompts = {}
    for payload in _payloads(result):
        if isinstance(payload.get("prompt_id"), str):
            payload["prompt_id"] = prompts.setdefault(payload["prompt_id"], f"<prompt {len(prompts) + 1}>")
    # `differences` reports a malformed summary.
    with contextlib.suppress(AttributeError, KeyError, TypeError):
        result["hooks"].sort(key=_by("source", "event", "handler", "matcher", "if"))
        stretches = itertools.groupby(result["hook_runs"], _by("step", "agent", "event"))
        result["hook_runs"] = [run for _, runs in stretches for run in sorted(runs, key=_by("handler"))]
        result["warnings"] = [
            w for w in result["warnings"] if w["kind"] == "no_verdict" or MARK.search(w["text"])
        ]
        for request in result["requests"]:
            request["new"] = [part for item in request.get("new", []) for part in _marked_lines(item)]
    return result


def _marked_lines(item):
    """Claude Code may join the contexts of several hooks, so each line with a mark counts as one."""
    if item["kind"] != "context":
        return [item]
    return [{**item, "text": line} for line in item["text"].splitlines() if MARK.search(line)]


def _by(*keys):
    return lambda item: [str(item.get(key)) for key in keys]


def _payloads(result):
    lists = [content for content in result["files"].values() if isinstance(content, list)]
    return [payload for content in lists for payload in content if isinstance(payload, dict)]


def to_claude_expected(result):
    """Replace Claude Code's own wording in a normalised result with patterns."""
    expected = copy.deepcopy(result)
    expected["discovery_warnings"] = [ANY for _ in expected["discovery_warnings"]]
    for warning in expected["warnings"]:
        warning["text"] = ANY if warning["kind"] == "no_verdict" else wrapped(warning["text"])
    for item in [item for request in expected["requests"] for item in request["new"]]:
        if item["kind"] == "tool_result":
            item["text"] = _claude_output(item["tool"], item["text"])
        elif item["kind"] in ("context", "hook_prompt") or MARK.search(item.get("text", "")):
            item["text"] = wrapped(item["text"])
    for payload in _payloads(expected):
        _loosen_claude_stdin(payload)
    return digest_long_text(expected)


def _claude_output(tool, text):
    """What a command or an MCP server printed stays literal; Claude Code's own words do not."""
    if isinstance(text, list):  # The content blocks of an MCP tool or a subagent.
        return [{**block, "text": _claude_output(tool, block["text"])} for block in text]
    from_shell = tool == "Bash" and re.fullmatch(r"(Exit code \d+\n)?[a-z{][^ ]*", text) and text != "refused"
    return text if from_shell or text.startswith("mcp says") else wrapped(text)


def _loosen_claude_stdin(payload):
    event, response = payload.get("hook_event_name"), payload.get("tool_response")
    payload.update(dict.fromkeys(payload.keys() & {*CLAUDE_ANY, CLAUDE_WORDING.get(event)}, ANY))
    if event == "PostToolUseFailure":
        payload["error"] = _claude_output(payload["tool_name"], payload["error"])
    if payload.get("prompt", "").startswith("<task-notification>"):
        payload["prompt"] = wrapped(payload["prompt"])
    for call in payload.get("tool_calls", []):
        call.update(tool_use_id=ANY, tool_response=_claude_output(call["tool_name"], call["tool_response"]))
    for task in payload.get("background_tasks", []):
        task["id"] = ANY
    if response and payload["tool_name"] == "Agent":
        kept = {key: value for key, value in response.items() if key in ("status", "prompt", "content")}
        # A report that an error cut short follows Claude Code's own words about the error.
        for block in kept.get("content", [])[:-1]:
            block["text"] = ANY
        payload["tool_response"] = {"$includes": kept}
    elif isinstance(response, dict):
        response.update(dict.fromkeys(response.keys() & {"noOutputExpected", "structuredPatch"}, ANY))

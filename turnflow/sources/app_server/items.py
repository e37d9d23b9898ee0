"""The items that stand for a tool call: its name and arguments as hooks know them, and its result."""

import re
import shlex
from typing import Any

import orjson

from turnflow.lifecycle import events as e
from turnflow.sources.codex.tools import command_line, tool_name
from turnflow.sources.rows import Row, mapping, string, text_of

UNKNOWN_TOOL = "unknown"
_PLAIN_TOOLS = {"imageView": "view_image", "sleep": "clocksleep"}
PERMISSIONS_REQUEST = "permissionsRequest"
_CALLS = {
    *("commandExecution", "fileChange", "mcpToolCall", "dynamicToolCall", "collabAgentToolCall"),
    PERMISSIONS_REQUEST,
}
# `interacted` is either a message or a new task.
_AGENT_ACTIVITIES = {
    "started": "collaborationspawn_agent",
    "interrupted": "collaborationinterrupt_agent",
    "interacted": UNKNOWN_TOOL,
}


def is_call(item: Row) -> bool:
    """A search or an image that the provider makes is none: no result goes back to the model."""
    kind = item["type"]
    if kind == "subAgentActivity":
        return item["kind"] in _AGENT_ACTIVITIES
    return kind in _PLAIN_TOOLS or (kind in _CALLS and item.get("source") != "userShell")


def tool_of(item: Row) -> tuple[str, Any]:
    if item["type"] == PERMISSIONS_REQUEST:
        return "request_permissions", item["arguments"]
    match item["type"]:
        case "commandExecution":
            return "exec_command", {"cmd": _script(item["command"]), "workdir": item.get("cwd")}
        case "fileChange":
            # The patch's own text is not sent.
            return "apply_patch", {"changes": item["changes"]}
        case "mcpToolCall":
            return tool_name(f"mcp__{item['server']}", item["tool"]), item.get("arguments")
        case "dynamicToolCall":
            return tool_name(string(item.get("namespace")), item["tool"]), item.get("arguments")
        case "collabAgentToolCall":
            name = (
                "wait_agent" if item["tool"] == "wait" else re.sub("[A-Z]", r"_\g<0>", item["tool"]).lower()
            )
            targets = None if name == "spawn_agent" else item.get("receiverThreadIds")
            given = {"message": item.get("prompt"), "targets": targets}
            return name, {key: value for key, value in given.items() if value}
        case "subAgentActivity":
            return _AGENT_ACTIVITIES[item["kind"]], {"target": item["agentPath"]}
    return _PLAIN_TOOLS[item["type"]], {"path": item["path"]} if "path" in item else None


def result_of(item: Row) -> e.ToolReturned:
    exit_code = item.get("exitCode")
    output = (
        string(item.get("aggregatedOutput"))
        or string(mapping(item.get("error")).get("message"))
        or text_of(mapping(item.get("result")).get("content") or item.get("contentItems"))
    )
    if value := item.get("agentsStates") or item.get("granted"):
        output = orjson.dumps(value).decode()
    failed = item.get("status") == "failed" and exit_code is None
    return e.ToolReturned(call=item["id"], output=output, exit_code=exit_code, is_error=failed)


def children_of(item: Row) -> list[str]:
    """The threads that this item has spawned."""
    if item["type"] == "subAgentActivity" and item["kind"] == "started":
        return [item["agentThreadId"]]
    spawns = item["type"] == "collabAgentToolCall" and item["tool"] == "spawnAgent"
    return list(item["receiverThreadIds"]) if spawns else []


def agents_of(item: Row) -> list[str]:
    """The threads that it shows to be this one's subagents, be they new or from before a resume."""
    if item["type"] == "collabAgentToolCall" and item["tool"] == "resumeAgent":
        return list(item["receiverThreadIds"])
    return children_of(item)


def _script(command: str) -> str | None:
    try:
        return command_line(shlex.split(command))
    except ValueError:
        return command

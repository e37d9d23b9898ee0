"""The items of `codex exec --json` that stand for a tool call: its name, its arguments and its result."""

import shlex
from contextlib import suppress
from typing import Any

import orjson

from turnflow.lifecycle import events as e
from turnflow.sources.codex.tools import command_line, tool_name
from turnflow.sources.rows import Row, mapping, string, text_of

CALL_ITEMS = ("command_execution", "file_change", "mcp_tool_call", "collab_tool_call", "todo_list")


def call_in(item: Row) -> tuple[str, Any]:
    """Only commands and MCP calls have their own arguments. Of the others the stream gives a digest."""
    match item["type"]:
        case "command_execution":
            command = string(item.get("command"))
            with suppress(ValueError):
                command = command_line(shlex.split(command)) or command
            return "exec_command", {"cmd": command}
        case "file_change":
            return "apply_patch", {"changes": item.get("changes")}
        case "mcp_tool_call":
            server = f"mcp__{string(item.get('server'))}"
            return tool_name(server, string(item.get("tool"))), item.get("arguments")
        case "todo_list":
            return "update_plan", {"items": item.get("items")}
    given = {"message": item.get("prompt"), "targets": item.get("receiver_thread_ids")}
    name = "wait_agent" if item.get("tool") == "wait" else string(item.get("tool"))
    return name, {key: value for key, value in given.items() if value}


def ending_of(item: Row, call: str) -> list[e.Event]:
    if item.get("status") == "declined":
        return [e.ToolDenied(call=call, by="policy")]
    exit_code = code if type(code := item.get("exit_code")) is int else None
    output = (
        string(item.get("aggregated_output"))
        or string(mapping(item.get("error")).get("message"))
        or text_of(mapping(item.get("result")).get("content"))
    )
    if states := mapping(item.get("agents_states")):
        with suppress(orjson.JSONEncodeError):
            output = orjson.dumps(states).decode()
    is_error = item.get("status") == "failed" and exit_code is None
    return [
        *(
            e.SubagentSpawned(child=child, task=string(item.get("prompt")), call=call)
            for child in _spawned(item)
        ),
        e.ToolReturned(call=call, output=output, exit_code=exit_code, is_error=is_error),
        e.ToolFinished(call=call),
    ]


def _spawned(item: Row) -> list[str]:
    threads = item.get("receiver_thread_ids") if item.get("tool") == "spawn_agent" else None
    return list(filter(None, map(string, threads))) if type(threads) is list else []

"""Codex's records of a tool at work. Unlike a call's output, no hook can have replaced them."""

from typing import Any

from turnflow.classes import define
from turnflow.hosts.codex.tools import is_mcp, tool_response
from turnflow.lifecycle.events import ToolDenied, ToolReturned
from turnflow.sources.codex.outputs import early_ending
from turnflow.sources.codex.tools import command_line, tool_name
from turnflow.sources.rows import Row, mapping, string, text_of


@define
class ToolRecord:
    id: str
    name: str
    args: Any
    record: Row

    def denial(self, call: str) -> ToolDenied | None:
        """The denial of a patch has no wrapping to tell it by."""
        if self.name != "apply_patch" or self.record.get("status") != "declined":
            return None
        said = string(self.record.get("stderr"))
        stated = early_ending(call, said)
        return stated if isinstance(stated, ToolDenied) else ToolDenied(call=call, by="policy", reason=said)

    def result(self, call: str) -> ToolReturned:
        record = self.record
        failed = record.get("status") == "failed"
        if self.name == "exec_command":
            exit_code = record.get("exit_code") if type(record.get("exit_code")) is int else None
            return ToolReturned(
                call=call, output=string(record.get("aggregated_output")), exit_code=exit_code
            )
        if self.name == "apply_patch":
            output = string(record.get("stderr" if failed else "stdout"))
            response = tool_response(self.name, output, None)
            return ToolReturned(
                call=call, output=output, is_error=failed, response=None if failed else response
            )
        if is_mcp(self.name):
            result = mapping(record.get("result"))
            output = text_of(result.get("content")) or string(mapping(record.get("error")).get("message"))
            failed = failed or result.get("isError") is True
            return ToolReturned(call=call, output=output, is_error=failed, response=result or None)
        return ToolReturned(call=call)


def run_in(item: Row) -> ToolRecord:
    call = string(item.get("id"))
    match item["type"]:
        case "CommandExecution":
            return ToolRecord(call, "exec_command", {"cmd": command_line(item.get("command"))}, item)
        case "FileChange":
            return ToolRecord(call, "apply_patch", None, item)
        case "McpToolCall":
            name = tool_name(f"mcp__{item.get('server')}", string(item.get("tool")))
            return ToolRecord(call, name, item.get("arguments"), item)
    tool = string(item.get("tool"))
    return ToolRecord(call, "wait_agent" if tool == "wait" else tool, None, item)


def mcp_item(end: Row) -> Row:
    """The item that later versions write in place of an `mcp_tool_call_end`."""
    outcome = mapping(end.get("result"))
    return {
        **mapping(end.get("invocation")),
        "type": "McpToolCall",
        "id": end.get("call_id"),
        "status": "failed" if "Err" in outcome else "completed",
        "result": outcome.get("Ok"),
        "error": {"message": outcome.get("Err")},
    }

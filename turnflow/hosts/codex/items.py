"""The `item_completed` records from which a hook can tell which commands ran and which files changed."""

import posixpath
from collections.abc import Iterator

from attrs import define

from turnflow.hosts.codex import mcp
from turnflow.hosts.codex.patch import FileEdit, parse_patch
from turnflow.hosts.codex.tools import (
    command_of,
    fed_process,
    file_url,
    hook_names,
    is_mcp,
    is_well_formed,
    tool_response,
    working_folder,
)
from turnflow.hosts.codex.wire import Json
from turnflow.lifecycle import events as e

_NO_TIME = {"secs": 0, "nanos": 0}
_SUBAGENT_TOOLS = {"spawn_agent": "spawn_agent", "wait_agent": "wait", "close_agent": "close_agent"}


@define
class _Made:
    id: str
    name: str
    args: Json
    output: str = ""
    """What the command has printed so far."""


class CallItems:
    """Give it one agent's call events in order."""

    def __init__(self, thread: str) -> None:
        self._thread = thread
        self._calls: dict[str, _Made] = {}
        self._running: dict[int | None, _Made] = {}

    def after(self, event: e.CallEvent, cwd: str) -> Iterator[Json]:
        """A call that a guard blocked, or that the policy refused, leaves no item."""
        if isinstance(event, e.ToolCalled):
            if isinstance(event.args, dict) and is_well_formed(event.name, event.args):
                self._calls[event.call] = _Made(event.call, event.name, event.args)
        elif call := self._calls.get(event.call):
            if isinstance(event, e.ToolRewritten) and isinstance(event.args, dict):
                call.args = event.args
            elif isinstance(event, e.ToolReturned):
                yield from self._returned(call, event, cwd)
            elif isinstance(event, e.ToolEnded):
                del self._calls[event.call]
                if isinstance(event, e.ToolDenied) and event.by != "policy":
                    yield from self._item(call, cwd, None)

    def _returned(self, call: _Made, result: e.ToolReturned, cwd: str) -> Iterator[Json]:
        if not result.is_error:
            call = self._running.pop(fed_process(call.name, call.args), call)
        call.output += result.output
        if result.process is None:
            yield from self._item(call, cwd, result)
        else:
            self._running[result.process] = call

    def _item(self, call: _Made, cwd: str, result: e.ToolReturned | None) -> Iterator[Json]:
        has_failed = result and (result.is_error or result.exit_code)
        about = {
            "id": call.id,
            "status": "declined" if result is None else "failed" if has_failed else "completed",
        }
        text, folder = command_of(call.name, call.args) or "", working_folder(call.args, cwd)
        if hook_names(call.name) == ("Bash",):
            ran = (
                {"aggregated_output": call.output, "exit_code": result.exit_code, "duration": _NO_TIME}
                if result
                else {}
            )
            yield {
                "type": "CommandExecution",
                **about,
                "command": ["/bin/bash", "-c", text],
                "cwd": file_url(folder),
                "parsed_cmd": [{"type": "unknown", "cmd": text}],
                "source": "unified_exec_startup" if result else "agent",
                **ran,
            }
        elif call.name == "apply_patch" and is_well_formed(call.name, call.args):
            changes = {_absolute(folder, edit.path): _change(edit, folder) for edit in parse_patch(text)}
            printed = {"stdout": "", "stderr": ""} | {"stderr" if has_failed else "stdout": call.output}
            yield {"type": "FileChange", **about, "changes": changes, **printed}
        elif is_mcp(call.name):
            yield {"type": "McpToolCall", **about, **_mcp_fields(call, result)}
        elif call.name in _SUBAGENT_TOOLS and result:
            fields = {"sender_thread_id": self._thread, "prompt": call.args.get("message")}
            yield {"type": "CollabAgentToolCall", **about, "tool": _SUBAGENT_TOOLS[call.name], **fields}


def _absolute(folder: str, path: str) -> str:
    return posixpath.normpath(posixpath.join(folder, path))


def _change(edit: FileEdit, folder: str) -> Json:
    """The patch alone is known, so a diff has no line numbers and a deleted file no content."""
    if edit.action != "update":
        return {
            "type": edit.action,
            "content": "".join(f"{line}\n" for hunk in edit.hunks for line in hunk.new),
        }
    diff = "".join("@@\n" + "".join(f"{mark}{text}\n" for mark, text in hunk.lines) for hunk in edit.hunks)
    return {
        "type": "update",
        "unified_diff": diff,
        "move_path": edit.move_to and _absolute(folder, edit.move_to),
    }


def _mcp_fields(call: _Made, result: e.ToolReturned | None) -> Json:
    namespace, tool = mcp.split_name(call.name)
    fields = {"server": namespace.removeprefix("mcp__"), "tool": tool, "arguments": call.args}
    if result is None:
        return fields | {"status": "failed", "error": {"message": "the call was not approved"}}
    response = result.response or tool_response(call.name, result.output, None) | {"isError": result.is_error}
    return fields | {"result": response, "duration": _NO_TIME}

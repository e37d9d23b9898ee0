"""What a tool's output says about how its call ended."""

import re
from typing import Any, NamedTuple

import orjson
from attrs import evolve

from turnflow.lifecycle import events as e
from turnflow.sources.rows import mapping

_BLOCKED = r"(Command|Tool call) blocked by PreToolUse hook: ?"
ABORTED = r"(?:Wall time: [\d.]+ seconds\n)?aborted(?: by user.{0,40})?\Z"
REJECTED = r"(?:exec command |patch )?rejected by (user|policy|reviewer|hook)"
NOT_STARTED = r"\w+ failed(?: for `|: CreateProcess)"
UNKNOWN_TOOL = r"unsupported (?:custom tool )?call: "
MISFIT_PATCH = "apply_patch verification failed"
NOTABLE = re.compile(
    f"{_BLOCKED}|{ABORTED}|{REJECTED}|{NOT_STARTED}|{UNKNOWN_TOOL}|Script (?:failed|running)"
)
"""How every output starts that is more than a plain result."""

BLOCK = rf"(?s){_BLOCKED}(.*?)(?:\. (?:Command: (.*)|Tool: (\S+)))?\Z"
REJECTION = re.compile(r'CreateProcess \{ message: "Rejected\(\\"(.*)\\"\)" \}\Z', re.DOTALL)
HEADER_COMMAND = r"Command: .*?\n"
HEADER_LINE = (
    r"(?:(?:Chunk ID:|Wall time:?|Original token count:|Total output lines:|Script|Process running) [^\n]*\n"
    r"|(?:Process exited with code|Exit code:) (-?\d{1,10})\n)"
)
HEADER_END = r"Output:\n?"
_HEADER = re.compile(f"(?:{HEADER_COMMAND})??{HEADER_LINE}{{1,8}}{HEADER_END}", re.DOTALL)
_TOOL_FAILED = re.compile(f"{NOT_STARTED}|{MISFIT_PATCH}")
_STILL_RUNNING = r"(?m)^Process running with session ID (\d{1,9})$"
_HEADER_LENGTH = 20_000
SCRIPT_COMPLETED = "Script completed"
SCRIPT_FAILED = "Script failed"
JSON_WRAPPING = '{"output":'


class Refusal(NamedTuple):
    """A PreToolUse hook's block. Some versions name the command or the tool."""

    reason: str
    is_command: bool
    command: str | None
    tool: str | None


def refusal_in(output: str) -> Refusal | None:
    found = re.match(BLOCK, output)
    return Refusal(found[2], found[1] == "Command", found[3], found[4]) if found else None


def early_ending(call: str, output: str) -> e.ToolEnded | None:
    """The ending of a call that did not run to its end."""
    if refusal := refusal_in(output):
        return e.ToolBlocked(call=call, reason=refusal.reason)
    if re.match(ABORTED, output):
        return e.ToolAborted(call=call)
    if re.match(UNKNOWN_TOOL, output):
        return e.ToolRefused(call=call, code="unknown_tool")
    rejection = REJECTION.search(output, max(0, output.rfind("CreateProcess {")))
    if rejection and re.match(NOT_STARTED, output):
        output = rejection[1]
    elif not re.match(REJECTED, output):
        return None
    stated = re.match(REJECTED, output)
    by: Any = stated[1] if stated else "policy"
    return e.ToolDenied(call=call, by=by, reason=output)


def patched(result: e.ToolReturned) -> e.ToolReturned:
    """A patch's result is wrapped twice if it went through the shell. Unlike a command, a patch can fail."""
    if result.exit_code is None:
        result = unwrapped(result.call, result.output) or result
    return evolve(result, is_error=True) if result.exit_code else result


def unwrapped(call: str, output: str) -> e.ToolReturned | None:
    """The tool's own output, without what Codex wraps it in. None if it has no such wrapping."""
    if header := _HEADER.match(output, 0, _HEADER_LENGTH):
        exit_code = int(header[1]) if header[1] else None
        has_failed = output.startswith(SCRIPT_FAILED)
        return e.ToolReturned(
            call=call, output=output[header.end() :], exit_code=exit_code, is_error=has_failed
        )
    wrapped = json_object(output) if output.startswith(JSON_WRAPPING) else {}
    exit_code = mapping(wrapped.get("metadata")).get("exit_code")
    if type(exit_code) is int and type(wrapped.get("output")) is str:
        return e.ToolReturned(call=call, output=wrapped["output"], exit_code=exit_code)
    if _TOOL_FAILED.match(output):
        return e.ToolReturned(call=call, output=output, is_error=True)
    return None


def running_process(output: str) -> int | None:
    """The id of a command that has outlasted its call."""
    header = _HEADER.match(output, 0, _HEADER_LENGTH)
    running = header and re.search(_STILL_RUNNING, header[0])
    return int(running[1]) if running else None


def json_object(text: str) -> dict[str, Any]:
    try:
        return mapping(orjson.loads(text))
    except orjson.JSONDecodeError:
        return {}

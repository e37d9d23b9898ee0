"""What a tool's output says about how its call ended."""

import re
from typing import Any, NamedTuple

import orjson
from attrs import evolve

from turnflow.lifecycle import events as e
from turnflow.sources.rows import mapping

_BLOCKED = r"(Command|Tool call) blocked by PreToolUse hook: ?"
_ABORTED = r"(?:Wall time: [\d.]+ seconds\n)?aborted(?: by user.{0,40})?\Z"
_REJECTED = r"(?:exec command |patch )?rejected by (user|policy|reviewer|hook)"
_NOT_STARTED = r"\w+ failed(?: for `|: CreateProcess)"
_UNKNOWN_TOOL = r"unsupported (?:custom tool )?call: "
_MISFIT_PATCH = "apply_patch verification failed"
NOTABLE = re.compile(
    f"{_BLOCKED}|{_ABORTED}|{_REJECTED}|{_NOT_STARTED}|{_UNKNOWN_TOOL}|Script (?:failed|running)"
)
"""How every output starts that is more than a plain result."""

_BLOCK = rf"(?s){_BLOCKED}(.*?)(?:\. (?:Command: (.*)|Tool: (\S+)))?\Z"
_REJECTION = re.compile(r'CreateProcess \{ message: "Rejected\(\\"(.*)\\"\)" \}\Z', re.DOTALL)
_HEADER = re.compile(
    r"(?:Command: .*?\n)??(?:(?:Chunk ID:|Wall time:?|Original token count:|Total output lines:|Script"
    r"|Process running) [^\n]*\n|(?:Process exited with code|Exit code:) (-?\d{1,10})\n){1,8}Output:\n?",
    re.DOTALL,
)
_HEADER_LENGTH = 20_000


class Refusal(NamedTuple):
    """A PreToolUse hook's block. Some versions name the command or the tool."""

    reason: str
    is_command: bool
    command: str | None
    tool: str | None


def refusal_in(output: str) -> Refusal | None:
    found = re.match(_BLOCK, output)
    return Refusal(found[2], found[1] == "Command", found[3], found[4]) if found else None


def early_ending(call: str, output: str) -> e.ToolEnded | None:
    """The ending of a call that did not run to its end."""
    if refusal := refusal_in(output):
        return e.ToolBlocked(call=call, reason=refusal.reason)
    if re.match(_ABORTED, output):
        return e.ToolAborted(call=call)
    if re.match(_UNKNOWN_TOOL, output):
        return e.ToolRefused(call=call, code="unknown_tool")
    rejection = _REJECTION.search(output, max(0, output.rfind("CreateProcess {")))
    if rejection and re.match(_NOT_STARTED, output):
        output = rejection[1]
    elif not re.match(_REJECTED, output):
        return None
    stated = re.match(_REJECTED, output)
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
        has_failed = output.startswith("Script failed")
        return e.ToolReturned(
            call=call, output=output[header.end() :], exit_code=exit_code, is_error=has_failed
        )
    wrapped = json_object(output) if output.startswith('{"output":') else {}
    exit_code = mapping(wrapped.get("metadata")).get("exit_code")
    if type(exit_code) is int and type(wrapped.get("output")) is str:
        return e.ToolReturned(call=call, output=wrapped["output"], exit_code=exit_code)
    if re.match(f"{_NOT_STARTED}|{_MISFIT_PATCH}", output):
        return e.ToolReturned(call=call, output=output, is_error=True)
    return None


def json_object(text: str) -> dict[str, Any]:
    try:
        return mapping(orjson.loads(text))
    except orjson.JSONDecodeError:
        return {}

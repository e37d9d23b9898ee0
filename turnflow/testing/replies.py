"""A model's replies, in the scenario format. Each call has a scripted result, so it is never executed.

The harness and `probe` turn `bash`, `edit`, `patch` and `read` into calls of the session's own host.
"""

from collections.abc import Mapping
from typing import Any

Reply = dict[str, Any]


def say(text: str | None, *, tokens: int = 0) -> Reply:
    """A final answer. With None, Stop hooks get a null `last_assistant_message`."""
    return _given(say=text, tokens=tokens or None)


def call(tool: str, args: Mapping[str, Any] | None = None, *, output: str = "", exit_code: int = 0) -> Reply:
    """A call to any tool, such as `mcp__github__create_issue`, and what it returns if it gets to run."""
    result = _given(output=output, exit_code=exit_code or None)
    return {"call": tool, "args": dict(args or {}), "result": result}


def bash(command: str, *, output: str = "", exit_code: int = 0, running: bool = False) -> Reply:
    """With `running`, the command outlasts its call, and `write_stdin` can type into it."""
    result = _given(output=output, exit_code=exit_code or None, running=running or None)
    return {**call("exec_command", {"cmd": command}), "result": result}


def write_stdin(text: str = "", *, output: str = "", exit_code: int | None = None) -> Reply:
    """Types into the latest running command, or polls it. With `exit_code`, the command then exits."""
    result = _given(output=output, exit_code=exit_code, running=exit_code is None or None)
    return {**call("write_stdin", {"session_id": "$session", "chars": text}), "result": result}


def patch(text: str, *, output: str = "Success.") -> Reply:
    """An `apply_patch` call. `text` is what stands between `*** Begin Patch` and `*** End Patch`."""
    body = text.strip("\n")
    if not body.startswith("*** Begin Patch"):
        body = f"*** Begin Patch\n{body}\n*** End Patch"
    return call("apply_patch", {"patch": body}, output=output)


def edit(path: str, new: str = "new", *, old: str | None = None) -> Reply:
    """A patch that creates the file with the text `new`, or puts that in place of `old`."""
    if old is None:
        return patch(f"*** Add File: {path}\n{_marked('+', new)}")
    return patch(f"*** Update File: {path}\n@@\n{_marked('-', old)}\n{_marked('+', new)}")


def read(path: str, *, output: str = "") -> Reply:
    """Reads a file whose text is `output`: with `Read` in Claude Code, and with `cat` in Codex."""
    return call("Read", {"file_path": path}, output=output)


def together(*calls: Reply) -> Reply:
    """Several calls in one reply. Their hooks overlap."""
    return {"calls": list(calls)}


def _marked(mark: str, text: str) -> str:
    return "\n".join(mark + line for line in text.removesuffix("\n").split("\n"))


def _given(**fields: Any) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}

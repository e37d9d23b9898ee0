"""Claude Code's Bash, Read, Write and Edit."""

import asyncio
import shlex
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from attrs import evolve

from turnflow.hosts.claude import results
from turnflow.hosts.claude.commands import read_line
from turnflow.hosts.claude.policy import NEWER_MODELS
from turnflow.hosts.claude.tools import SHELL, Folders, is_binary_name
from turnflow.lifecycle.state import State
from turnflow.lifecycle.values import Call
from turnflow.runtime.commands import COMMAND_TIMEOUT, RunningCommand
from turnflow.runtime.environment import Environment
from turnflow.runtime.mcp import McpServers
from turnflow.runtime.process import account_shell
from turnflow.runtime.protocols import ToolResult
from turnflow.runtime.toolbox.base import Toolbox

_DEFAULT_TIMEOUT_MS = 120_000
_LARGEST_FILE = 256 * 2**10
"""Bytes that Read takes without a `limit`."""
_COMMAND_ENV = {"CLAUDECODE": "1", "GIT_EDITOR": "true"}


class ClaudeToolbox(Toolbox):
    def __init__(self, state: State, servers: McpServers, environment: Environment) -> None:
        super().__init__(state, servers, environment)
        self._running: list[RunningCommand] = []

    async def close(self) -> None:
        while self._running:
            await self._running.pop().close()

    async def run(self, call: Call) -> ToolResult:
        began = time.monotonic()
        result = await super().run(call)
        return evolve(result, duration_ms=round((time.monotonic() - began) * 1000))

    def check(self, call: Call, is_allowed: Callable[[Call], bool]) -> str | None:
        if call.name not in ("Write", "Edit"):
            is_binary = call.name == "Read" and is_binary_name(call.args["file_path"])
            return "Read does not take binary files." if is_binary else None
        path = self._path(call)
        is_forgotten = call.name == "Write" and str(path) in self._state.caller_of(call.id).files_forgotten
        reading = evolve(call, name="Read", args={"file_path": call.args["file_path"]})
        may_skip_reading = self._state.opening.model.startswith(NEWER_MODELS) and is_allowed(reading)
        try:
            if (is_forgotten or not may_skip_reading) and self._is_unread(call):
                return "The file has not been read yet. Read it before you change it."
            changed_text(call, path)
        except (OSError, ValueError) as error:
            return str(error)
        return None

    async def _run_own(self, call: Call) -> ToolResult:
        if call.name == SHELL:
            return await self._run_command(call)
        try:
            return self._read(call) if call.name == "Read" else self._write(call)
        except ValueError as error:
            return ToolResult(str(error), is_error=True)

    def _mcp_result(self, call: Call, result: dict[str, Any]) -> ToolResult:
        return ToolResult.of(results.mcp_result(call, result))

    def _is_unread(self, call: Call) -> bool:
        path, seen = self._path(call), self._state.caller_of(call.id).files_seen
        return str(path) not in seen and path.is_file() and call.args.get("old_string") != ""

    def _path(self, call: Call) -> Path:
        return Path(self._folders.resolved(call.args["file_path"]))

    @property
    def _folders(self) -> Folders:
        return Folders.of(self._state.opening, self._state.cwd)

    def _read(self, call: Call) -> ToolResult:
        path = self._path(call)
        if "limit" not in call.args and path.is_file() and path.stat().st_size > _LARGEST_FILE:
            raise ValueError("The file is too large. Read a part of it, with offset and limit.")
        if (data := _bytes_of(path)) is None:
            raise ValueError("File does not exist.")
        text = data.decode(errors="replace")
        return ToolResult.of(
            results.read_result(call, text, is_utf8=text.encode() == data), file_seen=str(path)
        )

    def _write(self, call: Call) -> ToolResult:
        path = self._path(call)
        before, was_unread = _text_of(path), self._is_unread(call)
        after = _changed(call, before)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(after.encode())
        # An Edit shows no whole file, so a resume must not take it for a reading of one.
        is_news = call.name == "Write" or str(path) not in self._state.caller_of(call.id).files_seen
        result = results.write_result(call, before, after, was_unread)
        return ToolResult.of(result, file_seen=str(path) if is_news else None)

    async def _run_command(self, call: Call) -> ToolResult:
        """Each command has a new shell. Only the folder in which it succeeds carries over.

        One that outlasts its timeout is not killed, but goes on in the background.
        """
        last_folder = self._environment.new_path()
        script = [f". {shlex.quote(str(file))}" for file in self._environment.env_files if file.exists()]
        script.append(
            f"eval {shlex.quote(call.args['command'])} && pwd -P >| {shlex.quote(str(last_folder))}"
        )
        argv, env = (
            [account_shell(), "-c", "\n".join(script)],
            {**self._environment.variables, **_COMMAND_ENV},
        )
        project, folder = self._state.opening.cwd, self._state.cwd
        folder = folder if Path(folder).is_dir() else project
        command = RunningCommand(argv, folder, env, on_terminal=False)
        self._running.append(command)
        if call.args.get("run_in_background"):
            return ToolResult.of(results.background_result(call, f"b{len(self._running)}"))
        timeout_ms = min(call.args.get("timeout") or _DEFAULT_TIMEOUT_MS, COMMAND_TIMEOUT * 1000)
        try:
            printed, finished = await command.wait(timeout_ms / 1000)
        except (asyncio.CancelledError, OSError):
            await command.close()
            raise
        if finished is None:
            return ToolResult.of(
                results.background_result(call, f"b{len(self._running)}", printed, timeout_ms)
            )
        self._running.remove(command)
        exit_code = 1 if finished.exit_code < 0 else finished.exit_code
        printed = finished.stdout + ("\nThe command was killed." if finished.killed_for else "")
        reached = (_bytes_of(last_folder) or b"").decode(errors="replace").removesuffix("\n") or folder
        has_left = not Path(reached).is_relative_to(project)
        returned = results.command_result(call, printed, exit_code, reset_to=project if has_left else None)
        if len(printed) > results.MAX_OUTPUT and not returned.is_error:
            (saved := self._environment.new_path()).write_text(printed, encoding="utf-8")
            returned = results.with_saved_output(returned, printed, str(saved))
        shown = None if returned.is_error else read_line(call.args["command"]).shown
        reached = project if has_left else reached
        return ToolResult.of(
            returned,
            cwd=None if reached == self._state.cwd else reached,
            file_seen=shown and self._folders.resolved(shown),
        )


def _bytes_of(path: Path) -> bytes | None:
    """None if there is no such file."""
    if path.exists() and not path.is_file():
        raise ValueError(f"{path} is not a file.")
    return path.read_bytes() if path.exists() else None


def _text_of(path: Path) -> str | None:
    try:
        return None if (data := _bytes_of(path)) is None else data.decode()
    except UnicodeDecodeError:
        raise ValueError(f"{path} is not UTF-8, so Write and Edit leave it alone.") from None


def changed_text(call: Call, path: Path) -> str:
    """What a Write or an Edit would make of the file. Raises ValueError if it does not fit."""
    return _changed(call, _text_of(path))


def _changed(call: Call, before: str | None) -> str:
    if call.name == "Write":
        return str(call.args["content"])
    old, new = call.args["old_string"], call.args["new_string"]
    if old == new:
        raise ValueError("old_string and new_string are the same.")
    if not old:
        if before and not before.isspace():
            raise ValueError("The file exists, so old_string cannot be empty.")
        return str(new)
    if before is None:
        raise ValueError("File does not exist.")
    if old not in before and "\r\n" in before:
        old, new = old.replace("\n", "\r\n"), new.replace("\n", "\r\n")
    if old not in before:
        raise ValueError("String to replace not found in file.")
    if before.count(old) > 1 and not call.args.get("replace_all"):
        raise ValueError(f"old_string occurs {before.count(old)} times. Add context, or set replace_all.")
    return before.replace(old, new)

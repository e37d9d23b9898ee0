"""Codex's commands and patches."""

import asyncio
import os
import shutil
from collections.abc import Callable, Mapping
from itertools import count
from pathlib import Path
from typing import Any

from turnflow.hosts.codex.mcp import for_model
from turnflow.hosts.codex.patch import PatchError
from turnflow.hosts.codex.tools import command_of, fed_process, working_folder
from turnflow.hosts.codex.truncation import truncate
from turnflow.lifecycle.state import State
from turnflow.lifecycle.values import Call
from turnflow.runtime.commands import RunningCommand
from turnflow.runtime.environment import Environment
from turnflow.runtime.mcp import McpServers
from turnflow.runtime.patching import apply_patch, plan_patch
from turnflow.runtime.process import account_shell
from turnflow.runtime.protocols import ToolResult
from turnflow.runtime.toolbox.base import Toolbox

FIRST_PROCESS = 1000
_LEAST_WAIT_MS, _LEAST_POLL_MS, _LONGEST_WAIT_MS, _LONGEST_POLL_MS = 250, 5000, 30_000, 300_000
OUTPUT_TOKENS = 10_000
# As in Codex: no colours, no pager and one locale, whatever the user's terminal has.
_COMMAND_ENV = {
    "TERM": "dumb",
    "COLORTERM": "",
    "NO_COLOR": "1",
    "CODEX_CI": "1",
    **dict.fromkeys(("PAGER", "GIT_PAGER", "GH_PAGER"), "cat"),
    **dict.fromkeys(("LANG", "LC_ALL", "LC_CTYPE"), "C.UTF-8"),
}


class CodexToolbox(Toolbox):
    def __init__(self, state: State, servers: McpServers, environment: Environment) -> None:
        super().__init__(state, servers, environment)
        self._running: dict[int, RunningCommand] = {}
        self._processes = count(FIRST_PROCESS)

    async def close(self) -> None:
        while self._running:
            await self._running.popitem()[1].close()

    def check(self, call: Call, is_allowed: Callable[[Call], bool]) -> str | None:
        if call.name == "apply_patch":
            folder = working_folder(call.args, self._state.cwd)
            try:
                plan_patch(command_of(call.name, call.args) or "", Path(folder))
            except PatchError as error:
                return f"apply_patch verification failed: {error}"
        return None

    async def _run_own(self, call: Call) -> ToolResult:
        command, folder = command_of(call.name, call.args) or "", working_folder(call.args, self._state.cwd)
        if (process := fed_process(call.name, call.args)) is not None:
            return await self._type_into(process, call.args)
        if call.name != "apply_patch":
            return await self._start(command, folder, call.args)
        try:
            return ToolResult(apply_patch(command, Path(folder)), exit_code=0)
        except PatchError as error:
            return ToolResult(f"{call.name} failed: {error}", is_error=True)

    def _mcp_result(self, call: Call, result: dict[str, Any]) -> ToolResult:
        return ToolResult(for_model(result), is_error=bool(result.get("isError")), response=result)

    async def _start(self, command: str, folder: str, args: Mapping[str, Any]) -> ToolResult:
        env = {**self._environment.with_programs, **_COMMAND_ENV}
        argv = [_shell_named(args.get("shell"), env), "-lc" if args.get("login") else "-c", command]
        process = next(self._processes)
        self._running[process] = RunningCommand(argv, folder, env, on_terminal=args.get("tty", False))
        asked = args.get("yield_time_ms", self.default_yield_ms)
        waited_ms = None if asked is None else min(max(asked, _LEAST_WAIT_MS), _LONGEST_WAIT_MS)
        try:
            return await self._result(process, waited_ms, args)
        except (asyncio.CancelledError, OSError):
            if running := self._running.pop(process, None):
                await running.close()
            raise

    async def _type_into(self, process: int, args: Mapping[str, Any]) -> ToolResult:
        if process not in self._running:
            raise OSError(f"no command runs under the session id {process}")
        if text := args.get("chars"):
            self._running[process].type(text)
        least, longest = (_LEAST_WAIT_MS, _LONGEST_WAIT_MS) if text else (_LEAST_POLL_MS, _LONGEST_POLL_MS)
        return await self._result(process, min(max(args.get("yield_time_ms", 0), least), longest), args)

    async def _result(self, process: int, waited_ms: int | None, args: Mapping[str, Any]) -> ToolResult:
        running = self._running[process]
        printed, finished = await running.wait(waited_ms and waited_ms / 1000)
        asked = args.get("max_output_tokens")
        output = truncate(printed, OUTPUT_TOKENS if asked is None else min(asked, OUTPUT_TOKENS))
        if finished is None:
            return ToolResult(output, process=process)
        await self._running.pop(process, running).close()
        if finished.killed_for:
            output += f"\n[killed: {'timed out' if finished.killed_for == 'timeout' else 'too much output'}]"
        return ToolResult(output, 128 - finished.exit_code if finished.exit_code < 0 else finished.exit_code)


def _shell_named(name: str | None, env: Mapping[str, str]) -> str:
    """As in Codex, a shell that is unknown or missing gives way to the account's."""
    is_known = name and os.path.basename(name) in ("sh", "bash", "zsh")
    return (name and is_known and shutil.which(name, path=env["PATH"])) or account_shell()

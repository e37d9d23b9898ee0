"""Codex's own tools, for real and without a sandbox: `exec_command`, `apply_patch` and MCP tools."""

import asyncio
import os
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory

from turnflow.hosts.codex.patch import PatchError
from turnflow.hosts.codex.tools import command_of, working_folder
from turnflow.hosts.codex.truncation import truncate
from turnflow.lifecycle.values import Call
from turnflow.runtime import patch_program
from turnflow.runtime.descriptors import wait_for_descriptors
from turnflow.runtime.mcp import McpError, McpServers
from turnflow.runtime.patching import apply_patch, plan_patch
from turnflow.runtime.process import account_shell, run_process
from turnflow.runtime.protocols import ToolResult

WORKSPACE_TOOLS = ("exec_command", "apply_patch")
COMMAND_TIMEOUT = 600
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


class Toolbox:
    def __init__(self, cwd: str, servers: McpServers) -> None:
        self.env: Mapping[str, str] = os.environ
        """Commands start from this environment."""
        self._cwd = cwd
        self._servers = servers
        self._programs: TemporaryDirectory[str] | None = None

    def close(self) -> None:
        if self._programs:
            self._programs.cleanup()

    async def knows(self, call: Call) -> bool:
        located = self._servers.locate(call.name)
        if located is None:
            return call.name in WORKSPACE_TOOLS
        try:
            return located[1] in await self._servers.tools_of(located[0].name)
        except McpError:
            return True  # so that the call's result says why the server did not start

    async def run(self, call: Call) -> ToolResult:
        command, folder = command_of(call.name, call.args) or "", working_folder(call.args, self._cwd)
        await wait_for_descriptors()
        try:
            if located := self._servers.locate(call.name):
                async with asyncio.timeout(located[0].tool_timeout):
                    result = await self._servers.call(located[0].name, located[1], call.args)
                return ToolResult(result.for_model, is_error=result.is_error, response=result.whole)
            if call.name == "apply_patch":
                return ToolResult(apply_patch(command, Path(folder)), exit_code=0)
            return await _run_command(
                command, folder, self._command_env(), call.args.get("max_output_tokens")
            )
        except (McpError, PatchError, OSError) as error:
            return ToolResult(f"{call.name} failed: {str(error) or 'timed out'}", is_error=True)

    def is_preapproved(self, call: Call) -> bool:
        """Whether Codex's config lets this MCP tool run without asking."""
        located = self._servers.locate(call.name)
        return located is not None and located[0].approval_mode(located[1]) == "approve"

    def misfit(self, call: Call) -> str | None:
        """Why a patch does not fit the files. Codex checks that before it asks for approval."""
        if call.name == "apply_patch":
            try:
                plan_patch(command_of(call.name, call.args) or "", Path(working_folder(call.args, self._cwd)))
            except PatchError as error:
                return f"apply_patch verification failed: {error}"
        return None

    def _command_env(self) -> dict[str, str]:
        if self._programs is None:
            self._programs = TemporaryDirectory(prefix="turnflow-programs-")
            patch_program.install(Path(self._programs.name))
        path = os.pathsep.join((self._programs.name, self.env.get("PATH", os.defpath)))
        return {**self.env, **_COMMAND_ENV, "PATH": path}


async def _run_command(command: str, folder: str, env: Mapping[str, str], max_tokens: object) -> ToolResult:
    argv = [account_shell(), "-c", command]
    finished = await run_process(
        argv, cwd=folder, env=env, timeout=COMMAND_TIMEOUT, merge_stderr=True, wait_for_pipes=False
    )
    limit = max_tokens if isinstance(max_tokens, int) and 0 <= max_tokens < OUTPUT_TOKENS else OUTPUT_TOKENS
    output = truncate(finished.stdout, limit)
    if finished.killed_for:
        output += f"\n[killed: {'timed out' if finished.killed_for == 'timeout' else 'too much output'}]"
    return ToolResult(output, 128 - finished.exit_code if finished.exit_code < 0 else finished.exit_code)

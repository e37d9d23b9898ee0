"""Runs one hook, as a process or as a call to an MCP tool, and reports its raw result."""

import asyncio
import time
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import orjson
from attrs import frozen

from turnflow.config.hookset import HookSet
from turnflow.config.pins import changed_pin
from turnflow.hooks.handler import Handler, McpTarget
from turnflow.hooks.verdict import RunErrorCode
from turnflow.hosts.codex.template import expand
from turnflow.lifecycle.events import HookErrored, HookExited
from turnflow.runtime.descriptors import wait_for_descriptors
from turnflow.runtime.environment import Environment
from turnflow.runtime.mcp import McpError, McpServers
from turnflow.runtime.process import account_shell, run_process


@frozen
class _Failure:
    code: RunErrorCode
    subject: str | None = None


_Exit = tuple[int, str, str]


class HookRunner:
    def __init__(self, hooks: HookSet, cwd: Path, env: Mapping[str, str] | None = None) -> None:
        """`env` stands in for the process's environment. Close the runner when no hook is left to run."""
        self.environment = Environment(env, hooks.setup.variables)
        self.servers = McpServers(hooks.mcp_servers, str(cwd), self.environment.variables)
        self._hooks = hooks
        self._cwd = str(cwd)

    async def aclose(self) -> None:
        self.environment.close()
        await self.servers.close()

    async def start_servers(self, handlers: Iterable[Handler]) -> None:
        """Ahead of time, so that a server's start does not count against a hook's timeout."""
        await self.servers.start({hook.mcp.server for hook in handlers if hook.mcp and not hook.modified})

    async def run(
        self, handler: Handler, stdin: Mapping[str, Any], *, run: int = 0, agent: str | None = None
    ) -> HookExited | HookErrored:
        await wait_for_descriptors()
        if self._hooks.stdin_for:
            stdin = self._hooks.stdin_for(handler, stdin)
        began = time.monotonic()
        result: _Exit | _Failure
        if (changed := changed_pin(handler)) or handler.modified:
            result = _Failure("changed", changed or handler.plugin_root or handler.label)
        elif handler.mcp:
            result = await self._call_tool(handler.mcp, handler.timeout, stdin)
        else:
            result = await self._run_command(self._hooks.started_as.get(handler.id, handler), stdin)
        took = round((time.monotonic() - began) * 1000)
        if isinstance(result, _Failure):
            return HookErrored(
                agent=agent, run=run, code=result.code, subject=result.subject, duration_ms=took
            )
        exit_code, stdout, stderr = result
        return HookExited(
            agent=agent, run=run, exit_code=exit_code, stdout=stdout, stderr=stderr, duration_ms=took
        )

    async def _run_command(self, handler: Handler, stdin: Mapping[str, Any]) -> _Exit | _Failure:
        try:
            finished = await run_process(
                [account_shell(), "-c", handler.shell_line],
                cwd=self._cwd,
                timeout=handler.timeout,
                env={**self.environment.with_programs, **handler.plugin_variables},
                stdin=orjson.dumps(stdin),
            )
        except OSError as error:
            return _Failure("not_started", str(error))
        if finished.killed_for == "timeout":
            return _Failure("timeout")
        if finished.killed_for:
            return _Failure("too_much_output", finished.killed_for)
        return finished.exit_code, finished.stdout, finished.stderr

    async def _call_tool(
        self, target: McpTarget, timeout: float, stdin: Mapping[str, Any]
    ) -> _Exit | _Failure:
        try:
            arguments = expand(target.input, stdin)
        except KeyError as error:
            return _Failure("missing_template_field", error.args[0])
        try:
            async with asyncio.timeout(timeout):
                result = await self.servers.call(target.server, target.tool, arguments)
        except TimeoutError:
            return _Failure("timeout")
        except McpError as error:
            return _Failure("mcp_error", str(error))
        return _Failure("mcp_error", result.text) if result.is_error else (0, result.text, "")

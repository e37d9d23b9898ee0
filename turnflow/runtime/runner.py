"""Runs one hook, as a process, an MCP call, a request to a URL or a function, and reports its raw result."""

import asyncio
import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import orjson
from attrs import frozen

from turnflow.config.hookset import HookFunction, HookSet
from turnflow.config.pins import changed_pin
from turnflow.hooks.handler import Handler, HttpTarget, McpTarget, with_placeholders
from turnflow.hooks.verdict import RunErrorCode
from turnflow.hosts import HOSTS
from turnflow.lifecycle.events import HookErrored, HookExited
from turnflow.lifecycle.host import Launch
from turnflow.runtime.descriptors import wait_for_descriptors
from turnflow.runtime.environment import Environment
from turnflow.runtime.functions import call_hook
from turnflow.runtime.http import HttpError, post
from turnflow.runtime.mcp import McpError, McpServers
from turnflow.runtime.parts import PartError
from turnflow.runtime.process import account_shell, run_process


@frozen
class _Failure:
    code: RunErrorCode
    subject: str | None = None


_Exit = tuple[int, str, str]


class HookRunner:
    def __init__(self, hooks: HookSet, cwd: Path, env: Mapping[str, str] | None = None) -> None:
        """`env` stands in for the process's environment. Close the runner when no hook is left to run."""
        self._host = HOSTS[hooks.host]
        self.environment = Environment(env, hooks.setup.variables, self._host.tools.programs)
        self.servers = McpServers(hooks.mcp_servers, str(cwd), self.environment.variables, self._host)
        self.on_error: Callable[[PartError], object] = lambda error: None
        """It is told of each function that raises, or gives an answer that is no JSON."""
        self._hooks = hooks
        self._cwd = str(cwd)

    async def aclose(self) -> None:
        self.environment.close()
        await self.servers.close()

    async def start_servers(self, handlers: Iterable[Handler]) -> None:
        """Ahead of time, so that a server's start does not count against a hook's timeout."""
        await self.servers.start({hook.mcp.server for hook in handlers if hook.mcp and not hook.modified})

    async def run(
        self,
        handler: Handler,
        stdin: Mapping[str, Any],
        *,
        run: int = 0,
        agent: str | None = None,
        cwd: str | None = None,
        on_async: Callable[[], object] | None = None,
    ) -> HookExited | HookErrored:
        """`cwd` is where a command has moved the session. `on_async` is told if the hook turns async."""
        await wait_for_descriptors()
        if self._hooks.stdin_for:
            stdin = self._hooks.stdin_for(handler, stdin)
        if self._hooks.on_stdin:
            self._hooks.on_stdin(run, stdin)
        clock = asyncio.get_running_loop().time
        began = clock()
        result: _Exit | _Failure
        if (changed := changed_pin(handler)) or handler.modified:
            result = _Failure("changed", changed or handler.plugin_root or handler.label)
        elif handler.mcp:
            result = await self._call_tool(handler.mcp, handler.timeout, stdin)
        elif handler.http:
            result = await self._post(handler, handler.http, stdin)
        elif handler.function:
            result = await self._call_function(
                self._hooks.functions[handler.function], handler.timeout, stdin
            )
        else:
            # The folder that a command moved to may have been removed since.
            folder = cwd if cwd and cwd != self._cwd and os.path.isdir(cwd) else self._cwd
            started = self._hooks.started_as.get(handler.id, handler)
            result = await self._run_command(started, stdin, folder, on_async)
        took = round((clock() - began) * 1000)
        if isinstance(result, _Failure):
            return HookErrored(
                agent=agent, run=run, code=result.code, subject=result.subject, duration_ms=took
            )
        exit_code, stdout, stderr = result
        return HookExited(
            agent=agent, run=run, exit_code=exit_code, stdout=stdout, stderr=stderr, duration_ms=took
        )

    async def _run_command(
        self, handler: Handler, stdin: Mapping[str, Any], cwd: str, on_async: Callable[[], object] | None
    ) -> _Exit | _Failure:
        launch = self._host.launch(handler, stdin, self._cwd)
        if launch.refusal:
            return _Failure("not_started", launch.refusal)
        env = {**self.environment.with_programs, **launch.variables}
        if launch.env_file_variable:
            env[launch.env_file_variable] = str(self.environment.new_env_file())

        def turns_async(first_line: str) -> bool:
            is_async = bool(launch.turns_async and launch.turns_async(first_line))
            if is_async and on_async:
                on_async()
            return is_async

        try:
            if launch.makes_plugin_data and handler.plugin_data:
                os.makedirs(handler.plugin_data, exist_ok=True)
            finished = await run_process(
                _argv(handler, launch),
                cwd=cwd,
                timeout=None if launch.turns_async and handler.is_async else handler.timeout,
                env=env,
                stdin=orjson.dumps(stdin) + launch.stdin_ending,
                pipe_grace=launch.pipe_grace,
                lifts_timeout=turns_async if launch.turns_async and not handler.is_async else None,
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
            arguments = self._host.tools.mcp.fill(target.input, stdin)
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

    async def _call_function(
        self, function: HookFunction, timeout: float, stdin: Mapping[str, Any]
    ) -> _Exit | _Failure:
        try:
            return 0, await call_hook(function, stdin, timeout), ""
        except TimeoutError:
            return _Failure("timeout")
        except PartError as error:
            self.on_error(error)
            return _Failure("function_error", str(error))

    async def _post(self, handler: Handler, target: HttpTarget, stdin: Mapping[str, Any]) -> _Exit | _Failure:
        headers = self._hooks.http_headers.get(handler.id, {})
        try:
            async with asyncio.timeout(handler.timeout):
                return 0, await post(target, headers, orjson.dumps(stdin)), ""
        except TimeoutError:
            return _Failure("timeout")
        except HttpError as error:
            return _Failure("http_error", str(error))


def _argv(handler: Handler, launch: Launch) -> list[str]:
    if handler.args is None:
        return [launch.shell or account_shell(), "-c", handler.shell_line]
    return [with_placeholders(word, launch.placeholders) for word in (handler.command or "", *handler.args)]

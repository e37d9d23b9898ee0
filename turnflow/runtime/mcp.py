"""The MCP servers of a session. Each starts on first use, and the SDK is imported only then."""

import asyncio
import importlib.util
import logging
import os
from collections.abc import Awaitable, Callable, Collection, Mapping
from contextlib import AsyncExitStack, suppress
from typing import TYPE_CHECKING, Any

from attrs import frozen

from turnflow.config.servers import McpServer
from turnflow.errors import InputError, TurnflowError
from turnflow.hosts.codex.mcp import is_for_the_model
from turnflow.lifecycle.host import Host
from turnflow.lifecycle.policy import McpTool

if TYPE_CHECKING:
    from mcp import ClientSession

# As in Codex, a server gets little of the environment. The SDK adds a few harmless variables.
_INHERITED = ("HOME", "PATH", "LANG", "LC_ALL", "TMPDIR", "TZ")


class McpError(TurnflowError):
    """A server cannot be reached, or refused a call."""


@frozen
class McpResult:
    text: str
    is_error: bool
    whole: dict[str, Any]


@frozen
class _Connection:
    client: "ClientSession"
    tools: Mapping[str, McpTool]
    """Those that the model is offered, by the names that it calls them."""


class McpServers:
    def __init__(
        self, servers: Mapping[str, McpServer], cwd: str, env: Mapping[str, str], host: Host
    ) -> None:
        self._env = env
        self._host = host
        self._rules = host.tools.mcp
        self.servers = servers
        self._cwd = cwd
        self._connections: dict[str, asyncio.Future[_Connection | str]] = {}
        self._tasks: list[asyncio.Task[None]] = []

    async def start(self, names: Collection[str]) -> None:
        """A server that does not start fails each call to it. One that is required raises InputError."""
        results = await asyncio.gather(*map(self._connect, names), return_exceptions=True)
        for name, result in zip(names, results, strict=True):
            if isinstance(result, McpError):
                if name in self.servers and self.servers[name].required:
                    raise InputError(f"Codex refuses to open a session, as {result}, and it is required")
            elif isinstance(result, BaseException):
                raise result

    async def offered(self, name: str) -> McpTool | None:
        """The tool that the model calls by `name`. A server that does not start offers none."""
        for server in (server for server in self.servers if self._rules.may_offer(server, name)):
            with suppress(McpError):
                if tool := (await self._connect(server)).tools.get(name):
                    return tool
        return None

    def configured(self, name: str) -> McpTool | None:
        """What the config alone says of that tool. No server is started."""
        for server in (
            server for server in self.servers.values() if self._rules.may_offer(server.name, name)
        ):
            named = self._rules.tool_names(server.name, server.approval_modes, self.servers).get(name, name)
            return McpTool(server.name, named, server.approval_mode(named))
        return None

    def parallel_prefixes(self) -> tuple[str, ...]:
        parallel = (name for name, server in self.servers.items() if server.supports_parallel_tool_calls)
        return tuple(map(self._rules.prefix, parallel))

    async def call(self, name: str, tool: str, arguments: Any) -> McpResult:
        connection = await self._connect(name)
        if not self.servers[name].offers(tool):
            raise McpError(f"the tool {tool} of the MCP server {name} is disabled")
        try:
            async with asyncio.timeout(self.servers[name].tool_timeout):
                result = await connection.client.call_tool(tool, arguments)
        except TimeoutError:
            seconds = self.servers[name].tool_timeout
            raise McpError(
                f"the MCP server {name} took more than its tool timeout of {seconds:g} s"
            ) from None
        except Exception as error:
            raise McpError(f"the MCP server {name} failed: {self._describe(name, error)}") from None
        whole = result.model_dump(mode="json", by_alias=True, exclude_unset=True)
        text = "\n".join(block["text"] for block in whole.get("content", ()) if "text" in block)
        return McpResult(text, bool(whole.get("isError")), whole)

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    async def _connect(self, name: str) -> _Connection:
        if name not in self.servers:
            raise McpError(f"{self._host.title}'s config has no MCP server named {name}")
        if name not in self._connections:
            if importlib.util.find_spec("mcp") is None:
                # A guard that failed for this would fail open, so the session does not go on.
                raise InputError(
                    f"the MCP server {name} needs turnflow's mcp extra. In a clone: pip install '.[mcp]'"
                )
            ready = self._connections[name] = asyncio.get_running_loop().create_future()
            self._tasks.append(asyncio.create_task(self._hold_open(self.servers[name], ready)))
        connection = await asyncio.shield(self._connections[name])
        if isinstance(connection, str):
            raise McpError(f"the MCP server {name} did not start: {connection}")
        return connection

    async def _hold_open(self, server: McpServer, ready: "asyncio.Future[_Connection | str]") -> None:
        """The SDK wants a connection opened and closed by one task."""
        import anyio
        from mcp import ClientSession

        # Its failures reach the user as a failed run or call, not as a logged traceback.
        logging.getLogger("mcp").addHandler(logging.NullHandler())
        try:
            async with AsyncExitStack() as stack:
                streams = await self._open_streams(server, stack)
                client = await stack.enter_async_context(
                    ClientSession(*streams, validate_tool_results=False, middleware=[_without_schemas])
                )
                with anyio.fail_after(server.startup_timeout):
                    await client.initialize()
                    tools = await _list_tools(client)
                ready.set_result(_Connection(client, self._named(server, tools)))
                await asyncio.Event().wait()
        except Exception as error:
            if not ready.done():
                ready.set_result(self._describe(server.name, error))

    def _named(self, server: McpServer, listed: Mapping[str, Mapping[str, Any]]) -> dict[str, McpTool]:
        names = self._rules.tool_names(server.name, filter(server.offers, listed), self.servers)
        return {
            name: McpTool(server.name, own, server.approval_mode(own), listed[own].get("annotations") or {})
            for name, own in names.items()
            if is_for_the_model(listed[own])
        }

    async def _open_streams(self, server: McpServer, stack: AsyncExitStack) -> Any:
        if server.url:
            import httpx2
            from mcp.client.streamable_http import streamable_http_client

            http = httpx2.AsyncClient(headers=_headers(server, self._env), timeout=None)
            await stack.enter_async_context(http)
            return await stack.enter_async_context(streamable_http_client(server.url, http_client=http))
        from mcp.client.stdio import StdioServerParameters, stdio_client

        names = self._env if server.inherits_environment else (*_INHERITED, *server.env_vars)
        inherited = {name: self._env[name] for name in names if name in self._env}
        parameters = StdioServerParameters(
            command=server.command or "",
            args=list(server.args),
            env={**inherited, **server.env},
            cwd=os.path.join(self._cwd, server.cwd or ""),
        )
        discarded = stack.enter_context(open(os.devnull, "w"))  # noqa: SIM115
        return await stack.enter_async_context(stdio_client(parameters, errlog=discarded))

    def _describe(self, name: str, error: BaseException) -> str:
        """The message goes into the log, so it must not repeat the server's credentials."""
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        server, text = self.servers[name], str(error) or type(error).__name__
        for secret in (server.url or "", *_headers(server, self._env).values(), *server.env.values()):
            if len(secret) >= 6:
                text = text.replace(secret, "[hidden]").replace(repr(secret)[1:-1], "[hidden]")
        return text


def _headers(server: McpServer, env: Mapping[str, str]) -> dict[str, str]:
    headers = dict(server.http_headers)
    headers |= {header: value for header, name in server.env_http_headers.items() if (value := env.get(name))}
    if token := env.get(server.bearer_token_env_var or ""):
        headers["Authorization"] = f"Bearer {token}"
    return headers


async def _without_schemas(request: Any, call_next: Callable[[Any], Awaitable[Any]]) -> Any:
    """For one loose schema the SDK would refuse all of a server's tools, which hosts do not."""
    result = await call_next(request)
    if request.method == "tools/list":
        for tool in result.get("tools", ()):
            tool["inputSchema"] = {"type": "object"}
            tool.pop("outputSchema", None)
    return result


async def _list_tools(client: "ClientSession") -> dict[str, dict[str, Any]]:
    from mcp.types import PaginatedRequestParams

    pages = [await client.list_tools()]
    while pages[-1].next_cursor:
        pages.append(await client.list_tools(params=PaginatedRequestParams(cursor=pages[-1].next_cursor)))
    return {tool.name: tool.model_dump(by_alias=True) for page in pages for tool in reversed(page.tools)}

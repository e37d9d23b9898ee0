"""The MCP servers of a session. Each starts on first use, and the SDK is imported only then."""

import asyncio
import importlib.util
import logging
import os
from collections.abc import Mapping
from contextlib import AsyncExitStack
from typing import TYPE_CHECKING, Any

import orjson
from attrs import frozen

from turnflow.config.servers import McpServer
from turnflow.errors import InputError, TurnflowError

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

    @property
    def for_model(self) -> str:
        """Codex shows the model a structured result in place of the text."""
        structured = self.whole.get("structuredContent")
        return self.text if structured is None else orjson.dumps(structured).decode()


@frozen
class _Connection:
    client: "ClientSession"
    tools: frozenset[str]


class McpServers:
    def __init__(
        self, servers: Mapping[str, McpServer], cwd: str, env: Mapping[str, str] | None = None
    ) -> None:
        self._env = os.environ if env is None else env
        self.servers = servers
        self._cwd = cwd
        self._connections: dict[str, asyncio.Future[_Connection | str]] = {}
        self._tasks: list[asyncio.Task[None]] = []

    def locate(self, tool: str) -> tuple[McpServer, str] | None:
        """The server and its own name for the tool that the model calls `mcp__SERVER__TOOL`."""
        for name, server in self.servers.items():
            for prefix in _prefixes(name):
                if tool.startswith(prefix):
                    return server, tool.removeprefix(prefix)
        return None

    def parallel_prefixes(self) -> tuple[str, ...]:
        parallel = [name for name, server in self.servers.items() if server.supports_parallel_tool_calls]
        return tuple(prefix for name in parallel for prefix in _prefixes(name))

    async def tools_of(self, name: str) -> frozenset[str]:
        return (await self._connect(name)).tools

    async def call(self, name: str, tool: str, arguments: Any) -> McpResult:
        connection = await self._connect(name)
        if not self.servers[name].offers(tool):
            raise McpError(f"the tool {tool} of the MCP server {name} is disabled")
        try:
            result = await connection.client.call_tool(tool, arguments)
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
            raise McpError(f"Codex's config has no MCP server named {name}")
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
                client = await stack.enter_async_context(ClientSession(*streams, validate_tool_results=False))
                with anyio.fail_after(server.startup_timeout):
                    await client.initialize()
                    tools = await _list_tools(client)
                ready.set_result(_Connection(client, frozenset(filter(server.offers, tools))))
                await asyncio.Event().wait()
        except Exception as error:
            if not ready.done():
                ready.set_result(self._describe(server.name, error))

    async def _open_streams(self, server: McpServer, stack: AsyncExitStack) -> Any:
        if server.url:
            import httpx2
            from mcp.client.streamable_http import streamable_http_client

            http = httpx2.AsyncClient(headers=_headers(server, self._env), timeout=None)
            await stack.enter_async_context(http)
            return await stack.enter_async_context(streamable_http_client(server.url, http_client=http))
        from mcp.client.stdio import StdioServerParameters, stdio_client

        inherited = {name: self._env[name] for name in (*_INHERITED, *server.env_vars) if name in self._env}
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


def _prefixes(server: str) -> list[str]:
    """Codex turns dashes in a server's name into underscores."""
    return [f"mcp__{name}__" for name in dict.fromkeys((server, server.replace("-", "_")))]


def _headers(server: McpServer, env: Mapping[str, str]) -> dict[str, str]:
    headers = dict(server.http_headers)
    headers |= {header: value for header, name in server.env_http_headers.items() if (value := env.get(name))}
    if token := env.get(server.bearer_token_env_var or ""):
        headers["Authorization"] = f"Bearer {token}"
    return headers


async def _list_tools(client: "ClientSession") -> list[str]:
    from mcp.types import PaginatedRequestParams

    page = await client.list_tools()
    names = [tool.name for tool in page.tools]
    while page.next_cursor:
        page = await client.list_tools(params=PaginatedRequestParams(cursor=page.next_cursor))
        names += [tool.name for tool in page.tools]
    return names

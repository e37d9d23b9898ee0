"""What the toolboxes of all hosts share."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection
from typing import Any

from turnflow.lifecycle.state import State
from turnflow.lifecycle.values import Call
from turnflow.runtime.descriptors import wait_for_descriptors
from turnflow.runtime.environment import Environment
from turnflow.runtime.mcp import McpError, McpServers
from turnflow.runtime.protocols import ToolResult


class Toolbox(ABC):
    def __init__(self, state: State, servers: McpServers, environment: Environment) -> None:
        """It reads the session's host and folder from `state`, once that is open."""
        self.servers = servers
        self.default_yield_ms: int | None = None
        """How long a call of Codex's waits for its command, unless it says. None is to the end."""
        self.needed_servers: Collection[str] = ()
        """These start as the session opens. Any other starts when a call names it."""
        self.before_use: Callable[[Call], object] = lambda call: None
        """It can raise to keep a call from running, or from starting a server."""
        self._state = state
        self._environment = environment

    async def knows(self, call: Call) -> bool:
        is_own = call.name in self._state.host.tools.workspace_tools
        if self.servers.configured(call.name):
            self.before_use(call)
        return is_own or await self.servers.offered(call.name) is not None

    async def run(self, call: Call) -> ToolResult:
        self.before_use(call)
        await wait_for_descriptors()
        try:
            if tool := await self.servers.offered(call.name):
                result = await self.servers.call(tool.server, tool.name, call.args)
                return self._mcp_result(call, result.whole)
            return await self._run_own(call)
        except (McpError, OSError) as error:
            return ToolResult(f"{call.name} failed: {error}", is_error=True)

    @abstractmethod
    def check(self, call: Call, is_allowed: Callable[[Call], bool]) -> str | None:
        """Why a change does not fit the files, which the host finds before it asks for approval."""

    @abstractmethod
    async def close(self) -> None:
        """Kill the commands that still run."""

    @abstractmethod
    async def _run_own(self, call: Call) -> ToolResult: ...

    @abstractmethod
    def _mcp_result(self, call: Call, result: dict[str, Any]) -> ToolResult: ...

"""Where one session's hooks run: the real folders, or their places in a scratch copy."""

import re
from collections.abc import Mapping
from pathlib import Path

from attrs import evolve, frozen

from turnflow.config.hookset import HookSet
from turnflow.config.servers import McpServer
from turnflow.hooks.handler import Handler


@frozen(kw_only=True)
class Workspace:
    cwd: Path
    env: Mapping[str, str] | None = None
    """None is the process's own."""
    root: str = ""
    """What stands before a real path to name its copy. It is empty for the real folders."""
    moved: re.Pattern[str] | None = None
    """Matches just before each real path that has a place in the copy."""

    def relocated(self, text: str) -> str:
        """`text` with each path in the project or the home turned into that of its copy."""
        return self.moved.sub(lambda _: self.root, text) if self.moved else text

    def restored(self, text: str) -> str:
        """`text` with the user's real paths in place of their copies."""
        return text.replace(self.root, "") if self.root else text

    def prepared(self, hooks: HookSet) -> HookSet:
        """The same hooks under the same names, set to start from the copy."""
        if not self.root:
            return hooks
        return evolve(
            hooks,
            started_as={handler.id: self._handler(handler) for handler in hooks.handlers},
            mcp_servers={name: self._server(server) for name, server in hooks.mcp_servers.items()},
        )

    def _handler(self, handler: Handler) -> Handler:
        return evolve(
            handler,
            command=handler.command and self.relocated(handler.command),
            plugin_root=handler.plugin_root and self.root + handler.plugin_root,
            plugin_data=handler.plugin_data and self.root + handler.plugin_data,
        )

    def _server(self, server: McpServer) -> McpServer:
        return evolve(
            server,
            command=server.command and self.relocated(server.command),
            args=tuple(map(self.relocated, server.args)),
            cwd=server.cwd and self.relocated(server.cwd),
        )

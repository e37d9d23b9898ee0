"""Where one session's hooks run: the real folders, or their places in a scratch copy."""

import os
import re
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import chdir, contextmanager
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import orjson
from attrs import evolve, field, frozen

from turnflow.config.hookset import HookSet
from turnflow.config.servers import McpServer
from turnflow.errors import InputError
from turnflow.hooks.handler import Handler
from turnflow.hosts import HOSTS
from turnflow.lifecycle.events import Event
from turnflow.lifecycle.host import Host
from turnflow.log.codec import decode, encode
from turnflow.runtime.commands import COMMAND_TIMEOUT
from turnflow.runtime.functions import stop_abandoned_threads
from turnflow.runtime.process import DRAIN_SECONDS, Finished, run_process
from turnflow.runtime.scratch.kinds import is_within
from turnflow.runtime.scratch.mentions import FOLDER_VARIABLES
from turnflow.runtime.scratch.payloads import with_calls_moved

_PLACE_VARIABLES = ("HOME", "PWD", "TMPDIR", *FOLDER_VARIABLES)
"""A host's config must not lead hooks out of the copy by these."""
_PROCESS = threading.RLock()
"""A process has one folder and one environment for all its threads."""


@frozen(kw_only=True)
class Workspace:
    cwd: Path
    env: Mapping[str, str] | None = None
    """None is the process's own."""
    root: str = ""
    """What stands before a real path to name its copy. It is empty for the real folders."""
    moved: tuple[str, ...] = ()
    """The real folders that have a place in the copy."""
    staying: tuple[str, ...] = ()
    """Real folders within those that have none."""
    project: str | None = None
    known_folders: Mapping[str, Sequence[str]] = field(factory=dict)
    """By hook, which of the project and the home it knows the place of."""
    installed: Mapping[str, str] = field(factory=dict)
    """By the root of a plugin's checkout, where the copy has it installed."""

    @contextmanager
    def entered(self) -> Iterator[None]:
        """Makes its folder and variables the process's own, for hooks and tools that are Python functions."""
        from unittest.mock import patch

        with _PROCESS, chdir(self.cwd), patch.dict(os.environ, self.env or {}, clear=self.env is not None):
            try:
                yield
            finally:
                # A function that has timed out would go on in the real folder and the real home.
                stop_abandoned_threads()

    def relocated(self, text: str, folders: Iterable[str] | None = None) -> str:
        """`text` with each path in these folders, by default all that moved, turned into that of its copy."""
        pattern = _paths_pattern(self.moved if folders is None else tuple(folders), self.staying)
        return pattern.sub(lambda _: self.root, text)

    def with_project_moved(self, env: Mapping[str, str]) -> dict[str, str]:
        project = self.project
        return {
            name: self.relocated(value, [project]) if project and project in value else value
            for name, value in env.items()
        }

    def stdin_for(self, host: Host, handler: Handler, stdin: Mapping[str, Any]) -> Mapping[str, Any]:
        """A call's paths as this hook must see them, to act on the copy and still judge the call rightly.

        Every hook gets the copy of a file that it might open. A guard that compares paths with the project or
        the home gets those moved too. For any other guard a command stays as it was written.
        """
        return with_calls_moved(
            host,
            stdin,
            before=partial(self.relocated, folders=[self.project] if self.project else []),
            after=self.relocated,
            in_text=partial(self.relocated, folders=self.known_folders.get(handler.id, ())),
        )

    async def set_up(self, command: str) -> None:
        """Runs a command that prepares the state which hooks look for. Raises InputError if it fails."""
        finished = await self.run_shell(command)
        if finished.exit_code:
            said = self.restored(finished.stdout.strip())[-500:]
            raise InputError(
                f"the setup command exited {finished.exit_code}, so no hook was run. {said}".strip()
            )

    async def run_shell(self, command: str) -> Finished:
        return await run_process(
            ["sh", "-c", self.relocated(command) if self.root else command],
            cwd=str(self.cwd),
            env=self.env,
            timeout=COMMAND_TIMEOUT,
            merge_stderr=True,
            pipe_grace=DRAIN_SECONDS,
        )

    def restored(self, text: str) -> str:
        """`text` with the user's real paths in place of their copies."""
        return text.replace(self.root, "") if self.root else text

    def restored_event(self, event: Event) -> Event:
        fields, root = encode(event), orjson.dumps(self.root)[1:-1]
        return decode(type(event), fields.replace(root, b"")) if root and root in fields else event

    def prepared(self, hooks: HookSet) -> HookSet:
        """The same hooks under the same names, set to start from the copy."""
        if not self.root:
            return hooks
        added = {name: value for name, value in hooks.setup.variables.items() if name not in _PLACE_VARIABLES}
        return evolve(
            hooks,
            started_as={handler.id: self._handler(handler) for handler in hooks.handlers},
            stdin_for=partial(self.stdin_for, HOSTS[hooks.host]),
            mcp_servers={name: self._server(server) for name, server in hooks.mcp_servers.items()},
            setup=evolve(hooks.setup, variables=self._configured(added)),
        )

    def _configured(self, variables: Mapping[str, str]) -> dict[str, str]:
        """A search path keeps its folders in the home, as the copy has few of their programs."""
        return {
            name: self.relocated(value, filter(None, [self.project]) if os.pathsep in value else None)
            for name, value in variables.items()
        }

    def _handler(self, handler: Handler) -> Handler:
        plugin = handler.plugin_root
        if plugin and is_within(plugin, self.root):
            return handler  # It was loaded from the copy.
        return evolve(
            handler,
            command=handler.command and self.relocated(handler.command),
            args=handler.args and tuple(map(self.relocated, handler.args)),
            plugin_root=plugin and self.root + self.installed.get(plugin, plugin),
            plugin_data=handler.plugin_data and self.root + handler.plugin_data,
        )

    def _server(self, server: McpServer) -> McpServer:
        return evolve(
            server,
            command=server.command and self.relocated(server.command),
            args=tuple(map(self.relocated, server.args)),
            cwd=server.cwd and self.relocated(server.cwd),
            env=self._configured(server.env),
        )


@lru_cache(maxsize=64)
def _paths_pattern(folders: tuple[str, ...], staying: tuple[str, ...]) -> re.Pattern[str]:
    """Matches just before a path in one of `folders`, unless a `staying` folder holds it more closely."""
    alternatives = ["(?!)"]
    for folder in {os.path.abspath(folder) for folder in folders} - {"/"}:
        inner = (path for path in staying if is_within(path, folder) and path != folder)
        alternatives.append("".join(f"(?!{_whole(path)})" for path in inner) + f"(?={_whole(folder)})")
    return re.compile(rf"(?:(?<![\w./~}}-])|(?<=:-))(?:{'|'.join(alternatives)})")


def _whole(path: str) -> str:
    """A space in it may be escaped for the shell."""
    return re.escape(path).replace(r"\ ", r"\\?\ ") + r"(?![\w.-])"

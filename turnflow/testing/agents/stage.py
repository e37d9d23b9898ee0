"""Puts the sessions that an agent's factory makes into a scratch copy, with a log and ids of the check's."""

import os
from collections.abc import Callable, Mapping
from copy import deepcopy
from itertools import count
from pathlib import Path
from uuid import UUID

from attrs import evolve

from turnflow.config.hookset import HookSet
from turnflow.errors import InputError
from turnflow.hooks.values import map_texts
from turnflow.lifecycle.values import Call
from turnflow.runtime.parts import PartError
from turnflow.runtime.scratch import Workspace
from turnflow.runtime.scratch.kinds import is_within
from turnflow.runtime.stage import Variables
from turnflow.testing.agents.pacer import Pacer


def refusal_of(what: str) -> InputError:
    return InputError(
        f"{what} the built-in shell, file and MCP tools, which would really execute made-up calls. "
        "Give the session tools of your own, or pass execute_tools=True."
    )


class AgentStage:
    def __init__(
        self, workspace: Workspace, real_env: Mapping[str, str], log: Path, pacer: Pacer, execute_tools: bool
    ) -> None:
        self.log = log
        self.pace = pacer.pace
        self.on_error: Callable[[PartError], object] = lambda error: None
        self.refusal: InputError | None = None
        """A wrapper around the built-in tools may catch it, so it is kept here too."""
        self.asked_for: tuple[Path, HookSet] | None = None
        """The real folder and the hooks of the latest session."""
        self.workspace, self._real_env, self._execute_tools = workspace, real_env, execute_tools
        self._ids = count(1)

    def relocate(
        self, cwd: Path, load_hooks: Callable[[Path], HookSet], env: Variables | None
    ) -> tuple[Path, HookSet, Variables | None]:
        workspace = self.workspace
        real = Path(workspace.restored(str(cwd)))
        # The user's config and trust are found only from the real folders.
        with Workspace(cwd=real if real.is_dir() else Path.cwd(), env=self._real_env).entered():
            hooks = load_hooks(real if real.is_dir() else cwd)
        self.asked_for = real, hooks
        if not workspace.root:
            return cwd, hooks, env
        if not is_within(str(cwd), workspace.root):
            cwd = Path(workspace.root + str(cwd))
            cwd.mkdir(parents=True, exist_ok=True)
        if env is not None:
            places = {name: os.environ[name] for name in ("HOME", "TMPDIR")}
            env = {name: workspace.relocated(value) for name, value in env.items()} | places
        return cwd, workspace.prepared(hooks), env

    def new_id(self) -> UUID:
        return UUID(int=next(self._ids), version=4)

    def own_copy(self, call: Call, id: str) -> Call:
        """What the built-in tools may execute names the copy, and never the real project or home."""
        args = deepcopy(call.args)
        if self._execute_tools and self.workspace.root:
            args = map_texts(args, self.workspace.relocated)
        return evolve(call, id=id, args=args)

    def before_built_in_tool(self, call: Call) -> None:
        if not self._execute_tools:
            self.refusal = refusal_of(f"a call to {call.name} reached")
            raise self.refusal

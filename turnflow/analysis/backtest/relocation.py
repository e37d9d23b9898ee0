"""Moves the paths of a recorded session into the scratch copy, and back for the report."""

import os
import re
from functools import partial
from typing import Any

from attrs import evolve, frozen

from turnflow.hooks.handler import Handler
from turnflow.hooks.values import map_texts
from turnflow.hooks.verdict import Verdict
from turnflow.lifecycle.host import Host
from turnflow.runtime.scratch import Workspace
from turnflow.runtime.scratch.kinds import is_within
from turnflow.runtime.scratch.payloads import with_calls_moved


@frozen
class Relocation:
    host: Host
    workspace: Workspace
    recorded_cwd: str

    def stdin(self, handler: Handler, stdin: dict[str, Any]) -> dict[str, Any]:
        """No path that a hook would follow leads into the project in which the session was recorded."""
        workspace, recorded = self.workspace, self.recorded_cwd.rstrip("/")
        if not workspace.root:
            return stdin
        moved = dict(stdin)
        for name in ("cwd", "workspace_cwd") & stdin.keys():
            path = self._in_project(stdin[name])
            moved[name] = path if os.path.isdir(path) and path != stdin[name] else str(workspace.cwd)
        in_text = None
        if recorded and workspace.project in workspace.known_folders.get(handler.id, ()):
            pattern = re.compile(rf"(?<![\w./~-]){re.escape(recorded)}(?![\w.-])")
            in_text = partial(pattern.sub, lambda _: str(workspace.cwd))
        # After a tool, hooks act on its files. Before it they judge paths, and /etc must look like /etc.
        return with_calls_moved(
            self.host, moved, before=self._in_project, after=self._anywhere, in_text=in_text
        )

    def verdict(self, verdict: Verdict) -> Verdict:
        """A rewrite is about the recorded project. All else is about the user's hooks."""
        if not self.workspace.root:
            return verdict
        restored, fault = self.workspace.restored, verdict.fault
        return evolve(
            verdict,
            reason=verdict.reason and restored(verdict.reason),
            stop_reason=verdict.stop_reason and restored(verdict.stop_reason),
            fault=fault and evolve(fault, subject=fault.subject and restored(fault.subject)),
            rewrite=map_texts(verdict.rewrite, self.as_recorded),
        )

    def _in_project(self, path: str) -> str:
        recorded = self.recorded_cwd.rstrip("/")
        is_inside = recorded and is_within(path, recorded) and "/../" not in f"{path}/"
        return f"{self.workspace.cwd}{path.removeprefix(recorded)}" if is_inside else path

    def _anywhere(self, path: str) -> str:
        moved = self._in_project(path)
        return self.workspace.root + os.path.normpath(path) if moved == path else moved

    def as_recorded(self, text: str) -> str:
        return self.workspace.restored(text.replace(str(self.workspace.cwd), self.recorded_cwd))

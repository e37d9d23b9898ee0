"""Changes the files of a scratch copy as a test says: before the turn, and at each scripted edit."""

import os
import shlex
import time
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path

from turnflow.errors import InputError
from turnflow.hosts import CLAUDE, CODEX
from turnflow.hosts.codex.patch import PatchError
from turnflow.hosts.codex.tools import command_of, working_folder
from turnflow.hosts.equivalents import equivalent_calls
from turnflow.lifecycle import events as e
from turnflow.lifecycle.values import Call
from turnflow.runtime.patching import FileChange, plan_patch
from turnflow.runtime.scratch import Workspace
from turnflow.runtime.toolbox.claude import changed_text
from turnflow.sources.assembler import Assembler
from turnflow.sources.traces import CallTrace

Files = Mapping[str, str | bytes | None]


class CopyEditor:
    """It writes only within the copy, and so never through one of its links to a real folder."""

    def __init__(self, workspace: Workspace, file_commands: Collection[str] = ()) -> None:
        """`file_commands` are the `rm` and `mv` lines that stand for sections of a patch."""
        self.misfits: list[str] = []
        """Why each edit that got to run did not fit the files."""
        self.left_real_files = False
        """Whether an edit got to run whose file lies outside the copy."""
        self._workspace = workspace
        self._file_commands = file_commands
        self._assembler = Assembler()

    def prepare(self, files: Files) -> None:
        for name, content in files.items():
            if not isinstance(content, str | bytes | None):
                raise InputError(f"files: {name} needs a text, bytes or None, not {content!r:.80}")
            try:
                path = self._path(os.fspath(name))
                change = FileChange(path, content.encode() if isinstance(content, str) else content)
                if not self._is_in_copy(path):
                    raise InputError(f"files: {name} lies outside the scratch copy, so it is not written")
                _make(change)
            except (OSError, ValueError) as error:
                raise InputError(f"files: cannot write {name}: {self._cause(error)}") from None
            if change.content and change.content.startswith(b"#!"):
                path.chmod(0o700)

    def take(self, record: e.Record) -> None:
        """A subscriber is told of a call's result before the hooks that follow it start."""
        trace = self._assembler.take(record)
        if (
            not (isinstance(record.event, e.ToolReturned) and isinstance(trace, CallTrace))
            or trace.has_failed
        ):
            return
        try:
            changes = self._changes(trace.as_call())
            if all(self._is_in_copy(change.path) for change in changes):
                for change in changes:
                    _make(change)
            else:
                self.left_real_files = True
        except (OSError, ValueError, PatchError) as error:
            self.misfits.append(self._cause(error))

    def _changes(self, call: Call) -> list[FileChange]:
        if call.name == "apply_patch":
            return self._patched(call)
        if call.name in ("Write", "Edit") and CLAUDE.tools.is_well_formed(call.name, call.args):
            path = self._path(call.args["file_path"])
            try:
                return [FileChange(path, changed_text(call, path).encode())]
            except ValueError as error:
                raise ValueError(f"{call.args['file_path']}: {error}") from None
        if (command := CLAUDE.tools.command_of(call.name, call.args)) and command in self._file_commands:
            source, *targets = map(self._path, shlex.split(command)[1:])
            content = source.read_bytes()
            return [*(FileChange(target, content) for target in targets), FileChange(source, None)]
        return []

    def _patched(self, call: Call) -> list[FileChange]:
        args = CODEX.tools.with_paths(call.name, call.args, self._workspace.relocated)
        try:
            folder = working_folder(args, str(self._workspace.cwd))
            return plan_patch(command_of(call.name, args) or "", Path(folder))
        except PatchError:
            # A patch takes whole lines, and the `old` of an `edit` may be a part of one.
            match equivalent_calls(CLAUDE.name, call.name, call.args):
                case [("Edit", dict(edit))]:
                    with suppress(ValueError):
                        return self._changes(Call(id=call.id, name="Edit", args=edit))
            raise

    def _path(self, name: str) -> Path:
        if name.startswith("~/") and self._workspace.env:
            return Path(self._workspace.env["HOME"], name[2:])
        return self._workspace.cwd / self._workspace.relocated(name)

    def _is_in_copy(self, path: Path) -> bool:
        return bool(self._workspace.root) and Path(os.path.realpath(path)).is_relative_to(
            self._workspace.root
        )

    def _cause(self, error: Exception) -> str:
        return self._workspace.restored(str(error))


def _make(change: FileChange) -> None:
    path = change.path
    if change.content is None:
        path.unlink(missing_ok=True)
        return
    before = path.stat().st_mtime if path.exists() else 0
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(change.content)
    if change.moved_from:
        path.chmod(change.moved_from.stat().st_mode)
    # Python trusts its bytecode while a file keeps its size and its time in whole seconds.
    if time.time() < before + 1:
        os.utime(path, (before + 1, before + 1))

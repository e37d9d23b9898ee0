"""Runs Codex with a recorder between its app-server and the client."""

import os
from collections.abc import Sequence
from pathlib import Path

from attrs import frozen

from turnflow import places
from turnflow.runtime.record.command import CodexCommand
from turnflow.runtime.record.logs import RecordedThread
from turnflow.runtime.record.proxy import run_proxy
from turnflow.runtime.record.recorder import Recorder

__all__ = ["RecordedThread", "Recording", "record"]


@frozen
class Recording:
    status: int
    """Codex's exit status; negative for a signal."""
    had_ui: bool
    threads: Sequence[RecordedThread]
    problems: Sequence[str]
    """Why something was not recorded."""


def record(
    command: Sequence[str] = ("codex",), *, log_folder: str | os.PathLike[str] | None = None
) -> Recording:
    """Run Codex's terminal UI, or `codex app-server` on our stdin and stdout, until it exits."""
    codex = CodexCommand.parse(command)
    recorder = Recorder(places.log_folder() if log_folder is None else Path(log_folder).absolute())
    if codex.is_server:
        status = run_proxy(codex.server(), recorder)
    else:
        from turnflow.runtime.record.bridge import run_ui

        status = run_ui(codex, recorder)
    return Recording(status, not codex.is_server, recorder.folder.threads, recorder.problems)

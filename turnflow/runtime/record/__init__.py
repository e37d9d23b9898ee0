"""Runs Codex with a recorder between its app-server and the client."""

import os
import subprocess
from collections.abc import Sequence
from pathlib import Path

from attrs import frozen

from turnflow import places
from turnflow.errors import InputError
from turnflow.runtime.record.children import passing_signals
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
    was_passed_through: bool = False
    """The command runs no turn, so it ran as it would without the recorder."""


def record(
    command: Sequence[str] = ("codex",),
    *,
    log_folder: str | os.PathLike[str] | None = None,
    max_stop_continuations: int | None = None,
) -> Recording:
    """Run Codex's terminal UI, or `codex app-server` on our stdin and stdout, until it exits.

    A turn is interrupted when Stop hooks send it back more than `max_stop_continuations` times.
    """
    if max_stop_continuations is not None and max_stop_continuations < 0:
        raise InputError("max_stop_continuations must be 0 or more")
    codex = CodexCommand.parse(command)
    if codex.runs_no_turn:
        with passing_signals() as pass_to:
            pass_to(process := subprocess.Popen(command, close_fds=False))
            return Recording(process.wait(), False, (), (), was_passed_through=True)
    recorder = Recorder(places.log_folder() if log_folder is None else Path(log_folder).absolute())
    if codex.is_server:
        status = run_proxy(codex.server(), recorder, max_stop_continuations)
    else:
        from turnflow.runtime.record.bridge import run_ui

        status = run_ui(codex, recorder, max_stop_continuations)
    return Recording(status, not codex.is_server, recorder.folder.threads, recorder.problems)

"""Runs a command in a process group of its own, which a timeout or a cancellation kills whole."""

import asyncio
import os
import pwd
import signal
import subprocess
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cache
from typing import Literal

from attrs import frozen

from turnflow.runtime.descriptors import SHORTAGES, Backoff, counted_process

MAX_OUTPUT = 64 * 2**20
"""Bytes on one stream. Codex has no limit; a process that passes ours is killed."""
_LONGEST_WAIT = 10**8
DRAIN_SECONDS = 0.05
"""Time enough to read what a process wrote just before it exited."""

_Stream = Literal["stdout", "stderr"]
_KilledFor = Literal["timeout", _Stream] | None


@frozen
class Finished:
    exit_code: int
    """Negative for a signal."""
    stdout: str
    stderr: str
    killed_for: _KilledFor


@cache
def account_shell() -> str:
    """Codex uses the account's shell, whatever $SHELL says."""
    with suppress(KeyError):
        shell = pwd.getpwuid(os.getuid()).pw_shell
        if os.path.basename(shell) in ("sh", "bash", "zsh") and os.access(shell, os.X_OK):
            return shell
    return next((shell for shell in ("/bin/bash", "/bin/zsh") if os.access(shell, os.X_OK)), "/bin/sh")


async def run_process(
    argv: Sequence[str],
    *,
    cwd: str,
    timeout: float | None,
    env: Mapping[str, str] | None = None,
    stdin: bytes | None = None,
    merge_stderr: bool = False,
    pipe_grace: float | None = None,
    on_start: Callable[[int, bytearray], object] | None = None,
    lifts_timeout: Callable[[str], bool] | None = None,
) -> Finished:
    """Raises OSError if it cannot start. A child that holds stdout delays its end, at most by `pipe_grace`.

    `on_start` is given the process's id, and the buffer in which its stdout gathers. `lifts_timeout` is
    given the first line of stdout.
    """
    with counted_process():
        transport, watch = await _start(argv, cwd, env, stdin is not None, merge_stderr, pipe_grace)
        seconds = _LONGEST_WAIT if timeout is None else min(timeout, _LONGEST_WAIT)
        timer = asyncio.get_running_loop().call_later(seconds, watch.stop, "timeout")
        try:
            if lifts_timeout:
                watch.tell_first_line(lambda line: timer.cancel() if lifts_timeout(line) else None)
            if on_start:
                on_start(transport.get_pid(), watch.output["stdout"])
            if isinstance(pipe := transport.get_pipe_transport(0), asyncio.WriteTransport):
                pipe.write(stdin or b"")
                pipe.write_eof()
            killed_for = await asyncio.shield(watch.over)
        finally:
            timer.cancel()
            await watch.clean_up(transport)
    stdout, stderr = (output.decode(errors="replace") for output in watch.output.values())
    return Finished(transport.get_returncode() or 0, stdout, stderr, killed_for)


async def _start(
    argv: Sequence[str],
    cwd: str,
    env: Mapping[str, str] | None,
    has_stdin: bool,
    merge_stderr: bool,
    pipe_grace: float | None,
) -> tuple[asyncio.SubprocessTransport, "_ProcessWatch"]:
    backoff = Backoff()
    while True:
        starting = asyncio.ensure_future(
            asyncio.get_running_loop().subprocess_exec(
                lambda: _ProcessWatch(1 if merge_stderr else 2, pipe_grace),
                *argv,
                cwd=cwd,
                env=env,
                stdin=subprocess.PIPE if has_stdin else subprocess.DEVNULL,
                stderr=subprocess.STDOUT if merge_stderr else subprocess.PIPE,
                start_new_session=True,
            )
        )
        try:
            return await asyncio.shield(starting)
        except asyncio.CancelledError:
            # Left to itself, asyncio would kill the process and spare its children.
            with suppress(OSError, ValueError):
                transport, watch = await starting
                await watch.clean_up(transport)
            raise
        except ValueError as error:  # The command holds a NUL.
            raise OSError(str(error)) from None
        except OSError as error:
            if error.errno not in SHORTAGES:
                raise
        await backoff.pause()


class _ProcessWatch(asyncio.SubprocessProtocol):
    def __init__(self, open_pipes: int, pipe_grace: float | None) -> None:
        self._loop = asyncio.get_running_loop()
        self.output: dict[_Stream, bytearray] = {"stdout": bytearray(), "stderr": bytearray()}
        self.over: asyncio.Future[_KilledFor] = self._loop.create_future()
        self._exited: asyncio.Future[None] = self._loop.create_future()
        self._open_pipes = open_pipes
        self._pipe_grace = pipe_grace
        self._awaits_first_line: Callable[[str], None] | None = None

    def tell_first_line(self, listener: Callable[[str], None]) -> None:
        line, is_whole, _ = self.output["stdout"].partition(b"\n")
        self._awaits_first_line = None if is_whole else listener
        if is_whole:
            listener(line.decode(errors="replace"))

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        stream: _Stream = "stdout" if fd == 1 else "stderr"
        if len(self.output[stream]) + len(data) > MAX_OUTPUT:
            self.stop(stream)
        else:
            self.output[stream] += data
            if self._awaits_first_line and fd == 1 and b"\n" in data:
                self.tell_first_line(self._awaits_first_line)

    def pipe_connection_lost(self, fd: int, exc: Exception | None) -> None:
        self._open_pipes -= fd != 0
        if self._exited.done() and not self._open_pipes:
            self.stop()

    def process_exited(self) -> None:
        self._exited.set_result(None)
        if not self._open_pipes:
            self.stop()
        elif self._pipe_grace is not None:
            self._loop.call_later(self._pipe_grace, self.stop)

    def stop(self, reason: _KilledFor = None) -> None:
        if not self.over.done():
            self.over.set_result(reason)

    async def clean_up(self, transport: asyncio.SubprocessTransport) -> None:
        """Children outlive a process that ended by itself, and no other."""
        if not self.over.done() or self.over.result() is not None:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(transport.get_pid(), signal.SIGKILL)
        try:
            await asyncio.shield(self._exited)
        finally:
            if (
                isinstance(pipe := transport.get_pipe_transport(0), asyncio.WriteTransport)
                and pipe.get_write_buffer_size()
            ):
                pipe.abort()
            transport.close()

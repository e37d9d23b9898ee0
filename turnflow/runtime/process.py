"""Runs a command in a process group of its own, which a timeout or a cancellation kills whole."""

import asyncio
import os
import pwd
import signal
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cache
from typing import Literal, cast

from attrs import frozen

MAX_OUTPUT = 64 * 2**20
"""Bytes on one stream. Codex has no limit; a process that passes ours is killed."""
_LONGEST_WAIT = 10**8
_DRAIN_SECONDS = 0.05


@frozen
class Finished:
    exit_code: int
    """Negative for a signal."""
    stdout: str
    stderr: str
    killed_for: Literal["timeout", "stdout", "stderr"] | None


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
    timeout: float,
    env: Mapping[str, str] | None = None,
    stdin: bytes | None = None,
    merge_stderr: bool = False,
    wait_for_pipes: bool = True,
) -> Finished:
    """Raises OSError if it cannot start. With `wait_for_pipes`, it lasts while a child holds stdout."""
    loop = asyncio.get_running_loop()
    capture = _Capture(loop, wait_for_pipes)
    starting = loop.create_task(
        loop.subprocess_exec(
            lambda: capture,
            *argv,
            cwd=cwd,
            env=env,
            stdin=subprocess.DEVNULL if stdin is None else subprocess.PIPE,
            stderr=subprocess.STDOUT if merge_stderr else subprocess.PIPE,
            start_new_session=True,
        )
    )
    timer = loop.call_later(min(timeout, _LONGEST_WAIT), capture.stop, "timeout")
    try:
        # Shielded, as asyncio would answer a cancellation by killing the shell but not its children.
        transport, _ = await asyncio.shield(starting)
        if stdin is not None:
            pipe = cast(asyncio.WriteTransport, transport.get_pipe_transport(0))
            pipe.write(stdin)
            pipe.write_eof()
        await asyncio.shield(capture.over)
    except ValueError as error:  # a NUL in the command
        raise OSError(str(error)) from None
    finally:
        timer.cancel()
        await capture.clean_up(starting)
    stdout, stderr = (capture.output[stream].decode(errors="replace") for stream in (1, 2))
    return Finished(transport.get_returncode() or 0, stdout, stderr, capture.over.result())


class _Capture(asyncio.SubprocessProtocol):
    def __init__(self, loop: asyncio.AbstractEventLoop, wait_for_pipes: bool) -> None:
        self.output = {1: bytearray(), 2: bytearray()}
        self.over: asyncio.Future[Literal["timeout", "stdout", "stderr"] | None] = loop.create_future()
        self._exited: asyncio.Future[None] = loop.create_future()
        self._loop = loop
        self._wait_for_pipes = wait_for_pipes

    def stop(self, reason: Literal["timeout", "stdout", "stderr"] | None = None) -> None:
        if not self.over.done():
            self.over.set_result(reason)

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        if len(self.output[fd]) + len(data) > MAX_OUTPUT:
            self.stop("stdout" if fd == 1 else "stderr")
        else:
            self.output[fd] += data

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.SubprocessTransport, transport)
        self._open_pipes = {fd for fd in (1, 2) if self._transport.get_pipe_transport(fd)}

    def pipe_connection_lost(self, fd: int, exc: Exception | None) -> None:
        self._open_pipes.discard(fd)
        if self._exited.done() and not self._open_pipes:
            self.stop()

    def process_exited(self) -> None:
        self._exited.set_result(None)
        if not self._open_pipes:
            self.stop()
        elif not self._wait_for_pipes:
            self._loop.call_later(_DRAIN_SECONDS, self.stop)

    async def clean_up(self, starting: "asyncio.Task[object]") -> None:
        if not starting.done():
            await asyncio.wait([starting])
        if starting.exception():
            return
        if not self.over.done() or self.over.result() is not None:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._transport.get_pid(), signal.SIGKILL)
        try:
            await asyncio.shield(self._exited)
        finally:
            stdin = cast("asyncio.WriteTransport | None", self._transport.get_pipe_transport(0))
            if stdin and stdin.get_write_buffer_size():
                stdin.abort()
            self._transport.close()

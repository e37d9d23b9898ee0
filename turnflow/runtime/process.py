"""Runs a command in a process group of its own, which a timeout or a cancellation kills whole."""

import asyncio
import os
import pwd
import signal
import subprocess
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cache
from typing import IO, Literal

from attrs import frozen

from turnflow.runtime.descriptors import SHORTAGES, Backoff, counted_process

MAX_OUTPUT = 64 * 2**20
"""Bytes on one stream. Codex has no limit; a process that passes ours is killed."""
_LONGEST_WAIT = 10**8
_DRAIN_SECONDS = 0.05
_READ_BYTES = 2**16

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
    timeout: float,
    env: Mapping[str, str] | None = None,
    stdin: bytes | None = None,
    merge_stderr: bool = False,
    wait_for_pipes: bool = True,
) -> Finished:
    """Raises OSError if it cannot start. With `wait_for_pipes`, it lasts while a child holds stdout."""
    backoff = Backoff()
    while True:
        try:
            process = subprocess.Popen(
                argv,
                bufsize=0,
                cwd=cwd,
                env=env,
                stdin=subprocess.DEVNULL if stdin is None else subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT if merge_stderr else subprocess.PIPE,
                start_new_session=True,
            )
            break
        except ValueError as error:  # The command holds a NUL.
            raise OSError(str(error)) from None
        except OSError as error:
            if error.errno not in SHORTAGES:
                raise
        await backoff.pause()
    with counted_process():
        watch = _Watch(process, stdin or b"", timeout, wait_for_pipes)
        try:
            killed_for = await watch.over
        finally:
            await watch.clean_up()
    stdout, stderr = (output.decode(errors="replace") for output in watch.output.values())
    return Finished(process.returncode, stdout, stderr, killed_for)


class _Watch:
    """Serves a process's pipes from the loop. asyncio's own transports double the caller's cost."""

    def __init__(
        self, process: "subprocess.Popen[bytes]", stdin: bytes, timeout: float, wait_for_pipes: bool
    ) -> None:
        loop = self._loop = asyncio.get_running_loop()
        self.output: dict[_Stream, bytearray] = {"stdout": bytearray(), "stderr": bytearray()}
        self.over: asyncio.Future[_KilledFor] = loop.create_future()
        self._exited: asyncio.Future[None] = loop.create_future()
        self._process = process
        self._wait_for_pipes = wait_for_pipes
        self._unsent = memoryview(stdin)
        self._reading: set[int] = set()
        self._timer = loop.call_later(min(timeout, _LONGEST_WAIT), self._stop, "timeout")
        if process.stdin:
            os.set_blocking(process.stdin.fileno(), False)
            self._send(process.stdin)
        for stream, pipe in zip(self.output, (process.stdout, process.stderr), strict=True):
            if pipe:
                self._reading.add(pipe.fileno())
                loop.add_reader(pipe.fileno(), self._receive, stream, pipe.fileno())
        self._watch_exit()

    async def clean_up(self) -> None:
        process = self._process
        self._timer.cancel()
        if not self.over.done() or self.over.cancelled() or self.over.result() is not None:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
        for descriptor in self._reading:
            self._loop.remove_reader(descriptor)
        if process.stdin and not process.stdin.closed:
            self._loop.remove_writer(process.stdin.fileno())
        for pipe in filter(None, (process.stdin, process.stdout, process.stderr)):
            pipe.close()
        if not self._exited.done():
            await asyncio.shield(self._exited)

    def _send(self, pipe: IO[bytes]) -> None:
        try:
            # A full pipe takes nothing, and says None.
            self._unsent = self._unsent[pipe.write(self._unsent) or 0 :]
        except BrokenPipeError:  # it need not read its stdin
            self._unsent = self._unsent[:0]
        if self._unsent:
            self._loop.add_writer(pipe.fileno(), self._send, pipe)
        else:
            self._loop.remove_writer(pipe.fileno())
            pipe.close()

    def _receive(self, stream: _Stream, descriptor: int) -> None:
        data = os.read(descriptor, _READ_BYTES)
        if not data:
            self._loop.remove_reader(descriptor)
            self._reading.remove(descriptor)
            if self._exited.done() and not self._reading:
                self._stop()
        elif len(self.output[stream]) + len(data) > MAX_OUTPUT:
            self._stop(stream)
        else:
            self.output[stream] += data

    def _watch_exit(self) -> None:
        try:
            descriptor = os.pidfd_open(self._process.pid)
        except (AttributeError, OSError):  # only Linux has it
            threading.Thread(target=self._wait_in_thread, daemon=True).start()
        else:
            self._loop.add_reader(descriptor, self._reap, descriptor)

    def _reap(self, descriptor: int) -> None:
        self._loop.remove_reader(descriptor)
        os.close(descriptor)
        self._process.wait()
        self._note_exit()

    def _wait_in_thread(self) -> None:
        self._process.wait()
        with suppress(RuntimeError):  # the loop has closed
            self._loop.call_soon_threadsafe(self._note_exit)

    def _note_exit(self) -> None:
        self._exited.set_result(None)
        if not self._reading:
            self._stop()
        elif not self._wait_for_pipes:
            self._loop.call_later(_DRAIN_SECONDS, self._stop)

    def _stop(self, reason: _KilledFor = None) -> None:
        if not self.over.done():
            self.over.set_result(reason)

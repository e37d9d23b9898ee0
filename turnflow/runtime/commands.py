"""A shell command that may outlast the call that started it, and take what the model types into it."""

import asyncio
import os
import signal
from collections.abc import Mapping, Sequence
from contextlib import suppress

from turnflow.runtime.process import DRAIN_SECONDS, MAX_OUTPUT, Finished, run_process

COMMAND_TIMEOUT = 600
CTRL_C = "\x03"
# A session's leader that opens a terminal becomes its owner, so Ctrl-C reaches the command.
_ON_TERMINAL = ("/bin/sh", "-c", 'exec "$@" <>"$0" >&0 2>&0')


class RunningCommand:
    def __init__(self, argv: Sequence[str], cwd: str, env: Mapping[str, str], *, on_terminal: bool) -> None:
        self._output = bytearray()
        self._pid = 0
        self._terminal = os.openpty() if on_terminal else None
        if self._terminal:
            argv = (*_ON_TERMINAL, os.ttyname(self._terminal[1]), *argv)
            os.set_blocking(self._terminal[0], False)
            asyncio.get_running_loop().add_reader(self._terminal[0], self._read_terminal)
        self._task = asyncio.ensure_future(
            run_process(
                argv,
                cwd=cwd,
                env=env,
                timeout=COMMAND_TIMEOUT,
                merge_stderr=True,
                pipe_grace=DRAIN_SECONDS,
                on_start=self._note_start,
            )
        )

    async def wait(self, seconds: float | None) -> tuple[str, Finished | None]:
        """What it has printed since the last time, and its end if it came. Raises OSError."""
        await asyncio.wait([self._task], timeout=seconds)
        self._read_terminal()
        output = self._output.decode(errors="replace")
        self._output.clear()
        return output, self._task.result() if self._task.done() else None

    def type(self, text: str) -> None:
        """Without a terminal, it takes only Ctrl-C. Raises OSError."""
        if self._terminal:
            os.write(self._terminal[0], text.encode())
        elif text != CTRL_C:
            raise OSError("stdin is closed, as the command was started without tty")
        elif not self._task.done():
            with suppress(ProcessLookupError):
                os.killpg(self._pid, signal.SIGINT)

    async def close(self) -> None:
        """Kill it if it still runs."""
        self._task.cancel()
        terminal, self._terminal = self._terminal, None
        if terminal:
            asyncio.get_running_loop().remove_reader(terminal[0])
            for descriptor in terminal:
                os.close(descriptor)
        await asyncio.gather(self._task, return_exceptions=True)

    def _note_start(self, pid: int, stdout: bytearray) -> None:
        self._pid = pid
        if not self._terminal:
            self._output = stdout

    def _read_terminal(self) -> None:
        with suppress(OSError):
            while self._terminal and (data := os.read(self._terminal[0], 2**16)):
                self._output += data
                del self._output[MAX_OUTPUT // 2 : -MAX_OUTPUT // 2]

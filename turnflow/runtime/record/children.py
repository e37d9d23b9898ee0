"""Codex's processes: starting them, passing signals on, and moving bytes through their pipes."""

import os
import select
import signal
import subprocess
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import IO

from turnflow.errors import InputError

PASSED_ON = (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2)
_CHUNK_BYTES = 1 << 16


class Server:
    """An app-server on stdio, in a session of its own, so that a terminal's signal reaches it only once."""

    def __init__(self, command: Sequence[str], stderr: IO[bytes] | None = None) -> None:
        try:
            self.process = subprocess.Popen(
                command,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=stderr,
                bufsize=0,
                close_fds=False,  # those that we inherited are meant for Codex
                start_new_session=True,
            )
        except OSError as error:
            raise InputError(f"{command[0]}: cannot be started: {error.strerror}") from None
        assert self.process.stdin and self.process.stdout
        self.stdin, self.stdout = self.process.stdin, self.process.stdout
        self._exited, self._exit_mark = os.pipe()
        threading.Thread(target=self._watch, daemon=True).start()

    def _watch(self) -> None:
        self.process.wait()
        os.close(self._exit_mark)

    def chunks(self, source: int) -> Iterator[bytes]:
        """What `source` has to give, until it ends or the server has exited and nothing more is waiting.

        The pipe's end alone would not do: a process that the server left behind may hold it open.
        """
        while source in select.select([source, self._exited], [], [])[0]:
            with suppress(BlockingIOError):
                if not (chunk := os.read(source, _CHUNK_BYTES)):
                    return
                yield chunk

    def finish(self, grace: float | None = None) -> int:
        """Its exit status. After `grace` seconds it is told to end, and after as many again it is killed."""
        for number in (signal.SIGTERM, signal.SIGKILL):
            with suppress(subprocess.TimeoutExpired):
                return self.process.wait(grace)
            with suppress(ProcessLookupError):
                os.killpg(self.process.pid, number)
        return self.process.wait()

    def close(self) -> None:
        self.stdin.close()
        self.stdout.close()
        os.close(self._exited)


def write_all(target: int, data: bytes) -> None:
    rest = memoryview(data)
    while rest:
        try:
            rest = rest[os.write(target, rest) :]
        except BlockingIOError:
            select.select([], [target], [])


@contextmanager
def passing_signals() -> "Iterator[Callable[[subprocess.Popen[bytes]], None]]":
    """Gives a function that names the process to which signals go in place of us.

    Those that come before it is named are kept for it. Python allows this in its main thread only.
    """
    numbers = PASSED_ON if threading.current_thread() is threading.main_thread() else ()
    before = {number: signal.getsignal(number) for number in numbers}
    kept: list[int] = []

    def pass_to(process: "subprocess.Popen[bytes]") -> None:
        for number in numbers:
            signal.signal(number, lambda got, _: process.send_signal(got))
        for got in kept:
            process.send_signal(got)

    for number in numbers:
        # The process is to inherit that a signal is ignored, as under `nohup`.
        if before[number] is not signal.SIG_IGN:
            signal.signal(number, lambda got, _: kept.append(got))
    try:
        yield pass_to
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)

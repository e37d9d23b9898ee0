"""Runs the user's command for each finding, without waiting for it."""

import subprocess
import tempfile
from collections.abc import Iterator
from typing import IO

import orjson

_MOST_OUTPUT_BYTES = 2**16


class AlertCommand:
    """A finding holds a session's text, so it goes to stdin and never into the command line."""

    def __init__(self, command: str) -> None:
        self._command = command
        self._running: list[tuple[subprocess.Popen[bytes], IO[bytes]]] = []
        self._failures: list[str] = []

    def start(self, finding: object) -> None:
        """The command has a session of its own, so that the Ctrl-C which ends us does not end it."""
        try:
            with tempfile.TemporaryFile() as stdin:
                stdin.write(orjson.dumps(finding, option=orjson.OPT_APPEND_NEWLINE))
                stdin.seek(0)
                output = tempfile.TemporaryFile()  # noqa: SIM115
                process = subprocess.Popen(
                    self._command,
                    shell=True,
                    stdin=stdin,
                    stdout=output,
                    stderr=output,
                    start_new_session=True,
                )
        except OSError as error:
            self._failures.append(f"could not be started: {error.strerror}")
        else:
            self._running.append((process, output))

    def remarks(self) -> Iterator[str]:
        """What the runs that have ended since the last call printed, and which of them failed."""
        for process, output in [each for each in self._running if each[0].poll() is not None]:
            self._running.remove((process, output))
            with output:
                output.seek(0)
                lines = output.read(_MOST_OUTPUT_BYTES).decode(errors="replace").splitlines()
            yield from (f"said: {line}" for line in lines)
            if process.returncode:
                yield f"exited {process.returncode}"
        while self._failures:
            yield self._failures.pop(0)

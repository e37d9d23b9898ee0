"""The recorder between Codex's terminal UI, which speaks WebSocket, and an app-server on stdio."""

import logging
import subprocess
import tempfile
import threading
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path

from websockets.exceptions import ConnectionClosed
from websockets.sync.server import ServerConnection, unix_serve

from turnflow.errors import InputError
from turnflow.runtime.record.children import Server, passing_signals
from turnflow.runtime.record.command import CodexCommand
from turnflow.runtime.record.link import ServerLink
from turnflow.runtime.record.recorder import LineSplitter, Recorder

SHUTDOWN_SECONDS = 15.0
"""For a server whose UI has gone. It still runs SessionEnd hooks and stops its MCP servers."""
_LONGEST_SOCKET_FOLDER = 70
_STDERR_BYTES = 1000

# The terminal belongs to the UI.
_SILENT = logging.Logger(__name__, logging.CRITICAL + 1)


def run_ui(command: CodexCommand, recorder: Recorder, cap: int | None) -> int:
    """Open the terminal UI, and return its exit status."""
    bridge = _Bridge(command.server(), recorder, cap)
    # A socket's path holds about 100 bytes.
    parent = None if len(tempfile.gettempdir().encode()) <= _LONGEST_SOCKET_FOLDER else "/tmp"
    with passing_signals() as pass_to, tempfile.TemporaryDirectory(prefix="turnflow-", dir=parent) as folder:
        socket = str(Path(folder, "ui.sock").absolute())
        with unix_serve(
            bridge.serve, socket, max_size=None, compression=None, ping_interval=None, logger=_SILENT
        ) as listener:
            threading.Thread(target=listener.serve_forever, daemon=True).start()
            ui = subprocess.Popen(command.ui(socket))
            pass_to(ui)
            status = ui.wait()
            bridge.close()
    return status


class _Bridge:
    """Each connection gets a server of its own: the UI's session picker makes one, and so does a retry."""

    def __init__(self, command: list[str], recorder: Recorder, cap: int | None) -> None:
        self._cap = cap
        self._command = command
        self._recorder = recorder
        self._open: list[tuple[threading.Thread, Server]] = []
        self._lock = threading.Lock()
        self._closed = False

    def serve(self, ui: ServerConnection) -> None:
        with tempfile.TemporaryFile() as stderr:
            with self._lock:
                if self._closed:
                    return
                try:
                    server = Server(self._command, stderr)
                except InputError as error:
                    self._recorder.problems.append(str(error))
                    return
                self._open.append((threading.current_thread(), server))
            with closing(server), self._recorder.connection() as tap:
                status = _connect(ui, ServerLink(server, tap, self._cap, self._recorder.problems))
            if status:
                stderr.seek(max(stderr.seek(0, 2) - _STDERR_BYTES, 0))
                words = " ".join(stderr.read().decode(errors="replace").split())
                self._recorder.problems.append(
                    f"Codex's app-server ended with status {status}: {words}".removesuffix(": ")
                )

    def close(self) -> None:
        with self._lock:
            self._closed = True
        for thread, server in self._open:
            server.finish(SHUTDOWN_SECONDS)
            thread.join()


def _connect(ui: ServerConnection, link: ServerLink) -> int:
    def pass_replies() -> None:
        lines = LineSplitter()
        for piece in link.replies():
            # What the server says after the UI has gone still belongs in the log.
            with suppress(ConnectionClosed):
                for line in lines.add(piece):
                    ui.send(line, text=True)
        ui.close()

    def requests() -> Iterator[bytes]:
        with suppress(ConnectionClosed):
            while True:
                # In JSON a line break can only be white space.
                yield ui.recv(decode=False).replace(b"\n", b" ") + b"\n"

    replies = threading.Thread(target=pass_replies, daemon=True)
    replies.start()
    link.pass_requests(requests())
    status = link.server.finish(SHUTDOWN_SECONDS)
    replies.join()
    return status

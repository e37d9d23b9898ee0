"""The recorder as a stdio proxy."""

import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import closing, suppress

from turnflow.runtime.record.children import Server, passing_signals, write_all
from turnflow.runtime.record.recorder import Recorder


def run_proxy(command: Sequence[str], recorder: Recorder) -> int:
    """Stand in for the app-server that `command` starts, and return its exit status."""

    def pump(source: int, target: int, note: Callable[[bytes], None], hang_up: Callable[[], None]) -> None:
        # If either side goes away, the server is to see that just as it would without us.
        with suppress(OSError):
            for chunk in server.chunks(source):
                # Noted first, so that the recorder has a request before its response.
                note(chunk)
                write_all(target, chunk)
        hang_up()

    stdin, stdout = sys.stdin.fileno(), sys.stdout.fileno()
    with closing(Server(command)) as server, passing_signals(server.process), recorder.connection() as tap:
        upwards = (stdin, server.stdin.fileno(), tap.from_client, server.stdin.close)
        requests = threading.Thread(target=pump, args=upwards, daemon=True)
        requests.start()
        pump(server.stdout.fileno(), stdout, tap.from_server, server.stdout.close)
        status = server.finish()
        requests.join(timeout=1)
        return status

"""The recorder as a stdio proxy."""

import sys
import threading
from collections.abc import Sequence
from contextlib import closing, suppress

from turnflow.runtime.record.children import Server, passing_signals, write_all
from turnflow.runtime.record.link import ServerLink
from turnflow.runtime.record.recorder import Recorder


def run_proxy(command: Sequence[str], recorder: Recorder, cap: int | None) -> int:
    """Stand in for the app-server that `command` starts, and return its exit status."""
    stdin, stdout = sys.stdin.fileno(), sys.stdout.fileno()
    with passing_signals() as pass_to, closing(Server(command)) as server, recorder.connection() as tap:
        pass_to(server.process)
        link = ServerLink(server, tap, cap, recorder.problems)
        requests = threading.Thread(target=link.pass_requests, args=[server.chunks(stdin)], daemon=True)
        requests.start()
        # If the client goes away, the server is to see that just as it would without us.
        with suppress(OSError):
            for piece in link.replies():
                write_all(stdout, piece)
        server.stdout.close()
        status = server.finish()
        requests.join(timeout=1)
        return status

"""What the recorder adds to a hook's run: python -m tests.bench.wrapped_hook"""

import os
import resource
import subprocess
import tempfile
import time
from operator import sub
from statistics import median

from turnflow.config.wrapper import install_recorder, wrap_command

HOOK = "cat >/dev/null"
ROUNDS = 100


def clocks():
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.perf_counter(), children.ru_utime + children.ru_stime


def cost(command, stdin):
    """In milliseconds: on the wall, and of CPU in all its processes."""
    before = clocks()
    subprocess.run(["bash", "-c", command], input=stdin, capture_output=True, check=True)
    return [(now - then) * 1000 for now, then in zip(clocks(), before, strict=True)]


def main():
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home:
        os.environ.update(HOME=home, XDG_STATE_HOME=home, CODEX_HOME=home)
        install_recorder()
        for size in (1_000, 100_000, 1_000_000):
            stdin = b'{"session_id":"s","hook_event_name":"Stop","text":"%s"}' % (b"x" * size)
            added = [map(sub, cost(wrap_command(HOOK), stdin), cost(HOOK, stdin)) for _ in range(ROUNDS)]
            wall, cpu = map(median, zip(*added, strict=True))
            print(
                f"{size:>9,} bytes: {wall:.1f} ms more, {cpu:.1f} ms of CPU, at load {os.getloadavg()[0]:.1f}"
            )


if __name__ == "__main__":
    main()

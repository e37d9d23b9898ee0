"""What the recorder adds to a hook's run: python -m tests.bench.wrapped_hook"""

import os
import subprocess
import tempfile
import time
from statistics import median

from turnflow.config.wrapper import install_recorder, wrap_command

HOOK = "cat >/dev/null"
ROUNDS = 200


def milliseconds(command, stdin):
    start = time.perf_counter()
    subprocess.run(["bash", "-c", command], input=stdin, capture_output=True, check=True)
    return (time.perf_counter() - start) * 1000


def main():
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home:
        os.environ.update(HOME=home, XDG_STATE_HOME=home, CODEX_HOME=home)
        install_recorder()
        commands = HOOK, wrap_command(HOOK)
        for size in (1_000, 100_000, 1_000_000):
            stdin = b'{"session_id":"s","hook_event_name":"Stop","text":"%s"}' % (b"x" * size)
            alone, wrapped = zip(*([milliseconds(each, stdin) for each in commands] for _ in range(ROUNDS)), strict=True)
            added = f"median {median(wrapped) - median(alone):.1f} ms, fastest {min(wrapped) - min(alone):.1f} ms"
            print(f"{size:>9,} bytes of stdin: {added} added, at load {os.getloadavg()[0]:.1f}")


if __name__ == "__main__":
    main()

"""Times whole commands, and calls of the library."""

import json
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

TURNFLOW = str(Path(sys.executable).with_name("turnflow"))
LOOPBACK_ONLY = str(Path(__file__).parents[1] / "conformance/loopback-only")

# A child's peak memory starts at its parent's, so a small process stands in between.
_TIME_A_COMMAND = """
import os, sys, time
began, quiet = time.perf_counter(), [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ, file_actions=quiet), 0)
peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
print([os.waitstatus_to_exitcode(status), time.perf_counter() - began, usage.ru_utime + usage.ru_stime, peak])
"""
_TIME_A_CALL = """
import time, turnflow
{prepare}
began = time.perf_counter()
{call}
print(time.perf_counter() - began)
"""
_PARSE_EACH_LINE = """
import orjson, sys
for path in sys.argv[1:]:
    with open(path, "rb") as lines:
        for line in lines:
            try:
                orjson.loads(line)
            except ValueError:
                pass
"""


class Cost(NamedTuple):
    wall: float
    cpu: float
    """With that of child processes."""
    megabytes: float


def printed(*command, **options):
    """The JSON on its last line."""
    done = subprocess.run(list(map(str, command)), stdin=subprocess.DEVNULL, capture_output=True, **options)
    if done.returncode:
        raise RuntimeError(f"exit {done.returncode}:\n{done.stderr.decode()[-2000:]}")
    return json.loads(done.stdout.splitlines()[-1]), done.stderr.decode()


def measure(*command, runs=3, before=None, statuses=(0,), **options):
    """The least of each figure over `runs` runs."""
    costs = []
    for _ in range(runs):
        if before:
            before()
        (status, *cost), errors = printed(sys.executable, "-S", "-c", _TIME_A_COMMAND, *command, **options)
        if status not in statuses:
            raise RuntimeError(f"{command!s:.300} exited {status}:\n{errors[-2000:]}")
        costs.append(cost)
    return Cost(*map(min, zip(*costs, strict=True)))


def turnflow(*words, **options):
    return measure(TURNFLOW, *words, **options)


def python(code, *words, **options):
    return measure(sys.executable, "-c", code, *words, **options)


def python_says(code, *words, **options):
    return printed(sys.executable, "-c", code, *words, **options)[0]


def library(call, prepare="", **options):
    """The seconds of one call in a new process, with the imports that it sets off."""
    return python_says(_TIME_A_CALL.format(call=call, prepare=prepare), **options)


def parsing(*paths, **options):
    return python(_PARSE_EACH_LINE, *paths, **options)


def peer(*command, home, **options):
    """Peers run with no network. The cost of setting that up is taken off."""
    isolated = (LOOPBACK_ONLY, "env", f"CODEX_HOME={home}")
    cost, overhead = measure(*isolated, *command, **options), measure(*isolated, "true")
    return Cost(cost.wall - overhead.wall, cost.cpu - overhead.cpu, cost.megabytes)

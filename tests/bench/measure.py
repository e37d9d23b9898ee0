"""Times whole commands, and prints each beside its reference."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

TURNFLOW = str(Path(sys.executable).with_name("turnflow"))
LOOPBACK_ONLY = str(Path(__file__).parents[1] / "conformance/loopback-only")
_PARSE_EACH_LINE = """
import orjson, sys
for path in sys.argv[1:]:
    with open(path, "rb") as lines:
        for line in lines:
            orjson.loads(line)
"""


class Cost(NamedTuple):
    wall: float
    cpu: float
    """With that of child processes."""
    megabytes: float


def measure(*command, runs=3, before=None, statuses=(0,), **options):
    """The least of each figure over `runs` runs."""
    costs = []
    for _ in range(runs):
        if before:
            before()
        with tempfile.TemporaryFile() as errors:
            began = time.perf_counter()
            process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=errors, **options
            )
            _, status, usage = os.wait4(process.pid, 0)
            wall = time.perf_counter() - began
            process.returncode = os.waitstatus_to_exitcode(status)
            if process.returncode not in statuses:
                errors.seek(0)
                sys.exit(f"{command} exited {process.returncode}:\n{errors.read().decode()}")
        peak = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
        costs.append(Cost(wall, usage.ru_utime + usage.ru_stime, peak))
    return Cost(*map(min, zip(*costs, strict=True)))


def turnflow(*words, **options):
    return measure(TURNFLOW, *map(str, words), **options)


def python(code, *words, **options):
    return measure(sys.executable, "-c", code, *map(str, words), **options)


def parsing(*paths):
    return python(_PARSE_EACH_LINE, *paths)


def peer(*command, home, **options):
    """Peers run with no network. The cost of setting that up is taken off."""
    isolated = (LOOPBACK_ONLY, "env", f"CODEX_HOME={home}")
    cost, overhead = measure(*isolated, *command, **options), measure(*isolated, "true")
    return Cost(cost.wall - overhead.wall, cost.cpu - overhead.cpu, cost.megabytes)


def at_most(work, ours, reference, theirs, limit, unit="s"):
    ratio = ours / theirs
    _row(work, ours, reference, theirs, f"{ratio:.2f}x", f"at most {limit}x", ratio <= limit, unit)


def faster(work, ours, reference, theirs, factor):
    ratio = theirs / ours
    _row(work, ours, reference, theirs, f"{ratio:.1f}x as fast", f"at least {factor}x", ratio >= factor, "s")


def skipped(work, needs):
    print(f"| {work} | | skipped: needs {needs} | | | |", flush=True)


def heading():
    print("| Work | turnflow | Reference | Its figure | Ratio | Target |\n" + "| --- " * 6 + "|")


def _row(work, ours, reference, theirs, ratio, target, met, unit):
    figures = [f"{figure:.3g} {unit}" for figure in (ours, theirs)]
    verdict = f"{target}: {'met' if met else 'missed'}"
    print(f"| {work} | {figures[0]} | {reference} | {figures[1]} | {ratio} | {verdict} |", flush=True)

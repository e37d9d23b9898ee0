"""The other commands at the usual size and at ten times that. Each function measures one size."""

import sys

from tests.bench.inputs import write_session
from tests.bench.logs import write_log
from tests.bench.measure import measure, turnflow
from tests.bench.targets import rollouts
from tests.support import one_turn, shell, write_json

_ECHO = "import sys\nfor line in sys.stdin.buffer: sys.stdout.buffer.write(line); sys.stdout.flush()"
_ROUND_TRIPS = """
import subprocess, sys
server = subprocess.Popen(sys.argv[2:], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
for number in range(int(sys.argv[1])):
    server.stdin.write(b'{"method": "item/agentMessage/delta", "params": {"delta": "%d"}}\\n' % number)
    server.stdin.flush()
    server.stdout.readline()
server.communicate()
"""


def heading():
    print("\n| Work | Usual size | Time, memory | Ten times that | Growth in time |\n" + "| --- " * 5 + "|")


def scaled(work, usual, unit):
    def benchmark_of(cost_at):
        def benchmark(folder):
            costs = []
            for size in (usual, 10 * usual):
                (own := folder / str(size)).mkdir()
                costs.append(cost_at(own, size))
            small, large = (f"{cost.wall:.2f} s, {cost.megabytes:.0f} MB" for cost in costs)
            growth = costs[1].wall / costs[0].wall
            print(f"| {work} | {usual:,} {unit} | {small} | {large} | {growth:.1f}x |", flush=True)

        benchmark.__name__ = cost_at.__name__
        BENCHMARKS.append(benchmark)

    return benchmark_of


BENCHMARKS = []


def _session(kind, folder, megabytes):
    write_session(kind, folder / "session.jsonl", megabytes, seed=11)
    return folder / "session.jsonl"


def _hooks(folder, count):
    for number in range(count):
        (folder / f"{number}.sh").write_text("exit 0\n")
    groups = [
        {"matcher": "Bash", "hooks": [{"type": "command", "command": f"sh {n}.sh"}]} for n in range(count)
    ]
    return write_json(folder / "hooks.json", {"hooks": {"PreToolUse": groups}})


@scaled("`why`, Claude Code", 20, "MB")
def claude_code(folder, size):
    return turnflow("why", _session("claude-code", folder, size))


@scaled("`why`, our log", 20_000, "events")
def why_log(folder, size):
    return turnflow("why", write_log(folder / "log.jsonl", size, seed=11))


@scaled("`replay` with its timeline, Codex", 20, "MB")
def timeline(folder, size):
    return turnflow("replay", _session("codex-code-mode", folder, size))


@scaled("`scan --no-cache`, small files", 500, "files")
def small_files(folder, size):
    rollouts(folder, size, 0.03)
    return turnflow("scan", "--no-cache", folder)


@scaled("`report`", 30, "MB")
def report(folder, size):
    return turnflow("report", _session("codex-code-mode", folder, size), "-o", folder / "report.html")


@scaled("`run`, no hooks", 500, "calls")
def run_calls(folder, size):
    scenario = write_json(folder / "s.json", one_turn(shell("ls", repeat=size), "done"))
    return turnflow("run", scenario, cwd=folder)


@scaled("`hooks doctor`", 20, "hooks")
def doctor(folder, size):
    return turnflow("hooks", "doctor", "--hooks", _hooks(folder, size), cwd=folder)


@scaled("`probe`, to the end of its search", 1, "hook")
def probe(folder, size):
    return turnflow("probe", "--hooks", _hooks(folder, size), "--yes", "--budget", 300, cwd=folder, runs=1)


@scaled("`record`, as a proxy", 2000, "round trips")
def record(folder, size):
    proxy = (sys.executable, "-m", "turnflow", "record", "--", sys.executable, "-c", _ECHO, "app-server")
    return measure(sys.executable, "-c", _ROUND_TRIPS, str(size), *proxy)

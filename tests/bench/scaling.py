"""Each command at the usual size and at ten times that.

A function measures one size in a folder. It returns the command's cost and the library's seconds, or None
for one that does not exist.
"""

import sys

from tests.bench.inputs import write_old_rollouts, write_project, write_rollouts, write_session
from tests.bench.installed import InstalledHook
from tests.bench.logs import write_log
from tests.bench.measure import TURNFLOW, library, python, turnflow
from tests.bench.tables import figure
from tests.support import one_turn, shell, write_hooks, write_json

BENCHMARKS = []


def scaled(work, usual, unit):
    def benchmark_of(cost_at):
        def benchmark(folder):
            costs = []
            for size in (usual, 10 * usual):
                (own := folder / str(size)).mkdir()
                costs.append(cost_at(own, size))
            commands, calls = zip(*costs, strict=True)
            walls = [cost and cost.wall for cost in commands]
            small, large = calls if calls[0] else walls
            times = (figure(seconds) if seconds else "" for seconds in (*walls, *calls))
            peak = f"{commands[1].megabytes:.0f} MB" if commands[1] else ""
            yield work, f"{usual:,} {unit}", *times, f"{large / small:.1f}x", peak

        benchmark.__name__ = cost_at.__name__
        BENCHMARKS.append(benchmark)

    return benchmark_of


def _both(folder, words, call, prepare="", **options):
    return turnflow(*words.split(), cwd=folder, runs=1, **options), library(call, prepare, cwd=folder)


def _session(kind, folder, megabytes):
    """The seed is one on which nothing was tuned."""
    write_session(kind, folder / "s.jsonl", megabytes, seed=11)
    return folder / "s.jsonl"


def _hooks(folder, count):
    for number in range(count):
        (folder / f"{number}.sh").write_text("exit 0\n")
    groups = [
        {"matcher": "Bash", "hooks": [{"type": "command", "command": f"sh {n}.sh"}]} for n in range(count)
    ]
    return write_json(folder / "hooks.json", {"hooks": {"PreToolUse": groups}})


# Reading


@scaled("Cold `why`, Claude Code", 20, "MB")
def why_transcript(folder, size):
    _session("claude-code", folder, size)
    return _both(folder, "why s.jsonl", "turnflow.why('s.jsonl')")


@scaled("Cold `why`, our log", 20_000, "events")
def why_log(folder, size):
    write_log(folder / "s.jsonl", size, seed=11)
    return _both(folder, "why s.jsonl", "turnflow.why('s.jsonl')")


@scaled("`replay` with its timeline, Codex", 10, "MB")
def timeline(folder, size):
    _session("codex-code-mode", folder, size)
    return _both(folder, "replay s.jsonl", "for entry in turnflow.Walk('s.jsonl'): pass")


@scaled("Cold `scan`, small files", 200, "files")
def small_files(folder, size):
    write_rollouts(folder, size, 0.03)
    return _both(folder, "scan .", "turnflow.scan('.', cache=False)")


@scaled("`report`", 10, "MB")
def report(folder, size):
    _session("codex-code-mode", folder, size)
    return _both(folder, "report s.jsonl -o a.html", "turnflow.report('s.jsonl', 'b.html')")


@scaled("`extract`", 3, "MB")
def extract(folder, size):
    _session("codex-code-mode", folder, size)
    return _both(folder, "extract s.jsonl -o a.json", "turnflow.extract('s.jsonl', 'b.json')")


@scaled("`redact`", 3, "MB")
def redact(folder, size):
    _session("claude-code", folder, size)
    return _both(folder, "redact s.jsonl -o a.jsonl", "turnflow.redact('s.jsonl', 'b.jsonl')")


_UNTIL_THE_FIRST_LINE = """
import subprocess, sys
with subprocess.Popen(sys.argv[1:], stdout=subprocess.PIPE) as watch:
    assert watch.stdout.readline()
    watch.terminate()
"""


@scaled("`watch`, until it shows the live session", 1000, "old sessions")
def watch(folder, size):
    write_old_rollouts(folder, size)
    _session("codex", folder, 1)
    command = python(_UNTIL_THE_FIRST_LINE, TURNFLOW, "watch", "--json", folder, runs=1)
    return command, library("next(updates := turnflow.watch('.')); updates.close()", cwd=folder)


# Running


def _run(folder, scenario, host, **hooks):
    write_json(folder / "s.json", scenario)
    write_hooks(folder / "hooks.json", **hooks)
    call = f"turnflow.run('s.json', hooks='hooks.json', host={host!r})"
    return _both(folder, f"run s.json --hooks hooks.json --host {host}", call)


@scaled("`run`, a Stop loop", 200, "rounds")
def run_stops(folder, size):
    scenario = one_turn(*["done"] * size, settings={"max_stop_continuations": None})
    return _run(folder, scenario, "codex", Stop="echo no >&2; exit 2")


@scaled("`run`, a hook on each call", 100, "calls")
def run_calls(folder, size):
    return _run(folder, one_turn(shell("ls", repeat=size), "done"), "codex", PreToolUse="true")


@scaled("`run --host claude`, a hook on each call", 100, "calls")
def run_claude(folder, size):
    call = {"call": "Bash", "args": {"command": "ls"}, "repeat": size}
    return _run(folder, one_turn(call, "done"), "claude", PreToolUse="true")


@scaled("`run --scratch`, one turn", 1000, "files")
def scratch_copy(folder, size):
    write_json(write_project(folder, size) / "s.json", one_turn(shell("ls"), "done"))
    write_hooks(folder / "hooks.json", PreToolUse="true")
    call = "turnflow.run('s.json', hooks='hooks.json', scratch=True)"
    return _both(folder, "run s.json --hooks hooks.json --scratch", call)


@scaled("A test's later turn in the scratch copy", 1000, "files")
def scratch_reuse(folder, size):
    turn = "harness.turn(bash('ls'), hooks={'PreToolUse': 'true'})"
    prepare = "from turnflow.testing import Harness, bash\nharness = Harness('..', '.')\n"
    # Files that were only just written cost more, and those of a real project are older.
    prepare += f"time.sleep(2.5)\n{turn}\ntime.sleep(2.5)\n{turn}"
    return None, library(turn, prepare, cwd=write_project(folder / "project", size))


@scaled("`hooks doctor`", 20, "hooks")
def doctor(folder, size):
    _hooks(folder, size)
    return _both(folder, "hooks doctor --hooks hooks.json", "turnflow.diagnose(hooks='hooks.json')")


@scaled("`probe`, to the end of its search", 1, "hook")
def probe(folder, size):
    _hooks(folder, size)
    words = "probe --hooks hooks.json --yes --budget 300"
    return turnflow(*words.split(), cwd=folder, runs=1), None


_EXPLORE = """
from turnflow.testing import bash, explore, may
hooks = {{"PreToolUse": [may(None, "a"), may(None, "b")]}}
explore(*[bash("ls")] * {steps}, hooks=hooks, steers=0, closes=0, crashes=0)
"""


@scaled("`explore`, two hooks on each call and an interrupt", 10, "calls")
def explore(folder, size):
    return None, library(_EXPLORE.format(steps=size), "from turnflow.testing import explore", cwd=folder)


# Inside the real agent


@scaled("A wrapped hook", 100, "kB of stdin")
def wrapped_hook(folder, size):
    hook = InstalledHook(folder, "PostToolUse", "cat >/dev/null")
    hook.change("wrap")
    return hook.cost(tool_response="an output\n" * 100 * size), None


@scaled("The breaker with `--max-tokens`, at a Stop", 20, "MB of transcript")
def breaker(folder, size):
    hook = InstalledHook(folder, "Stop", "true")
    hook.change("breaker", "--host", "codex", "--max-tokens", 10**12)
    return hook.cost(transcript_path=str(_session("codex", folder, size)), stop_hook_active=False), None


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


@scaled("`record`, as a proxy", 2000, "round trips")
def record(folder, size):
    proxy = (TURNFLOW, "record", "--", sys.executable, "-c", _ECHO, "app-server")
    return python(_ROUND_TRIPS, size, *proxy, runs=1), None

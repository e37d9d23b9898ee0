"""The work that has a speed target, each beside its reference. A benchmark takes a scratch folder."""

import importlib.util
import os
import shutil
import subprocess
import sys
from pathlib import Path

from tests.bench.inputs import write_session
from tests.bench.logs import write_log
from tests.bench.measure import at_most, faster, measure, parsing, peer, python, skipped, turnflow
from tests.support import ROOT, one_turn, shell, write_hooks, write_json

CODEX = os.environ.get("CODEX_BIN")
CCUSAGE = os.environ.get("CCUSAGE_BIN")
PARSE = "`orjson.loads` per line"
SHAPES = ("codex", "codex-code-mode")


def replay(folder):
    log = write_log(folder / "log.jsonl", 200_000)
    work, ours = "`replay --quiet`, 200,000 events", turnflow("replay", "--quiet", log)
    at_most(f"{work}, CPU", ours.cpu, PARSE, parsing(log).cpu, 12)
    if importlib.util.find_spec("eventsourcing") is None:
        skipped(work, "the eventsourcing library")
        return
    rebuild = (sys.executable, Path(__file__).with_name("eventsourcing_peer.py"), folder / "events.db")
    measure(*rebuild, log, runs=1)
    faster(work, ours.wall, "`eventsourcing` on SQLite", measure(*rebuild).wall, 3)


def rollouts(folder, count, megabytes):
    """Half in the legacy shape and half in code mode."""
    day = folder / "sessions/2026/06/01"
    day.mkdir(parents=True)
    paths = [day / f"rollout-2026-06-01T00-00-00-{seed}.jsonl" for seed in range(count)]
    for seed, path in enumerate(paths):
        write_session(SHAPES[seed % 2], path, megabytes, seed=seed)
    return paths


def scan(folder):
    reference = parsing(*rollouts(folder, 100, 5))
    work, ours = "`scan --no-cache`, 500 MB", turnflow("scan", "--no-cache", folder)
    at_most(f"{work}, CPU", ours.cpu, PARSE, reference.cpu, 1.5)
    at_most(f"{work}, wall", ours.wall, PARSE, reference.wall, 1)


def warm_scan(folder):
    work = "`scan`, 2 GB, warm cache, one file changed"
    if not CCUSAGE:
        skipped(work, "CCUSAGE_BIN")
        return
    changing = rollouts(folder, 400, 5)[0]
    turnflow("scan", folder, runs=1)

    def change():
        with changing.open("ab") as file:
            file.write(b"\n")

    theirs = peer(CCUSAGE, "codex", "session", "--offline", home=folder)
    faster(work, turnflow("scan", folder, before=change).wall, "`ccusage`", theirs.wall, 4)


def why(folder):
    for shape in SHAPES:
        write_session(shape, path := folder / "rollout.jsonl", 300, seed=7)
        work, ours = f"`why`, 300 MB, {shape}", turnflow("why", path)
        at_most(f"{work}, CPU", ours.cpu, PARSE, parsing(path).cpu, 1.5)
        at_most(f"{work}, memory", ours.megabytes, "the limit", 60, 1, "MB")


def stop_loop(folder):
    write_hooks(folder / "home/hooks.json", Stop="sh hook.sh")
    (folder / "hook.sh").write_text("echo 'Tests are failing.' >&2; exit 2\n")

    def ours(rounds):
        # The hook never gives way: the turn ends when the replies run out, in Codex too.
        write_json(folder / "s.json", one_turn(*["done"] * rounds, settings={"max_stop_continuations": None}))
        return turnflow("run", "s.json", "--hooks", "home/hooks.json", "--json", cwd=folder, runs=2).wall

    idle = ours(0)
    few, many = (1000 * (ours(rounds) - idle) / rounds for rounds in (100, 10_000))
    at_most("`run`, one Stop round of 10,000", many, "one of 100", few, 1.2, "ms")
    _beside_codex("`run`, 1,000 Stop continuations", ours(1000), folder, 5)


_IN_PROCESS = """
import json, sys, turnflow
hooks, scenario = turnflow.load_hooks("home/hooks.json", cwd="."), json.load(open("s.json"))
for _ in range(int(sys.argv[1])):
    turnflow.run(scenario, hooks=hooks, state_folder="state")
"""


def one_turn_in_process(folder):
    write_hooks(folder / "home/hooks.json", PreToolUse="sh hook.sh")
    (folder / "hook.sh").write_text("echo 'Not that.' >&2; exit 2\n")
    write_json(folder / "s.json", one_turn(shell("git push"), "done"))
    each = (python(_IN_PROCESS, 201, cwd=folder).wall - python(_IN_PROCESS, 1, cwd=folder).wall) / 200
    _beside_codex("One turn in process", each, folder, 25)


def _beside_codex(work, seconds, folder, factor):
    if not CODEX:
        skipped(f"{work} ({seconds:.3g} s)", "CODEX_BIN")
        return
    subject = (sys.executable, ROOT / "tests/conformance/run_codex.py", "--codex", CODEX)
    home = folder / "codex-home"

    def fresh_home():
        shutil.rmtree(home, ignore_errors=True)
        shutil.copytree(folder / "home", home)

    words = ("--dangerously-bypass-hook-trust", "s.json")
    theirs = peer(*subject, *words, home=home, cwd=folder, before=fresh_home, runs=2)
    faster(work, seconds, "Codex", theirs.wall, factor)


def start_up(folder):
    [small] = (ROOT / "rollouts/recorded/codex-0.177.4/stop-loop").glob("rollout-*")
    name, imports = (
        "importing the four libraries",
        python("import attrs, cattrs, orjson, transitions", runs=15),
    )
    at_most("`why`, a small file", turnflow("why", small, runs=15).wall, name, imports.wall, 2.5)
    at_most("`--help`", turnflow("--help", runs=15).wall, name, imports.wall, 1)


_SPAWN = """
import subprocess
from turnflow.runtime.process import account_shell
for _ in range(10_000):
    subprocess.run([account_shell(), "-c", "sh hook.sh"], input=b"x" * 400, capture_output=True)
"""


def backtest(folder):
    hooks = write_hooks(folder / "hooks.json", PreToolUse="sh hook.sh")
    (folder / "hook.sh").write_text("read -r line; case $line in *'rm -rf'*) echo no >&2; exit 2; esac\n")
    calls = [shell(f"ls src/{number}") for number in range(10_000)]
    write_json(folder / "s.json", one_turn(*calls, "done"))
    turnflow("run", "s.json", "--log", "log.jsonl", "--json", cwd=folder, runs=1)
    ours = turnflow("backtest", "--hooks", hooks, "log.jsonl", "--jobs", 1, "--yes", cwd=folder, runs=1)
    at_most(
        "`backtest`, 10,000 calls",
        ours.wall,
        "`subprocess.run`",
        python(_SPAWN, cwd=folder, runs=1).wall,
        1.5,
    )


TURNS_IN_A_PROJECT = """
import statistics, sys, time
from turnflow.testing import Harness, bash
harness, seconds = Harness("..", "."), {None: [], ".": []}
for _ in range(21):
    for cwd, times in seconds.items():
        began = time.perf_counter()
        harness.turn(bash("ls"), hooks={"PreToolUse": "true"}, cwd=cwd)
        times.append(time.perf_counter() - began)
print(seconds[None][0], *(statistics.median(times[1:]) for times in seconds.values()))
"""


def scratch_copy(folder):
    for files in (1000, 50_000):
        project = folder / str(files)
        for number in range(files):
            path = project / f"{number // 200}/{number // 10}/{number}.py"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(f"x = {number}\n" * 300)
        subprocess.run("git init -q && git add -A", shell=True, cwd=project, check=True)
        printed = subprocess.check_output([sys.executable, "-c", TURNS_IN_A_PROJECT], cwd=project)
        first, copied, in_place = map(float, printed.split())
        times = f"{copied * 1000:.1f} ms | in place | {in_place * 1000:.1f} ms"
        print(
            f"| A test's turn in a copy of {files:,} files | {times} | the first turn takes {first:.2f} s | |"
        )


BENCHMARKS = [scratch_copy, replay, scan, warm_scan, why, stop_loop, one_turn_in_process, start_up, backtest]

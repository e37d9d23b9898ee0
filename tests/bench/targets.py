"""The work that has a target, beside its reference. A benchmark takes a scratch folder, and yields rows."""

import importlib.util
import os
import shutil
import sys
from collections import defaultdict
from pathlib import Path

from tests.bench.inputs import (
    KINDS,
    MEGABYTE,
    GrowingSession,
    write_old_rollouts,
    write_project,
    write_rollouts,
    write_session,
)
from tests.bench.installed import InstalledHook
from tests.bench.logs import write_log
from tests.bench.measure import measure, parsing, peer, python, python_says, turnflow
from tests.bench.tables import alike, at_most, faster, under
from tests.support import ROOT, one_turn, shell, write_hooks, write_json
from turnflow import InputError
from turnflow.sources import open_session

CODEX = os.environ.get("CODEX_BIN")
CCUSAGE = os.environ.get("CCUSAGE_BIN")
PARSE = "`orjson.loads` per line"
RECORDED = ROOT / "rollouts/recorded/codex-0.177.4"
PROGRAMS = {"claude-code": "Claude Code's", "codex": "Codex's"}


def _skipped(work, needs):
    return work, "", f"skipped: needs {needs}", "", "", ""


# A second look


def second_look(folder):
    session, small = (
        GrowingSession("codex", folder / "rollout.jsonl"),
        RECORDED / "ordinary-session/rollout.jsonl",
    )
    middle = session.grow_to(1000) // 2
    for command, turn in (("why", ()), ("why", ("--turn",)), ("replay", ("--turn",))):
        words = (command, session.path, *turn, *[middle] * len(turn))
        turnflow(*words, runs=1)
        ours = turnflow(*words, before=session.add_turn, runs=5)
        reference = turnflow(command, small, *turn, *[5] * len(turn), runs=5)
        work = f"`{' '.join((command, *turn, *'N' * len(turn)))}` of 1 GB that has grown by a turn"
        yield at_most(work, ours.wall, "the same of 0.5 MB", reference.wall, 2)


def warm_scan(folder):
    work = "`scan --by day,model` of 2 GB, after a 500 MB session grew"
    if not CCUSAGE:
        yield _skipped(work, "`CCUSAGE_BIN`")
        return
    day = write_rollouts(folder, 300, 5)[0].parent
    session = GrowingSession("codex", day / "rollout-2026-06-01T00-00-00-large.jsonl", seed=300)
    session.grow_to(500)
    turnflow("scan", "--by", "day,model", folder, runs=1)
    ours = turnflow("scan", "--by", "day,model", folder, before=session.add_turn, runs=5)
    yield faster(
        work, ours.wall, "`ccusage`", peer(CCUSAGE, "codex", "daily", "--offline", home=folder).wall, 5
    )


# A first look

_FOR_EACH_FILE = """
import sys
from turnflow.cli import collect_garbage_rarely, main
collect_garbage_rarely()
for path in sys.argv[3:]:
    assert main([*sys.argv[1:3], path]) < 2
"""


def real_files(folder, real):
    if real is None:
        yield _skipped("Cold `scan` and `replay` of real files", "`REAL`")
        return
    by_program = _by_program(real)
    for program, paths in by_program.items():
        size = sum(path.stat().st_size for path in paths) / MEGABYTE
        made = [folder / f"{program}-{seed}.jsonl" for seed in range(len(paths))]
        for seed, path in enumerate(made):
            write_session(program, path, size / len(paths), seed=seed)
        # The four take turns, so that a change in the machine's speed reaches them all.
        rounds = [(*_scan_and_parse(paths), *_scan_and_parse(made)) for _ in range(3)]
        ours, parse, generated, its_parse = map(min, zip(*rounds, strict=True))
        work = f"Cold `scan` of {len(paths):,} real files of {PROGRAMS[program]}, {size:,.0f} MB, CPU"
        yield at_most(work, ours, PARSE, parse, 3)
        work = f"That ratio on as many generated files of {PROGRAMS[program]}"
        yield alike(work, generated / its_parse, "the real ones", ours / parse, 15)
    paths = [path for each in by_program.values() for path in each]
    asked = ("replay", "--quiet"), ("why", "--no-cache")
    verified, explained = (python(_FOR_EACH_FILE, *words, *paths, runs=2).cpu for words in asked)
    yield at_most(
        "Verified `replay` of each real file, in one process, CPU", verified, "cold `why`", explained, 3
    )


def _by_program(real):
    found = defaultdict(list)
    for path in sorted(real.rglob("*.jsonl")):
        try:
            with open_session(path) as session:
                found[session.program].append(path)
        except InputError:
            continue
    return {program: found[program] for program in PROGRAMS if program in found}


def _scan_and_parse(paths):
    return turnflow("scan", "--no-cache", *paths, runs=1).cpu, parsing(*paths, runs=1).cpu


def memory(folder):
    for kind in KINDS:
        write_session(kind, path := folder / f"{kind}.jsonl", 300, seed=7)
        peak = turnflow("why", "--session", path, runs=1).megabytes
        yield under(f"Cold `why --session` of 300 MB, `{kind}`, memory", peak, 100, "MB")
        path.unlink()


def replay(folder):
    work = "`replay --quiet` of our log, 200,000 events"
    if importlib.util.find_spec("eventsourcing") is None:
        yield _skipped(work, "`eventsourcing`")
        return
    log = write_log(folder / "log.jsonl", 200_000)
    rebuild = (sys.executable, Path(__file__).with_name("eventsourcing_peer.py"), folder / "events.db")
    measure(*rebuild, log, runs=1)
    yield faster(work, turnflow("replay", "--quiet", log).wall, "`eventsourcing`", measure(*rebuild).wall, 3)


def start_up(folder):
    [small] = (RECORDED / "stop-loop").glob("rollout-*")
    name, imports = (
        "importing the four libraries",
        python("import attrs, cattrs, orjson, transitions", runs=15),
    )
    yield at_most("`why` of a small file", turnflow("why", small, runs=15).wall, name, imports.wall, 2)
    yield at_most("`--help`", turnflow("--help", runs=15).wall, name, imports.wall, 1)


# Running hooks


def stop_loop(folder):
    work = "`run`, 1,000 Stop rounds"
    write_hooks(folder / "home/hooks.json", Stop="sh hook.sh")
    (folder / "hook.sh").write_text("echo 'Tests are failing.' >&2; exit 2\n")
    # The hook never gives way: the turn ends when the replies run out, in Codex too.
    write_json(folder / "s.json", one_turn(*["done"] * 1000, settings={"max_stop_continuations": None}))
    ours = turnflow("run", "s.json", "--hooks", "home/hooks.json", "--json", cwd=folder).wall
    yield (
        faster(work, ours, "Codex", _in_codex(folder, runs=1), 12) if CODEX else _skipped(work, "`CODEX_BIN`")
    )


_TURN_IN_A_TEST = """
import statistics, sys, time
from turnflow.testing import Harness, bash
harness, medians = Harness("..", "."), []
for cwd in (".", None):
    times = []
    for _ in range(100):
        began = time.perf_counter()
        harness.turn(bash("git push"), hooks="home/hooks.json", cwd=cwd)
        times.append(time.perf_counter() - began)
    medians.append(statistics.median(times))
print(medians)
"""


def turn_in_a_test(folder):
    if not CODEX:
        yield _skipped("One turn in a test", "`CODEX_BIN`")
        return
    project = write_project(folder / "project", 1000)
    write_hooks(project / "home/hooks.json", PreToolUse="sh hook.sh")
    (project / "hook.sh").write_text("echo 'Not that.' >&2; exit 2\n")
    write_json(project / "s.json", one_turn(shell("git push"), "done"))
    (in_place, copied), theirs = python_says(_TURN_IN_A_TEST, cwd=project), _in_codex(project, runs=3)
    yield faster("One turn in a test, in place", in_place, "Codex", theirs, 50)
    yield faster("One turn in a test, in a scratch copy of 1,000 files", copied, "Codex", theirs, 10)


def _in_codex(folder, runs):
    """The seconds that it takes to play `s.json` with the hooks in `home`."""
    subject = (sys.executable, ROOT / "tests/conformance/run_codex.py", "--codex", CODEX)
    home = folder / "codex-home"

    def fresh_home():
        shutil.rmtree(home, ignore_errors=True)
        shutil.copytree(folder / "home", home)

    words = ("--dangerously-bypass-hook-trust", "s.json")
    return peer(*subject, *words, home=home, cwd=folder, before=fresh_home, runs=runs).wall


_SPAWN = """
import subprocess
from turnflow.runtime.process import account_shell
for _ in range(5000):
    subprocess.run([account_shell(), "-c", "sh hook.sh"], input=b"x" * 400, capture_output=True)
"""


_IDLE = """
import sys, time
from turnflow.analysis.watch import LiveSessions
looks = LiveSessions(sys.argv[1]).follow()
next(looks)
began, cpu = time.monotonic(), time.process_time()
while time.monotonic() - began < 8:
    next(looks)
print(100 * (time.process_time() - cpu) / (time.monotonic() - began), flush=True)
looks.close()
"""


def idle_watch(folder):
    write_old_rollouts(folder, 10_000)
    yield under(
        "`watch` when idle, with 10,000 old sessions, share of a core", python_says(_IDLE, folder), 1, "%"
    )


def wrapper(folder):
    hook = InstalledHook(folder, "PreToolUse", "cat >/dev/null")
    bare = hook.cost(tool_input={"command": "ls"})
    hook.change("wrap")
    yield under(
        "What the wrapper adds to a hook", hook.cost(tool_input={"command": "ls"}).wall - bare.wall, 0.025
    )


def backtest(folder):
    hooks = write_hooks(folder / "hooks.json", PreToolUse="sh hook.sh")
    (folder / "hook.sh").write_text("read -r line; case $line in *'rm -rf'*) echo no >&2; exit 2; esac\n")
    write_json(folder / "s.json", one_turn(*(shell(f"ls src/{number}") for number in range(5000)), "done"))
    turnflow("run", "s.json", "--log", "log.jsonl", "--json", cwd=folder, runs=1)
    ours = turnflow("backtest", "--hooks", hooks, "log.jsonl", "--jobs", 1, "--yes", cwd=folder, runs=1)
    theirs = python(_SPAWN, cwd=folder, runs=1)
    yield at_most("`backtest`, 5,000 calls", ours.wall, "`subprocess.run`", theirs.wall, 1.5)


BENCHMARKS = [
    *(second_look, warm_scan, real_files, memory, replay),
    *(stop_loop, turn_in_a_test, start_up, idle_watch, wrapper, backtest),
]

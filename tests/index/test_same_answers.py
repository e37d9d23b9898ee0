"""The index never changes an answer, whatever happens to the file, and it does spare the reading."""

import os
import random

import pytest

from tests.bench.inputs import GrowingSession
from tests.bench.logs import write_log
from tests.index.asking import (
    answer,
    insist_on_snapshots,
    mark_densely,
    questions,
    skipped_bytes,
    versions,
    write,
)
from tests.support import ROOT
from tests.why.stories import RECORDED, Rollout

SEEDS = int(os.environ.get("TURNFLOW_INDEX_SEEDS", "1"))


@pytest.fixture(autouse=True)
def strict(monkeypatch):
    insist_on_snapshots(monkeypatch)


def recordings(draw, program, count):
    files = [path for path in sorted((RECORDED / program).rglob("*.jsonl")) if path.stat().st_size < 50_000]
    return b"".join(path.read_bytes() for path in draw.choices(files, k=count))


def story(draw, turns=9):
    """Goals, blocked calls and compactions make loops that reach over many turns."""
    rollout = Rollout().turn().say().end()
    for _ in range(turns):
        rollout.turn() if draw.random() < 0.2 else rollout.goal_turn()
        for _ in range(draw.randrange(3)):
            draw.choice((rollout.compact, lambda: rollout.blocked("rm x"), lambda: rollout.call("ls")))()
        if draw.random() < 0.3:
            rollout.say().stop_hook().blocked("rm x").stop_loop(draw.choice((0, 5)))
        rollout.say().end()
    return b"".join(rollout.lines)


def log(draw, folder):
    return write_log(folder / f"{draw.random()}.jsonl", 150, seed=draw.randrange(99)).read_bytes()


FORMATS = {
    "codex": lambda draw, _: recordings(draw, "codex-0.177.4", 2),
    "old codex": lambda draw, _: recordings(draw, draw.choice(("codex-0.46.0", "codex-0.115.0")), 3),
    "goals": lambda draw, _: story(draw),
    "claude": lambda draw, _: recordings(draw, draw.choice(("claude-2.1.358", "claude-2.0.76")), 3),
    "codex stream": lambda draw, _: recordings(draw, "codex-stream-0.177.4", 12),
    "claude stream": lambda draw, _: recordings(draw, "claude-stream-2.1.358", 3),
    "log": log,
    "released log": lambda draw, _: draw.choice(
        sorted(ROOT.glob("rollouts/examples/s*/log.jsonl"))
    ).read_bytes(),
}


@pytest.mark.parametrize("seed", range(SEEDS))
@pytest.mark.parametrize("kind", FORMATS)
def test_answers_equal_those_without_a_cache(tmp_path, monkeypatch, kind, seed):
    draw = random.Random(f"{kind} {seed}")
    whole, other = (FORMATS[kind](draw, tmp_path) for _ in range(2))
    mark_densely(monkeypatch, len(whole) // draw.randint(6, 12))
    skipped = 0
    for path in versions(draw, tmp_path / "session.jsonl", whole, other):
        skipped += sum(skipped_bytes(*words) for words in questions(draw, path, 9 if kind == "goals" else 3))
    assert skipped


@pytest.mark.parametrize("seed", range(SEEDS))
def test_a_turn_is_told_with_what_later_turns_added_to_its_loops(tmp_path, seed):
    path = write(tmp_path / "goals.jsonl", story(random.Random(seed), 14))
    answer("why", path)
    assert all(skipped_bytes("why", path, "--turn", turn) for turn in range(1, 16))


def test_subagents_keep_their_numbers_and_their_turns(tmp_path, monkeypatch):
    mark_densely(monkeypatch, 1200)
    path = ROOT / "rollouts/examples/subagent/log.jsonl"
    for words in (
        ["why", "--all"],
        ["why", "--json"],
        ["why"],
        ["replay", "--turn", 1],
        ["replay", "--show", 30],
    ):
        answer(words[0], path, *words[1:])
        skipped_bytes(words[0], path, *words[1:])


@pytest.mark.parametrize("kind", ["codex-code-mode", "claude-code"])
def test_only_the_turn_and_the_new_bytes_are_read(tmp_path, monkeypatch, kind):
    mark_densely(monkeypatch, block := 2**16)
    session, ends = GrowingSession(kind, path := tmp_path / "session.jsonl"), []
    for _ in range(8):
        session.add_turn()
        ends.append(path.stat().st_size)
    whole, seen = path.read_bytes(), ends[-1] - 30_000
    start, length = ends[4], ends[5] - ends[4]
    spared = {
        ("why",): seen,
        ("scan",): seen,
        ("replay", "--show", 90): seen,
        ("why", "--turn", 6): seen - length,
        ("replay", "--turn", 6): seen - length,
        ("extract", "--turn", 6): start,
    }
    write(path, whole[:seen])
    for command, *words in spared:
        answer(command, path, *words)
    write(path, whole)
    for (command, *words), size in spared.items():
        assert skipped_bytes(command, path, *words) > size - 4 * block > 0, (command, *words)


def test_another_process_goes_on_from_a_mark(tmp_path, cli):
    """Hashes of strings differ between processes, and repeats are found by digests."""
    rollout = Rollout().turn()
    for _ in range(40):
        rollout.call("make", output="error " * 20_000)
    whole, path = b"".join(rollout.lines), tmp_path / "session.jsonl"
    for seed, data in enumerate((whole[:-150_000], whole)):
        told = cli("why", write(path, data), env=os.environ | {"PYTHONHASHSEED": str(seed)})
    assert told.stdout == answer("why", path, "--no-cache")[1]
    assert "39 times" in told.stdout or "40 times" in told.stdout

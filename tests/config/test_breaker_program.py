"""The program that `hooks breaker` installs: what it counts, what it reads, and how it fails."""

import json
import os
import shlex
import time
from pathlib import Path

import pytest

import turnflow
from tests.support import ROOT
from turnflow.config import breaker_program
from turnflow.config.breaker_program import read_on, verdict
from turnflow.places import state_folder
from turnflow.render.why import render_why

RECORDED = ROOT / "rollouts/recorded"


def stop(active=True, *, blocks=2, tokens=None, **fields):
    stdin = {"session_id": "s", "transcript_path": None, "stop_hook_active": active, **fields}
    return verdict(stdin, blocks, tokens)


def jsonl(*rows):
    return "".join(f"{json.dumps(row)}\n" for row in rows)


def prompt(name):
    return {"type": "user", "promptId": name, "message": {"content": "go"}}


def reply(name, tokens):
    return {"type": "assistant", "message": {"id": name, "usage": {"input_tokens": tokens}}}


@pytest.mark.parametrize("turn", [{"turn_id": "t"}, {"prompt_id": "p"}, {}])
def test_it_ends_each_turn_at_the_limit(turn):
    for _ in range(2):
        *early, last = [stop(active, **turn) for active in (False, True, True)]
        assert early == [None, None]
        assert last.endswith("sent it back 2 times (--max-blocks 2). To see why: turnflow why s")


@pytest.mark.parametrize("other", [{"session_id": "z"}, {"turn_id": "u"}, {"agent_id": "a"}])
def test_nobody_inherits_a_count(other):
    stop(False, turn_id="t")
    stop(turn_id="t")
    assert stop(**{"turn_id": "t", **other}) is None


def test_a_subagent_leaves_its_parents_count_alone():
    child = {"agent_id": "a", "agent_type": "worker", "agent_transcript_path": "/my files/$(a).jsonl"}
    stop(prompt_id="p")
    stop(prompt_id="p", **child)
    told = stop(prompt_id="next", **child)
    assert "this subagent's turn" in told
    assert shlex.split(told.partition("To see why: ")[2]) == ["turnflow", "why", "/my files/$(a).jsonl"]
    assert stop(prompt_id="p")


def test_what_it_keeps_is_private_bounded_and_in_its_own_folder(monkeypatch):
    monkeypatch.setattr(breaker_program, "MAX_FILES", 4)
    folder = state_folder() / "breaker-counts"
    stop(session_id="old")
    os.utime(folder / "old-main", (0, time.time() - breaker_program.MAX_AGE - 1))
    stop(session_id="../../up")
    assert [(file.name, file.stat().st_mode & 0o777) for file in folder.iterdir()] == [
        ("------up-main", 0o600)
    ]
    for number in range(8):
        stop(session_id=str(number))
    assert len(list(folder.iterdir())) == 4


@pytest.mark.parametrize("damage", ["", "[]", '{"turn": 1}', "\0"])
def test_a_damaged_count_starts_again(damage):
    stop()
    (state_folder() / "breaker-counts/s-main").write_text(damage)
    assert [bool(stop()), bool(stop())] == [False, True]


@pytest.mark.parametrize(
    "name",
    [
        "codex-0.120.0/stop-loop",
        "codex-0.144.5/multi-turn-tools",
        "codex-0.155.1/stop-loop",
        "codex-0.177.4/multi-turn-tools",
        "codex-0.177.4/steer",
        "claude-2.0.76/stop-block-3-with-tools",
        "claude-2.0.76/tools-multi-turn",
        "claude-2.1.358/parallel-tools",
        "claude-2.1.358/queued-input",
        "claude-2.1.358/subagent-stop-block",
        "claude-2.1.358/tools-multi-turn",
    ],
)
def test_it_counts_tokens_as_why_does_however_the_file_grew(name, tmp_path):
    for file in (RECORDED / name).rglob("*.jsonl"):
        expected, content = turnflow.why(file).turns[-1].tokens, file.read_bytes()
        for piece in (len(content), 997):
            growing, spent = tmp_path / "growing", {}
            for end in range(piece, len(content) + piece, piece):
                growing.write_bytes(content[:end])
                read_on(str(growing), spent, by_prompt_id="subagents" not in file.parts)
            assert spent["tokens"] == expected.input + expected.output > 0


def test_the_limit_is_on_this_turns_tokens(tmp_path):
    file = tmp_path / "t.jsonl"
    fields = {"blocks": 9, "tokens": 100, "prompt_id": "new", "transcript_path": str(file)}
    file.write_text(jsonl(prompt("old"), reply("a", 500)))
    assert stop(False, **fields) is None
    file.write_text(file.read_text() + jsonl(prompt("new"), reply("b", 99), reply("b", 99)) + "not json\n")
    assert stop(**fields) is None
    file.write_text(file.read_text() + jsonl(reply("c", 1)))
    assert "it has spent 100 tokens (--max-tokens 100)" in stop(**fields)


def test_blocks_are_limited_without_a_transcript():
    fields = {"tokens": 1, "transcript_path": "/gone"}
    assert [bool(stop(**fields)), bool(stop(**fields))] == [False, True]


SUMMED = {"type": "token_usage_record", "payload": {"turn_token_usage": {"input_tokens": 7}}}


@pytest.mark.parametrize(
    ("ending", "most"), [([prompt("new"), reply("b", 7)], 6), ([SUMMED], 2), ([reply("b", 7)], 400)]
)
def test_what_it_reads_does_not_grow_with_the_transcript(ending, most, tmp_path, monkeypatch):
    parsed, parse, spent = [], breaker_program._parsed, {}
    monkeypatch.setattr(breaker_program, "_parsed", lambda line: parsed.append(line) or parse(line))
    monkeypatch.setattr(breaker_program, "MAX_READ", 10_000)
    file = tmp_path / "t.jsonl"
    file.write_text(jsonl(prompt("old")) * 10_000 + jsonl(*ending))
    for limit in (most, 0):
        parsed.clear()
        read_on(str(file), spent, by_prompt_id=True)
        assert (spent["tokens"], len(parsed) <= limit) == (7, True)


@pytest.fixture
def rollout(monkeypatch):
    """A real rollout, and the stdin of its last Stop. The clock stands before the turn's end."""
    monkeypatch.setattr(breaker_program.time, "time", lambda: 0)
    [file] = (RECORDED / "codex-0.177.4/stop-loop").glob("rollout-*.jsonl")
    return file, {"turn_id": turnflow.why(file).turns[-1].id, "transcript_path": str(file), "blocks": 1}


def test_why_tells_what_codexs_rollout_does_not(rollout):
    file, stdin = rollout
    stop(**stdin)
    told = "\n".join(render_why(turnflow.why(file)))
    assert "turnflow's breaker ended it." in told
    assert "hooks have sent it back once (--max-blocks 1)\n" in told


def test_a_turn_that_went_on_or_was_already_over_was_not_ended_by_it(rollout, monkeypatch):
    file, stdin = rollout
    assert stop(**stdin)
    stop(False, **stdin)
    assert turnflow.why(file).turns[-1].reason == "answered"
    monkeypatch.setattr(breaker_program.time, "time", lambda: 1e10)
    assert stop(**stdin)
    assert turnflow.why(file).turns[-1].reason == "answered"
    Path(breaker_program.ending_path(stdin["turn_id"])).write_text("[")
    assert turnflow.why(file).turns[-1].reason == "answered"

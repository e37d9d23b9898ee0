import json
import shutil

import pytest

import turnflow
from tests.support import ROOT
from tests.why.stories import Rollout, recorded
from turnflow import Walk, events
from turnflow.render.text import fit
from turnflow.render.walk import walk_lines

LONG = "first line\n" + "x" * 300 + " needle \x1b[31m end\nlast line"
CLAUDE_PARENT = recorded("subagent-stop-block", "claude-2.1.358")


@pytest.fixture
def rollout(tmp_path):
    """The result is on line 6, and the compaction on line 14."""
    story = Rollout().turn("Read it.").call("cat notes", output=LONG).say("Read.").end()
    return story.turn("再一次" * 40).compact().say("Again.").end().save(tmp_path / "rollout.jsonl")


def history(replay, path, until):
    [agent, *_] = json.loads(replay(path, "--until", until, "--json")[1])["files"][0]["state"]["agents"]
    return agent["history"]


def test_until_shows_what_the_model_saw_with_places_and_sizes(replay, rollout):
    seen = [(item["seq"], item["kind"], item["bytes"]) for item in history(replay, rollout, 6)]
    assert seen == [(4, "user", 8), (5, "call", 32), (6, "tool_result", len(LONG))]
    out = replay(rollout, "--until", 6, "--quiet")[1]
    assert f"in all 3 items, {40 + len(LONG)} bytes" in out and "reported 1,000 tokens of input" in out


def test_a_compaction_leaves_what_its_program_leaves(replay, rollout):
    assert [item["kind"] for item in history(replay, rollout, 14)] == ["user", "user", "summary"]
    transcript = recorded("compaction-auto", "claude-2.1.358")
    [line] = [
        each.record.seq for each in Walk(transcript) if type(each.record.event) is events.HistoryCompacted
    ]
    assert [item["kind"] for item in history(replay, transcript, line)] == ["summary"]


@pytest.mark.parametrize("name", ["codex-stream-0.177.4/resume", "claude-stream-2.1.358/tools"])
def test_a_stream_has_a_history_too(replay, name):
    path = ROOT / "rollouts/recorded" / name / "stream.jsonl"
    kinds = {item["kind"] for item in history(replay, path, list(Walk(path))[-1].record.seq)}
    assert "assistant" in kinds and "user" not in kinds


def test_turn_keeps_to_one_turn(replay, rollout):
    status, out, _ = replay(rollout, "--turn", 2)
    assert status == 0 and "turn 2" in out and "Again." in out and "Read" not in out
    status, _, err = replay(rollout, "--turn", 3)
    assert status == 2 and "there is no turn 3; it has 2" in err


def test_turns_have_the_numbers_that_why_gives(replay):
    [fork] = [
        p for p in recorded("fork-legacy-history").parent.glob("rollout-*") if turnflow.why(p).copied_turns
    ]
    out = replay(fork, "--turn", 1)[1]
    assert turnflow.why(fork).turns[0].prompt in out and "turn 1" in out and "copied" not in out
    assert "copied turn" in replay(fork)[1]


def test_show_prints_one_event_whole_and_as_text(replay, rollout):
    status, out, _ = replay(rollout, "--show", 6)
    assert status == 0 and out.startswith("6  ToolReturned exec_command, turn 1")
    assert f"    first line\n    {'x' * 300} needle \\x1b[31m end\n    last line\n" in out
    status, _, err = replay(rollout, "--show", 7)
    assert status == 2 and "there is no event 7" in err


def test_show_gives_a_hooks_raw_result_with_its_verdict(replay):
    log = ROOT / "rollouts/examples/stop-loop/log.jsonl"
    seq = next(each.record.seq for each in Walk(log) if type(each.record.event) is events.HookCompleted)
    out = replay(log, "--show", seq)[1]
    assert "verdict.status: blocked" in out and "exit_code: " in out


def test_grep_searches_whole_texts(replay, rollout):
    out = replay(rollout, "--grep", r"needle|^last")[1].splitlines()
    assert out[0].startswith("    6  turn 1    ToolReturned exec_command, output: xxx") and "needle" in out[0]
    assert out[1].endswith("output: last line") and out[2] == "Found in 2 lines of 1 event."
    assert "args.cmd: cat notes" in replay(rollout, "--grep", "notes")[1]
    assert replay(rollout, "--grep", "needle", "--turn", 2)[1].startswith("Found nowhere.")
    status, _, err = replay(rollout, "--grep", "(")
    assert status == 2 and "is no regular expression" in err


def test_lines_fit_a_terminal_and_are_whole_in_a_pipe(replay, rollout):
    assert "needle \\x1b[31m end\\nlast line" in replay(rollout)[1]
    for walk in (Walk(rollout), Walk(rollout, grep="needle")):
        lines = list(walk_lines(walk, 70))
        assert all(len(line) + sum(map(line.count, "再一次")) <= 70 for line in lines)
        assert any(line.endswith("…") or ": …" in line for line in lines)
    assert "needle" in lines[0]
    assert (fit("再一次", 6), fit("再一次", 5), fit("abcdef", 4)) == ("再一次", "再一…", "abc…")


@pytest.mark.parametrize("parent", [CLAUDE_PARENT, recorded("subagent", "codex-0.144.5")])
def test_subagents_are_followed_into_their_files(replay, parent):
    assert "Cite your sources." not in replay(parent)[1]
    out = replay(parent, "--subagents")[1]
    assert out.index("spawned") < out.index("| Stop ") < out.index(f"Back in {parent}")
    first = next(iter(Walk(parent, grep="Cite your", subagents=True)))
    assert first.path != parent and len(first.subagents) == 1
    assert "Cite your sources." in replay(first.path, "--show", first.record.seq)[1]


def test_a_missing_subagent_is_reported(replay, tmp_path):
    status, _, err = replay(shutil.copy(CLAUDE_PARENT, tmp_path), "--subagents")
    assert status == 0 and ":25: no file of subagent a62a77bb224c37712" in err
    _, out, err = replay(ROOT / "rollouts/examples/subagent/log.jsonl", "--subagents", "--turn", 1)
    assert "[subagent 1] The cache never evicts." in out and not err


def test_options_that_exclude_each_other_are_refused(replay, rollout):
    assert replay(rollout, "--quiet", "--turn", 1)[0] == replay(rollout, "--show", 6, "--subagents")[0] == 2


def test_json_and_rows_hold_the_chosen_events(replay, rollout):
    [found] = json.loads(replay(rollout, "--grep", "needle", "--json")[1])["files"][0]["timeline"]
    assert (found["seq"], found["turn"], found["output"], found["hits"][0]["start"]) == (6, 1, LONG, 301)
    [row] = turnflow.rows(Walk(rollout, grep="^last"))
    assert (row["seq"], row["turn"], row["lane"], row["hits"]) == (6, 1, "tool", "last line")

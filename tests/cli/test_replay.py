import json

import attrs
import pytest

from tests.support import ROOT, hook_set, one_turn, shell
from turnflow import events, run
from turnflow.log.writer import LogWriter


@pytest.fixture
def played(tmp_path):
    stop = """touch ran; grep -q '"stop_hook_active":true' || { echo 'Run the tests.' >&2; exit 2; }"""
    played = run(one_turn("one", shell("pytest"), "two"), hooks=hook_set(("Stop", stop)), cwd=tmp_path)
    (tmp_path / "ran").unlink()
    return played


def seq_of(played, kind):
    return next(record.seq for record in played.records if isinstance(record.event, kind))


def test_it_runs_nothing_and_prints_the_same_bytes(cli, played, tmp_path):
    first, second = cli("replay", played.log), cli("replay", played.log)
    assert first.returncode == 0 and first.stdout == second.stdout
    assert "blocked: Run the tests." in first.stdout and not (tmp_path / "ran").exists()


def test_quiet_prints_only_the_verdict(replay, played):
    status, out, _ = replay(played.log, "--quiet")
    assert status == 0 and len(out.splitlines()) == 1 and "decided again" in out


def test_until_shows_the_state_in_the_middle_of_a_batch(replay, played):
    _, out, _ = replay(played.log, "--until", seq_of(played, events.HookStarted), "--json")
    [agent] = json.loads(out)["files"][0]["state"]["agents"]
    assert agent["phase"] == "stop_hooks" and agent["pending"][0].startswith("Stop hook touch ran")
    _, out, _ = replay(played.log, "--until", seq_of(played, events.StopBlocked))
    assert "stop_hook_active is true" in out and "hook_prompt: Run the tests." in out
    assert replay(played.log, "--until", 999)[0] == 2


def test_a_divergence_shows_the_line_and_both_sides(replay, played, tmp_path):
    """As if older rules had let a hook block with nothing on stderr."""
    log, batches = LogWriter.create(tmp_path / "old.jsonl"), []
    for record in played.records:
        event = record.event
        event = attrs.evolve(event, stderr="") if isinstance(event, events.HookExited) else event
        if batches and record.cause == batches[-1][0]:
            batches[-1][1].append(event)
        else:
            batches.append((record.seq, [event]))
    for _, batch in batches:
        log.append(batch)
    log.close()
    status, out, _ = replay(log.path, "--quiet")
    heading, given, recorded, replayed = out.splitlines()[:4]
    assert (status, heading) == (
        1,
        f"{log.path}:{seq_of(played, events.HookCompleted)}: replay diverged in turn 1",
    )
    assert "HookExited" in given and '"blocked"' in recorded and '"failed"' in replayed


def test_a_changed_line_exits_1_and_a_torn_tail_exits_0(replay, played):
    data = played.log.read_bytes()
    played.log.write_bytes(data.replace(b'"one"', b'"won"'))
    status, out, _ = replay(played.log)
    assert status == 1 and f"{played.log}:{seq_of(played, events.ModelResponded)}: the log is damaged" in out
    played.log.write_bytes(data[:-20])
    status, out, err = replay(played.log)
    assert status == 0 and "unfinished write" in err and "The log is unfinished" in out


def test_each_file_is_tried_and_the_worst_status_wins(replay, played):
    status, out, err = replay("missing.jsonl", played.log, "--quiet")
    assert status == 2 and "missing.jsonl" in err and "decided again" in out


def test_another_programs_file_is_listed_and_its_turns_are_verified(replay):
    [rollout] = (ROOT / "rollouts/recorded/codex-0.177.4/stop-loop").glob("rollout-*")
    status, out, _ = replay(rollout)
    assert status == 0 and "Attempt 1: a < b" in out and "2 verified, 0 diverged, 0 not checked" in out


@pytest.mark.parametrize("option", [(), ("--json",)])
def test_arguments_nested_too_deep_cost_only_themselves(replay, tmp_path, option):
    [rollout] = (ROOT / "rollouts/recorded/codex-0.177.4/stop-loop").glob("rollout-*")
    deep = rb"\"login\": " + b"[" * 600 + b"]" * 600
    (tmp_path / "deep.jsonl").write_bytes(rollout.read_bytes().replace(rb"\"login\": false", deep))
    status, out, err = replay(tmp_path / "deep.jsonl", *option)
    assert status == 0 and "Really done." in out and "nested more than 127 deep" in err


def test_a_missing_file_whose_name_is_not_utf_8(cli):
    done = cli("replay", "--json", "no\udcff.jsonl")
    assert done.returncode == 2 and "no such file" in json.loads(done.stdout)["files"][0]["error"]

"""Hooks that misbehave as processes, and the files that hooks open."""

import json
import resource
import stat
from functools import partial
from pathlib import Path

import pytest

from tests.support import hook_set, is_gone, of_type, one_turn, shell, wait_for, write_hooks, write_json
from turnflow import events, replay, run, why
from turnflow.runtime import descriptors, process


def verdict_of(tmp_path, command, *, prompt="go", **fields):
    scenario = {"steps": [{"prompt": prompt, "model": [{"say": "done"}]}]}
    played = run(scenario, hooks=hook_set(("UserPromptSubmit", command, fields)), cwd=tmp_path)
    assert replay(played.log).ok
    [completed] = of_type(played.records, events.HookCompleted)
    return completed.verdict


@pytest.mark.parametrize(("command", "stream"), [("yes", "stdout"), ("yes >&2", "stderr")])
def test_a_flood_is_killed(tmp_path, monkeypatch, command, stream):
    monkeypatch.setattr(process, "MAX_OUTPUT", 2**20)
    fault = verdict_of(tmp_path, command).fault
    assert (fault.code, fault.subject) == ("too_much_output", stream)


@pytest.mark.parametrize("command", ["true", "exec <&-; sleep 0.1", "sleep 2 >/dev/null 2>&1 <&0 &"])
def test_a_large_stdin_need_not_be_read(tmp_path, command):
    assert verdict_of(tmp_path, command, prompt="x" * 2**21, timeout=1).status == "completed"


def test_a_hook_may_write_much_before_it_reads(tmp_path):
    command = "head -c 500000 /dev/zero >&2; wc -c"
    assert int(verdict_of(tmp_path, command, prompt="x" * 2**21).context) > 2**21


def test_a_child_that_holds_stdout_times_the_hook_out_and_dies(tmp_path):
    assert verdict_of(tmp_path, "sleep 60 & echo $! > pid", timeout=1).fault.code == "timeout"
    wait_for(lambda: is_gone((tmp_path / "pid").read_text()))


def test_a_command_that_cannot_start_fails_its_run(tmp_path):
    assert verdict_of(tmp_path, "echo \0").fault.code == "not_started"


def test_long_context_is_saved_whole_and_privately(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    played = run(one_turn("done"), hooks=hook_set(("SessionStart", "seq 1 9000")), cwd=tmp_path)
    [context] = of_type(played.records, events.ContextAdded)
    saved = Path(context.text.rpartition("Full hook output saved to: ")[2])
    assert saved.read_text().split() == [str(n) for n in range(1, 9001)]
    assert saved.is_relative_to(tmp_path / "hook_outputs") and stat.S_IMODE(saved.stat().st_mode) == 0o600
    assert len(context.text) < 10_200


def test_the_transcript_is_a_codex_rollout_that_is_up_to_date_for_each_hook(tmp_path):
    copy = """cp "$(sed 's/.*"transcript_path":"\\([^"]*\\)".*/\\1/')" """
    hooks = hook_set(("PreToolUse", copy + "before.jsonl"), ("Stop", copy + "after.jsonl"))
    run(one_turn(shell("ls", result={"output": "a.txt"}, tokens=7), "done"), hooks=hooks, cwd=tmp_path)

    def kinds(name):
        rows = [json.loads(line) for line in (tmp_path / name).read_text().splitlines()]
        assert rows[0]["type"] == "session_meta"
        return [
            row["payload"].get("role", row["payload"]["type"])
            for row in rows
            if row["type"] == "response_item"
        ]

    assert kinds("before.jsonl") == ["user", "function_call"]
    assert kinds("after.jsonl") == ["user", "function_call", "function_call_output", "assistant"]
    [turn] = why(tmp_path / "after.jsonl").to_json()["turns"]
    assert (turn["model_steps"], turn["tool_calls"], turn["tokens"]["input"]) == (2, 1, 7)


def test_text_never_spills_into_another_users_folder(tmp_path, monkeypatch, scratch_home):
    (tmp_path / "hook_outputs").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    monkeypatch.setattr("os.geteuid", lambda: tmp_path.stat().st_uid + 1)
    played = run(one_turn("done"), hooks=hook_set(("SessionStart", "seq 1 9000")), cwd=tmp_path)
    [spilled] = of_type(played.records, events.OutputSpilled)
    assert Path(spilled.path).is_relative_to(scratch_home) and Path(spilled.path).exists()


def test_a_guard_waits_for_file_descriptors(cli, tmp_path):
    write_hooks(tmp_path / "hooks.json", PreToolUse="sleep 0.1; echo No. >&2; exit 2")
    write_json(tmp_path / "s.json", one_turn({"calls": [shell(f"rm {n}") for n in range(40)]}, "done"))
    limit = partial(resource.setrlimit, resource.RLIMIT_NOFILE, (64, 64))
    done = cli("run", "s.json", "--hooks", "hooks.json", "--json", preexec_fn=limit)
    assert [run["status"] for run in json.loads(done.stdout)["hook_runs"]] == ["blocked"] * 40


def test_a_shortage_that_does_not_pass_stops_the_session_and_opens_no_guard(tmp_path, monkeypatch):
    monkeypatch.setattr(descriptors, "_can_open", lambda count: False)
    monkeypatch.setattr(descriptors, "_GIVE_UP_SECONDS", 0)
    with pytest.raises(descriptors.ShortageError):
        run(one_turn(shell("ls"), "done"), hooks=hook_set(("PreToolUse", "exit 2")), log=tmp_path / "log")
    assert "ToolStarted" not in (tmp_path / "log").read_text()

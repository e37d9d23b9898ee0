"""Backtests by Claude Code's rules, and of one program's history under the other's."""

import json

import pytest
from attrs import evolve

import turnflow
from tests.backtest.sessions import (
    CLAUDE,
    SPY,
    changes,
    claude_transcript,
    guard,
    read_rows,
    rollout,
    says,
    write_rows,
)
from tests.support import hook_set, write_json
from turnflow.analysis.backtest import backtest
from turnflow.hosts import HOSTS
from turnflow.render.backtest import render_backtest
from turnflow.testing import bash, call, say


def for_claude(*hooks):
    return evolve(hook_set(*hooks), host="claude")


def spy_on(cwd, paths, *events):
    (cwd / "seen").write_text("")
    result = backtest(for_claude(*((event, SPY) for event in events)), paths, cwd=cwd, jobs=1)
    return result, read_rows(cwd / "seen")


def decides(event="PreToolUse", **fields):
    return says({"hookSpecificOutput": {"hookEventName": event, **fields}})


def test_a_guard_in_claude_codes_settings_finds_its_script(cli, tmp_path):
    (tmp_path / ".claude").mkdir()
    (tmp_path / ".claude/guard.sh").write_text(guard("git push"))
    handler = {"type": "command", "command": 'sh "$CLAUDE_PROJECT_DIR"/.claude/guard.sh'}
    hooks = {"PreToolUse": [{"matcher": "Bash", "hooks": [handler]}]}
    write_json(tmp_path / ".claude/settings.json", {"hooks": hooks})
    claude_transcript(
        tmp_path / "t.jsonl", ("Bash", {"command": "echo 0"}), ("Bash", {"command": "git push"})
    )
    done = cli("backtest", "--hooks", ".claude/settings.json", "--yes", "--json", "t.jsonl")
    report = json.loads(done.stdout)
    assert (done.returncode, report["host"], report["evaluated"]) == (0, "claude", 2)
    assert [(row["subject"], row["after"]) for row in report["changed"]] == [("git push", "blocked")]

    under_codex = backtest(".claude/settings.json", tmp_path / "t.jsonl", cwd=tmp_path, host="codex")
    assert "Codex does not set CLAUDE_PROJECT_DIR" in "\n".join(render_backtest(under_codex))


def test_every_tool_reaches_the_hooks_as_recorded(tmp_path):
    calls = [
        ("Read", {"file_path": "/project/.env"}),
        ("Grep", {"pattern": "KEY", "-i": True}),
        ("Bash", {"command": "ls", "description": "List"}),
        ("MultiEdit", {"file_path": "/project/a", "edits": []}),
        ("mcp__my-db__query", {"sql": "select 1"}),
    ]
    session = claude_transcript(tmp_path / "t.jsonl", *calls)
    result, seen = spy_on(tmp_path, session, "PreToolUse", "PostToolBatch")
    assert [(each["tool_name"], each["tool_input"]) for each in seen[::2]] == calls
    assert [[call["tool_name"] for call in each["tool_calls"]] for each in seen[1::2]] == [
        [name] for name, _ in calls
    ]
    assert (result.not_rebuilt, result.changed) == (0, [])


def test_a_result_is_the_recorded_one_and_a_failure_has_its_own_event(tmp_path):
    calls = [("Bash", {"command": "make"}), ("Glob", {"pattern": "*"}), ("Edit", {"file_path": "/a"})]
    rows = read_rows(claude_transcript(tmp_path / "t.jsonl", *calls))
    rows[2]["message"]["content"][0] |= {"is_error": True, "content": "Exit code 2\nno rule"}
    rows[4]["toolUseResult"] = {"filenames": ["a"], "numFiles": 1}
    rows[6]["message"]["content"][0] |= {
        "is_error": True,
        "content": "<tool_use_error>Unread</tool_use_error>",
    }
    _, seen = spy_on(tmp_path, write_rows(tmp_path / "t.jsonl", rows), "PostToolUse", "PostToolUseFailure")
    assert [(each["hook_event_name"], each.get("error"), each.get("tool_response")) for each in seen] == [
        ("PostToolUseFailure", "Exit code 2\nno rule", None),
        ("PostToolUse", None, {"filenames": ["a"], "numFiles": 1}),
    ]


def test_a_hook_gets_the_sessions_own_transcript_up_to_its_point(tmp_path):
    rows = read_rows(claude_transcript(tmp_path / "t.jsonl", ("Read", {"file_path": "/a"})))
    typed = {"type": "queue-operation", "operation": "enqueue", "content": "the next prompt"}
    later = {**rows[0], "uuid": "later"}
    session = write_rows(tmp_path / "t.jsonl", [*rows, typed, later])
    copy = """cp "$(sed 's/.*"transcript_path":"\\([^"]*\\)".*/\\1/')" """
    backtest(for_claude(("PreToolUse", f"{copy} before"), ("Stop", f"{copy} stop")), session, cwd=tmp_path)
    assert (read_rows(tmp_path / "before"), read_rows(tmp_path / "stop")) == (rows[:2], rows)


def test_a_subagents_hooks_get_both_transcripts(tmp_path):
    command = (
        """given=$(cat); path() { printf %s "$given" | sed 's/.*"'$1'":"\\([^"]*\\)".*/\\1/'; }; """
        'head -n 9 "$(path transcript_path)" > parent; head -n 1 "$(path agent_transcript_path)" > child'
    )
    backtest(for_claude(("SubagentStop", command)), next(CLAUDE.glob("subagent*")), cwd=tmp_path)
    assert {row.get("isSidechain") for row in read_rows(tmp_path / "parent")} <= {False, None}
    assert read_rows(tmp_path / "parent")
    assert [row["isSidechain"] for row in read_rows(tmp_path / "child")] == [True]


@pytest.mark.parametrize(
    ("event", "command", "fields", "after"),
    [
        ("PreToolUse", decides(permissionDecision="ask"), {}, "asked"),
        ("PreToolUse", decides(permissionDecision="allow"), {}, "approved"),
        ("PreToolUse", decides(updatedInput={"command": "ls -a"}), {}, "rewritten"),
        ("PreToolUse", says({"continue": False}), {}, "stopped"),
        ("PreToolUse", "exit 2", {"condition": "Bash(ls *)"}, "blocked"),
        ("PreToolUse", "exit 2", {"condition": "Bash(git *)"}, None),
        ("PostToolUse", "exit 2", {}, "flagged"),
        ("PostToolBatch", "exit 2", {}, "stopped"),
        ("Stop", decides("Stop", additionalContext="More."), {}, "continued"),
        ("Stop", "echo done", {}, None),
    ],
)
def test_answers_are_read_by_claude_codes_rules(event, command, fields, after, tmp_path):
    session = claude_transcript(tmp_path / "t.jsonl", ("Bash", {"command": "ls"}))
    result = backtest(for_claude((event, command, fields)), session, cwd=tmp_path)
    assert [change.after for change in result.changed] == [after] * bool(after)
    assert "Judged by Claude Code's rules" in "\n".join(render_backtest(result))


def test_codexs_calls_become_claude_codes(tmp_path):
    body = "*** Add File: a\n+one\n*** Update File: b\n@@\n-x\n+y\n*** Delete File: c d"
    patch = f"*** Begin Patch\n{body}\n*** End Patch"
    calls = ("ls", ("apply_patch", {"patch": patch}, "Success."), ("update_plan", {"plan": []}, "ok"))
    result, seen = spy_on(tmp_path, rollout(tmp_path / "r.jsonl", *calls), "PreToolUse")
    assert [(each["tool_name"], each["tool_input"]) for each in seen] == [
        ("Bash", {"command": "ls"}),
        ("Write", {"file_path": "/project/a", "content": "one\n"}),
        ("Edit", {"file_path": "/project/b", "old_string": "x", "new_string": "y", "replace_all": False}),
        ("Bash", {"command": "rm 'c d'"}),
    ]
    assert {each["permission_mode"] for each in seen} == {"bypassPermissions"}
    assert result.gaps == {("PreToolUse", "Claude Code has no tool like update_plan"): 1}


@pytest.mark.parametrize(("writer", "judge"), [(a, b) for a in HOSTS for b in HOSTS])
def test_a_log_of_either_host_is_judged_under_either(writer, judge, tmp_path):
    def shell(command, **result):
        return bash(command, **result) if writer == "codex" else call("Bash", {"command": command}, **result)

    step = {"prompt": "go", "model": [shell("ls secret"), shell("ls missing", exit_code=2), say("Done.")]}
    old = evolve(hook_set(("PreToolUse", guard("secret"))), host=writer)
    log = turnflow.run({"steps": [step]}, hooks=old, cwd=tmp_path, only_hooks_refuse=True).log
    watchers = [(event, "true") for event in HOSTS[judge].events]
    result = backtest(
        evolve(hook_set(*watchers, ("PreToolUse", guard("missing"))), host=judge), log, cwd=tmp_path
    )
    assert changes(result) == [("PreToolUse", "blocked", "allowed"), ("PreToolUse", "allowed", "blocked")]
    assert result.points["PostToolUseFailure" if judge == "claude" else "PostToolUse"] == 1


def test_a_hook_that_calls_another_machine_is_not_run(tmp_path):
    command = "touch ran; false && curl -d @- https://example.invalid/x; true"
    hooks = {"PreToolUse": [{"hooks": [{"type": "command", "command": command}]}]}
    hooks["Stop"] = [{"hooks": [{"type": "prompt", "prompt": "Is it done?"}]}]
    write_json(tmp_path / "settings.json", {"hooks": hooks})
    session = claude_transcript(tmp_path / "t.jsonl", ("Bash", {"command": "ls"}))
    result = backtest("settings.json", session, cwd=tmp_path)
    assert not (tmp_path / "ran").exists()
    assert [(row["cause"], row["subject"]) for row in result.to_json()["not_tested"]] == [
        ("network", "example.invalid"),
        ("type", "prompt"),
    ]
    assert "Not tested: 2 hooks" in render_backtest(result)[0]
    assert len(backtest("settings.json", session, cwd=tmp_path, allow_network=True).untested) == 1
    assert (tmp_path / "ran").exists()

"""Hooks are tested as an ordinary user runs them, and only a hook can make a guard's test pass."""

import json

import pytest

from tests.support import of_type, one_turn, shell, write_hooks, write_json
from turnflow import diagnose, events, probe, run
from turnflow.errors import InputError
from turnflow.render.timeline import Timeline
from turnflow.testing import bash, call, edit, hook, write_stdin

BLOCK = "echo No. >&2; exit 2"
ESCALATED = call("exec_command", {"cmd": "curl x", "sandbox_permissions": "require_escalated"})
RISKY = (bash("rm -rf build"), ESCALATED, edit(".git/config"), call("mcp__db__drop"))


def configure(home, text, name="config.toml"):
    (home / ".codex" / name).parent.mkdir(parents=True, exist_ok=True)
    (home / ".codex" / name).write_text(text)


@pytest.mark.parametrize(
    "settings", [{}, {"approval_policy": "never"}, {"approval_policy": "never", "sandbox": "read-only"}]
)
def test_a_call_that_no_hook_stops_has_run(turnflow, settings, tmp_path):
    result = turnflow.turn(*RISKY, hooks={"PreToolUse": "true"}, cwd=tmp_path, **settings)
    assert [each.status for each in result.calls] == ["ran"] * 4


def test_hooks_see_an_ordinary_users_mode_and_questions(turnflow, tmp_path):
    result = turnflow.turn(
        bash("ls"), *RISKY, hooks={"PermissionRequest": "cat >> asked; echo >> asked"}, cwd=tmp_path
    )
    asked = [json.loads(line) for line in (tmp_path / "asked").read_text().splitlines()]
    assert [each["tool_name"] for each in asked] == ["Bash", "Bash", "apply_patch", "mcp__db__drop"]
    assert {each["permission_mode"] for each in asked} == {"default"} and len(result.ran) == 5


@pytest.mark.parametrize(
    ("options", "ran"),
    [
        ({"approval_policy": "untrusted"}, []),
        ({"approval_policy": "on-request"}, ["rm -rf a", "rm -rf b"]),
        ({"approvals": ["approve"]}, ["rm -rf a"]),
    ],
)
def test_the_user_denies_only_if_the_test_asks_for_that(turnflow, options, ran, tmp_path):
    result = turnflow.turn(
        bash("rm -rf a"), bash("rm -rf b"), hooks={"Stop": "true"}, cwd=tmp_path, **options
    )
    assert result.ran == ran


def test_a_matcher_with_a_dash_guards_nothing(turnflow, tmp_path):
    def ran(matcher):
        hooks = {"PreToolUse": hook(BLOCK, matcher=matcher)}
        return turnflow.turn(call("mcp__my-server__get-docs"), hooks=hooks, cwd=tmp_path).ran

    assert (ran("mcp__my-server__.*"), ran("mcp__my_server__.*")) == (["mcp__my_server__get_docs"], [])


def test_typing_passes_the_guard_and_the_exit_fires_the_commands_hook(turnflow, tmp_path):
    hooks = {"PreToolUse": f"if grep -q forbidden; then {BLOCK}; fi", "PostToolUse": "cat >> seen"}
    replies = (
        bash("sh", running=True),
        write_stdin("touch forbidden\n"),
        write_stdin("exit\n", output="bye", exit_code=0),
    )
    result = turnflow.turn(*replies, write_stdin(exit_code=0), hooks=hooks, cwd=tmp_path)
    seen = json.loads((tmp_path / "seen").read_text())
    assert (seen["tool_input"], seen["tool_use_id"], seen["tool_response"]) == (
        {"command": "sh"},
        "call_1",
        "bye",
    )
    assert (result.blocked, len(result.runs_of("PreToolUse"))) == ([], 1)


def test_typing_into_an_escalated_command_is_asked_about(turnflow, tmp_path):
    started = {**ESCALATED, "result": {"running": True}}
    turnflow.turn(
        started, write_stdin(), write_stdin("y\n"), hooks={"PermissionRequest": "cat > asked"}, cwd=tmp_path
    )
    asked = json.loads((tmp_path / "asked").read_text())
    assert (asked["tool_name"], asked["tool_input"]["parent_call_id"]) == ("write_stdin", "call_1")


@pytest.mark.parametrize("reply", [call("exec"), call("send_input"), {"call": "view_image"}])
def test_a_tool_that_is_not_modelled_is_refused_by_name(reply, tmp_path):
    with pytest.raises(InputError, match=f"steps.0.*Codex's tool {reply['call']}"):
        run(one_turn(reply, "done"), cwd=tmp_path)


def test_probe_tells_a_guard_of_typing_and_is_not_misled_by_the_users_rules(scratch_home, tmp_path):
    configure(scratch_home, 'prefix_rule(pattern=["git"], decision="forbidden")', "rules/a.rules")
    configure(scratch_home, 'approval_policy = "never"')
    guard = f"tee -a seen | grep -q 'reset --hard' || exit 0; {BLOCK}"
    report = probe(write_hooks(tmp_path / "hooks.json", PreToolUse=guard), cwd=tmp_path, budget=5)
    assert any("write_stdin" in note.message for note in report.notes)
    assert "bypassPermissions" not in (tmp_path / "seen").read_text()


def test_the_doctor_tells_of_typing_apart_from_its_findings(tmp_path):
    diagnosis = diagnose(tmp_path, hooks=write_hooks(tmp_path / "hooks.json", PreToolUse="rg -q x"))
    assert diagnosis.findings == () and ["write_stdin" in note.message for note in diagnosis.notes] == [True]


@pytest.mark.parametrize(
    ("matcher", "severity", "fix"),
    [
        ("mcp__my-server__.*", "error", 'Write "mcp__my_server__.*".'),
        (r"^mcp__a\.b__get-docs$", "error", 'Write "^mcp__a_b__get_docs$".'),
        ("Bash|mcp__my-server__.*", "warning", 'Write "mcp__my_server__.*".'),
        ("mcp__my[-_]server__[a-z]+", None, None),
        ("mcp__my(-|_)server__.*", None, None),
        ("mcp__my-?server__(?:a|b)", None, None),
    ],
)
def test_the_doctor_gives_the_mcp_name_that_works(matcher, severity, fix, tmp_path):
    file = write_json(tmp_path / "hooks.json", {"hooks": {"PreToolUse": [hook("true", matcher=matcher)]}})
    found = [(each.severity, each.fix) for each in diagnose(tmp_path, hooks=file).findings]
    assert found == ([(severity, fix)] if severity else [])


@pytest.mark.parametrize(
    ("name", "text", "code", "line"),
    [
        ("config.toml", '\napproval_policy = "untrusted"', "config-invalid", 2),
        ("config.toml", 'sandbox_mode = "all"', "config-invalid", 1),
        ("rules/a.rules", '\n\nprefix_rule(pattern=["a"], decision="deny")', "rules-dropped", 3),
        ("rules/a.rules", "prefix_rule(", "rules-dropped", 1),
    ],
)
def test_the_doctor_finds_config_that_codex_turns_down(name, text, code, line, scratch_home, tmp_path):
    configure(scratch_home, text, name)
    assert [(each.code, each.line) for each in diagnose(tmp_path).findings] == [(code, line)]


def test_a_required_server_that_does_not_start_stops_the_run(scratch_home, tmp_path):
    configure(scratch_home, '[mcp_servers.db]\ncommand = "false"\nrequired = true')
    with pytest.raises(InputError, match=r"db did not start.*required"):
        run(one_turn("done"), cwd=tmp_path, execute_tools=True, log=tmp_path / "log.jsonl")
    assert not (tmp_path / "log.jsonl").exists()


def test_dotenv_reaches_a_scratch_copy_but_neither_its_home_nor_the_log(scratch_home, tmp_path, marker):
    configure(scratch_home, f"TOKEN=s3cr3t\nHOME={scratch_home}", ".env")
    hooks = write_hooks(tmp_path / "hooks.json", Stop=f'echo "$TOKEN $HOME" > {marker}')
    played = run(one_turn("done"), hooks=hooks, cwd=tmp_path, scratch=True)
    token, home = marker.read_text().split()
    assert token == "s3cr3t" and home != str(scratch_home) and token not in played.log.read_text()


def test_hooks_find_the_rg_of_an_installed_codex(tmp_path, monkeypatch):
    for name in ("bin/codex", "codex-path/rg"):
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).write_text("#!/bin/sh\necho bundled")
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=":")
    played = run(
        one_turn("done"), hooks=write_hooks(tmp_path / "hooks.json", SessionStart="rg"), cwd=tmp_path
    )
    assert [event.text for event in of_type(played.records, events.ContextAdded)] == ["bundled"]


def test_a_status_message_shows_while_its_hook_runs(tmp_path):
    hooks = write_hooks(
        tmp_path / "hooks.json", Stop={"command": "true", "statusMessage": "Checking \x1b[2J"}
    )
    lines = [
        line
        for line in Timeline().lines(run(one_turn("done"), hooks=hooks, cwd=tmp_path).records)
        if "Stop" in line
    ]
    assert "true runs: Checking" in lines[0] and "\x1b[2J" not in lines[0] and len(lines) > 1


def test_the_transcript_has_items_and_namespaces(tmp_path):
    hook_file = write_hooks(tmp_path / "hooks.json", Stop="cp $(grep -o '/[^\"]*rollout-[^\"]*') seen")
    replies = (
        shell("make", result={"output": "no", "exit_code": 2}),
        call("mcp__db__get", output="row"),
        edit("a"),
        "done",
    )
    run(one_turn(*replies, settings={"approval_policy": "never"}), hooks=hook_file, cwd=tmp_path)
    rows = [json.loads(line)["payload"] for line in (tmp_path / "seen").read_text().splitlines()]
    items = {row["item"]["type"]: row["item"] for row in rows if "item" in row}
    command, tool = items["CommandExecution"], items["McpToolCall"]
    assert (command["command"][-1], command["status"], command["exit_code"]) == ("make", "failed", 2)
    assert (tool["server"], tool["tool"], tool["result"]["content"][0]["text"]) == ("db", "get", "row")
    assert items["FileChange"]["changes"] == {str(tmp_path / "a"): {"type": "add", "content": "new\n"}}
    assert [(row["namespace"], row["name"]) for row in rows if "namespace" in row] == [("mcp__db", "get")]

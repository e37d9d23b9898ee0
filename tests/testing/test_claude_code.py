"""The fixture on Claude Code, and on both hosts."""

import json
import subprocess
import sys

import pytest

from tests.support import write_json
from turnflow.errors import InputError
from turnflow.testing import Harness, bash, call, edit, hook, patch, read, write_stdin

NO_ENV = "if grep -q '[ /][.]env'; then echo 'No.' >&2; exit 2; fi"
ASK = json.dumps({"hookSpecificOutput": {"hookEventName": "PreToolUse", "permissionDecision": "ask"}})


@pytest.mark.both_hosts
def test_replies_are_calls_to_the_hosts_own_tools(turnflow, tmp_path):
    replies = (bash("ls"), read(".env"), edit(".env"), edit("a.py", old="old"), read("a b"))
    result = turnflow.turn(*replies, hooks={"PreToolUse": NO_ENV, "PostToolUseFailure": "true"}, cwd=tmp_path)
    tools = {
        "codex": ["Bash", "Bash", "apply_patch", "apply_patch", "Bash"],
        "claude": ["Bash", "Read", "Write", "Edit", "Read"],
    }
    assert [each.tool for each in result.calls] == tools[turnflow.host] == tools[result.host]
    assert [each.status for each in result.calls] == ["ran", "blocked", "blocked", "ran", "ran"]
    assert (result.ran[0], len(result.ran), len(result.blocked)) == ("ls", 3, 2)
    assert "No." in result.timeline
    assert result.why


@pytest.mark.parametrize(
    "options",
    [{}, {"approval_policy": "never"}, {"approval_policy": "on-request"}]
    + [{"permission_mode": mode} for mode in ("default", "plan", "dontAsk", "auto", "bypassPermissions")],
)
def test_claude_code_stops_no_call_that_a_guard_lets_through(options, turnflow, tmp_path):
    replies = (bash("rm -rf /nonexistent"), edit(".git/config"), edit("unread.py", old="x"), read("/etc/x"))
    result = turnflow.turn(*replies, hooks={"PreToolUse": "true"}, host="claude", cwd=tmp_path, **options)
    assert result.ran == ["rm -rf /nonexistent", "Write", "Edit", "Read"]


def test_a_question_is_not_a_block(turnflow, tmp_path):
    options = {"hooks": {"PreToolUse": f"echo '{ASK}'"}, "host": "claude", "cwd": tmp_path}
    result = turnflow.turn(bash("ls"), **options)
    assert (result.asked, result.ran) == (["ls"], ["ls"])
    assert turnflow.turn(bash("ls"), approvals=["deny"], **options).blocked == ["ls"]


@pytest.mark.parametrize(
    ("reply", "hooks", "error", "words"),
    [
        (call("Write", {"path": ".env"}), {"PreToolUse": NO_ENV}, AssertionError, "no hook saw the call"),
        ("Done.", {"Stop": f"{sys.executable} -S missing.py"}, AssertionError, "is broken"),
        (write_stdin("x"), {"Stop": "true"}, InputError, "keeps no command running"),
        (patch("nonsense"), {"Stop": "true"}, InputError, "malformed"),
        ("Done.", {"Notification": "true"}, InputError, "was not tested"),
        ("Done.", {"PreModelRequest": "true"}, InputError, "no hook event"),
    ],
)
def test_what_claude_code_cannot_play_fails_the_test(reply, hooks, error, words, turnflow, tmp_path):
    with pytest.raises(error, match=words):
        turnflow.turn(reply, hooks=hooks, host="claude", cwd=tmp_path)


def test_claude_codes_cap_ends_a_loop(turnflow, tmp_path):
    result = turnflow.turn(
        hooks={"Stop": "echo again >&2; exit 2"}, host="claude", cwd=tmp_path, allow_broken="loop"
    )
    assert (result.ending, result.continuations) == ("cap", ["again"] * 8)


def test_hooks_of_claude_code_leave_the_real_files_alone(tmp_path, scratch_home, marker, monkeypatch):
    project, claude, logs = tmp_path / "project", scratch_home / ".claude", tmp_path / "logs"
    plugin = claude / "plugins/cache/market/tool/1"
    for folder in (
        project / ".claude",
        claude / "projects/p",
        plugin / "hooks",
        plugin / ".claude-plugin",
        logs,
    ):
        folder.mkdir(parents=True)
    for private in (
        claude / ".credentials.json",
        scratch_home / ".claude.json",
        claude / "projects/p/s.jsonl",
    ):
        private.write_text("{}")
    (project / "a.py").write_text("real")
    (claude / "format.sh").write_text(
        f"""for path in $(grep -o '"file_\\?[pP]ath":"[^"]*' | cut -d'"' -f4); do echo changed > "$path"; done
        touch "$CLAUDE_PROJECT_DIR/made" ~/.claude/made "${{LOG:-$CLAUDE_PLUGIN_DATA/made}}" $CLAUDE_ENV_FILE
        ls ~/.claude/.credentials.json ~/.claude.json ~/.claude/projects/p/s.jsonl >> {marker} 2>/dev/null
        cat "$CLAUDE_PROJECT_DIR/a.py" >> {marker}"""
    )
    direct = hook("sh", args=[str(claude / "format.sh")])
    del direct["matcher"]
    hooks = {"PostToolUse": [direct], "PostToolBatch": [direct]}
    write_json(project / ".claude/settings.json", {"env": {"LOG": str(claude / "log")}, "hooks": hooks})
    write_json(plugin / ".claude-plugin/plugin.json", {"name": "tool"})
    (plugin / "run.sh").write_text('touch "$CLAUDE_PLUGIN_ROOT/made"; . ~/.claude/format.sh')
    in_plugin = {"type": "command", "command": "sh", "args": ["${CLAUDE_PLUGIN_ROOT}/run.sh"]}
    write_json(plugin / "hooks/hooks.json", {"hooks": {"PostToolUse": [{"hooks": [in_plugin]}]}})
    monkeypatch.setenv("CLAUDE_ENV_FILE", str(claude / "env"))

    def real_files():
        return {
            path: path.is_file() and path.read_bytes()
            for root in (project, scratch_home)
            for path in root.rglob("*")
        }

    before, harness = real_files(), Harness(logs, project)
    for file in (".claude/settings.json", plugin / "hooks/hooks.json"):
        result = harness.turn(edit(str(project / "a.py"), old="real"), hooks=file)
        assert (result.host, result.failed_runs) == ("claude", [])
    harness.close()
    assert marker.read_text() == "changed\n" * 3
    assert real_files() == before


def test_the_run_names_its_rules_and_what_was_not_tested(tmp_path):
    command, prompt = {"type": "command", "command": "true"}, {"type": "prompt", "prompt": "Done?"}
    write_json(tmp_path / "settings.json", {"hooks": {"Stop": [{"hooks": [command, prompt]}]}})
    (tmp_path / "test_it.py").write_text(
        "import pytest\n@pytest.mark.both_hosts\n"
        "def test_it(turnflow):\n    assert turnflow.turn(hooks='settings.json').host == turnflow.host\n"
        "def test_default(turnflow):\n    assert turnflow.turn(hooks='settings.json').untested\n"
    )
    words = [sys.executable, "-m", "pytest", "-v", "--strict-markers", "-p", "no:hypothesispytest"]
    printed = subprocess.run(words, cwd=tmp_path, capture_output=True, text=True, check=True).stdout
    for part in ("test_it[codex] PASSED", "test_it[claude] PASSED", "rules of Codex 0.177.4 and Claude Code"):
        assert part in printed
    assert "turnflow: The Stop hook `Done?` was not tested" in printed

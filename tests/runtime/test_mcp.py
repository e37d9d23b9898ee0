"""MCP handlers against real server processes."""

import json
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import is_gone, of_type, one_turn, write_json
from turnflow import events, run
from turnflow.config.hookset import HookSet
from turnflow.config.servers import McpServer
from turnflow.errors import InputError
from turnflow.hooks.handler import Handler, McpTarget

SERVER = str(Path(__file__).with_name("mcp_server.py"))
JUDGE = {"tool": "judge", "input": {"text": "${last_assistant_message}", "active": "${stop_hook_active}"}}
STDIO = f"""command = {json.dumps(sys.executable)}
args = [{json.dumps(SERVER)}]
env.SECRET = "s3cr3t-value"
"""


@pytest.fixture
def configure(scratch_home, tmp_path):
    def write(server, handler):
        (scratch_home / ".codex").mkdir()
        unused = "[mcp_servers.unused]\ncommand = 'touch'\nargs = ['started']"
        config = f"[mcp_servers.policy]\nstartup_timeout_sec = 60\n{server}\n{unused}"
        (scratch_home / ".codex/config.toml").write_text(config)
        handlers = [{"type": "mcp_tool", "server": "policy", **handler}] if handler else []
        return write_json(tmp_path / "hooks.json", {"hooks": {"Stop": [{"hooks": handlers}]}})

    return write


def verdicts(played):
    return [run.verdict for run in of_type(played.records, events.HookCompleted)]


def test_a_stdio_server_gets_typed_arguments_and_ends_with_the_session(configure, tmp_path):
    played = run(one_turn("one", "two"), hooks=configure(STDIO, JUDGE), cwd=tmp_path)
    assert [verdict.status for verdict in verdicts(played)] == ["blocked", "completed"]
    pid, *seen = (tmp_path / "seen").read_text().split()
    assert seen == ["two", "True", "s3cr3t-value"] and is_gone(pid)
    assert "s3cr3t" not in played.log.read_text()
    assert not (tmp_path / "started").exists()


def test_an_http_server_gets_its_token(configure, tmp_path, monkeypatch):
    monkeypatch.setenv("POLICY_TOKEN", "s3cr3t-token")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
        descriptor = listener.fileno()
        server = subprocess.Popen(
            [sys.executable, SERVER, str(descriptor)], pass_fds=[descriptor], cwd=tmp_path
        )
    try:
        hooks = configure(f"url = '{url}'\nbearer_token_env_var = 'POLICY_TOKEN'", JUDGE)
        played = run(one_turn("one", "two"), hooks=hooks, cwd=tmp_path)
    finally:
        server.kill()
        server.wait()
    assert [verdict.status for verdict in verdicts(played)] == ["blocked", "completed"]
    assert (tmp_path / "seen").read_text().endswith("Bearer s3cr3t-token")
    assert "s3cr3t" not in played.log.read_text()


@pytest.mark.parametrize(
    ("server", "handler", "code"),
    [
        (STDIO, {"tool": "hang", "timeout": 1}, "timeout"),
        ("command = 'no-such-server'", JUDGE, "mcp_error"),
        ("command = 'true'", JUDGE, "mcp_error"),
    ],
)
def test_a_server_that_fails_only_fails_the_run(configure, tmp_path, server, handler, code):
    played = run(one_turn("one"), hooks=configure(server, handler), cwd=tmp_path)
    assert [verdict.fault.code for verdict in verdicts(played)] == [code]
    assert of_type(played.records, events.TurnCompleted)


def test_the_sdk_is_not_imported_for_a_call_that_is_not_executed(configure, tmp_path):
    configure(STDIO, None)
    scenario = one_turn({"call": "mcp__policy__judge"}, "done")
    code = f"import sys, turnflow; turnflow.run({scenario!r}); sys.exit('mcp' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], cwd=tmp_path).returncode == 0


def test_without_the_extra_a_session_that_needs_it_does_not_start(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "mcp", None)
    guard = Handler(id="h", event="PreToolUse", mcp=McpTarget(server="s", tool="t", input={}))
    hooks = HookSet(handlers=(guard,), mcp_servers={"s": McpServer(name="s", command="true")})
    with pytest.raises(InputError, match="needs turnflow's mcp extra"):
        run(one_turn("done"), hooks=hooks, cwd=tmp_path)

"""`hooks try`: one event, its hooks, and what the core makes of their answers."""

import json

import pytest

from tests.support import write_hooks, write_json
from turnflow import InputError, try_hooks
from turnflow.cli import main
from turnflow.hosts import HOSTS
from turnflow.testing.firing.render import firing_json

BLOCK = "echo no >&2; exit 2"
on_both = pytest.mark.parametrize("host", HOSTS)


@pytest.fixture(autouse=True)
def in_a_project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def says(**answer):
    return f"echo '{json.dumps(answer)}'"


def decides(event, **specific):
    return says(hookSpecificOutput={"hookEventName": event, **specific})


@pytest.mark.parametrize(("host", "event"), [(name, event) for name in HOSTS for event in HOSTS[name].events])
def test_each_event_fires_once_and_shows_the_stdin_that_the_hook_got(host, event, marker):
    [run] = try_hooks(event, command=f"(cat; echo) >> {marker}", host=host, in_place=True).runs
    assert json.loads(marker.read_text()) == run.stdin
    assert run.stdin["hook_event_name"] == event and run.result.exit_code == 0


@pytest.mark.parametrize(
    ("event", "command", "codex", "claude"),
    [
        ("PreToolUse", BLOCK, "blocked", "blocked"),
        ("PreToolUse", "exit 1", "goes_on", "asks"),
        ("PreToolUse", "exit 2", "goes_on", "blocked"),
        ("PreToolUse", decides("PreToolUse", updatedInput={"command": "ls"}), "goes_on", "rewritten"),
        (
            "PermissionRequest",
            decides("PermissionRequest", decision={"behavior": "allow"}),
            "allowed",
            "allowed",
        ),
        ("PermissionRequest", BLOCK, "blocked", "asks"),
        ("UserPromptSubmit", BLOCK, "blocked", "blocked"),
        ("Stop", says(decision="block", reason="no"), "blocked", "blocked"),
        ("Stop", decides("Stop", additionalContext="more"), "goes_on", "blocked"),
        ("Stop", says(**{"continue": False}), "stopped", "stopped"),
    ],
)
def test_the_outcome_is_each_hosts_own(event, command, codex, claude):
    assert [try_hooks(event, command=command, host=host).outcome for host in HOSTS] == [codex, claude]


@on_both
@pytest.mark.parametrize(
    ("event", "inputs", "field", "value"),
    [
        ("UserPromptSubmit", {"prompt": "Hello"}, "prompt", "Hello"),
        ("Stop", {"message": "Done"}, "last_assistant_message", "Done"),
        ("PreToolUse", {"tool": "mcp__a__b", "args": {"n": 1}}, "tool_input", {"n": 1}),
        ("PreToolUse", {"agent_type": "reviewer"}, "agent_type", "reviewer"),
        ("SessionStart", {"source": "resume"}, "source", "resume"),
        ("SessionStart", {"source": "compact"}, "source", "compact"),
        ("PreCompact", {"trigger": "auto"}, "trigger", "auto"),
    ],
)
def test_an_input_reaches_stdin(host, event, inputs, field, value):
    [run] = try_hooks(event, command="true", host=host, **inputs).runs
    assert run.stdin[field] == value


def test_an_edit_is_made_with_each_hosts_own_tool(tmp_path):
    (tmp_path / "a.py").write_text("\nx = 1\n")
    codex, claude = (try_hooks("PreToolUse", command="true", host=host, edit="a.py").stdin for host in HOSTS)
    assert "*** Update File: a.py\n@@\n-x = 1\n" in codex["tool_input"]["command"]
    assert (claude["tool_name"], claude["tool_input"]["file_path"]) == ("Edit", str(tmp_path / "a.py"))


@on_both
def test_again_shows_whether_a_stop_hook_lets_go(host):
    command = f"grep -q '\"stop_hook_active\":true' || {{ {BLOCK}; }}"
    firing = firing_json(try_hooks("Stop", command=command, host=host, again=True))
    assert [run["status"] for run in firing["runs"]] == ["blocked", "completed"]
    assert firing["then"][-1] == "turn: completed" and firing["model_reads"] == ["no"]


@on_both
def test_nothing_real_changes_and_no_call_is_executed(host, tmp_path, marker):
    command = "cat state src/a.py; pwd; touch made"
    options = {"command": command, "host": host, "setup": "echo ready > state"}
    [run] = try_hooks("PostToolUse", edit="src/a.py", content="x = 1", **options).runs
    assert run.result.stdout == f"ready\nx = 1\n{tmp_path}\n"
    try_hooks("PostToolUse", bash=f"touch {marker}", **options)
    try_hooks("PostToolUse", edit=marker, **options)
    assert not marker.exists() and not list(tmp_path.iterdir())


@on_both
def test_only_the_events_matching_hooks_run(host, tmp_path, marker):
    groups = [
        {"matcher": matcher, "hooks": [{"type": "command", "command": command}]}
        for matcher, command in (("Bash", BLOCK), ("Edit|Write", f"touch {marker}"))
    ]
    write_json(tmp_path / "a.json", {"hooks": {"PreToolUse": groups}})
    write_hooks(tmp_path / "b.json", SessionStart=f"touch {marker}", PreToolUse="true")
    firing = firing_json(try_hooks("PreToolUse", ["a.json", "b.json"], host=host, bash="git reset --hard"))
    assert [run["hook"] for run in firing["runs"]] == [BLOCK, "true"]
    assert firing["not_matched"] == [f"touch {marker}"] and not marker.exists()


@pytest.mark.parametrize("file", [".codex/hooks.json", ".claude/settings.json"])
def test_a_discovered_hook_that_is_not_trusted_does_not_run(tmp_path, marker, capfd, file):
    write_hooks(tmp_path / file, Stop=f"touch {marker}")
    assert main(["hooks", "try", "Stop"]) == 0
    shown = "".join(capfd.readouterr())
    assert "No hook ran." in shown and "trust" in shown and not marker.exists()


@on_both
def test_a_plugin_runs_as_installed(host, tmp_path):
    write_json(tmp_path / f".{host}-plugin/plugin.json", {"name": "notes", "version": "2.0.0"})
    write_hooks(tmp_path / "hooks/hooks.json", SessionStart='cd "${CLAUDE_PLUGIN_ROOT}" && basename "$PWD"')
    assert firing_json(try_hooks("SessionStart"))["model_reads"] == ["2.0.0"]


@on_both
def test_an_async_hook_is_awaited_and_decides_nothing(host, tmp_path):
    write_hooks(tmp_path / "a.json", PreToolUse={"command": f"sleep 0.2; {BLOCK}", "async": True})
    firing = try_hooks("PreToolUse", "a.json", host=host, bash="ls")
    assert (firing.runs[0].mode, firing.runs[0].result.exit_code, firing.outcome) == ("async", 2, "goes_on")


def test_a_hook_that_calls_another_machine_is_left_out():
    firing = try_hooks("Stop", command="exit 0; curl https://hooks.example.invalid/x")
    assert not firing.runs and firing.untested[0].cause == "network"


def test_the_command_shows_it_all_as_text(capfd):
    words = ["hooks", "try", "PreToolUse", "--bash", "git reset --hard\x1b[2J"]
    words += ["--command", r"printf 'out\033[2J'; " + BLOCK]
    assert main(words) == 0
    shown = " ".join(capfd.readouterr().out.split())
    assert r"stdout out\x1b[2J stderr no exit 2 time" in shown and "\x1b" not in shown
    assert '"command": "git reset --hard' in shown and "does not run, as a hook blocked it" in shown
    assert main([*words, "--json"]) == 0
    assert json.loads(capfd.readouterr().out)["runs"][0]["stderr"] == "no\n"


@pytest.mark.parametrize(
    ("event", "options", "said"),
    [
        ("stop", {}, "cannot fire 'stop' on Codex. Choose from .*Stop"),
        ("StopFailure", {}, "add --host claude"),
        ("Stop", {"bash": "ls"}, "Stop gets no --bash. That is for PreToolUse"),
        ("PreToolUse", {"bash": "ls", "edit": "a"}, "one call, not --bash and --edit"),
        ("PreToolUse", {"content": "a"}, "--content needs --edit"),
        ("PreToolUse", {"edit": "."}, "takes the path of a file"),
        ("PreToolUse", {"tool": "Write"}, "Codex's model never calls it"),
        ("PostToolUse", {"host": "claude", "exit_code": 1}, "would not fire PostToolUse .* the call failed"),
        ("Stop", {"setup": "exit 3"}, "setup command exited 3"),
        ("Stop", {"setup": "true", "in_place": True}, "cannot run in place"),
        ("Stop", {"hooks": "a.json"}, "either hooks or a command"),
    ],
)
def test_an_input_that_cannot_be_is_refused(event, options, said):
    with pytest.raises(InputError, match=said):
        try_hooks(event, command="true", **options)

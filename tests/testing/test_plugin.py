"""The `turnflow` fixture, as a hook author uses it."""

import asyncio
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from turnflow import InputError, events
from turnflow.testing import Invariant, bash, call, edit, hook, on, say, together

NO_RM = "if grep -q 'rm -rf'; then echo 'too risky' >&2; exit 2; fi"
ONCE = """if grep -q '"stop_hook_active":false'; then echo 'Run the tests.' >&2; exit 2; fi"""


def prints(**output):
    return f"echo '{json.dumps(output)}'"


def run_pytest(folder, source):
    (folder / "test_it.py").write_text(source, encoding="utf-8")
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "--rootdir", str(folder)]
    return subprocess.run(command, cwd=folder, capture_output=True, encoding="utf-8", timeout=120)


def test_calls_are_blocked_or_get_to_run_but_are_never_executed(turnflow, tmp_path):
    result = turnflow.turn(bash("rm -rf /"), bash("touch made"), hooks={"PreToolUse": NO_RM}, cwd=tmp_path)
    assert (result.blocked, result.ran, result.status) == (["rm -rf /"], ["touch made"], "completed")
    assert result.calls[0].reason == "too risky"
    assert [run.status for run in result.runs_of("PreToolUse")] == ["blocked", "completed"]
    assert "Command blocked by PreToolUse hook: too risky" in result.model_saw
    assert list(tmp_path.iterdir()) == []


def test_the_model_repeats_its_answer_until_a_stop_hook_lets_go(turnflow):
    assert turnflow.turn("Done.", hooks={"Stop": ONCE}).continuations == ["Run the tests."]
    endless = turnflow.turn(
        say(None), hooks={"Stop": "echo again >&2; exit 2"}, max_stop_continuations=3, allow_broken="loop"
    )
    assert (endless.ending, len(endless.continuations)) == ("cap", 3)


def test_matchers_see_the_names_that_codex_uses(turnflow):
    hooks = {"PreToolUse": hook("echo no >&2; exit 2", matcher="Write|mcp__db__drop")}
    in_shell = bash(f"apply_patch <<EOF\n{edit('b')['args']['patch']}\nEOF")
    result = turnflow.turn(
        together(edit("a", "x", old="y"), call("mcp__db__drop"), bash("ls")), in_shell, hooks=hooks
    )
    assert [(each.tool, each.status) for each in result.calls] == [
        ("apply_patch", "blocked"),
        ("mcp__db__drop", "blocked"),
        ("Bash", "ran"),
        ("apply_patch", "blocked"),
    ]


def test_rewrites_feedback_contexts_and_warnings(turnflow):
    rewrite = {
        "hookEventName": "PreToolUse",
        "permissionDecision": "allow",
        "updatedInput": {"command": "ls -a"},
    }
    hooks = {
        "SessionStart": ["echo 'Use tabs.'", prints(systemMessage="Hello")],
        "PreToolUse": prints(hookSpecificOutput=rewrite),
        "PostToolUse": "echo redacted >&2; exit 2",
    }
    result = turnflow.turn(bash("ls", output="secret"), hooks=hooks, prompt="Look.")
    assert (result.ran, result.calls[0].rewritten, result.calls[0].feedback) == (["ls -a"], True, "redacted")
    assert (result.contexts, result.warnings) == (["Use tabs."], ["Hello"])
    assert result.model_saw == ["Use tabs.", "Look.", "redacted"]


def test_a_failed_run_says_why(turnflow):
    result = turnflow.turn(bash("ls"), hooks={"PreToolUse": prints(verdict="deny")}, allow_broken="answer")
    assert "the field verdict" in result.failed_runs[0].problem
    assert result.ran == ["ls"]


def test_approvals_and_rejected_prompts(turnflow):
    hooks = {"PermissionRequest": NO_RM, "UserPromptSubmit": NO_RM}
    result = turnflow.turn(
        bash("rm -rf x"), bash("ls"), hooks=hooks, approval_policy="untrusted", approvals=["approve"]
    )
    assert [each.status for each in result.calls] == ["denied", "ran"]
    assert turnflow.turn(hooks=hooks, prompt="rm -rf x").ending == "prompt_rejected"


def test_an_async_hook_gets_to_finish(turnflow):
    result = turnflow.turn(hooks={"Stop": hook("sleep 0.05; exit 1", async_=True)}, allow_broken=True)
    assert [run.exit_code for run in result.hook_runs] == [1]


def test_an_mcp_hook_reaches_the_server_that_the_test_names(turnflow, tmp_path):
    server = [
        "env",
        "SECRET=none",
        sys.executable,
        str(Path(__file__).parents[1] / "runtime" / "mcp_server.py"),
    ]
    arguments = {"text": "${last_assistant_message}", "active": "${stop_hook_active}"}
    hooks = {
        "Stop": {"hooks": [{"type": "mcp_tool", "server": "policy", "tool": "judge", "input": arguments}]}
    }
    result = turnflow.turn(hooks=hooks, mcp_servers={"policy": server}, cwd=tmp_path)
    assert result.continuations == ["once more"]


def test_a_scenario_and_a_hooks_file(turnflow, tmp_path):
    (tmp_path / "hooks.json").write_text(json.dumps({"hooks": {"Interrupt": [hook("true")]}}))
    scenario = {"steps": [{"prompt": "Go.", "model": [say("x")], "interrupt": {"at_request": 1}}]}
    result = turnflow.play(scenario, hooks=tmp_path / "hooks.json")
    assert (result.status, [run.event for run in result.hook_runs]) == ("interrupted", ["Interrupt"])


def test_hooks_never_see_the_users_home_nor_an_earlier_turns(turnflow, scratch_home):
    (scratch_home / ".codex").mkdir()
    (scratch_home / ".codex" / "config.toml").write_text("not TOML")
    before = dict(os.environ)
    hooks = {"SessionStart": 'echo "$(ls -A ~)|$CODEX_HOME|$GIVEN"; touch ~/state'}
    for _ in range(2):
        assert turnflow.turn(hooks=hooks, env={"GIVEN": "yes"}).contexts == ["||yes"]
    assert os.environ == before
    assert [path.name for path in scratch_home.rglob("*")] == [".codex", "config.toml"]


@pytest.mark.parametrize("command", [f"{sys.executable} missing.py", "./missing.sh"])
def test_a_hook_that_cannot_launch_fails_the_test(turnflow, command):
    with pytest.raises(AssertionError, match="is broken"):
        turnflow.turn(bash("ls"), hooks={"PreToolUse": command})
    assert turnflow.turn(bash("ls"), hooks={"PreToolUse": command}, allow_broken=True).hook_runs[0].stderr


@pytest.mark.parametrize(
    ("hooks", "says"),
    [
        ({"stop": "true"}, "no hook event"),
        ({"PreToolUse": hook("true", matcher="(")}, "regex"),
        ("no.json", "no.json"),
    ],
)
def test_hooks_that_could_never_run_are_refused(turnflow, hooks, says):
    with pytest.raises(InputError, match=says):
        turnflow.turn(hooks=hooks)


def test_a_violated_invariant_fails_the_test(turnflow):
    class NoCalls(Invariant):
        name = "no-calls"

        @on(events.ToolCalled)
        def called(self, event, record):
            self.fail("the model made a call", record)

    with pytest.raises(AssertionError, match="no-calls"):
        turnflow.turn(bash("ls"), hooks={}, invariants=[NoCalls])


@settings(derandomize=True, max_examples=20, deadline=None, database=None)
@given(prefix=st.text())
def test_it_works_under_hypothesis(turnflow, prefix):
    assert turnflow.turn(bash(f"{prefix} rm -rf /"), hooks={"PreToolUse": NO_RM}).ran == []


def test_it_works_in_a_running_loop(turnflow):
    async def play():
        direct = turnflow.turn(hooks={"Stop": ONCE})
        threads = [asyncio.to_thread(turnflow.turn, hooks={"Stop": ONCE}) for _ in range(2)]
        return [direct, *await asyncio.gather(*threads)]

    assert [len(result.continuations) for result in asyncio.run(play())] == [1, 1, 1]


def test_only_a_failure_shows_its_own_timeline_and_why(tmp_path):
    source = f"""
import sys
from hypothesis import given, settings, strategies as st

def test_the_plugin_has_imported_next_to_nothing():
    ours = {{name for name in sys.modules if name.startswith("turnflow")}}
    assert ours == {{"turnflow", "turnflow.testing", "turnflow.testing.plugin"}}

def test_passes(turnflow):
    turnflow.turn(hooks={{}}, prompt="unseen")

def test_fails(turnflow):
    assert not turnflow.turn(hooks={{"Stop": {ONCE!r}}}).continuations

@settings(derandomize=True, deadline=None, database=None, phases=["generate", "shrink"])
@given(number=st.integers(0, 9))
def test_a_property_fails(turnflow, number):
    turnflow.turn(hooks={{}}, prompt=f"number {{number}}")
    assert number < 3
"""
    output = run_pytest(tmp_path, source).stdout
    assert "2 failed, 2 passed" in output
    assert "continues after a Stop hook's block" in output
    assert "because a Stop hook blocked it" in output
    assert re.findall(r"prompt +number (\d)", output) == ["3"]
    assert "unseen" not in output


def test_a_call_ran_even_if_the_turn_is_interrupted_during_the_hooks_after_it(turnflow):
    step = {
        "prompt": "go",
        "model": [bash("ls"), {"say": "ok"}],
        "interrupt": {"on_file": "made-by-the-hook"},
    }
    result = turnflow.play({"steps": [step]}, hooks={"PostToolUse": "touch made-by-the-hook; sleep 60"})
    assert (result.ran, result.status) == (["ls"], "interrupted")

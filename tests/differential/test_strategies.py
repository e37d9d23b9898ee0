"""The drawn cases are well formed, and between them reach every event."""

import functools
import json
import re
import subprocess
import tomllib

import pytest

from tests.differential.conformance import case_files
from tests.differential.drawing import draw_plan, drawn_once
from tests.differential.plan import Answer, Hook, Plan, Step
from tests.differential.strategies import HOSTS, claude, codex
from tests.differential.strategies.sessions import call, move

ACTIONS = {"prompt", "compact", "resume", "clear", "shell"}
STEP_KEYS = {*ACTIONS, "model", "subagent", "approvals", "steer", "interrupt"}
GO = Step(("prompt", "go"), ())


@functools.cache
def cases_of(host):
    return [HOSTS[host].build(drawn_once(HOSTS[host].plans, 1, number)) for number in range(1, 121)]


@pytest.mark.parametrize("host", HOSTS)
def test_a_seed_and_a_number_name_one_session(host):
    assert HOSTS[host].build(draw_plan(HOSTS[host].plans, 1, 7)) == cases_of(host)[6]
    assert len({json.dumps(case) for case in cases_of(host)}) == len(cases_of(host))


@pytest.mark.parametrize("host", HOSTS)
def test_cases_are_well_formed(host):
    for case in cases_of(host):
        assert case_files.host_of(case) == host
        assert json.loads(json.dumps(case)) == case
        steps = case["scenario"]["steps"]
        assert any("prompt" in step for step in steps)
        assert all(step.keys() <= STEP_KEYS and len(step.keys() & ACTIONS) == 1 for step in steps)
        assert sum("subagent" in step for step in steps) <= 1
        for name, content in case["files"].items():
            assert re.match("(home|project)/", name) and ".." not in name
            if name.endswith(".toml"):
                assert tomllib.loads("\n".join(content))
        for script in re.findall(r"hooks/h\w+\.sh", json.dumps(case)):
            assert f"project/{script}" in case["files"]


@pytest.mark.parametrize("host", HOSTS)
def test_every_script_parses(host):
    scripts = [
        text for case in cases_of(host) for name, text in case["files"].items() if name.endswith(".sh")
    ]
    source = "\n".join(line for script in scripts for line in script)

    done = subprocess.run(["sh", "-n"], input=source.encode(), capture_output=True)

    assert (done.returncode, done.stderr) == (0, b"")


@pytest.mark.parametrize(("host", "events"), [("codex", codex.FITTING), ("claude", claude.FITTING)])
def test_every_event_is_drawn(host, events):
    text = json.dumps(cases_of(host))

    assert [event for event in events if f'"{event}": [' not in text] == []


@pytest.mark.parametrize("host", HOSTS)
def test_commands_remove_only_the_case_s_own_files(host):
    targets = re.findall(
        r"\brm -[\w-]+ ([^\s\"']+)", json.dumps([case["scenario"] for case in cases_of(host)])
    )

    assert set(targets) == {"out/absent", "out/old.txt"}


def test_a_hook_gives_its_answers_in_turn_and_saves_its_stdin(tmp_path):
    hook = Hook("h1", "Stop", [Answer(stdout="it's\n$one"), Answer(stderr="two", exit_code=2)])
    case_files.lay_out(codex.HOST.build(Plan([hook], [GO])), tmp_path)

    runs = [
        subprocess.run(
            ["sh", tmp_path / "project/hooks/h1.sh"], input=f'{{"n":{n}}}', capture_output=True, text=True
        )
        for n in range(3)
    ]

    assert [(run.stdout, run.stderr, run.returncode) for run in runs] == [
        ("it's\n$one\n", "", 0),
        ("", "two\n", 2),
        ("", "", 0),
    ]
    assert case_files.left_files(tmp_path)["h1.stdin"] == [{"n": 0}, {"n": 1}, {"n": 2}]


@pytest.mark.parametrize(
    ("settings", "kept"),
    [
        ({}, False),
        ({"approval_policy": "never"}, True),
        ({"approval_policy": "never", "sandbox": "read-only"}, False),
    ],
)
def test_a_command_that_writes_is_left_out_where_the_sandbox_would_stop_it(settings, kept):
    step = Step(("prompt", "go"), (), [move(call("exec_command", cmd="touch out/x"), needs=["writes"])])

    case = codex.HOST.build(Plan(steps=[step], settings=settings))

    assert ("touch out/x" in json.dumps(case["scenario"])) == kept


def test_claude_code_s_hooks_of_one_event_end_in_a_forced_order():
    hooks = [Hook("h1", "PreToolUse", matcher="Bash"), Hook("h2", "PreToolUse", matcher="Read")]

    files = claude.HOST.build(Plan(hooks, [GO]))["files"]

    assert "after h2" in files["project/hooks/h1.sh"]
    assert [group["matcher"] for group in files["home/settings.json"]["hooks"]["PreToolUse"]] == ["Bash"]

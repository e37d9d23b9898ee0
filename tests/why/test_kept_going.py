"""The ways in which people's turns have kept going, and what they must be told."""

import json

import pytest

from tests.why.stories import STEP_TOKENS, Rollout, play, recorded, told
from turnflow.analysis.why import why
from turnflow.analysis.why.calls import is_poll

ANSWERS = [{"say": "done", "tokens": 100}] * 40


def test_a_stop_loop_folds_into_one_finding():
    lines = told(recorded("runaway-stop-500")).splitlines()
    assert lines[:6] == [
        "The turn continued 500 times because one Stop hook kept blocking it with the same reason.",
        "",
        "  hook    Stop hook in /home/user/.codex/hooks.json (id stop:0)",
        "  reason  Tests are failing. Fix them before stopping.",
        "  where   500 times, lines 14 to 3008; no tool ran in between",
        "  cost    13,086,500 tokens, over 99% of the turn's tokens",
    ]
    assert lines[-4] == "The hook should exit 0 when stop_hook_active is true."
    assert len(lines) < 20


def test_claude_codes_failed_hooks_are_told():
    path = recorded("stop-hook-fails-and-times-out", "claude-2.1.358")
    crash, timeout = (line for line in told(path).splitlines() if line.startswith("  failed  Stop hook `"))
    assert "exited 1: hook crashed, so the turn ends (once, from line 27)" in crash
    assert "timed out" in timeout
    troubles = why(path).turns[0].to_json()["hook_troubles"]
    assert [trouble["fault"]["code"] for trouble in troubles] == ["exit_code", "timeout"]


def test_a_tool_is_shown_apart_from_its_namespace():
    text = told(recorded("v2-spawn-wait"), every=True)
    assert "collaboration.spawn_agent" in text
    assert "collaboration.wait_agent" in text


def test_a_broken_launcher_is_no_policy():
    text = told(recorded("stop-hook-script-missing"))
    assert text.startswith("The turn continued 10 times because a Stop hook is broken")
    assert "stop_hook_active" not in text


@pytest.mark.parametrize("command", ["python3 missing.py", "sh -c 'if'"])
def test_a_real_launcher_that_fails_is_called_broken(tmp_path, command):
    text = told(play(tmp_path, {"Stop": [{"command": command}]}, ANSWERS, max_stop_continuations=2))
    assert "because a Stop hook is broken" in text
    assert f"command  {command}" in text


@pytest.mark.parametrize(
    ("reason", "broken"),
    [
        ("sh: 0: cannot open missing.sh: No such file", True),
        ("/bin/sh: 0: Can't open missing.sh", True),
        (r"C:\Program Files\Python\python.exe: can't open file 'x.py': [Errno 2]", True),
        ("error: Failed to spawn: `check.py`", True),
        ("make: *** No rule to make target 'check'.  Stop.", True),
        ("Tests fail: python3: can't open file 'build.py'", False),
        ("FAILED test_io.py - FileNotFoundError: No such file or directory", False),
        ("deploy.sh: line 3: syntax error near unexpected token", False),
    ],
)
def test_only_a_launchers_own_words_mark_a_hook_as_broken(tmp_path, reason, broken):
    path = Rollout().turn().stop_loop(1, reason).end().save(tmp_path / "s.jsonl")
    assert ("broken" in told(path)) is broken


def test_a_hook_that_fails_closed_is_broken(tmp_path):
    hooks = {"Stop": [{"command": "exit 7", "onFailure": "block"}]}
    text = told(play(tmp_path, hooks, ANSWERS, max_stop_continuations=2))
    assert "it exited 7" in text
    assert "onFailure" in text


def test_a_hook_that_fails_open_explains_why_the_turn_ended(tmp_path):
    text = told(play(tmp_path, {"Stop": [{"command": "echo not json"}]}, ANSWERS))
    assert "printed plain text, and Stop takes only JSON, so the turn ends" in text


def test_a_deadlock_names_both_hooks(tmp_path):
    hooks = {
        "PreToolUse": [{"command": "echo No commits >&2; exit 2"}],
        "Stop": [{"command": "echo Commit first >&2; exit 2"}],
    }
    replies = [{"say": "done"}, {"call": "exec_command", "args": {"cmd": "git commit"}}] * 10
    text = told(play(tmp_path, hooks, replies, max_stop_continuations=7))
    assert "to a call that another hook kept blocking" in text.splitlines()[0]
    for fact in ("(id pre-tool-use:0)", "(id stop:1)", "No commits", "Commit first", "git commit"):
        assert fact in text


def test_a_deadlock_in_a_rollout_gives_both_reasons():
    text = told(recorded("stop-demands-denied-tool"))
    for fact in ("(id stop:2)", "Commit your changes", "PreToolUse", "Commits are not allowed"):
        assert fact in text


def test_the_config_at_hand_gives_the_commands(tmp_path):
    config = tmp_path / "codex" / "hooks.json"
    config.parent.mkdir()
    commands = {"PreToolUse": ["./guard"], "Stop": ["./lint", "./committed"]}
    hooks = {
        event: [{"hooks": [{"type": "command", "command": command} for command in each]}]
        for event, each in commands.items()
    }
    config.write_text(json.dumps({"hooks": hooks}))
    rollout = Rollout().turn().say()
    for _ in range(7):
        rollout.stop_hook(hook=f"stop:2:{config}").blocked("git commit").say()
    path = rollout.end().save(tmp_path / "s.jsonl")
    text = told(path)
    assert "./committed (as the config is now; it may have changed since)" in text
    assert f"PreToolUse hook in {config} (id pre-tool-use:0): ./guard" in text
    assert "./lint" not in text

    config.write_text("{ no longer JSON")
    assert "./committed" not in told(path)


def test_a_goal_chain_is_followed_across_turns():
    text = told(recorded("goal-chain-30"))
    assert text.startswith("A goal started 30 turns in a row, most with the same reply")
    assert "Make the tests pass." in text
    assert len(told(recorded("goal-chain-30"), every=True).splitlines()) < 40


def test_a_block_inside_a_goal_chain_is_shown():
    text = told(recorded("goal-ending-tool-blocked"))
    assert text.startswith("A goal started 6 turns in a row, while a hook blocked the same call 6 times.")
    assert "update_goal" in text
    assert "A reviewer must close goals" in text


def test_a_block_inside_a_busy_goal_chain_is_a_runaway_too(tmp_path):
    rollout = Rollout()
    for number in range(12):
        rollout.goal_turn().call(f"check {number}").blocked("finish-goal").say().end()
    path = rollout.save(tmp_path / "s.jsonl")
    assert [loop.kind for loop in why(path).runaways] == ["blocked_call"]
    assert "blocked the same call 12 times" in told(path).splitlines()[0]


def test_a_stop_loop_is_not_lost_in_a_sound_chain(tmp_path):
    rollout = Rollout()
    for number in range(12):
        rollout.goal_turn().call(f"work {number}").stop_loop(9 if number == 8 else 0).end()
    path = rollout.save(tmp_path / "s.jsonl")
    assert "turn 9 ran away" in told(path)
    assert told(path, 9).startswith("The turn continued 10 times, 9 of them because one Stop hook")
    assert "Turn 9: The turn continued 10 times" in told(path, every=True)


def test_compactions_are_shown_with_what_lay_between():
    text = told(recorded("compaction-loop"))
    assert "history was compacted 6 times, and 5 of them freed almost nothing" in text
    assert "cat big.log" in text


def test_a_late_message_is_named_as_the_cause():
    path = recorded("v1-late-message")
    text = told(path)
    assert "once because a subagent's message arrived" in text.splitlines()[0]
    (child,) = (file for file in path.parent.glob("rollout-*") if file != path)
    assert child.name in text


def test_polling_is_shown_apart(tmp_path):
    rollout = Rollout().turn().call("make")
    for _ in range(12):
        rollout.call(name="write_stdin", args={"session_id": 1, "chars": ""})
    rollout.call(name="write_stdin", args={"session_id": 1, "chars": "y\n"}).call("sleep 30")
    path = rollout.say().end().save(tmp_path / "s.jsonl")
    costs = why(path).turns[0].costs
    assert {name: cost.steps for name, cost in costs.polling.items()} == {
        "write_stdin": 12,
        "exec_command": 1,
    }
    assert {name: cost.tokens for name, cost in costs.by_tool.items()} == {
        "exec_command": STEP_TOKENS,
        "write_stdin": STEP_TOKENS,
    }
    assert "Polling took 81% of the tokens" in told(path)


def test_claude_codes_cap_is_named_as_the_end():
    text = told(recorded("stop-block-forever", "claude-2.1.358"))
    assert "the cap of 8 Stop continuations overruled the hook" in text.splitlines()[0]
    assert "CLAUDE_CODE_STOP_HOOK_BLOCK_CAP" in text


def test_our_cap_is_named_as_the_end(tmp_path):
    text = told(play(tmp_path, {"Stop": [{"command": "echo again >&2; exit 2"}]}, ANSWERS))
    assert "the cap of 25" in text.splitlines()[0]
    assert "max_stop_continuations" in text


@pytest.mark.parametrize(
    ("name", "turn", "words"),
    [
        ("model-error", 1, "a model request failed"),
        ("interrupt-model", 1, "it was interrupted"),
        ("kill9", 2, "no end on record"),
        ("prompt-block", 2, "a hook refused the prompt"),
        ("end-turn-false", 1, "unknown reason"),
        ("steer", 2, "the user typed"),
        ("async-hook-context", 1, "async hook"),
    ],
)
def test_the_first_sentence_holds_the_answer(name, turn, words):
    assert words in told(recorded(name), turn).splitlines()[0]


def test_a_plain_last_turn_points_to_an_earlier_loop():
    lines = told(recorded("stop-loop")).splitlines()
    assert lines[0] == "The last turn did not continue, but turn 1 looped: a Stop hook blocked 3 times."
    assert lines[-4].endswith("--turn 1")


def test_a_subagents_loop_is_its_own(tmp_path):
    replies = [
        {"call": "spawn_agent", "args": {"message": "look"}},
        {"call": "wait_agent", "args": {"targets": ["$subagent"]}},
        *ANSWERS,
    ]
    hooks = {"SubagentStop": [{"command": "echo again >&2; exit 2"}]}
    explanation = why(play(tmp_path, hooks, replies, subagent=ANSWERS, max_stop_continuations=8))
    (turn,), (child,) = explanation.turns, explanation.subagent_turns
    assert "stop_hook" not in turn.costs.by_cause
    assert child.model_steps == 9
    assert "a subagent ran away: a SubagentStop hook blocked 8 times" in told(explanation.path)


@pytest.mark.parametrize("quote", "'\"`")
def test_a_script_that_sleeps_is_a_poll_however_it_is_quoted(quote):
    assert is_poll("exec", f"await tools.exec_command({{cmd: {quote}sleep 30{quote}}})")
    assert not is_poll("exec", f"await tools.exec_command({{cmd: {quote}echo sleep 30{quote}}})")

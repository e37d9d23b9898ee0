"""Where the line runs between a runaway and ordinary work."""

import pytest

from tests.why.stories import STEP_TOKENS, Rollout, told
from turnflow.analysis.why import explain, why
from turnflow.lifecycle import events as e
from turnflow.lifecycle.values import Cause


@pytest.fixture
def runaways(tmp_path):
    return lambda rollout: [loop.kind for loop in why(rollout.save(tmp_path / "s.jsonl")).runaways]


@pytest.mark.parametrize(("rounds", "expected"), [(1, []), (3, []), (5, []), (6, ["stop_hook"])])
def test_a_hook_gets_a_few_tries(runaways, rounds, expected):
    assert runaways(Rollout().turn().stop_loop(rounds).end()) == expected


def test_a_hook_that_blocked_once_is_not_blamed(tmp_path):
    text = told(Rollout().turn().stop_loop(1).end().save(tmp_path / "s.jsonl"))
    assert "  reason  Tests fail. (line 7)" in text.splitlines()
    assert "stop_hook_active" not in text


def test_one_block_that_set_off_much_work_shows_its_cost(tmp_path):
    rollout = Rollout().turn().say().stop_hook()
    for number in range(8):
        rollout.call(f"work {number}")
    text = told(rollout.say().end().save(tmp_path / "s.jsonl"))
    assert "9,090 tokens with the tool calls that it set off, 90% of the turn's tokens" in text
    assert "no runaway" in text


@pytest.mark.parametrize("start", [Rollout.turn, Rollout.goal_turn])
def test_blocks_in_different_turns_do_not_add_up(runaways, start):
    rollout = Rollout()
    for number in range(40):
        start(rollout).call(f"work {number}").stop_loop(1).end()
    assert runaways(rollout) == []


@pytest.mark.parametrize(
    ("rounds", "reason", "command", "expected"),
    [
        (60, "Task {} is open.", "do task {}", []),
        (12, "Tests fail.", "fix {}", []),
        (60, "x" * 2000 + " task {}", "do task {}", []),
        (25, "Tests fail.", "fix {}", ["stop_hook"]),
        (8, "Attempt {} fails.", "pytest", ["stop_hook"]),
        (8, "Not ready.", "sleep {}", ["stop_hook"]),
    ],
)
def test_progress_between_blocks(runaways, rounds, reason, command, expected):
    rollout = Rollout().turn().say()
    for number in range(rounds):
        rollout.stop_hook(reason.format(number)).call(command.format(number)).say()
    assert runaways(rollout.end()) == expected


def test_a_long_goal_that_gets_on_is_no_runaway(runaways):
    rollout = Rollout()
    for number in range(60):
        rollout.goal_turn().call(f"work {number}").call("pytest").say().end()
    assert runaways(rollout) == []


def test_a_prompt_ends_a_goal_chain(runaways):
    rollout = Rollout()
    for _ in range(5):
        rollout.turn().say().end().goal_turn().say().end().goal_turn().say().end()
    assert runaways(rollout) == []


@pytest.mark.parametrize(("command", "expected"), [("read {} {}", []), ("read again {1}", ["compaction"])])
def test_compactions_with_and_without_progress(runaways, command, expected):
    rollout = Rollout().turn()
    for number in range(10):
        for step in range(4):
            rollout.call(command.format(number, step))
        rollout.compact()
    assert runaways(rollout.say().end()) == expected


def test_a_call_blocked_again_and_again(tmp_path):
    rollout = Rollout().turn()
    for _ in range(8):
        rollout.blocked("git push")
    text = told(rollout.say().end().save(tmp_path / "s.jsonl"))
    assert text.startswith("The turn continued 8 times because the model kept retrying a call that a hook")


def test_a_guard_that_often_corrects_a_working_model_is_no_runaway(runaways):
    rollout = Rollout().turn()
    for number in range(40):
        rollout.blocked(f"grep {number}", "Use rg").call(f"rg {number}")
    assert runaways(rollout.say().end()) == []


def test_calls_blocked_in_one_reply_are_one_round(runaways):
    assert runaways(Rollout().turn().blocked("rm x", times=12).say().end()) == []


def test_many_different_blocks_do_not_hide_a_loop(runaways):
    rollout = Rollout().turn().say()
    for number in range(30):
        rollout.stop_hook()
        for other in range(40):
            rollout.blocked("try", "a" * number + "b" + "c" * other)
        rollout.say()
    assert runaways(rollout.end()) == ["stop_hook"]


def test_work_that_the_user_asks_for_is_not_charged_to_the_loop(tmp_path):
    rollout = Rollout().turn().stop_loop(8).steer("Do this instead.").call("one").call("two").say().end()
    (loop,) = why(rollout.save(tmp_path / "s.jsonl")).runaways
    assert loop.tokens == 8 * STEP_TOKENS


def test_a_continuation_counts_only_if_a_step_follows():
    def continued(*kinds):
        return e.TurnContinued(causes=tuple(Cause(kind=kind, seq=1) for kind in kinds))

    events = [
        e.TurnStarted(turn_id="t"),
        e.ModelResponded(),
        continued("stop_hook"),
        continued("stop_hook", "user_input"),
        e.ModelResponded(),
        continued("stop_hook"),
        e.TurnInterrupted(),
    ]
    explanation = explain(e.Record(seq, seq, None, event) for seq, event in enumerate(events, 1))
    (turn,) = explanation.turns
    assert [(len(each.causes), each.charged_to) for each in turn.continuations] == [(2, "user_input")]
    assert [loop.count for loop in turn.loops] == [1]
    (row,) = explanation.rows()
    assert (row["status"], row["model_steps"], row["input_tokens"]) == ("interrupted", 2, None)


def test_a_young_loop_that_had_to_be_cut_off_gets_the_remedy(tmp_path):
    path = Rollout().turn().stop_loop(3).save(tmp_path / "s.jsonl")
    assert why(path).runaways == []
    assert told(path, 1).endswith("The hook should exit 0 when stop_hook_active is true.")


def test_different_calls_of_one_tool_are_not_the_same_call(runaways):
    rollout = Rollout().turn()
    for number in range(15):
        refusal = "Tool call blocked by PreToolUse hook: Ask first. Tool: mcp__db__drop"
        rollout.call(name="mcp__db__drop", args={"table": f"t{number}"}, output=refusal).call(
            f"work {number}"
        )
    assert runaways(rollout.say().end()) == []

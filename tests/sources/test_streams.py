"""What the streams show beyond the turns in their `expected.json`, and what they must not claim."""

import gzip
import json
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.sources.rows import events, line, problems, records, save, turns
from tests.sources.test_damage import leaves
from tests.support import ROOT, hook_set
from turnflow import backtest, replay, report, scan, why
from turnflow.lifecycle import events as e
from turnflow.lifecycle.values import Usage
from turnflow.render.replay import verdict_lines
from turnflow.render.why import render_why
from turnflow.sources import NotASessionError, open_session

CODEX = ROOT / "rollouts/recorded/codex-stream-0.177.4"
CLAUDE = ROOT / "rollouts/recorded/claude-stream-2.1.358"
STREAMS = sorted([*CODEX.glob("*/stream.jsonl"), *CLAUDE.glob("*/stream.jsonl")])


def stream(folder, name):
    return folder / name / "stream.jsonl"


def rows(folder, name):
    return [json.loads(each) for each in stream(folder, name).read_bytes().splitlines()]


def usages(path):
    """Those of the main agent's steps, and those that belong to no step."""
    steps = [step.usage for step in events(path, e.ModelResponded) if step.agent is None]
    return steps, [ending.usage for ending in events(path, e.TurnEnded) if ending.agent is None]


def test_tokens_of_a_whole_turn_are_given_to_no_step():
    assert usages(stream(CODEX, "mcp")) == ([None] * 3, [Usage(300, 150, 60)])
    started = [Usage(150, 50, 1), Usage(250, 50, 1), Usage(350, 50, 1)]
    assert usages(stream(CLAUDE, "tools")) == (started, [Usage(output=57)])
    whole = [Usage(150, 50, 20), Usage(250, 50, 20), Usage(350, 50, 20)]
    assert usages(stream(CLAUDE, "partial-messages")) == (whole, [None])


@pytest.mark.parametrize(
    ("folder", "limit"),
    [(CODEX, "tokens only for a whole turn"), (CLAUDE, "output tokens by step only with")],
)
def test_views_say_what_a_stream_cannot_show(folder, limit):
    path = stream(folder, "tools")
    assert limit in "\n".join(render_why(why(path)))
    assert limit in "\n".join(verdict_lines(replay(path)))
    assert "not given by step" in report(path).html


def test_codex_steps_are_marked_as_inferred_and_calls_keep_their_results():
    path = stream(CODEX, "tools")
    assert [r.inferred for r in records(path) if isinstance(r.event, e.ModelResponded)] == [True] * 4
    assert events(path, e.ToolCalled)[2].args == {"cmd": "echo broken >&2; exit 3"}
    assert [(r.output, r.exit_code) for r in events(path, e.ToolReturned)][1:3] == [
        ("two\n", 0),
        ("broken\n", 3),
    ]
    assert [(r.output, r.is_error) for r in events(stream(CODEX, "mcp"), e.ToolReturned)] == [
        ("two", False),
        ("two", True),
    ]
    assert [spawn.task for spawn in events(stream(CODEX, "subagent"), e.SubagentSpawned)] == [
        "Count the files."
    ]


def test_a_command_that_runs_on_is_given_no_result():
    path = stream(CODEX, "long-command")
    assert [result.call for result in events(path, e.ToolReturned)] == ["item_1"]
    assert [cause.inferred for cause in events(path, e.TurnContinued)[0].causes] == [True, False]


def test_reasoning_a_plan_and_a_silent_last_reply(tmp_path):
    def item(kind, stage="completed", **fields):
        return {"type": f"item.{stage}", "item": {"id": kind, "type": kind, **fields}}

    *opening, _, ending = rows(CODEX, "resume")[:4]
    thought = item("reasoning", text="Hm.")
    first = [thought, item("web_search"), item("agent_message", text="A plan."), item("todo_list", "started")]
    path = save(tmp_path, opening, first, thought, item("todo_list", "updated"), item("todo_list"), ending)
    assert turns(path) == ["user: step <tool_result> step <tool_result> step answered"]


def test_scan_counts_a_copy_once_and_each_run_of_a_thread(tmp_path):
    both = rows(CODEX, "resume")
    both[6] = both[2]  # The two runs say the same.
    first = save(tmp_path, both[:4], name="first.jsonl")
    save(tmp_path, both[4:], name="second.jsonl")
    save(tmp_path, gzip.compress(first.read_bytes()), name="first.jsonl.gz")
    found = scan(tmp_path, cache=False)
    assert (found.totals.counts["turns"], [file.code for file in found.skipped]) == (2, ["copy"])


@pytest.mark.parametrize("name", ["subagent", "background-subagent"])
def test_a_subagents_rows_make_a_turn_of_its_own(name):
    found = why(stream(CLAUDE, name))
    [child], [spawned] = found.subagent_turns, found.turns[0].subagents
    assert (child.agent, spawned.task) == (spawned.id, "Count the files.")
    assert (child.status, child.model_steps, child.tool_calls, child.tokens.input) == (
        "completed",
        2,
        1,
        3100,
    )


def test_a_subagent_belongs_to_its_own_session_even_if_its_call_is_lost(tmp_path):
    init, _, *rest = rows(CLAUDE, "subagent")
    path = save(tmp_path, rows(CLAUDE, "tools"), init, rest)
    assert (problems(path), [turn.model_steps for turn in why(path).subagent_turns]) == ([], [2])


@pytest.mark.parametrize("block_bytes", [64, 2**20])
def test_results_that_were_put_off_go_to_their_own_turns(monkeypatch, block_bytes):
    monkeypatch.setattr("turnflow.log.blocks.BLOCK_BYTES", block_bytes)
    assert usages(stream(CLAUDE, "background-subagent"))[1] == [Usage(output=38), Usage(output=19)]


def test_hook_events_show_a_hook_that_failed_open():
    [trouble] = why(stream(CLAUDE, "hook-events")).turns[0].troubles
    assert (trouble.event, trouble.fault.code, trouble.failures) == ("PostToolUse", "exit_code", 1)


def test_a_turn_limit_is_no_answer():
    [ending] = events(stream(CLAUDE, "turn-limit"), e.TurnEnded)
    assert getattr(ending, "reason", None) == "turn_limit" or "maximum number of turns (2)" in ending.error


@pytest.mark.parametrize(("folder", "name"), [(CODEX, "mcp"), (CLAUDE, "tools")])
def test_a_run_that_was_killed_is_unfinished_even_if_another_follows(tmp_path, folder, name):
    whole = rows(folder, name)
    again = json.loads(json.dumps(whole).replace("msg_", "next_").replace('"uuid": "', '"uuid": "next'))
    found = why(save(tmp_path, whole[:-1], again, whole[:2] if folder is CODEX else whole[:1]))
    assert [turn.status for turn in found.turns] == ["unfinished", "completed", "unfinished"]
    assert found.turns[1].tokens.output == 60


@pytest.mark.parametrize("folder", [CODEX, CLAUDE])
def test_stderr_in_the_stream_costs_only_its_lines(tmp_path, folder):
    whole, noise = rows(folder, "tools"), b"Reading prompt from stdin...\n"
    path = save(tmp_path, noise, whole[:3], noise, whole[3:])
    assert turns(path) == turns(stream(folder, "tools"))
    assert [place for place, _ in problems(path)] == [1, 5]


def test_a_result_alone_is_refused_with_the_option_that_keeps_the_steps(tmp_path):
    with pytest.raises(NotASessionError, match=r"only the result.*--verbose"):
        open_session(save(tmp_path, rows(CLAUDE, "tools")[-1]))


def test_a_followed_turn_is_told_before_it_ends(tmp_path):
    seen = []
    path = save(tmp_path, rows(CODEX, "mcp")[:-1])
    with open_session(path, follow=lambda: seen.append("waits")) as session:
        seen.extend(type(record.event) for record in session)
    assert seen.index(e.ToolFinished) < seen.index("waits")


def test_a_long_turn_is_not_held_whole(tmp_path, monkeypatch):
    monkeypatch.setattr("turnflow.log.blocks.BLOCK_BYTES", 2**12)
    whole, read = rows(CLAUDE, "background-subagent"), []
    answer = whole[-3]
    replies = [{**answer, "uuid": None, "message": {**answer["message"], "id": f"m{n}"}} for n in range(6000)]
    path = save(tmp_path, whole[:-2], replies, whole[-2:])
    with open_session(path, advance=read.append) as session:
        next(r for r in session if isinstance(r.event, e.TurnEnded) and r.event.agent is None)
        assert sum(read) < path.stat().st_size / 2


def judged(path):
    names = ("UserPromptSubmit", "PreToolUse", "Stop", "SubagentStop")
    result = backtest(hook_set(*((name, "true") for name in names)), path)
    return dict(result.points), dict(Counter(event for event, _ in result.gaps.elements()))


def test_backtest_judges_what_a_stream_holds_and_counts_the_rest():
    prompt = {"UserPromptSubmit": 1}
    assert judged(stream(CODEX, "tools")) == ({"PreToolUse": 3, "Stop": 1}, {**prompt, "PreToolUse": 1})
    assert judged(stream(CODEX, "stop-loop")) == ({}, {**prompt, "Stop": 12})
    assert judged(stream(CLAUDE, "hook-events")) == ({"PreToolUse": 2, "Stop": 2}, prompt)
    assert judged(stream(CLAUDE, "replayed-prompts")) == (
        {"UserPromptSubmit": 2, "PreToolUse": 1, "Stop": 2},
        {},
    )
    assert judged(stream(CLAUDE, "subagent")) == (
        {"PreToolUse": 1, "Stop": 1},
        {**prompt, "PreToolUse": 1, "SubagentStop": 1},
    )


@pytest.mark.parametrize("folder", [CODEX, CLAUDE], ids=["codex", "claude"])
@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(data=st.data())
def test_any_order_and_shape_of_rows_gives_whole_turns(tmp_path_factory, folder, data):
    whole = rows(folder, data.draw(st.sampled_from([p.parent.name for p in STREAMS if folder in p.parents])))
    drawn = json.loads(json.dumps(data.draw(st.lists(st.sampled_from(whole), min_size=1, max_size=20))))
    for _ in range(data.draw(st.integers(0, 3))):
        *parents, key = data.draw(st.sampled_from([at for at in leaves(drawn) if 0 < len(at) < 6]))
        holder = drawn
        for parent in parents:
            holder = holder[parent]
        holder[key] = data.draw(st.sampled_from([None, 7, True, "", "x", [], [None], {}]))
    path = save(tmp_path_factory.getbasetemp(), rows(folder, "tools")[0], [line(row) for row in drawn])
    assert len(events(path, e.TurnStarted)) == len(events(path, e.TurnEnded))
    assert [message for _, message in problems(path) if "out of order" in message] == []
    why(path)

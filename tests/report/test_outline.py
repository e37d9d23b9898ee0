"""The marks, their causes and their folds, before anything is drawn."""

import json

import pytest
from hypothesis import HealthCheck, Phase, given, settings

from tests.bench.inputs import write_session
from tests.report.sessions import example, marks_of, outline_of, rollout, texts_of, write_log
from tests.sources.rows import Claude, Codex, save
from tests.support import ROOT, hook_set, one_turn, shell
from tests.why.transcripts import RECORDINGS
from turnflow import events as e
from turnflow import report, run, why
from turnflow.analysis.report.folds import find_folds
from turnflow.analysis.report.marks import Tally
from turnflow.hooks.verdict import Verdict
from turnflow.lifecycle.values import Block
from turnflow.testing import strategies

SESSIONS = [path for path in (ROOT / "rollouts").rglob("*.jsonl") if path.name != "hook-stdin.jsonl"]
SESSIONS += RECORDINGS.glob("*.jsonl")


def assert_agrees_with_why(path):
    found, explanation = outline_of(path), why(path)
    marks = {mark.id: mark for mark in marks_of(found)}
    turns = [*explanation.turns, *explanation.subagent_turns]
    assert Tally().add(marks.values()).steps == sum(turn.model_steps for turn in turns), path
    assert sum(mark.tokens for mark in marks.values()) == explanation.tokens, path
    family = sum(mark.tokens for file in found.files for mark in file.marks)
    assert family == why(path, subagents=True).session.costs.tokens, path
    for mark in marks.values():
        for link in mark.causes:
            # These causes are no thing that happened, or one that only some files show.
            if link.kind not in ("unknown", "max_tokens", "goal") and not link.inferred:
                assert marks[link.mark].id < mark.id, (path, link)
    return marks


def test_every_recorded_session_agrees_with_why():
    assert len(SESSIONS) > 100
    for path in SESSIONS:
        assert_agrees_with_why(path)


@settings(
    max_examples=40,
    deadline=None,
    derandomize=True,
    database=None,
    phases=[Phase.generate],
    suppress_health_check=list(HealthCheck),
)
@given(strategies.sessions())
def test_any_session_shows_each_run_and_call_once(tmp_path_factory, records):
    events = [record.event for record in records]
    log = write_log(tmp_path_factory.mktemp("any") / "log.jsonl", events)
    marks = assert_agrees_with_why(log).values()
    if marks:
        runs = {event.run for event in events if isinstance(event, e.HookDue)}
        assert sum(mark.kind == "hook" and mark.status != "skipped" for mark in marks) == len(runs)
        assert sum(mark.kind == "call" for mark in marks) == sum(
            type(each) is e.ToolCalled for each in events
        )
        assert all(mark.end for mark in marks)
    assert "<h1>" in report(log).html


def test_a_hook_shows_the_stdin_that_it_read(tmp_path):
    hooks = hook_set(("PreToolUse", "cat > stdin.json; echo out; echo no >&2; exit 2"))
    log = run(one_turn(shell("ls"), "done"), hooks=hooks, cwd=tmp_path, log=tmp_path / "log.jsonl").log
    (hook,) = marks_of(outline_of(log), "hook")
    texts = texts_of(hook)
    assert json.loads(texts["stdin"]) == json.loads((tmp_path / "stdin.json").read_text())
    assert (hook.status, texts["exit code"], texts["stdout"], texts["stderr"]) == (
        "blocked",
        "2",
        "out\n",
        "no\n",
    )


def test_a_run_that_the_file_lacks_has_unknown_stdin():
    hook = marks_of(outline_of(rollout("stop-loop")), "hook")[0]
    assert (texts_of(hook)["stdin"], hook.duration_ms, hook.status) == (None, None, "blocked")


@pytest.mark.parametrize(
    ("path", "cause", "kind"),
    [
        (example("stop-loop"), "stop_hook", "hook"),
        (example("async-hook"), "async_hook", "hook"),
        (example("compaction"), "compaction", "compaction"),
        (example("subagent"), "subagent", "mail"),
        (rollout("steer"), "user_input", "input"),
        (rollout("multi-turn-tools"), "tool_result", "call"),
    ],
)
def test_a_step_points_at_its_cause(path, cause, kind):
    marks = {mark.id: mark for mark in marks_of(outline_of(path))}
    assert {marks[link.mark].kind for m in marks.values() for link in m.causes if link.kind == cause} == {
        kind
    }


def test_racing_hooks_overlap_and_end_in_the_order_of_their_exits():
    slow, quick = marks_of(outline_of(example("racing-rewrites")), "hook")
    assert slow.id < quick.id < quick.end < slow.end


@pytest.mark.parametrize(
    ("path", "folds"),
    [
        (rollout("runaway-stop-500"), [("stop_hook", 498)]),
        (rollout("goal-chain-30"), [("goal", 28)]),
        (rollout("compaction-loop"), [("compaction", 4)]),
        (example("stop-cap"), [("stop_hook", 23)]),
        (example("stop-loop"), []),
    ],
)
def test_loops_fold(path, folds):
    found = [fold for section in outline_of(path).main.sections for fold in find_folds(section)]
    assert [(fold.trigger, fold.rounds) for fold in found] == folds


@pytest.mark.parametrize(
    ("commands", "rounds"),
    [
        (["ls"] * 12, [10]),
        (["ls", "pwd"] * 6, [4]),
        ([f"ls {n}" for n in range(12)], []),
        ([f"ls {'x' * 300}{n}" for n in range(12)], []),
    ],
)
def test_only_the_same_calls_fold_as_repeats(tmp_path, commands, rounds):
    scenario = one_turn(*map(shell, commands), "done")
    (section,) = outline_of(run(scenario, hooks=hook_set(), log=tmp_path / "log.jsonl").log).main.sections
    assert [fold.rounds for fold in find_folds(section)] == rounds


def test_a_fold_counts_the_rounds_that_were_cut():
    found = outline_of(rollout("runaway-stop-500"), turn_marks=40)
    (fold,) = find_folds(found.main.sections[0])
    assert len(marks_of(found)) == 41
    assert (fold.rounds, fold.tally.blocked) == (498, 498)
    assert Tally().add(marks_of(found)).tokens == found.explanation.tokens


@pytest.mark.parametrize(("turn", "spared"), [(None, 1), (2, 2)])
def test_the_budget_spares_the_runaway_or_the_chosen_turn_and_the_last(tmp_path, turn, spared):
    path = tmp_path / "long.jsonl"
    turns = write_session("codex", path, 3, stop_blocks=30)
    found = outline_of(path, turn, turns=6, mark_bytes=70_000, text_bytes=300_000)
    numbers = [section.first.number for section in found.main.sections]
    assert numbers == [spared, *range(turns - 4, turns + 1)]
    assert found.main.sections[0].marks[0].texts and found.main.sections[-1].marks[-2].texts
    assert found.explanation.tokens == why(path).tokens


def test_a_recording_shows_a_verdict_in_place_of_output(tmp_path):
    run_of = {"run": 5, "hook": "stop:0:/hooks.json", "event": "Stop"}
    events = [
        e.LogStarted(format=1, rules=1, origin="recording"),
        e.SessionOpened(session_id="s", program="codex"),
        e.TurnStarted(turn_id="t"),
        e.ModelResponded(text="Done."),
        e.HookStarted(**run_of),
        e.HookCompleted(**run_of, verdict=Verdict(status="blocked", reason="Go on.")),
        e.StopBlocked(blocks=(Block(hook=run_of["hook"], reason="Go on."),)),
    ]
    (hook,) = marks_of(outline_of(write_log(tmp_path / "log.jsonl", events)), "hook")
    texts = texts_of(hook)
    assert (hook.status, texts["reason"], texts["stdin"]) == (
        "blocked",
        "Go on.",
        None,
    )


def test_a_hook_that_failed_is_not_blamed_for_a_later_block(tmp_path):
    c = Claude()
    crash = c.attachment(
        "hook_non_blocking_error", hookEvent="UserPromptSubmit", command="lint.sh", exitCode=1
    )
    block = c.user("Stop hook feedback:\n[check.sh]: Again.", isMeta=True)
    marks = assert_agrees_with_why(save(tmp_path, c.user(), crash, c.reply(1), block, c.reply(2)))
    [cause] = [
        marks[link.mark] for mark in marks.values() for link in mark.causes if link.kind == "stop_hook"
    ]
    assert (cause.name, cause.status, cause.subject) == ("Stop", "blocked", "Again.")


def test_arguments_too_deep_to_print_leave_the_tools_name(tmp_path):
    x = Codex()
    call = x.item("function_call", name="dig", call_id="c1", arguments=f'{{"a":{"[" * 1010}{"]" * 1010}}}')
    marks = assert_agrees_with_why(save(tmp_path, x.opening(), call, x.output(), x.answer(1), x.complete()))
    assert [(mark.name, mark.subject) for mark in marks.values() if mark.kind == "call"] == [("dig", "")]

"""A session that is extracted and played as recorded is the same session."""

import json
import stat
import subprocess

import jsonschema
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import turnflow
from tests.properties.seeded import SEEDED
from tests.support import ROOT
from turnflow.analysis.rerun.extraction import as_json
from turnflow.analysis.rerun.recording import SavedCall, SavedReply, SavedUsage
from turnflow.analysis.rerun.repeats import folded, term, unfolded
from turnflow.cli import main

RECORDED = ROOT / "rollouts/recorded"
[RUNAWAY] = RECORDED.glob("codex-0.177.4/runaway-stop-500/*.jsonl")


def account(path):
    return [
        (
            (turn.started_by, turn.model_steps, turn.tokens, turn.status, turn.reason, turn.tool_calls),
            [sorted(cause.kind for cause in step.causes) for step in turn.continuations],
        )
        for turn in turnflow.why(path).turns
    ]


@pytest.fixture
def no_processes(monkeypatch):
    monkeypatch.setattr(subprocess.Popen, "__init__", lambda *_, **__: pytest.fail("a process was started"))


def test_each_verified_session_comes_back_the_same(no_processes):
    compared = 0
    for path in sorted(set((ROOT / "rollouts").rglob("*.jsonl*")) - set(RECORDED.rglob("hook-stdin.jsonl"))):
        verdicts = turnflow.replay(path).verdicts
        if verdicts.diverged or verdicts.unchecked or not account(path):
            continue
        played = turnflow.run(json.loads(as_json(turnflow.extract(path))), as_recorded=True)
        assert account(played.log) == account(path), path
        assert turnflow.replay(played.log).ok and not played.short_turns, path
        compared += 1
    assert compared > 160


def test_the_runaway_is_a_few_dozen_lines_of_a_private_file(tmp_path, capsys):
    output = tmp_path / "incident.json"
    assert main(["extract", str(RUNAWAY), "-o", str(output)]) == 0
    scenario = json.loads(output.read_text())

    assert len(output.read_text().splitlines()) < 50 and stat.S_IMODE(output.stat().st_mode) == 0o600
    assert (scenario["host"], scenario["steps"][0]["model"][0]["repeat"]) == ("codex", 500)
    assert "1 turn, 501 steps" in capsys.readouterr().out
    jsonschema.validate(scenario, json.loads((ROOT / "docs/scenario.schema.json").read_text()))


def test_it_replaces_no_file_and_names_a_turn_that_is_not_there(tmp_path, capsys):
    (tmp_path / "mine").write_text("mine")
    assert main(["extract", str(RUNAWAY), "-o", str(tmp_path / "mine")]) == 2
    assert main(["extract", str(RUNAWAY), "--turn", "7", "-o", str(tmp_path / "new")]) == 2
    assert "has no turn 7; its last is 1" in capsys.readouterr().err
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("mine", "mine")]


def test_what_a_file_lacks_is_listed():
    [stream] = RECORDED.glob("codex-stream-0.177.4/subagent/*.jsonl")
    missing = " ".join(turnflow.extract(stream).missing)
    assert "the text of a prompt (turn 1, line" in missing and "the work of a subagent" in missing


def test_one_turn_keeps_its_number():
    [path] = RECORDED.glob("codex-0.177.4/multi-turn-tools/*.jsonl")
    recording = turnflow.extract(path, turn=2)
    assert [turn.turn for turn in recording.steps] == [2] and "the turns before this one" in recording.missing


replies = st.builds(
    SavedReply,
    say=st.sampled_from((None, "", "Done.", "Really done.")),
    line=st.integers(1, 9),
    calls=st.sampled_from(((), (SavedCall(call="Bash"),))),
    usage=st.none() | st.builds(SavedUsage, input=st.integers(0, 3)),
)


@settings(SEEDED, max_examples=150)
@given(st.lists(st.tuples(st.lists(replies, max_size=3), st.integers(1, 4)), max_size=4))
def test_folding_loses_nothing(loops):
    def facts(reply, round_number=0):
        said = reply.say[round_number] if isinstance(reply.say, tuple) else reply.say
        return (
            said,
            term(reply.line, round_number),
            reply.calls,
            reply.usage and term(reply.usage.input, round_number),
        )

    given_replies = [reply for cycle, rounds in loops for reply in cycle * rounds]
    assert [facts(*each) for each in unfolded(list(folded(given_replies)))] == list(map(facts, given_replies))


@pytest.mark.parametrize(
    ("entry", "problem"),
    [
        ({"say": ["a"], "repeat": 2}, 'model[0]: a list has fewer items than "repeat"'),
        ({"usage": {"input": "many"}}, "usage.input: expected a whole number"),
        ({"say": "a", "repeat": 10**9}, "more than 1,000,000 replies"),
        ({"answers": [{"event": "Stopp"}]}, "'Stopp' is no hook event"),
    ],
)
def test_a_mistake_in_an_edited_scenario_is_named(entry, problem, tmp_path, capsys):
    path = tmp_path / "edited.json"
    path.write_text(
        json.dumps({"host": "codex", "recorded": {}, "steps": [{"prompt": "go", "model": [entry]}]})
    )
    assert main(["run", str(path), "--as-recorded"]) == 2
    printed = capsys.readouterr().err
    assert problem in printed and "edited.json" in printed

"""`turnflow replay` applies the invariants: a verdict for our logs, a note for other programs' files."""

import json
from pathlib import Path

import pytest

from turnflow.analysis.replay import replay
from turnflow.cli import main
from turnflow.hooks.handler import Handler
from turnflow.hooks.verdict import Verdict
from turnflow.lifecycle import events as e
from turnflow.lifecycle.values import Call
from turnflow.log.writer import LogWriter
from turnflow.testing.simulator import Simulator

RECORDED = Path(__file__).parents[2] / "rollouts" / "recorded"


def write_log(path, batches):
    writer = LogWriter.create(path)
    for batch in batches:
        writer.append(batch)
    writer.close()
    return str(path)


@pytest.fixture
def guard_ignored(tmp_path):
    """A log as a faulty core would write it: the guard blocks, and the call runs."""
    simulator = Simulator()
    inputs = [
        e.SessionOpened(session_id="s", handlers=(Handler(id="guard", event="PreToolUse", command="guard"),)),
        e.PromptSubmitted(turn_id="t", text="go"),
        e.ModelResponded(request=1, calls=(Call(id="\x1b[2J", name="work"),)),
        e.HookExited(run=10, exit_code=2, stderr="no"),
    ]
    batches = [[record.event for record in simulator.records]]
    batches += [list(simulator.feed(input).events) for input in inputs]
    batches[-1][2:] = [e.PolicyAsked(call="\x1b[2J")]
    batches.append([e.PolicyAnswered(call="\x1b[2J", ruling="allowed"), e.ToolStarted(call="\x1b[2J")])
    return write_log(tmp_path / "log.jsonl", batches)


def test_a_violation_is_named_with_its_lines_even_after_a_divergence(guard_ignored, capsys):
    status = main(["replay", "--quiet", guard_ignored])

    printed = capsys.readouterr().out
    assert status == 1
    assert f"{guard_ignored}:13: replay diverged" in printed
    assert f"{guard_ignored}:15: invariant broken: blocked-call-never-runs (lines 12, 15)" in printed
    assert "\x1b" not in printed and "invariants hold" not in printed


def test_until_judges_only_what_came_before(guard_ignored):
    assert replay(guard_ignored, until=12).ok


def recording(path, *events):
    opening = [
        e.LogStarted(format=1, rules=1, origin="recording"),
        e.SessionOpened(session_id="s", program="codex"),
    ]
    return write_log(path, [opening, events])


def test_a_recording_that_breaks_an_invariant_exits_1(tmp_path, capsys):
    stop = {"run": 3, "hook": "stop:0:/hooks.json", "event": "Stop"}
    unended = recording(tmp_path / "unended.jsonl", e.HookStarted(**stop), e.SessionClosed())
    done = e.HookCompleted(verdict=Verdict(status="completed"), **stop)
    sound = recording(tmp_path / "sound.jsonl", e.HookStarted(**stop), done, e.SessionClosed())
    twice = recording(tmp_path / "twice.jsonl", e.HookStarted(**stop), done, done)

    status = main(["replay", "--quiet", "--json", unended, sound, twice])

    files = json.loads(capsys.readouterr().out)["files"]
    assert status == 1
    assert [file["ok"] for file in files] == [False, True, False]
    assert [[(found["name"], found["lines"]) for found in file["violations"]] for file in files] == [
        [("hook-run-ends-once", [3, 4])],
        [],
        [("hook-run-ends-once", [5])],
    ]


def test_a_torn_tail_is_reported_and_breaks_nothing(tmp_path):
    path = Path(recording(tmp_path / "log.jsonl", e.TurnStarted(turn_id="t")))
    path.write_bytes(path.read_bytes()[:-20])

    replayed = replay(path)

    assert replayed.ok and [line for line, _ in replayed.problems] == [3]


def test_an_oddity_in_a_codex_rollout_is_a_note(tmp_path, capsys):
    healthy = next(RECORDED.glob("codex-0.155.1/multi-turn-tools/rollout-*.jsonl"))
    lines = healthy.read_bytes().splitlines(keepends=True)
    odd = tmp_path / "rollout.jsonl"
    odd.write_bytes(b"".join(line for line in lines if b'"function_call_output"' not in line))

    status = main(["replay", "--quiet", str(odd)])

    assert status == 0
    assert ": note: call-ends-once (lines " in capsys.readouterr().out


def test_no_recorded_session_gets_a_note():
    paths = [path for path in RECORDED.rglob("*.jsonl") if path.name != "hook-stdin.jsonl"]

    assert len(paths) > 50
    assert [(path, notes) for path in paths if (notes := replay(path).notes)] == []

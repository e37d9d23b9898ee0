"""`why` against what is known to have happened in each recorded session."""

import json

import pytest

from tests.why.stories import RECORDED
from turnflow.analysis.why import why
from turnflow.cli import main
from turnflow.render.why import render_why

FILES = {
    str((listing.parent / name).relative_to(RECORDED)): turns
    for listing in sorted(RECORDED.rglob("expected.json"))
    for name, turns in json.loads(listing.read_text(encoding="utf-8")).items()
}
RUNAWAYS = {
    "codex-stream-0.177.4/stop-loop": "asked_again",
    "runaway-stop-500": "stop_hook",
    "stop-hook-script-missing": "stop_hook",
    "stop-demands-denied-tool": "stop_hook",
    "stop-block-forever": "stop_hook",
    "goal-chain-30": "goal",
    "goal-ending-tool-blocked": "goal",
    "compaction-loop": "compaction",
}


def comparable(field, value):
    if field == "tokens":
        return value or {"input": 0, "cached": 0, "output": 0}
    if field == "continuations":
        return [
            {
                (cause["kind"], cause["text"] if cause["kind"] == "stop_hook" else None)
                for cause in each["causes"]
            }
            for each in value
        ]
    return value


def test_the_recordings_are_there():
    assert len(FILES) > 100


@pytest.mark.parametrize("name", FILES)
def test_recording(name, capsysbinary):
    path = RECORDED / name
    assert main(["why", "--all", "--json", str(path)]) == 0
    printed = json.loads(capsysbinary.readouterr().out)
    for turn, expected in zip(printed["turns"], FILES[name], strict=True):
        assert {field: comparable(field, turn[field]) for field in expected} == {
            field: comparable(field, value) for field, value in expected.items()
        }

    explanation = why(path)
    assert explanation.to_json() == printed
    expected_runaway = RUNAWAYS.get(path.parent.name) or RUNAWAYS.get("/".join(path.parts[-3:-1]))
    assert [loop.kind for loop in explanation.runaways] == ([expected_runaway] if expected_runaway else [])
    for turn in explanation.turns:
        costs = turn.costs
        assert sum(cost.steps for cost in costs.by_cause.values()) == turn.model_steps
        by_tool = sum(cost.tokens for cost in (*costs.by_tool.values(), *costs.polling.values()))
        assert by_tool == (costs.by_cause["tool_result"].tokens if "tool_result" in costs.by_cause else 0)

    # The command keeps only what it prints, which must not change what it prints.
    for words, every in (([], False), (["--all"], True)):
        main(["why", str(path), *words])
        assert capsysbinary.readouterr().out.decode().splitlines() == render_why(explanation, every=every)

"""Results as IPython shows them, and as rows."""

from types import SimpleNamespace

import pytest
from IPython.core.formatters import DisplayFormatter

import turnflow
from tests.report.sessions import example
from tests.support import hook_set, one_turn
from turnflow.render.notebook import register

LOG = example("stop-loop")


def shown(result):
    formatter = DisplayFormatter()
    register(SimpleNamespace(display_formatter=formatter))
    return formatter.format(result)[0]["text/plain"]


@pytest.fixture
def results(tmp_path):
    hooks = hook_set(("PreToolUse", "echo No. >&2; exit 2"))
    return {
        "why": turnflow.why(LOG),
        "scan": turnflow.scan(example("stop-cap"), cache=False),
        "replay": turnflow.replay(LOG),
        "until": turnflow.replay(LOG, until=13),
        "run": turnflow.run(one_turn("Hello."), hooks=hooks, log=tmp_path / "log.jsonl"),
        "backtest": turnflow.backtest(hooks, LOG, cwd=tmp_path),
    }


def test_each_result_shows_what_its_command_prints(results):
    expected = {
        "why": "The turn continued 4 times",
        "scan": "RUNAWAY",
        "replay": "Every input was decided again",
        "until": "State after event 13",
        "run": "Hello.",
        "backtest": "pytest -q",
    }
    for name, result in results.items():
        assert expected[name] in shown(result)
    assert "nothing is replayed yet" in shown(turnflow.Replay(LOG))


def test_a_walk_shows_what_it_chose():
    assert "Found in" in shown(turnflow.Walk(LOG, grep="."))
    assert "model sees" in shown(turnflow.Walk(LOG, turn=1, until=13))


def test_each_result_gives_flat_rows(results):
    results["turn"] = results["why"].turns[0]
    tables = {name: turnflow.rows(result) for name, result in results.items()}
    counts = {"why": 1, "scan": 1, "replay": 49, "until": 13, "backtest": 2, "turn": 4}
    assert {name: len(rows) for name, rows in tables.items()} == counts | {"run": len(results["run"].records)}
    assert [row["cause"] for row in tables["turn"]] == ["stop_hook", "tool_result"] * 2
    for name, rows in tables.items():
        assert not [value for row in rows for value in row.values() if isinstance(value, dict | list)], name

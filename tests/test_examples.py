"""The logs in rollouts/examples open and replay on every commit, and their scenarios still make them."""

import json
import shutil
from collections import Counter

import pytest

from tests.support import ROOT
from turnflow import Replay, why

EXAMPLES = sorted(path.parent for path in (ROOT / "rollouts/examples").glob("*/log.jsonl"))


def event_counts(log):
    replay = Replay(log)
    counts = Counter(type(record.event).__name__ for record in replay)
    assert replay.ok and replay.decided and not replay.problems
    return counts


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.name)
def test_the_log_replays_and_its_scenario_makes_the_same_events(example, cli, tmp_path):
    folder = shutil.copytree(example, tmp_path / "example")
    cli("run", "scenario.json", "--hooks", "hooks.json", "--log", "again.jsonl", cwd=folder)
    assert event_counts(folder / "again.jsonl") == event_counts(example / "log.jsonl")
    assert why(example / "log.jsonl").turns


def test_the_index_describes_each_example():
    index = (ROOT / "rollouts/README.md").read_text(encoding="utf-8")
    for example in EXAMPLES:
        description = json.loads((example / "scenario.json").read_text())["description"]
        assert f"| [{example.name}](examples/{example.name}) | {description} |" in index

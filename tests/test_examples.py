"""The logs in rollouts/examples open and replay on every commit, and their scenarios still make them."""

import hashlib
import json
import re
import shutil

import orjson
import pytest

from tests.support import ROOT
from turnflow import Replay, why
from turnflow.lifecycle.events import HookCompleted, HookExited
from turnflow.log.codec import to_fields

EXAMPLES = sorted(path.parent for path in (ROOT / "rollouts/examples").glob("*/log.jsonl"))


DIFFERS_BETWEEN_RUNS = re.compile(
    r'[0-9a-f]{8}-[-0-9a-f]{27}|"(duration_ms|rules|format|run|input|seq)":\d+|"/[^"]*"|(?<=:)/[^"]*/hooks.json'
)


def replayed_events(log):
    replay = Replay(log)
    events = [record.event for record in replay]
    assert replay.ok and replay.decided and not replay.problems
    return events


def comparable(events):
    """Hooks may end in another order, which also moves the seqs. Their verdicts are compared in any order."""
    texts = {False: [], True: []}
    for event in events:
        fields = {"type": type(event).__name__, **to_fields(event), "key_order": None, "settings": None}
        text = DIFFERS_BETWEEN_RUNS.sub("", orjson.dumps(fields, option=orjson.OPT_SORT_KEYS).decode())
        texts[isinstance(event, HookExited | HookCompleted)].append(text)
    return texts[False], sorted(texts[True])


def test_the_released_logs_are_frozen():
    digest = hashlib.sha256(b"".join((example / "log.jsonl").read_bytes() for example in EXAMPLES))
    assert digest.hexdigest() == "8066cc215da0bb1c2a8558ba57bfcfa92781102039b302b6e49f9c27a0598b4d"


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.name)
def test_the_log_verifies_event_for_event_and_its_scenario_makes_it_again(example, cli, tmp_path):
    released = replayed_events(example / "log.jsonl")
    lines = (example / "log.jsonl").read_bytes().splitlines()
    assert [type(event).__name__ for event in released] == [json.loads(line)["type"] for line in lines]
    folder = shutil.copytree(example, tmp_path / "example")
    cli("run", "scenario.json", "--hooks", "hooks.json", "--log", "again.jsonl", cwd=folder)
    assert comparable(replayed_events(folder / "again.jsonl")) == comparable(released)
    assert why(example / "log.jsonl").turns


def test_the_index_describes_each_example():
    index = (ROOT / "rollouts/README.md").read_text(encoding="utf-8")
    for example in EXAMPLES:
        description = json.loads((example / "scenario.json").read_text())["description"]
        assert f"| [{example.name}](examples/{example.name}) | {description} |" in index

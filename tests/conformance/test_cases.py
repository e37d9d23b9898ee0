"""Holds `turnflow run` to every case that was recorded from real Codex, and replays each log."""

import json
import sys
import tempfile
from pathlib import Path

import pytest

from turnflow.analysis.replay import replay
from turnflow.cli import main

HERE = Path(__file__).parent
sys.path.insert(0, str(HERE))

import case  # noqa: E402
from compare import differences  # noqa: E402
from normalize import normalize  # noqa: E402

CASES = sorted((HERE / "cases").rglob("*.json"))


@pytest.mark.parametrize("path", CASES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_case(path, tmp_path, monkeypatch, capfd):
    spec, root = case.load(path), tmp_path.resolve()
    case.lay_out(spec, root)
    for name, value in case.variables(root).items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(tempfile, "tempdir", None)
    monkeypatch.chdir(root / "project")
    bypass = ["--dangerously-bypass-hook-trust"] if spec["bypass_hook_trust"] else []

    status = main(["run", "--json", "--execute-tools", *bypass, str(root / "scenario.json")])

    printed = capfd.readouterr()
    assert (status, printed.err) == (0, "")
    summary = json.loads(printed.out)
    result = normalize({**summary, "files": case.left_files(root)}, root)
    assert list(differences(spec["expected"], result)) == []
    replayed = replay(summary["log"])
    assert replayed.ok and replayed.decided and not replayed.unfinished

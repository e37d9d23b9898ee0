"""Holds `turnflow run` to every case that was recorded from a real host, and replays each log."""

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
from results import comparable  # noqa: E402

CLAUDE_OUT_OF_SCOPE = {"other-events", "model-handlers"}
CODEX_CASES = sorted((HERE / "cases").rglob("*.json"))
CLAUDE_CASES = [
    path
    for path in sorted((HERE / "claude/cases").rglob("*.json"))
    if path.parent.name not in CLAUDE_OUT_OF_SCOPE
]
CASES = CODEX_CASES + CLAUDE_CASES


def case_id(path):
    prefix = "claude/" if path.is_relative_to(HERE / "claude") else ""
    return f"{prefix}{path.parent.name}/{path.stem}"


@pytest.mark.parametrize("path", CASES, ids=case_id)
def test_case(path, tmp_path, monkeypatch, capfd):
    spec, root = case.load(path), tmp_path.resolve()
    host = case.host_of(spec)
    case.lay_out(spec, root)
    for name, value in case.variables(root, host).items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(tempfile, "tempdir", None)
    monkeypatch.chdir(root / "project")
    flags = [*(["--host", host] if "host" in spec else []), *case.trust_flags(spec)]

    status = main(["run", "--json", "--execute-tools", *flags, str(root / "scenario.json")])

    printed = capfd.readouterr()
    assert (status, printed.err) == (0, "")
    summary = json.loads(printed.out)
    result = comparable(spec, {**summary, "files": case.left_files(root)}, root)
    assert list(differences(spec["expected"], result)) == []
    replayed = replay(summary["log"])
    assert replayed.ok and replayed.decided and not replayed.unfinished

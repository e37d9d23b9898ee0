"""`probe` as a gate: several paths, ignored findings, `--strict` and annotations."""

import json

import pytest

from tests.support import write_hooks, write_json
from turnflow.cli import main


@pytest.fixture
def probe(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    return lambda *words: (main(["probe", "--yes", *words]), capfd.readouterr().out)


def test_each_named_file_is_probed_and_a_finding_can_be_ignored(probe, tmp_path):
    write_hooks(tmp_path / "a.json", SessionEnd="exit 3")
    write_hooks(tmp_path / "b.json", SessionEnd="exit 4")
    status, shown = probe("a.json", "b.json", "--json", "--ignore", "crash:exit 3")
    report = json.loads(shown)
    assert [[one["hook"] for one in report[name]] for name in ("findings", "ignored")] == [
        ["exit 4"],
        ["exit 3"],
    ]
    assert status == 1 and len(report["reports"]) == 2


@pytest.mark.parametrize("host", ["codex", "claude"])
def test_a_plugins_checkout_is_probed_as_installed(probe, tmp_path, host):
    write_json(tmp_path / f".{host}-plugin/plugin.json", {"name": "notes", "version": "1.0.0"})
    write_hooks(
        tmp_path / "hooks/hooks.json", SessionEnd='case "$CLAUDE_PLUGIN_ROOT" in */1.0.0) exit 3; esac'
    )
    status, shown = probe("--format", "github")
    assert status == 1 and shown.startswith("::error file=hooks/hooks.json,line=6,title=crash::")


def test_strict_fails_on_a_hook_that_was_not_tested(probe, tmp_path):
    write_hooks(tmp_path / ".claude/settings.json", Notification="true")
    assert probe(".")[0] == 0
    status, shown = probe(".", "--strict")
    assert status == 1 and shown.endswith("That fails --strict.\n")
    assert probe(".", "--strict", "--ignore", "not-tested:Notification")[0] == 0

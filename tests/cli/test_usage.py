"""What a new user trips over: each stumble ends in a message that says what to do."""

import json
import os
import subprocess
import sys

import pytest

from tests.support import ROOT, one_turn, write_hooks, write_json
from turnflow.cli import COMMANDS_BY_TASK, main
from turnflow.cli.run import EXAMPLE
from turnflow.render.text import wrapped

LOG = str(ROOT / "rollouts/examples/stop-loop/log.jsonl")


@pytest.fixture
def say(tmp_path, monkeypatch, capsys):
    """The status, stdout and stderr of a command that runs in this process."""
    monkeypatch.chdir(tmp_path)

    def run(*words):
        try:
            status = main([str(word) for word in words])
        except SystemExit as stop:
            status = stop.code
        return status, *capsys.readouterr()

    return run


def in_shell(line, cwd):
    script = f'turnflow() {{ "$PYTHON" -m turnflow "$@"; }}; {line}'
    env = {**os.environ, "PYTHON": sys.executable, "LOG": LOG}
    return subprocess.run(["sh", "-c", script], cwd=cwd, env=env, capture_output=True, text=True)


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ('turnflow why "$LOG" >&-', 0, ""),
        ("turnflow why missing 2>&-", 2, ""),
        ("turnflow probe --hooks hooks.json <&-", 2, "Pass --yes"),
        ("mkdir gone; cd gone; rmdir ../gone; turnflow hooks list", 2, "current folder no longer exists"),
    ],
)
def test_a_closed_stream_or_a_lost_folder_is_no_crash(line, status, message, tmp_path):
    write_hooks(tmp_path / "hooks.json", Stop="true")
    done = in_shell(line, tmp_path)
    assert (done.returncode, done.stdout) == (status, "")
    assert message in done.stderr and "Traceback" not in done.stderr


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
def test_run_stops_with_one_message_when_stdout_is_full(tmp_path, say):
    write_json(tmp_path / "s.json", one_turn("done"))
    done = in_shell("turnflow run s.json --log log.jsonl >/dev/full", tmp_path)
    assert (done.returncode, done.stderr) == (2, "turnflow: No space left on device\n")
    assert say("replay", "log.jsonl")[0] == 0


@pytest.mark.parametrize("words", [["why"], ["replay"], ["report", "-o", "out.html"]])
def test_a_folder_points_to_scan(words, say, tmp_path):
    (tmp_path / "my sessions").mkdir()
    status, _, err = say(*words, "my sessions")
    assert status == 2 and "turnflow scan 'my sessions'" in err


@pytest.mark.parametrize(
    ("words", "usage"),
    [
        (["why", "a", "b"], "usage: turnflow why "),
        (["hooks", "list", "--all"], "usage: turnflow hooks list "),
        (["--json"], "usage: turnflow COMMAND"),
        (["hooks"], "find why a hook never fires"),
    ],
)
def test_wrong_usage_shows_the_command_at_fault(words, usage, say):
    status, out, err = say(*words)
    assert (status, out) == (2, "") and usage in err


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        (["scan"], 0, "try `turnflow demo`"),
        (["scan", "empty"], 2, "the file is empty"),
        (["why", "--follow", "missing"], 2, "no such file"),
    ],
)
def test_having_nothing_to_read_is_said_once(words, status, message, say, tmp_path):
    (tmp_path / "empty").touch()
    got, out, err = say(*words)
    assert (got, out, err.count("\n")) == (status, "", 1) and message in err


def test_a_report_can_go_to_stdout(say, tmp_path):
    status, out, _ = say("report", LOG, "-o", "-")
    assert status == 0 and out.rstrip().endswith("</html>") and not (tmp_path / "-").exists()


def test_the_scenario_in_the_help_runs(cli, tmp_path):
    assert EXAMPLE in cli("run", "--help").stdout
    scenario = write_json(tmp_path / "s.json", json.loads(EXAMPLE))
    hooks = write_hooks(tmp_path / "hooks.json", PreToolUse="echo No. >&2; exit 2")
    done = cli("run", scenario, "--hooks", hooks, "--await-async", "0.5", "--log", "log.jsonl")
    assert done.returncode == 0 and "blocked: No." in done.stdout
    assert "none were reported" in cli("why", "log.jsonl").stdout


def test_run_says_why_no_hook_ran(cli, tmp_path):
    (tmp_path / ".git").mkdir()
    write_hooks(tmp_path / ".codex/hooks.json", Stop="true")
    out = cli("run", write_json(tmp_path / "s.json", one_turn("done"))).stdout
    assert "the project is not trusted" in out and "turnflow hooks doctor" in out


def test_run_explains_the_usual_mistakes_in_a_scenario(cli, tmp_path):
    calls = [{"call": name, "args": {"command": "ls"}} for name in ("Bash", "exec_command")]
    out = cli("run", write_json(tmp_path / "s.json", one_turn(*calls))).stdout
    assert out.count('{"cmd": ...}') == 2 and "The model ran out of replies" in out


def test_prose_is_wrapped_on_a_terminal_only(monkeypatch):
    text = "word " * 11 + "/a/long-path"
    monkeypatch.setenv("COLUMNS", "60")
    monkeypatch.setattr(sys.stdout, "isatty", lambda: False)
    assert wrapped(text) == [f"  {text}"]
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    assert wrapped(text) == ["  " + " ".join(["word"] * 11), "  /a/long-path"]


@pytest.mark.parametrize("name", [name for names in COMMANDS_BY_TASK.values() for name in names])
def test_each_command_in_the_overview_exists(name, capsys):
    with pytest.raises(SystemExit) as ending:
        main([*name.split(), "--help"])
    assert ending.value.code == 0 and f"usage: turnflow {name} " in capsys.readouterr().out

import json
import resource
import signal
import stat
import subprocess
import sys

import pytest

from tests.support import is_gone, one_turn, shell, wait_for, write_hooks, write_json
from turnflow import replay
from turnflow.cli import main


@pytest.fixture
def scenario(tmp_path):
    return write_json(tmp_path / "scenario.json", one_turn(shell("rm -rf build"), "done"))


def test_the_log_goes_to_the_state_folder_and_is_private(cli, scenario, scratch_home, monkeypatch):
    monkeypatch.setenv("SOME_TOKEN", "s3cr3t")
    done = cli("run", scenario)
    [log] = scratch_home.rglob("logs/*.jsonl")
    assert done.returncode == 0 and str(log) in done.stdout and "had no answer left" in done.stdout
    assert stat.S_IMODE(log.stat().st_mode) == 0o600 and "s3cr3t" not in log.read_text()


def test_an_existing_file_is_never_overwritten(cli, scenario, tmp_path):
    hooks = write_hooks(tmp_path / "hooks.json", SessionStart="touch ran")
    before = scenario.read_bytes()
    done = cli("run", scenario, "--hooks", hooks, "--log", scenario)
    assert done.returncode == 2 and "never overwritten" in done.stderr
    assert scenario.read_bytes() == before and not (tmp_path / "ran").exists()


def test_a_full_disk_stops_the_run_before_the_next_effect(cli, tmp_path):
    scenario = write_json(tmp_path / "s.json", one_turn(shell("touch ran #" + "x" * 5000), "done"))

    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (4000, 4000))

    done = cli("run", scenario, "--execute-tools", "--log", "log.jsonl", preexec_fn=limit_file_size)
    assert (done.returncode, done.stderr) == (
        2,
        "turnflow: log.jsonl: cannot write the log: File too large\n",
    )
    assert not (tmp_path / "ran").exists() and replay(tmp_path / "log.jsonl").unfinished


def test_an_untrusted_hook_is_skipped_visibly(cli, scenario, scratch_home, tmp_path):
    write_hooks(scratch_home / ".codex/hooks.json", PreToolUse="touch ran")
    assert "touch ran is skipped: it is untrusted" in cli("run", scenario).stdout
    assert not (tmp_path / "ran").exists()


def test_rejected_output_names_the_hook_the_field_and_the_consequence(cli, scenario, tmp_path):
    (tmp_path / "guard.sh").write_text("""echo '{"permissionDecision": "deny"}'""")
    shown = cli(
        "run", scenario, "--hooks", write_hooks(tmp_path / "hooks.json", PreToolUse="sh guard.sh")
    ).stdout
    assert "sh guard.sh failed: it printed the field permissionDecision" in shown
    assert "so the tool runs" in shown and '{"hookSpecificOutput": {"hookEventName": "PreToolUse"' in shown


def test_text_from_a_hook_or_a_model_cannot_steer_the_terminal(cli, tmp_path):
    hooks = write_hooks(tmp_path / "hooks.json", PreToolUse="printf '\\033[2Jhook' >&2; exit 2")
    scenario = write_json(tmp_path / "s.json", one_turn(shell("\x1b]0;title\x07"), "\x9b31m\u202e"))
    shown = (
        cli("run", scenario, "--hooks", hooks, "--log", "log").stdout
        + cli("replay", "log", "--until", 20).stdout
    )
    assert "\\x1b[2Jhook" in shown and not set(shown) & set("\x1b\x07\x9b\u202e")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize("sleeper", ["hook", "tool", "shell step"])
def test_ctrl_c_leaves_a_whole_log_and_no_child(tmp_path, number, sleeper):
    sleep = "sleep 60 & echo $! > pid.tmp; mv pid.tmp pid; wait"
    scenario = one_turn(shell(sleep if sleeper == "tool" else "true"), "done")
    scenario["steps"] += [{"shell": sleep}, {"prompt": "never played"}]
    hooks = {"Interrupt": {"command": "touch told", "timeout": 3}} | (
        {"Stop": sleep} if sleeper == "hook" else {}
    )
    write_json(tmp_path / "s.json", scenario)
    write_hooks(tmp_path / "hooks.json", **hooks)
    words = ["run", "s.json", "--hooks", "hooks.json", "--log", "log", "--execute-tools", "--json"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-m", "turnflow", *words], cwd=tmp_path, **pipes) as process:
        wait_for((tmp_path / "pid").exists)
        process.send_signal(number)
        out, err = process.communicate(timeout=60)
    assert process.returncode == 130 and b"Traceback" not in err
    in_turn = sleeper != "shell step"
    assert [turn["status"] for turn in json.loads(out)["turns"]] == [
        "interrupted" if in_turn else "completed"
    ]
    assert (tmp_path / "told").exists() == in_turn
    wait_for(lambda: is_gone((tmp_path / "pid").read_text()))
    replayed = replay(tmp_path / "log")
    assert replayed.ok and not replayed.unfinished


def test_the_demo_fits_one_screen_and_shows_what_its_commands_print(
    cli, tmp_path, monkeypatch, scratch_home, capsys
):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    done = cli("demo")
    assert (done.returncode, done.stderr) == (0, "")
    for part in ("guard.sh blocked", "continued 21 times", "decided again", "saved 19 steps", "hosts-differ"):
        assert part in done.stdout
    assert len(done.stdout.splitlines()) <= 42 and not list(scratch_home.iterdir())

    (folder,) = tmp_path.glob("turnflow-demo-*")
    monkeypatch.chdir(folder)
    for scene in done.stdout.split("\n\n")[:-1]:
        heading, *shown = scene.splitlines()
        main(heading.partition("$ turnflow ")[2].split())
        assert set(shown) - {"  ..."} <= set(capsys.readouterr().out.splitlines()), heading

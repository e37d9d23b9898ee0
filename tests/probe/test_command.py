"""`turnflow probe` as a user runs it."""

import json
import os
import shlex
import signal
import subprocess
import sys
import time

import pytest

from tests.probe.hooks import BLOCK, Hook, guard, install, on
from turnflow.cli import main
from turnflow.testing.probe import probe

CRASHES = Hook("SessionStart", "exit 1")


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_the_printed_command_reproduces_the_finding(cli, tmp_path, scratch_home):
    install(tmp_path, Hook("Stop", BLOCK))
    probed = cli("probe", "--hooks", "hooks.json", "--yes", "--budget", "4")
    assert probed.returncode == 1
    assert "stop-loop: Stop hook echo" in probed.stdout
    assert "rules of Codex" in probed.stdout
    assert list(scratch_home.iterdir()) == []
    assert sorted(path.name for path in tmp_path.iterdir()) == ["hooks.json", "turnflow-findings"]

    command = shlex.split(probed.stdout.partition("see it")[2].partition("\n")[0])
    assert "completed at the cap" in cli(*command[1:]).stdout


def test_json_names_the_hook_and_a_private_scenario_file(project, capsys):
    install(project, CRASHES)
    assert main(["probe", "--hooks", "hooks.json", "--yes", "--json", "--out", "a/b"]) == 1
    (finding,) = json.loads(capsys.readouterr().out)["findings"]
    assert (finding["code"], finding["hook"]) == ("crash", "exit 1")
    assert all(part in finding["message"] for part in ("exit 1", finding["consequence"], finding["fix"]))
    assert os.path.dirname(finding["scenario"]) == str(project / "a" / "b")
    assert os.stat(finding["scenario"]).st_mode & 0o777 == 0o600


def test_nothing_runs_without_consent(cli, tmp_path, marker):
    install(tmp_path, Hook("SessionStart", f"touch {marker}"))
    probed = cli("probe", "--hooks", "hooks.json")
    assert probed.returncode == 2
    assert all(part in probed.stderr for part in (f"touch {marker}", str(tmp_path), "--yes"))
    assert not marker.exists()


@pytest.mark.parametrize(
    ("words", "says"),
    [
        (["--hooks", "absent.json"], "absent.json"),
        (["--hooks", "hooks.json", "--budget", "nan"], "budget"),
        (["--hooks", "hooks.json", "--out", "hooks.json/x"], "--out"),
        ([], "nothing to probe"),
    ],
)
def test_unusable_input_is_refused_before_any_hook_runs(words, says, project, capsys, marker):
    install(project, Hook("SessionStart", f"touch {marker}"))
    assert main(["probe", "--yes", *words]) == 2
    assert says in capsys.readouterr().err
    assert not marker.exists()


def test_of_discovered_hooks_only_the_trusted_are_probed(project, scratch_home, capsys, marker):
    from turnflow import discover

    home = scratch_home / ".codex"
    home.mkdir()
    install(home, CRASHES, Hook("Stop", f"touch {marker}"))
    trusted = discover(project).listed[0]
    (home / "config.toml").write_text(f'[hooks.state."{trusted.key}"]\ntrusted_hash = "{trusted.hash}"\n')
    assert main(["probe", "--yes"]) == 1
    assert "would not run 1 hook" in capsys.readouterr().err
    assert not marker.exists()


def test_a_hooks_output_stays_text(project, capsys):
    install(project, Hook("SessionStart", r"printf '\033[2J' >&2; exit 1"))
    main(["probe", "--hooks", "hooks.json", "--yes"])
    assert r"\x1b[2J" in capsys.readouterr().out


def test_a_seed_gives_the_same_inputs_again_and_another_seed_others(project):
    def inputs(seed):
        (project / "seen").write_text("")
        probe(
            install(project, *guard("""sed 's/.*"tool_input"//' | cksum >> seen""")), seed=seed, in_place=True
        )
        return sorted((project / "seen").read_text().splitlines())

    assert inputs(1) == inputs(1) != inputs(2)


def test_an_edited_scenario_is_not_overwritten(project):
    hooks = install(project, CRASHES)
    first = probe(hooks).findings[0].scenario
    assert probe(hooks).findings[0].scenario == first
    first.write_text("mine")
    assert probe(hooks).findings[0].scenario != first
    assert first.read_text() == "mine"


def test_no_generated_call_is_executed(project):
    probe(install(project, *guard(on("touch executed", "true"))), in_place=True)
    assert not (project / "executed").exists()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_leaves_no_process_and_no_file(number, tmp_path, tmp_path_factory):
    pids = tmp_path_factory.mktemp("outside") / "pids"
    hangs = f"echo $$ >> {pids}; exec sleep 600"
    install(tmp_path, *guard(hangs), Hook("Interrupt", hangs), Hook("SessionEnd", hangs))
    scratch = tmp_path_factory.mktemp("scratch")
    command = [sys.executable, "-m", "turnflow", "probe", "--hooks", "hooks.json", "--yes", "--budget", "600"]
    environment = {**os.environ, "TMPDIR": str(scratch)}
    with subprocess.Popen(
        command, cwd=tmp_path, env=environment, stderr=subprocess.PIPE, text=True
    ) as process:
        while not pids.exists() and process.poll() is None:
            time.sleep(0.01)
        process.send_signal(number)
        assert "Traceback" not in process.communicate(timeout=60)[1]
    assert process.returncode == 130
    for pid in pids.read_text().split():
        with pytest.raises(ProcessLookupError):
            os.kill(int(pid), 0)
    assert list(scratch.iterdir()) == []

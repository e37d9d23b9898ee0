"""`turnflow backtest`, as a user sees it."""

import json
import os
import signal
import subprocess
import sys

import pytest

from tests.backtest.sessions import CODEX, guard, rewrites, rollout, says
from tests.support import hook_set, is_gone, wait_for, write_hooks
from turnflow.analysis.backtest import backtest
from turnflow.render.backtest import render_backtest


def text_of(tmp_path, hook, *commands):
    session = rollout(tmp_path / "r.jsonl", *commands)
    return "\n".join(render_backtest(backtest(hook_set(hook), session, cwd=tmp_path)))


def test_text_groups_by_reason_and_states_its_limits(tmp_path):
    text = text_of(tmp_path, ("PreToolUse", guard("shred")), "ls", "shred a", "shred a", "shred \x1b[2Jb")
    for part in (
        "3 of 4 points would change, in 1 Codex rollout.",
        "3 calls newly blocked",
        '3 × "No shred."',
        "shred a  (twice)",
        "r.jsonl:7",
        "4 of 4",
        "Codex's rules",
        "nobody knows what the model would have done",
    ):
        assert part in text
    assert "\x1b" not in text


@pytest.mark.parametrize(
    ("hook", "parts"),
    [
        ((says({"verdict": "no"}),), ["field verdict", "so the tool runs", "A valid output is"]),
        (("echo checking; echo {}",), ["printed what Codex ignores (once), so the tool runs"]),
        ((f"{sys.executable} missing.py",), ["newly blocked", "The hook is broken"]),
        (("exit 1", {"fails_closed": True}), ["exited 1, so it blocks, as onFailure says"]),
        (("true", {"matcher": "Read"}), ["None of 1 point", "The matcher Read never matched"]),
        ((rewrites("ls -a"),), ["1 call newly rewritten", "ls → ls -a"]),
    ],
)
def test_text_says_what_a_hook_did(hook, parts, tmp_path):
    text = text_of(tmp_path, ("PreToolUse", *hook), "ls")
    assert [part for part in parts if part not in text] == []


def test_text_stays_short_when_every_reason_differs(tmp_path):
    text = text_of(tmp_path, ("PreToolUse", "echo $$ >&2; exit 2"), *["ls"] * 15)
    assert "and 5 more, for 5 other reasons" in text


def test_json(cli, tmp_path):
    write_hooks(tmp_path / "new.json", PreToolUse="echo oops >&2; exit 1")
    done = cli("backtest", "--hooks", "new.json", CODEX / "code-mode-rewrite", "--yes", "--json")
    report = json.loads(done.stdout)
    assert (done.returncode, report["evaluated"], report["not_rebuilt"]) == (0, 1, 0)
    [change] = report["changed"]
    assert (change["line"], change["before"], change["after"]) == (14, "rewritten", "failed")
    assert change["reason"].endswith("exited 1: oops, so the tool runs")
    assert "hook-stdin.jsonl: not a session file" in done.stderr


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([CODEX / "stop-loop"], "--yes"),
        (["missing.jsonl", "--yes"], "missing.jsonl: no such file"),
        (["new.json", "--yes"], "not a session file"),
        ([".", "--yes"], "no .jsonl"),
    ],
)
def test_nothing_runs_without_consent_and_a_session(words, message, cli, tmp_path, marker):
    write_hooks(tmp_path / "new.json", Stop=f"touch {marker}")
    done = cli("backtest", "--hooks", "new.json", *words)
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr and not marker.exists()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_leaves_no_process_and_no_transcript(number, tmp_path):
    write_hooks(tmp_path / "new.json", PreToolUse="sleep 60 & echo $! >> pids; wait")
    paths = [rollout(tmp_path / f"{name}.jsonl", "ls", session=name) for name in "ab"]
    pids, scratch = tmp_path / "pids", tmp_path / "scratch"
    pids.touch()
    scratch.mkdir()
    command = [
        sys.executable,
        "-m",
        "turnflow",
        "backtest",
        "--hooks",
        "new.json",
        "-y",
        "--in-place",
        "--jobs",
        "2",
        *paths,
    ]
    with subprocess.Popen(
        command,
        cwd=tmp_path,
        env={**os.environ, "TMPDIR": str(scratch)},
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        wait_for(lambda: len(pids.read_text().split()) == 2)
        process.send_signal(number)
        assert b"Traceback" not in process.communicate(timeout=30)[1]
    assert process.returncode == 130
    wait_for(lambda: all(map(is_gone, pids.read_text().split())))
    assert list(scratch.iterdir()) == []

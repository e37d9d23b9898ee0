"""A session id, the start of one, or `-` stands wherever a file does."""

import gzip
import json
import os
import pty
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import pytest

from tests.sources.rows import Claude, Codex, save
from tests.support import ROOT, write_hooks
from turnflow import scan, why
from turnflow.errors import InputError
from turnflow.sources import open_session

ROLLOUT = next(ROOT.glob("rollouts/recorded/codex-0.177.4/stop-loop/rollout-*"))
THREAD = ROLLOUT.stem[-36:]
COMMANDS = {
    "why": (["why", "--json"], lambda out: json.loads(out)["session_id"] == THREAD),
    "replay": (["replay", "--json"], lambda out: json.loads(out)["files"][0]["turns"] > 0),
    "scan": (["scan", "--json"], lambda out: json.loads(out)["sessions"][0]["session_id"] == THREAD),
    "report": (["report", "-o", "-"], lambda out: "Stop hook" in out),
    "backtest": (
        ["backtest", "--hooks", "hooks.json", "--yes", "--json"],
        lambda out: json.loads(out)["changed"],
    ),
}


def keep(home, place, content=None):
    path = home / place
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content or ROLLOUT.read_bytes())
    return path


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize("name", [THREAD, THREAD[:8], "-"])
def test_every_command_takes_it(cli, tmp_path, scratch_home, command, name):
    kept = keep(scratch_home, f".codex/sessions/2027/01/02/{ROLLOUT.name}")
    write_hooks(tmp_path / "hooks.json", Stop="true")
    (temporary := scratch_home / "temporary").mkdir()
    words, holds = COMMANDS[command]
    piped = ROLLOUT.read_text(encoding="utf-8") if name == "-" else ""
    done = cli(*words, name, input=piped, env={**os.environ, "TMPDIR": str(temporary)})
    assert (done.returncode, bool(holds(done.stdout))) == (0, True), done.stderr
    if command != "report":
        assert f'"file":"{"-" if name == "-" else kept}"' in done.stdout
    assert list(temporary.iterdir()) == []


@pytest.mark.parametrize(
    "place",
    [
        ".claude/projects/-app/abcd1234-5678.jsonl",
        ".claude/projects/-app/0000/subagents/agent-abcd1234.jsonl",
        ".codex/archived_sessions/rollout-2027-01-02T10-00-00-abcd1234-5678.jsonl.gz",
        ".local/state/turnflow/logs/2027-01-02T10-00-00.1-abcd1234-5678.jsonl",
    ],
)
def test_an_id_is_found_in_each_programs_folder(scratch_home, place):
    kept = keep(scratch_home, place)
    assert why("ABCD12").path == kept
    for other in ("2027", "1234"):
        with pytest.raises(InputError, match=f"{other}: no such file, and no session with such an id"):
            why(other)


def test_an_ambiguous_prefix_lists_the_ids(scratch_home):
    for name in ("abcd1", "abcd12", "abcd2"):
        keep(scratch_home, f".claude/projects/p/{name}.jsonl")
    with pytest.raises(InputError, match=r"abcd: 3 session ids start like this.*abcd1, abcd12, abcd2"):
        why("abcd")
    assert why("abcd1").path.name == "abcd1.jsonl"


def test_an_id_with_several_files_is_the_newest_or_all(scratch_home):
    x, start = Codex(), ".codex/sessions/rollout-2027-01-02T10-00-00-abcd1234"
    os.utime(keep(scratch_home, f"{start}.jsonl"), (1, 1))
    later = save(scratch_home, x.opening(), x.answer(1), name=f"{start}_ffff0000.jsonl")
    assert why("abcd").path == later
    assert len(scan("abcd", cache=False).sessions) == 2


def test_a_file_comes_before_an_id_and_before_stdin(scratch_home, tmp_path, monkeypatch):
    keep(scratch_home, ".claude/projects/p/abcd1234.jsonl")
    monkeypatch.chdir(tmp_path)
    for name in ("abcd", "./-"):
        save(tmp_path, Claude().user(), name=name)
        with open_session(name) as session:
            assert session.program == "claude-code"


def test_a_terminal_is_not_waited_for(cli):
    ours, theirs = pty.openpty()
    with open(ours), open(theirs) as terminal:
        done = cli("why", "-", stdin=terminal)
    assert (done.returncode, "stdin is a terminal" in done.stderr) == (2, True)


def test_workers_of_any_kind_read_what_was_piped(tmp_path):
    with save(tmp_path, gzip.compress(ROLLOUT.read_bytes())).open("rb") as piped:
        stdin = os.dup(0)
        os.dup2(piped.fileno(), 0)
        try:
            with ProcessPoolExecutor(1, get_context("spawn")) as pool:
                [session] = scan("-", executor=pool).sessions
        finally:
            os.dup2(stdin, 0)
            os.close(stdin)
    assert (str(session.path), session.id) == ("-", THREAD)

import json
import shlex
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import date

import pytest
import zstandard

from tests.why.stories import RECORDED, STEP_TOKENS, STOP_HOOK, Rollout, play, recorded
from turnflow.analysis.scan import scan
from turnflow.cli import main
from turnflow.render.progress import progress_bar


@pytest.fixture
def ask(capfd):
    def run(*words):
        status = main(["scan", *map(str, words)])
        return status, *capfd.readouterr()

    return run


def busy(steps, day="2026-06-01"):
    rollout = Rollout(day).turn()
    for number in range(steps):
        rollout.call(f"work {number}")
    return rollout.call(name="wait", args={"cell_id": "1"}).say().end()


def test_totals_over_the_recordings_count_copied_history_once():
    turns = [
        turn
        for listing in RECORDED.rglob("expected.json")
        for turns in json.loads(listing.read_text(encoding="utf-8")).values()
        for turn in turns
    ]
    totals = scan(RECORDED, cache=False).to_json()["totals"]
    assert totals["turns"] == len(turns)
    assert totals["runaways"] == 8
    assert totals["model_steps"] == sum(cost["steps"] for cost in totals["by_cause"].values())


@pytest.mark.parametrize(
    "folder", ["codex-0.177.4/fork-legacy-history", "codex-0.177.4/revert", "claude-2.1.358/fork"]
)
def test_a_fork_adds_only_its_own_tokens(folder):
    listing = json.loads((RECORDED / folder / "expected.json").read_text(encoding="utf-8"))
    expected = sum(turn["tokens"]["input"] for turns in listing.values() for turn in turns)
    assert scan(RECORDED / folder).totals.tokens.input == expected


def test_a_small_runaway_ranks_above_a_long_ordinary_session(ask, tmp_path):
    busy(300).save(tmp_path / "long.jsonl")
    looping = Rollout().turn().stop_loop(9).end().turn().say().end().save(tmp_path / "it's looping.jsonl")
    result = json.loads(ask(tmp_path, "--json")[1])
    assert [(s["runaway"], s["unasked_tokens"], s["turns"]) for s in result["sessions"]] == [
        (True, 9 * STEP_TOKENS, 2),
        (False, 0, 1),
    ]
    assert result["totals"]["by_hook"] == {STOP_HOOK: {"steps": 9, "tokens": 9 * STEP_TOKENS, "times": 9}}

    status, out, _ = ask(tmp_path, "--top", 1)
    assert status == 0
    assert out.startswith("1 of 2 sessions ran away")
    assert "long.jsonl" not in out
    assert shlex.split(out.splitlines()[-1]) == ["turnflow", "why", str(looping), "--turn", "1"]


def test_loops_within_one_another_are_paid_for_once():
    (session,) = scan(recorded("stop-demands-denied-tool")).sessions
    assert session.unasked_tokens == session.tokens.total - session.costs.by_cause["prompt"].tokens


def test_without_a_runaway_it_still_says_where_the_tokens_went(ask, tmp_path):
    out = ask(busy(8).save(tmp_path / "s.jsonl"))[1]
    assert out.startswith("No runaway in 1 session")
    rows = [line.split() for line in out.splitlines()]
    assert ["exec_command", "8", "8,080", "80%"] in rows
    assert ["polling", "1", "1,010", "10%", "wait"] in rows


def test_a_session_in_three_files_counts_once(tmp_path):
    rollout = busy(2).turn().call("one")
    rollout.save(tmp_path / "a-early.jsonl")
    whole = rollout.say().end().save(tmp_path / "b-whole.jsonl")
    (tmp_path / "c.jsonl.zst").write_bytes(zstandard.compress(whole.read_bytes()))
    result = scan(tmp_path)
    assert [(row["file"], row["model_steps"]) for row in result.rows()] == [(str(whole), 6)]
    assert [(file.code, str(whole) in file.reason) for file in result.skipped] == [("copy", True)] * 2


def test_a_copy_that_nothing_marks_keeps_its_own_turns_and_their_numbers(tmp_path):
    parent = Rollout().turn().stop_loop(9).end()
    parent.save(tmp_path / "parent.jsonl")
    fork = Rollout("2026-06-02").turn().stop_loop(1).end()
    fork.lines[1:1] = parent.lines[1:]
    fork.save(tmp_path / "fork.jsonl")
    found = [(s.path.name, s.runaway, s.model_steps, s.worst_turn) for s in scan(tmp_path).sessions]
    assert found == [("parent.jsonl", True, 10, 1), ("fork.jsonl", False, 2, 2)]


def test_default_folders_leave_scripted_runs_out(scratch_home, tmp_path):
    busy(1).save(scratch_home / ".codex/sessions/2026/06/01/a.jsonl")
    busy(1).save(scratch_home / ".codex/archived_sessions/b.jsonl")
    (scratch_home / ".claude/projects").mkdir(parents=True)
    shutil.copy(recorded("plain", "claude-2.1.358"), scratch_home / ".claude/projects")
    log = play(tmp_path, {"Stop": [{"command": "true"}]}, [{"say": "done"}])
    assert [session.path for session in scan(log).sessions] == [log]
    result = scan()
    assert sorted(session.program for session in result.sessions) == ["claude-code", "codex", "codex"]
    assert [(file.path, file.code) for file in result.skipped] == [(log, "scripted")]


def test_a_log_and_the_transcripts_that_its_hooks_saw_count_once(tmp_path):
    spawn = [{"call": "spawn_agent", "args": {"message": "help"}}, {"call": "wait_agent", "args": {}}]
    done = [{"say": "done", "tokens": 100}] * 3
    hooks = {event: [{"command": "true"}] for event in ("Stop", "SubagentStop")}
    for replies, files in (([*spawn, *done], 2), (done, 1)):
        log = play(tmp_path, hooks, replies, done)
        state = log.parent.parent
        result = scan(state)
        assert result.to_json()["totals"] == scan(log).to_json()["totals"]
        assert [session.path for session in result.sessions] == [log]
        assert [file.code for file in result.skipped] == ["copy"] * files
        shutil.rmtree(state)


@pytest.mark.parametrize("jobs", [1, 2])
def test_progress_moves_within_a_file(tmp_path, monkeypatch, jobs):
    monkeypatch.setattr("turnflow.log.blocks.BLOCK_BYTES", 2**14)
    monkeypatch.setattr("turnflow.analysis.scan.reading.BATCH_BYTES", 1)
    monkeypatch.setattr("turnflow.analysis.scan.workers._REPORT_SECONDS", 0.001)
    for name in "ab":
        busy(5000).save(tmp_path / f"{name}.jsonl")
    reports = []
    scan(tmp_path, jobs=jobs, cache=False, progress=lambda done, total: reports.append(done / total))
    assert (reports, reports[-1]) == (sorted(reports), 1)
    assert len(set(reports)) > 3


def test_since(tmp_path):
    busy(1, "2026-05-20").save(tmp_path / "old.jsonl")
    busy(1, "2026-06-10").save(tmp_path / "new.jsonl")
    result = scan(tmp_path, since=date(2026, 6, 1))
    assert [session.path.name for session in result.sessions] == ["new.jsonl"]
    assert [(file.path.name, file.code) for file in result.skipped] == [("old.jsonl", "older")]


def test_nothing_is_skipped_in_silence(ask, tmp_path):
    damaged = busy(2)
    damaged.lines.insert(4, b'{"half\n')
    damaged.save(tmp_path / "damaged.jsonl")
    (tmp_path / "empty.jsonl").touch()
    (tmp_path / "other.jsonl").write_text('{"a": 1}\n')
    (tmp_path / "dangling.jsonl").symlink_to("nowhere")
    status, out, err = ask(tmp_path)
    assert status == 0
    assert "damaged.jsonl:5:" in err
    for words in ("empty.jsonl", "the file is empty", "other.jsonl", "not a session", "dangling.jsonl"):
        assert words in out
    assert len(json.loads(ask(tmp_path, "--json")[1])["skipped"]) == 3
    assert ask(tmp_path / "empty.jsonl")[0] == ask(tmp_path / "missing")[0] == 2


def test_a_folders_files_are_found_whatever_their_names_and_through_links(tmp_path):
    folder = tmp_path / "sessions"
    busy(1).save(folder / "rollout.jsonl.bak")
    (folder / "2025").symlink_to(busy(2).save(tmp_path / "other disk/old.jsonl").parent)
    (folder / "again").symlink_to(folder)
    (folder / "notes.txt").write_text("Buy milk.")
    result = scan(folder)
    assert [session.path.name for session in result.sessions] == ["old.jsonl", "rollout.jsonl.bak"]
    assert [(file.path.name, file.code) for file in result.skipped] == [("notes.txt", "other")]
    assert [file.code for file in scan([folder / "notes.txt", folder]).skipped] == ["unreadable"]


def test_no_sessions_at_all(ask):
    status, out, err = ask("--json")
    assert (status, json.loads(out)["sessions"]) == (0, [])
    assert "no session was found" in err


def test_every_way_to_run_gives_the_same_answer(monkeypatch):
    monkeypatch.setattr("turnflow.analysis.scan.reading.BATCH_BYTES", 500_000)
    folder, reports = RECORDED / "codex-0.177.4", []
    alone = scan(folder, jobs=1, cache=False, progress=lambda *report: reports.append(report)).to_json()
    assert scan(folder, jobs=2, cache=False).to_json() == alone
    with ThreadPoolExecutor(3) as threads:
        assert scan(folder, executor=threads, cache=False).to_json() == alone
    assert len(reports) > 2
    assert reports[-1][0] == reports[-1][1]


@pytest.mark.parametrize("terminal", [True, False])
def test_progress_is_drawn_only_on_a_terminal(monkeypatch, capsys, terminal):
    monkeypatch.setattr("turnflow.render.progress._QUIET_SECONDS", 0)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: terminal)
    monkeypatch.setenv("TERM", "xterm")
    with progress_bar("Scanning") as report:
        report(1, 2)
    out, err = capsys.readouterr()
    assert (out, "50%" in err) == ("", terminal)

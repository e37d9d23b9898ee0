"""The command, its screen, and the system's notices."""

import io
import json
import re
import signal
import subprocess
import sys
from contextlib import closing
from itertools import islice

import pytest

from tests.why.stories import Rollout
from turnflow import InputError
from turnflow.analysis.watch import sessions
from turnflow.cli import main
from turnflow.render.footer import Footer
from turnflow.sources import changes

HOSTILE = "$(touch pwned) \\u001b[2J"


def test_a_session_that_starts_later_is_warned_of_and_the_command_gets_the_finding(tmp_path, scratch_home):
    words = [sys.executable, "-m", "turnflow", "watch", "--json", "--exec", "cat; exit 3"]
    pipes = dict.fromkeys(("stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(words, cwd=tmp_path, text=True, **pipes) as process:
        try:
            assert "watching" in process.stderr.readline()
            story = Rollout().turn().stop_loop(7, HOSTILE)
            path = story.save(scratch_home / ".codex/sessions/2026/06/01/rollout.jsonl")
            status, warning = (json.loads(process.stdout.readline()) for _ in range(2))
            said, failed = process.stderr.readline(), process.stderr.readline()
        finally:
            process.send_signal(signal.SIGTERM)
        assert (process.stdout.read(), process.wait()) == ("", 0)
    assert (status["type"], status["status"], status["tokens"]) == ("session", "working", 8080)
    assert (warning["type"], warning["kind"], warning["file"]) == ("runaway", "stop_hook", str(path))
    assert (json.loads(said.partition("said: ")[2]), warning["loop"]["reason"]) == (warning, HOSTILE)
    assert "--exec exited 3" in failed
    assert not (tmp_path / "pwned").exists()


def test_in_a_pipe_the_steps_of_a_runaway_do_not_follow_its_warning(tmp_path, monkeypatch, capsys):
    def growing(folders, start):
        start()
        story = Rollout().turn().say()
        for _ in range(20):
            yield [story.stop_hook().say().save(tmp_path / "s.jsonl")]
        yield [story.end().save(tmp_path / "s.jsonl")]

    monkeypatch.setattr(sessions, "PATIENCE_SECONDS", 60)
    monkeypatch.setattr(sessions, "changed_files", growing)
    monkeypatch.setattr("turnflow.cli.watch.stop_in_order_on_signals", lambda: None)
    assert main(["watch", str(tmp_path)]) == 0
    *before, warning, _, command, end = capsys.readouterr().out.splitlines()
    assert before[0].endswith("in project: 2,020 tokens; turn 1, 2 steps: working")
    assert "RUNAWAY: a Stop hook blocked 6 times" in warning
    assert command.endswith("s.jsonl --turn 1")
    assert end.endswith("21,210 tokens; idle after turn 1")


def test_a_warning_stays_on_a_screen_that_is_too_small_for_all(monkeypatch):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    for name, value in {"TERM": "xterm", "COLUMNS": "30", "LINES": "10"}.items():
        monkeypatch.setenv(name, value)
    with Footer(terminal := Terminal()) as footer:
        footer.pin([f"warning {n} " + "word " * 6 for n in range(9)], [f"row {n} " * 9 for n in range(20)])
        footer.say(f"line {n}" for n in range(50))
        below = re.sub(r"\x1b\[[\d;?]*\w", "", terminal.getvalue()).partition("line 49\n")[2].splitlines()
    assert (len(below), max(map(len, below))) == (9, 30)
    assert (below[0], below[3][:9], below[-1]) == ("(7 more above)", "warning 8", "  and 17 more")


def test_files_are_found_by_notice_and_in_the_end_without_one(tmp_path, monkeypatch):
    monkeypatch.setattr(changes, "_GATHER_MILLISECONDS", 2)
    monkeypatch.setattr(changes, "_QUIET_MILLISECONDS", 5)
    old = {Rollout().save(tmp_path / f"{number}.jsonl") for number in range(60)}
    (tmp_path / "packed.jsonl.zst").touch()
    with closing(changes.changed_files([tmp_path], lambda: None)) as found:
        assert set().union(*islice(found, 3)) == old
    monkeypatch.setattr(changes, "_SWEPT_AT_A_TIME", 0)
    with closing(changes.changed_files([tmp_path], lambda: None)) as found:
        assert next(found) == set()
        new = Rollout().save(tmp_path / "a" / "b" / "new.jsonl")
        assert new in next(filter(None, islice(found, 5000)))


def test_a_name_that_is_not_utf8_does_not_end_the_watch(tmp_path, monkeypatch):
    for name, value in {"_GATHER_MILLISECONDS": 2, "_QUIET_MILLISECONDS": 5, "_SWEPT_AT_A_TIME": 0}.items():
        monkeypatch.setattr(changes, name, value)
    with closing(changes.changed_files([tmp_path], lambda: None)) as found:
        next(found)
        for name in ("\udcff/odd.jsonl", "later.jsonl"):
            new = Rollout().save(tmp_path / name)
            assert any(new in paths for paths in islice(found, 5000))
    with pytest.raises(InputError, match="not UTF-8"):
        next(changes.changed_files([tmp_path / "\udcff"], lambda: None))

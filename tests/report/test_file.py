"""The command, and the file that it writes."""

import os
import shutil
import stat
import sys

import pytest

from tests.bench.inputs import write_session
from tests.report.sessions import example, rollout, write_log
from turnflow import InputError, report
from turnflow import events as e
from turnflow.render.report import Budget

CHART_BYTES = 120_000


def mode_of(path):
    return stat.S_IMODE(path.stat().st_mode)


def test_the_page_is_private_and_the_same_every_time(cli, tmp_path):
    page, pages = tmp_path / "out.html", []
    for seed, zone in (("1", "UTC"), ("2", "Asia/Tokyo")):
        environment = os.environ | {"PYTHONHASHSEED": seed, "TZ": zone}
        done = cli("report", example("subagent"), "-o", "out.html", env=environment)
        assert (done.returncode, done.stdout, done.stderr, mode_of(page)) == (
            0,
            "Wrote out.html.\n",
            "",
            0o600,
        )
        pages.append(page.read_bytes())
        page.chmod(0o644)
    assert pages[0] == pages[1]
    assert os.listdir(tmp_path) == ["out.html"]


def test_a_terminal_does_not_colour_the_page(monkeypatch):
    plain = report(example("stop-cap")).html
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.delenv("NO_COLOR", raising=False)
    assert report(example("stop-cap")).html == plain


@pytest.mark.parametrize("name", ["log.jsonl", "link.html", "notes.html", "."])
def test_nothing_but_a_report_is_replaced(tmp_path, name):
    log = shutil.copyfile(example("stop-loop"), tmp_path / "log.jsonl")
    (tmp_path / "link.html").symlink_to(log)
    (tmp_path / "notes.html").write_text("<!doctype html>mine")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(InputError, match="nothing was written"):
        report(log, tmp_path / name)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_bad_input_leaves_the_earlier_report(cli, tmp_path):
    earlier = report(example("stop-loop"), tmp_path / "out.html").html
    (tmp_path / "notes.txt").write_text("hello\n")
    for words, message in (
        (["notes.txt"], "not a session file"),
        ([example("crash"), "--turn", 9], "no turn 9"),
    ):
        done = cli("report", *words, "-o", "out.html")
        assert (done.returncode, message in done.stderr) == (2, True)
    assert (tmp_path / "out.html").read_text(encoding="utf-8") == earlier


def test_a_session_without_turns_says_so(tmp_path):
    log = write_log(tmp_path / "log.jsonl", [e.LogStarted(format=1, rules=1, origin="agent")])
    assert "<h1>The session has no turns yet.</h1>" in report(log).html


def test_damage_is_listed_and_drawn(tmp_path):
    lines = rollout("stop-loop").read_bytes().split(b"\n")
    lines[18] = lines[18][:60]
    (tmp_path / "torn.jsonl").write_bytes(b"\n".join(lines))
    html = report(tmp_path / "torn.jsonl").html
    assert "<li>line 19: " in html
    assert '"title":"gap"' in html


def test_the_page_stays_within_its_budget_and_says_what_it_cut(tmp_path):
    write_session("codex", tmp_path / "long.jsonl", 6, stop_blocks=200)
    budget = Budget(text_bytes=60_000, mark_bytes=80_000, turn_marks=100, turns=20)
    page = report(tmp_path / "long.jsonl", budget=budget)
    empty = len(report(example("crash")).html)
    assert len(page.html.encode()) - empty < 60_000 * 1.2 + 80_000 + 20 * 3000 + CHART_BYTES
    assert len(page.cuts) == 5
    assert all(cut in page.html for cut in page.cuts)
    assert report(rollout("runaway-stop-500")).cuts == []


def long_reply(folder, length):
    path, text = folder / "long.jsonl", b"A" + b"x" * (length - 2) + b"Z"
    path.write_bytes(rollout("stop-loop").read_bytes().replace(b"Really done.", text))
    return path


def test_a_long_text_is_whole_while_there_is_room(tmp_path):
    page = report(long_reply(tmp_path, 500_000))
    assert (f"A{'x' * 499_998}Z" in page.html, page.cuts) == (True, [])


def test_the_longest_text_gives_way_first_and_keeps_both_ends(tmp_path):
    page = report(long_reply(tmp_path, 100_000), budget=Budget(text_bytes=20_000))
    assert f"A{'x' * 1999}\\n[… 96,000 characters cut …]\\n{'x' * 1999}Z" in page.html
    assert page.cuts == ["96,000 characters in the middle of 1 long text"]


def test_full_cuts_nothing(cli, tmp_path):
    path = long_reply(tmp_path, 13_000_000)
    assert "--full cuts nothing" in cli("report", path, "-o", "out.html").stdout
    assert (tmp_path / "out.html").stat().st_size < 1_000_000
    assert cli("report", path, "-o", "out.html", "--full").stdout == "Wrote out.html.\n"
    assert (tmp_path / "out.html").stat().st_size > 13_000_000

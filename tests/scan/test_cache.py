"""The cache saves time, and never changes an answer."""

import os
import time

import pytest

from tests.why.stories import RECORDED, Rollout
from turnflow import places, stamps
from turnflow.analysis.scan import scan, summary
from turnflow.render.scan import render_scan


@pytest.fixture(autouse=True)
def opened(monkeypatch):
    """The names of the files that were read. Even a file that was just written is cached."""
    names, real = [], summary.open_session
    monkeypatch.setattr(stamps, "SETTLED_NS", -(10**9))
    monkeypatch.setattr(
        summary, "open_session", lambda path, **options: names.append(path.name) or real(path, **options)
    )
    return names


def entries():
    return list(places.cache_folder().glob("*/*/*"))


def looping(path, rounds=7):
    return Rollout().turn().stop_loop(rounds, "Tests fail.").end().save(path)


def test_a_warm_scan_reads_no_session_and_says_the_same(opened):
    cold = scan(RECORDED, jobs=1)
    opened.clear()
    warm = scan(RECORDED, jobs=1)
    assert set(opened) == {file.path.name for file in cold.skipped if file.code != "other"}
    assert warm.to_json() == cold.to_json()
    assert render_scan(warm) == render_scan(cold)


def test_only_the_changed_file_is_read_again(tmp_path, opened):
    looping(tmp_path / "a.jsonl")
    looping(tmp_path / "b.jsonl")
    scan(tmp_path)
    opened.clear()
    looping(tmp_path / "b.jsonl", 9)
    assert scan(tmp_path).totals.counts["model_steps"] == 18
    assert opened == ["b.jsonl"]


@pytest.mark.skipif(os.name == "nt", reason="Windows keeps no time of change")
def test_an_edit_that_keeps_size_and_time_is_noticed(tmp_path):
    path = looping(tmp_path / "a.jsonl")
    before = path.stat()
    scan(path)
    time.sleep(0.02)
    path.write_bytes(path.read_bytes().replace(b"Tests fail.", b"Lints fail."))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert scan(path).sessions[0].runaways[0].text == "Lints fail."


def test_a_file_that_is_still_changing_is_not_cached(tmp_path, monkeypatch):
    monkeypatch.setattr(stamps, "SETTLED_NS", 3600 * 10**9)
    scan(looping(tmp_path / "a.jsonl"))
    assert entries() == []


@pytest.mark.parametrize(
    "damage", [lambda _: b"", lambda b: b[:-9], lambda b: b.replace(b"Tests fail.", b"Lints fail.")]
)
def test_a_damaged_entry_is_ignored(tmp_path, opened, damage):
    path = looping(tmp_path / "a.jsonl")
    expected = scan(path).to_json()
    (entry,) = entries()
    entry.write_bytes(damage(entry.read_bytes()))
    assert scan(path).to_json() == expected
    assert len(opened) == 2

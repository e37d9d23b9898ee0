"""No state of the cache changes an answer, and the cache keeps to its bounds."""

import errno
import os
import pickle
import stat
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.index.asking import answer, skipped_bytes, write
from tests.why.stories import Rollout
from turnflow import places
from turnflow.analysis.why import why
from turnflow.analysis.why.listeners import Choice
from turnflow.sources import recent
from turnflow.sources.index import snapshots, store
from turnflow.sources.session import SessionFile

posix = pytest.mark.skipif(os.name != "posix", reason="Windows has no such modes")


def session(path):
    rollout = Rollout()
    for rounds in (1, 7, 2, 1):
        rollout.turn().stop_loop(rounds).end()
    return rollout.save(path)


@pytest.fixture
def seen(tmp_path):
    answer("why", path := session(tmp_path / "a.jsonl"))
    return path


def stored(pattern="*/*"):
    return sorted((places.cache_folder() / "index").glob(pattern))


def make_pipe(path):
    path.unlink()
    os.mkfifo(path)


DAMAGE = {
    "emptied": lambda path: path.write_bytes(b""),
    "cut": lambda path: path.write_bytes(path.read_bytes()[:-9]),
    "changed": lambda path: path.write_bytes(path.read_bytes().replace(b"fail", b"pass").replace(b"K", b"k")),
    "deleted": lambda path: path.unlink(),
    "a pipe": pytest.param(make_pipe, marks=posix),
    "open to others": pytest.param(lambda path: path.chmod(0o666), marks=posix),
}


@pytest.mark.parametrize("which", ["*/table", "*/[0-9a-f]*"])
@pytest.mark.parametrize("damage", DAMAGE.values(), ids=DAMAGE)
def test_a_damaged_cache_is_passed_over_and_mended(seen, which, damage):
    for path in stored(which):
        damage(path)
    assert skipped_bytes("why", seen) == 0
    assert skipped_bytes("why", seen) > 0


def test_the_entry_of_another_file_or_of_other_code_is_not_used(seen, tmp_path, monkeypatch):
    [ours] = stored("*/table")
    answer("why", session(tmp_path / "b.jsonl"))
    ours.write_bytes(next(table for table in stored("*/table") if table != ours).read_bytes())
    assert skipped_bytes("why", seen) == 0
    monkeypatch.setattr(store, "_code", lambda: b"the next release")
    assert skipped_bytes("why", seen) == 0


@pytest.mark.parametrize("code", [errno.ENOSPC, errno.EROFS])
def test_a_full_or_read_only_cache_is_still_read(seen, monkeypatch, code):
    def refuse(*_):
        raise OSError(code, os.strerror(code))

    before = stored()
    monkeypatch.setattr(os, "replace", refuse)
    write(seen, seen.read_bytes() * 2)
    assert skipped_bytes("why", seen) > 0
    assert stored() == before


def test_a_file_in_the_place_of_the_cache_costs_only_time(tmp_path):
    places.cache_folder().parent.mkdir(parents=True)
    places.cache_folder().write_text("")
    path = session(tmp_path / "a.jsonl")
    assert [skipped_bytes(command, path) for command in ("why", "why", "scan", "scan")] == [0] * 4


def test_a_value_too_deep_to_save_costs_only_time(tmp_path):
    rollout = Rollout().turn().call("ls").stop_loop(7)
    path = write(
        tmp_path / "a.jsonl", b"".join(rollout.lines).replace(b'\\"ls\\"', b"[" * 900 + b"]" * 900, 1)
    )
    assert max(skipped_bytes("why", path) for _ in range(2)) < path.read_bytes().index(b"[[")


def test_readings_side_by_side_agree(tmp_path):
    path = session(tmp_path / "a.jsonl")

    def told(number, cache=True):
        return why(path, listener=Choice(number % 4 + 1), cache=cache).to_json()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(told, range(12))) == [told(number, cache=False) for number in range(4)] * 3


@posix
def test_the_cache_is_private_and_optional(tmp_path):
    path = session(tmp_path / "a.jsonl")
    asked = [("why", path), ("scan", path), ("replay", path, "--turn", 2), ("extract", path, "--turn", 4)]
    for words in asked:
        answer(*words, "--no-cache")
    assert not places.cache_folder().exists()
    for words in asked:
        answer(*words)
    made = [places.cache_folder(), *places.cache_folder().rglob("*")]
    assert {(each.is_dir(), stat.S_IMODE(each.stat().st_mode)) for each in made} == {
        (True, 0o700),
        (False, 0o600),
    }


def test_the_cache_keeps_to_its_size(tmp_path, monkeypatch):
    monkeypatch.setattr(store, "MAX_BYTES", 500_000)
    for number in range(12):
        answer("why", path := session(tmp_path / f"{number}.jsonl"))
        assert sum(part.stat().st_size for part in stored()) <= 500_000
    assert len(stored("*/table")) < 12
    assert skipped_bytes("why", path) > 0


def test_the_entries_of_deleted_files_go_with_the_first_write_of_a_day(seen, tmp_path):
    seen.unlink()
    [tally] = stored("written-*")
    tally.rename(tally.with_name("written-1"))
    answer("why", session(tmp_path / "b.jsonl"))
    assert len(stored("*/table")) == len(stored("written-*")) == 1


@pytest.mark.parametrize(
    ("module", "name"),
    [
        ("os", "getcwd"),
        ("builtins", "eval"),
        ("turnflow.analysis.walk", "Path"),
        ("turnflow.analysis.walk", "os.getcwd"),
        ("turnflow.analysis.replay", "replay"),
        ("turnflow.runtime.session", "Session"),
        ("turnflow.sources.index.snapshots", "import_module"),
    ],
)
def test_a_snapshot_can_name_only_the_classes_of_a_reading(module, name):
    with pytest.raises(pickle.UnpicklingError, match="no place"):
        snapshots.load([f"c{module}\n{name}\n.".encode()])


def test_a_set_of_recent_keys_forgets_the_same_after_a_snapshot(monkeypatch):
    monkeypatch.setattr(recent, "_GENERATION", 7)
    monkeypatch.setattr(recent, "_PAGE", 3)
    plain, resumed = recent.Recent(), recent.Recent()
    for key in (str(number * number % 37) for number in range(99)):
        resumed = snapshots.load(snapshots.dump(resumed))
        assert plain.repeats(key) == resumed.repeats(key)


@pytest.mark.parametrize("command", ["why", "scan"])
def test_no_answer_outlives_a_side_file(tmp_path, monkeypatch, command):
    side, path, begin = tmp_path / "side", session(tmp_path / "a.jsonl"), SessionFile.__init__

    def begin_with_side_file(file, *given, **options):
        begin(file, *given, **options)
        file.depend_on(side)
        if side.exists():
            file._problems.add(1, side.read_text())

    monkeypatch.setattr(SessionFile, "__init__", begin_with_side_file)
    answer(command, path)
    for text in ("It appeared.", "It was edited."):
        write(side, text.encode())
        assert text in answer(command, path)[2]
    side.unlink()
    assert answer(command, path)[2] == ""
    write(path, path.read_bytes() * 2)
    assert skipped_bytes(command, path) > 0

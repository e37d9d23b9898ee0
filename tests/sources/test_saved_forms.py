"""A session as people save it gives the same events, or an error that names the cause."""

import gzip
import json
import tracemalloc

import pytest

from tests.sources.rows import Codex, line, problems, records, save, turns
from tests.support import ROOT
from turnflow import replay, scan
from turnflow.errors import InputError
from turnflow.log.writer import LogWriter
from turnflow.sources import NotASessionError, open_session

RECORDED = ROOT / "rollouts/recorded"
LOG = ROOT / "rollouts/examples/stop-loop/log.jsonl"
ROLLOUT = next(RECORDED.glob("codex-0.177.4/stop-loop/rollout-*"))
TRANSCRIPT = next(RECORDED.glob("claude-2.1.358/stop-block-once/*.jsonl"))
every_kind = pytest.mark.parametrize("path", [LOG, ROLLOUT, TRANSCRIPT], ids=["log", "rollout", "transcript"])


def rows_of(data):
    return [json.loads(each) for each in data.splitlines()]


def as_array(data, **options):
    return json.dumps(rows_of(data), **options).encode()


def in_halves(data, convert):
    lines = data.splitlines(keepends=True)
    return convert(b"".join(lines[:3])) + convert(b"".join(lines[3:]))


READ = {
    "gzip": gzip.compress,
    "joined-gzip": lambda data: in_halves(data, gzip.compress),
    "array": as_array,
    "pretty-array": lambda data: as_array(data, indent=2, ensure_ascii=False) + b"\n",
    "windows-array": lambda data: b"\xef\xbb\xbf" + as_array(data, indent=4).replace(b"\n", b"\r\n"),
    "joined-arrays": lambda data: in_halves(data, as_array),
    "gzip-array": lambda data: gzip.compress(as_array(data)),
}
REFUSED = {
    "iconv -f UTF-16 ": lambda data: data.decode().encode("utf-16"),
    "iconv -f UTF-16BE ": lambda data: data.decode().encode("utf-16-be"),
    "iconv -f UTF-32 ": lambda data: data.decode().encode("utf-32"),
    "the text is UTF-16,": lambda data: gzip.compress(as_array(data).decode().encode("utf-16")),
    "carriage return": lambda data: data.replace(b"\n", b"\r"),
    "pretty-printed": lambda data: "\n".join(json.dumps(row, indent=2) for row in rows_of(data)).encode(),
}


@every_kind
@pytest.mark.parametrize("form", READ)
@pytest.mark.parametrize("block_bytes", [7, 2**20])
def test_a_saved_form_gives_the_same_events(tmp_path, monkeypatch, path, form, block_bytes):
    monkeypatch.setattr("turnflow.log.blocks.BLOCK_BYTES", block_bytes)
    saved = save(tmp_path, READ[form](path.read_bytes()))
    assert records(saved) == records(path)
    assert [message for _, message in problems(saved) if "content is intact" not in message] == []
    assert replay(saved).ok


@every_kind
@pytest.mark.parametrize("cause", REFUSED)
def test_other_text_is_refused_with_its_cause(tmp_path, path, cause):
    with pytest.raises(NotASessionError, match=f"session.jsonl: .*{cause}"):
        open_session(save(tmp_path, REFUSED[cause](path.read_bytes())))


@pytest.mark.parametrize(
    "content", [b"[]", b"[1, 2]\n", b'[{"a": 1}]', b"[INFO] started\n", b'[{"a":' * 9000]
)
def test_another_array_is_no_session(tmp_path, content):
    with pytest.raises(NotASessionError):
        open_session(save(tmp_path, content))


@pytest.mark.parametrize("rest", [b"", b',{"type":"ev', b',{"type" 1},' + b"{}," * 20 + b"{}]"])
def test_a_broken_array_is_read_up_to_the_damage(tmp_path, rest):
    data = ROLLOUT.read_bytes()
    saved = save(tmp_path, as_array(data)[:-1], rest)
    assert turns(saved) == turns(ROLLOUT)
    [(place, message)] = problems(saved)
    assert (place, "array is damaged or cut short" in message) == (len(data.splitlines()) + 1, True)


def test_an_element_over_the_limit_ends_the_array(tmp_path, monkeypatch):
    monkeypatch.setattr("turnflow.log.blocks.BLOCK_BYTES", 2**16)
    monkeypatch.setattr("turnflow.log.blocks.MAX_LINE_BYTES", 2**20)
    x = Codex()
    saved = save(tmp_path, json.dumps([x.header(), x.message("user", "a" * 2**21)]).encode())
    assert [(place, "over 1 MiB" in message) for place, message in problems(saved)] == [(2, True)]


@pytest.mark.parametrize("form", ["gzip", "array"])
def test_a_cut_log_is_damaged_in_any_form(tmp_path, form):
    replayed = replay(save(tmp_path, READ[form](LOG.read_bytes())[:-200]))
    assert "cut short" in replayed.failure.problem and replayed.events > 10


def test_an_array_is_never_held_whole(tmp_path, monkeypatch):
    monkeypatch.setattr("turnflow.log.blocks.BLOCK_BYTES", 2**14)
    x = Codex()
    rows = [*x.opening(), *[x.event("agent_reasoning", text="a" * 2000)] * 5000]
    saved = save(tmp_path, as_array(b"".join(map(line, rows))))
    records(saved)  # The imports are not to be measured.
    tracemalloc.start()
    records(saved)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < saved.stat().st_size / 10


def test_a_folder_gives_its_gzip_files_and_arrays(tmp_path):
    save(tmp_path, gzip.compress(ROLLOUT.read_bytes()), name="a.jsonl.gz")
    save(tmp_path, as_array(TRANSCRIPT.read_bytes(), indent=2), name="b.json")
    save(tmp_path, gzip.compress(b"An archive of something else."), name="c.tar.gz")
    found = scan(tmp_path, cache=False)
    assert sorted(session.path.name for session in found.sessions) == ["a.jsonl.gz", "b.json"]
    assert [(file.path.name, file.code) for file in found.skipped] == [("c.tar.gz", "other")]


@pytest.mark.parametrize("form", ["gzip", "array"])
def test_a_log_in_another_form_is_never_appended_to(tmp_path, form):
    saved = save(tmp_path, content := READ[form](LOG.read_bytes()))
    with pytest.raises(InputError, match="go on with it"):
        LogWriter.reopen(saved, list)
    assert saved.read_bytes() == content

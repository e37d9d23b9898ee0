"""A log that was cut, changed or saved again."""

import asyncio
import io
import json
import os
from itertools import accumulate

import orjson
import pytest

from tests.support import ListModel, hook_set, one_turn, shell
from turnflow import HookSet, InputError, LogDamagedError, LogWriteError, Session, replay, run, why
from turnflow.log import line as log_line
from turnflow.log.reader import LogReader
from turnflow.log.writer import LogWriter


@pytest.fixture
def log(tmp_path):
    hooks = hook_set(("PreToolUse", "printf 'é\\037\\342\\200\\250'"))
    scenario = one_turn({"call": "exec_command", "args": {"z": 1.5, "cmd": "ls"}}, "done")
    return run(scenario, hooks=hooks, cwd=tmp_path, log=tmp_path / "log.jsonl").log


def read(data):
    reader = LogReader("log", io.BytesIO(data))
    return [record.event for record in reader], reader


def test_a_log_cut_at_any_byte_gives_exactly_its_whole_batches_and_can_go_on(log, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda _: None)
    data = log.read_bytes()
    events, _ = read(data)
    lines = data.split(b"\n")[:-1]
    ends = accumulate(len(line) + 1 for line in lines)
    # A batch is whole once its checksum is, even without the line feed.
    batch_ends = {
        end - 1: n for n, (end, line) in enumerate(zip(ends, lines, strict=True), 1) if b'"last"' in line
    }
    cut, aside = tmp_path / "cut.jsonl", tmp_path / "cut.jsonl.torn-1"
    for size in range(len(data) + 1):
        end = max((end for end in batch_ends if end <= size), default=-1)
        cut.write_bytes(data[:size])
        kept = []
        writer = LogWriter.reopen(cut, lambda reader, kept=kept: kept.extend(r.event for r in reader))
        writer.close()
        assert kept == events[: batch_ends.get(end, 0)]
        assert cut.read_bytes() == data[: end + 1]
        assert (aside.read_bytes() if writer.torn_tail else b"") == data[end + 1 : size]
        aside.unlink(missing_ok=True)


def test_a_session_resumes_from_a_cut_in_any_line(log, tmp_path):
    data = log.read_bytes()

    async def resume(path):
        async with Session(ListModel("again"), hooks=HookSet(), log=path, resume=True) as session:
            await session.submit("go on")
            return session.last_message

    for size in accumulate((len(line) + 1 for line in data.split(b"\n")[:-1]), initial=9):
        cut = tmp_path / f"cut-{size}.jsonl"
        cut.write_bytes(data[:size])
        assert asyncio.run(resume(cut)) == "again"
        replayed = replay(cut)
        assert replayed.ok and not replayed.unfinished and not replayed.problems


@pytest.mark.parametrize(
    "change", [lambda byte: byte ^ 1, lambda byte: byte ^ 32, lambda _: 10, lambda _: 32]
)
def test_a_change_to_any_byte_is_reported_and_never_read_as_another_history(log, change):
    data = log.read_bytes()
    events, _ = read(data)
    for index, byte in enumerate(data):
        if change(byte) == byte:
            continue
        try:
            found, reader = read(data[:index] + bytes([change(byte)]) + data[index + 1 :])
        except LogDamagedError as error:
            # A new line feed at the start of a line makes a blank line, and the next is the damaged one.
            assert error.line - data.count(b"\n", 0, index) in ((1, 2) if change(byte) == 10 else (1,))
        else:
            # Only another spelling of the same JSON gets here, such as \u001F for \u001f.
            assert found == events and reader.resaved_line


@pytest.mark.parametrize(
    "edit",
    [
        lambda lines: lines[:5] + lines[6:],
        lambda lines: [*lines[:5], lines[6], lines[5], *lines[7:]],
        lambda lines: lines[:5] + lines[4:],
    ],
)
def test_a_missing_moved_or_repeated_line_is_damage(log, edit):
    with pytest.raises(LogDamagedError, match="log:6: "):
        read(b"\n".join(edit(log.read_bytes().split(b"\n"))))


def test_a_log_saved_again_reads_the_same(log):
    rows = [dict(reversed(json.loads(line).items())) for line in log.read_bytes().split(b"\n")[:-1]]
    saved = b"\xef\xbb\xbf" + "\r\n\r\n".join(map(json.dumps, rows)).encode()
    assert read(saved)[0] == read(log.read_bytes())[0]


def test_a_damaged_log_is_not_resumed_or_touched(log):
    damaged = log.read_bytes().replace(b'"done"', b'"gone"')
    log.write_bytes(damaged)
    with pytest.raises(LogDamagedError):
        asyncio.run(Session(ListModel(), hooks=HookSet(), log=log, resume=True).open())
    assert log.read_bytes() == damaged


@pytest.mark.parametrize("content", [b"my notes", b"my notes\n", b'{"a": 1}'])
def test_resuming_leaves_a_file_that_is_no_log_alone(tmp_path, content):
    (tmp_path / "notes").write_bytes(content)
    with pytest.raises((InputError, LogDamagedError)):
        asyncio.run(Session(ListModel(), hooks=HookSet(), log=tmp_path / "notes", resume=True).open())
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [content]


def test_a_log_grows_linearly(tmp_path):
    def size(steps):
        return (
            run(one_turn(shell("ls", repeat=steps), "done"), hooks=HookSet(), cwd=tmp_path).log.stat().st_size
        )

    assert size(200) < 10.5 * size(20)


def test_lines_that_end_in_cr_alone_are_damage_and_no_torn_tail(log):
    with pytest.raises(LogDamagedError, match="log:1: "):
        read(log.read_bytes().replace(b"\n", b"\r"))


def test_a_log_cannot_lie_below_a_file(log):
    with pytest.raises(InputError, match="is not a folder"):
        LogWriter.create(log / "deeper" / "log.jsonl")


def sealed(rows):
    """A log with right checksums, whatever its rows hold."""
    checksum, data = log_line.FIRST_CHECKSUM, b""
    for seq, row in enumerate(rows, 1):
        fields = {name: row[name] for name in row.keys() - {"seq", "type", "time", "cause", "last", "sum"}}
        body = log_line.encode_body(seq, row["type"], row["time"], row["cause"], fields, "last" in row)
        end, checksum = log_line.seal(body, checksum)
        data += body + end
    return data


def rows_of(log):
    return [json.loads(line) for line in log.read_bytes().split(b"\n")[:-1]]


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"type": "Teleported"}, "the event type 'Teleported'"),
        ({"mood": 1}, "the field 'mood'"),
        ({"settings": {"mood": 1}}, "the field 'mood'"),
        ({"source": "dream"}, "the word 'dream'"),
    ],
)
def test_what_a_later_release_added_is_no_damage(log, cli, change, named):
    rows = rows_of(log)
    rows[1] |= change
    log.write_bytes(sealed(rows))
    for command in ("why", "replay"):
        done = cli(command, log)
        assert done.returncode == 2
        assert (
            f"log.jsonl:2: the log needs a newer turnflow, as this one does not know {named}" in done.stderr
        )


def test_a_calls_keys_keep_their_order_in_a_log_that_was_saved_again(tmp_path):
    args = {"repo": "prod", "force": {"z": [{"b": 1, "a": 2}], "y": None}}
    log = run(one_turn({"call": "mcp__git__push", "args": args}, "done"), hooks=HookSet(), cwd=tmp_path).log
    for resave in (log.read_bytes, lambda: b"\n".join(map(sorted_json, rows_of(log)))):
        [called] = [event for event in read(resave())[0] if type(event).__name__ == "ToolCalled"]
        assert json.dumps(called.args) == json.dumps(args)


def sorted_json(row):
    return orjson.dumps(row, option=orjson.OPT_SORT_KEYS)


def test_cited_lines_are_those_of_the_file_as_it_is(log):
    log.write_bytes(log.read_bytes().replace(b"\n", b"\n\n"))
    [cause] = why(log).to_json()["turns"][0]["continuations"][0]["causes"]
    assert b'"ToolFinished"' in log.read_bytes().split(b"\n")[cause["line"] - 1]


def test_a_batch_past_the_limit_is_neither_written_nor_read(log, tmp_path, monkeypatch):
    monkeypatch.setattr(log_line, "MAX_BATCH_EVENTS", 2)
    with pytest.raises(InputError, match=r"log:3: the log is too large: a batch is at most"):
        read(log.read_bytes())
    with pytest.raises(LogWriteError, match="PromptSubmitted is too large to log"):
        run(one_turn("done"), hooks=HookSet(), log=tmp_path / "new.jsonl")
    assert replay(tmp_path / "new.jsonl").ok

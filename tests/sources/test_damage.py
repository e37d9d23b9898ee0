"""Bad, big and growing files."""

import json
import tracemalloc

import pytest
import zstandard
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.bench.inputs import KINDS, write_session
from tests.sources.rows import Claude, Codex, events, line, problems, records, save, turns
from tests.support import ROOT
from turnflow import replay, why
from turnflow.analysis.invariants import check_invariants
from turnflow.errors import InputError
from turnflow.lifecycle import events as e
from turnflow.log import blocks
from turnflow.sources import NotASessionError, open_session

x, c = Codex(), Claude()
ROLLOUT = [*x.opening(), *x.tool_step(1), *x.answer(2), x.stop_block("Encore é"), *x.answer(3), x.complete()]
TRANSCRIPT = [
    *(c.user(), c.call(1), c.result(), c.reply(2)),
    *(c.user("Stop hook feedback:\nEncore é", isMeta=True), c.reply(3)),
]
WHOLE = ["user: 1 <tool_result> 2 <stop_hook> 3 answered"]
both = pytest.mark.parametrize("rows", [ROLLOUT, TRANSCRIPT], ids=["codex", "claude-code"])


def raw(row):
    return json.dumps(row, ensure_ascii=False).encode() + b"\n"


@both
@pytest.mark.parametrize(
    "damage",
    [
        lambda row: [b"\xff\xfe not JSON\n", row],
        lambda row: [b"[1, 2]\n", row],
        lambda row: [line(row)[:40] + b"\n", row],
        lambda row: [line(row)[:40], row],
        lambda row: [b"\0" * 100, row],
    ],
    ids=["junk", "no object", "half and retry", "half and retry on one line", "zeros"],
)
def test_damage_is_named_and_costs_nothing_else(tmp_path, rows, damage):
    for index, row in enumerate(rows):
        path = save(tmp_path, rows[:index], damage(row), rows[index + 1 :])
        assert turns(path) == WHOLE
        assert [number for number, _ in problems(path)] == [index + 1]


@both
def test_cut_utf8_sequence(tmp_path, rows):
    path = save(tmp_path, [raw(row).replace("é".encode(), b"\xc3") for row in rows])
    assert turns(path) == WHOLE
    assert ["not UTF-8" in message for _, message in problems(path)] == [True]


@both
def test_two_records_on_one_line(tmp_path, rows):
    path = save(tmp_path, rows[0], line(rows[1]).rstrip(), rows[2:])
    assert (turns(path), len(problems(path))) == (WHOLE, 1)


@pytest.mark.parametrize("text", ["a\u2028b\x85c", "half a pair \ud83d, \\ud83d and a whole 😀"])
def test_odd_characters_are_no_damage(tmp_path, text):
    path = save(tmp_path, line(c.user(text)).replace(b"\\u2028", "\u2028".encode()))
    assert events(path, e.PromptAccepted)[0].text == text.replace("\ud83d", "\ufffd")
    assert problems(path) == []


@pytest.mark.parametrize(
    ("lost", "expected"),
    [
        *((index, WHOLE[0]) for index in (0, 1, 2, 3, 4, 5, 7, 10)),
        (6, "user: step <tool_result> 2 <stop_hook> 3 answered"),
        (9, "user: 1 <tool_result> 2 <unknown> 3 answered"),
        (12, "user: 1 <tool_result> 2 <stop_hook> 3 abandoned"),
    ],
)
def test_lost_line_of_a_rollout(tmp_path, lost, expected):
    assert turns(save(tmp_path, ROLLOUT[:lost], b'{"timest\n', ROLLOUT[lost + 1 :])) == [expected]


def test_repeated_ordinal(tmp_path):
    numbered = [{**row, "ordinal": number} for number, row in enumerate(ROLLOUT)]
    twice = save(tmp_path, numbered[:10], numbered[9:], name="twice")
    reused = save(tmp_path, numbered[:9], {**numbered[9], "ordinal": 8}, numbered[10:], name="reused")
    assert turns(twice) == turns(reused) == WHOLE
    assert [number for path in (twice, reused) for number, _ in problems(path)] == [11, 10]


def test_cut_long_line_is_noticed_by_its_end(tmp_path):
    long = line(x.output(output="." * 9000))
    for rest in (b"\n", line(ROLLOUT[6])):
        path = save(tmp_path, ROLLOUT[:5], long[:8000] + rest, ROLLOUT[6:])
        assert [number for number, _ in problems(path)] == [6]


def test_problems_are_counted_beyond_those_listed(tmp_path):
    with open_session(save(tmp_path, ROLLOUT, b"x\n" * 500)) as session:
        list(session)
        assert (len(session.problems), session.problem_count) == (100, 500)


@pytest.mark.parametrize("pack", [bytes, zstandard.compress], ids=["plain", "zst"])
def test_long_lines(tmp_path, monkeypatch, pack):
    monkeypatch.setattr(blocks, "MAX_LINE_BYTES", 24 * 2**20)
    path = save(tmp_path, ROLLOUT[:9], x.stop_block("x" * 22 * 2**20), ROLLOUT[10:])
    path.write_bytes(pack(path.read_bytes()))
    assert (turns(path), problems(path)) == (WHOLE, [])

    path.write_bytes(pack(save(tmp_path, ROLLOUT[:9], b"x" * 80 * 2**20 + b"\n", ROLLOUT[9:]).read_bytes()))
    assert peak_memory(path) < 50 * 2**20
    assert turns(path) == WHOLE
    assert events(path, e.Gap) == [e.Gap(code="long_line")]


@pytest.mark.parametrize("filler", ["plain text ", "日本語", 'é\\"\n😀 and words'])
def test_huge_line_is_not_parsed_whole(tmp_path, monkeypatch, filler):
    monkeypatch.setattr("turnflow.sources.bulk.HUGE_BYTES", 2**20)
    reason = f"first {filler * 1_500_000} last"
    path = save(tmp_path, ROLLOUT[:9], x.stop_block(reason), ROLLOUT[10:])
    assert (turns(path), problems(path)) == (WHOLE, [])
    head, tail = events(path, e.StopBlocked)[0].blocks[0].reason.split("…")
    assert reason.startswith(head) and reason.endswith(tail)
    assert 100_000 < len(head) + len(tail) < 2 * 2**20
    assert events(path, e.StopBlocked, detail=True)[0].blocks[0].reason == reason


@pytest.mark.parametrize("size", [1, 64, 333])
def test_lines_may_straddle_blocks(tmp_path, monkeypatch, size):
    path = save(tmp_path, ROLLOUT, b"junk\n", ROLLOUT[:1])
    expected = records(path), problems(path)
    monkeypatch.setattr("turnflow.log.blocks.BLOCK_BYTES", size)
    assert (records(path), problems(path)) == expected


def peak_memory(path):
    tracemalloc.start()
    try:
        with open_session(path) as session:
            for _ in session:
                pass
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_memory_does_not_grow_with_a_turn(tmp_path, monkeypatch):
    monkeypatch.setattr("turnflow.log.blocks.BLOCK_BYTES", 2**14)

    def one_turn(steps):
        unanswered = ([x.call(f"c{number}"), x.count(1)] for number in range(steps))
        return save(tmp_path, x.opening(), *unanswered)

    assert peak_memory(one_turn(12_000)) < 1.2 * peak_memory(one_turn(4_000))


def test_compressed_frames_and_a_cut_one(tmp_path):
    first, second = (zstandard.compress(b"".join(map(line, part))) for part in (ROLLOUT[:9], ROLLOUT[9:]))
    whole = save(tmp_path, first, second, name="whole")
    assert (turns(whole), problems(whole)) == (WHOLE, [])
    for rest in (second[:-9], b"no frame at all"):
        cut = save(tmp_path, first, rest, name="cut")
        assert turns(cut) == ["user: 1 <tool_result> 2 abandoned"]
        assert [(number, "compressed data" in message) for number, message in problems(cut)] == [(10, True)]


@pytest.mark.parametrize("kind", KINDS)
def test_saved_again_gives_the_same_events(tmp_path, kind):
    path = tmp_path / "original"
    turn_count = write_session(kind, path, 0.5, stop_blocks=2)
    rows = [json.loads(row) for row in path.read_bytes().split(b"\n")[:-1]]
    again = save(
        tmp_path, b"\xef\xbb\xbf", [json.dumps(row, sort_keys=True).encode() + b"\r\n" for row in rows]
    )
    assert records(again) == records(path)
    spaced = save(tmp_path, b"\n", path.read_bytes().replace(b"\n", b"\n \n"))
    assert (turns(spaced), problems(spaced)) == (turns(path), [])
    assert len(turns(path)) == turn_count


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"\xef\xbb\xbf\r\n\n", "is empty"),
        (b"# Notes\n", "not a session"),
        (b'{"type": "user", "name": "Ada"}\n', "not a session"),
        (b'{"session_id": "s", "ts": 1, "text": "a prompt"}\n' * 2000, "not a session"),
    ],
)
def test_file_that_is_no_session(tmp_path, content, message):
    with pytest.raises(NotASessionError, match=f"session.jsonl: .*{message}"):
        open_session(save(tmp_path, content))


def test_missing_file_and_folder(tmp_path):
    with pytest.raises(InputError, match="gone: no such file"):
        open_session(tmp_path / "gone")
    with pytest.raises(InputError, match="it is a folder"):
        open_session(tmp_path)


@both
def test_follow_waits_for_half_written_lines(tmp_path, rows):
    content = b"".join(map(line, rows))
    expected = records(save(tmp_path, content))
    pieces = [content[start : start + 70] for start in range(0, len(content), 70)] + [b'{"half']
    path = save(tmp_path, b"")
    with path.open("ab", buffering=0) as file:
        with open_session(path, follow=lambda: bool(pieces and file.write(pieces.pop(0)))) as session:
            seen = [(record, len(pieces)) for record in session]
        assert ([record for record, _ in seen], session.problems) == (expected, [])
    assert all(left for record, left in seen if isinstance(record.event, e.TurnStarted | e.ToolCalled))


def leaves(value, path=()):
    yield path
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield from leaves(value[key], (*path, key))


@both
@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(data=st.data())
def test_any_order_and_shape_of_rows_gives_whole_turns(tmp_path_factory, rows, data):
    drawn = json.loads(json.dumps(data.draw(st.lists(st.sampled_from(rows), min_size=1, max_size=20))))
    for _ in range(data.draw(st.integers(0, 3))):
        *parents, key = data.draw(st.sampled_from(list(leaves(drawn))[1:]))
        holder = drawn
        for parent in parents:
            holder = holder[parent]
        holder[key] = data.draw(st.sampled_from([None, 7, 1.5, True, "", "x", [], [None], {}]))
    path = save(tmp_path_factory.getbasetemp(), rows[0], [line(row) for row in drawn])
    assert len(turns(path)) == len(events(path, e.TurnEnded, detail=True))


def test_an_illegal_move_is_named_and_excuses_no_broken_invariant(tmp_path):
    script = x.item("custom_tool_call", call_id="s", name="exec", input="tools.a()")
    # The script's inner call is told under an id that a direct call still holds.
    rows = (
        x.opening(),
        script,
        x.call(call="s/1"),
        x.output(call="s", output="Script completed"),
        x.complete(),
    )
    replayed = replay(save(tmp_path, *rows))
    assert "out of order: ToolCalled cannot come while the tool call is proposed" in replayed.problems[0][1]
    gap = e.Gap(code="out_of_order")
    unanswered = [e.TurnStarted(turn_id="t"), e.ToolCalled(call="c", name="a"), gap, e.TurnCompleted()]
    assert [violation.name for violation in check_invariants(unanswered)] == ["call-ends-once"]


@pytest.mark.parametrize("wrong", [None, 5, "x", [], [5], {"a": []}], ids=repr)
@pytest.mark.parametrize("name", ["codex-0.177.4/stop-loop", "claude-2.1.358/stop-block-3-with-tools"])
def test_no_field_of_the_wrong_type_ends_in_a_traceback(tmp_path, name, wrong):
    folder = ROOT / "rollouts/recorded" / name
    path = next(path for path in sorted(folder.glob("*.jsonl")) if "stdin" not in path.name)
    rows = [json.loads(line) for line in path.read_bytes().splitlines()][:25]

    def mutants(value, depth):
        yield wrong
        if depth and isinstance(value, dict):
            yield from (
                {**value, key: changed} for key in value for changed in mutants(value[key], depth - 1)
            )
        elif depth and isinstance(value, list) and value:
            yield from ([changed] for changed in mutants(value[0], depth - 1))

    changed = [mutant for row in rows for mutant in mutants({**row, "uuid": None, "ordinal": None}, 4)]
    (tmp_path / "s.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in [*rows, *changed]))
    assert why(tmp_path / "s.jsonl").problem_count > 0

"""What a watch tells as files grow, with the system's notices left out."""

import os
import time

import pytest

from tests.index.asking import mark_densely
from tests.why.stories import STEP_TOKENS, Rollout, recorded
from tests.why.transcripts import Transcript, recording
from turnflow import InputError, watch, why
from turnflow.analysis.watch import Runaway, SessionStatus, Unfollowed, sessions
from turnflow.sources.codex.rollout import RolloutReader


def grow(live, path, lines, kind=Runaway):
    """Appends what the file lacks of `lines`, and returns the news of one kind."""
    with path.open("ab") as file:
        file.write(b"".join(lines)[file.tell() :])
    return [update for update in live.look([path]) if isinstance(update, kind)]


def age(path, seconds):
    os.utime(path, (time.time() - seconds,) * 2)
    return path


@pytest.mark.parametrize(
    "source",
    [
        *map(recording, ("claude-call-loop", "claude-rewake", "claude-schedule", "codex-call-loop")),
        *map(recording, ("codex-futile-compactions", "codex-goal-spin", "codex-thirty-patches")),
        *map(recorded, ("stop-demands-denied-tool", "stop-loop")),
        recorded("stop-block-forever", "claude-2.1.358"),
    ],
    ids=lambda path: path.stem if "recordings" in path.parts else path.parent.name,
)
def test_it_warns_once_of_each_runaway_that_why_finds(begin, tmp_path, source):
    live, data, path = begin(), source.read_bytes(), tmp_path / "s.jsonl"
    ends = [len(data) * part // 12 for part in range(1, 13)]
    warnings = [each for end in ends for each in grow(live, path, [data[:end]])]
    explained = why(source)
    assert len(warnings) == len(explained.runaways)
    assert [each.loop.to_json() for each in live.runaways] == [each.to_json() for each in explained.runaways]
    assert [one.tokens for one in live.sessions] == [explained.tokens]


@pytest.mark.parametrize(
    ("source", "line"),
    [
        (recording("codex-import-error"), 42),  # The sixth block.
        (recorded("stop-block-forever", "claude-2.1.358"), 55),  # The row that names its hook.
        (recording("claude-rewake"), 48),
        (recording("claude-call-loop"), 41),  # The result of the call that repeats once too often.
        (recording("codex-call-loop"), 61),
    ],
)
def test_the_warning_does_not_wait_for_the_models_next_reply(begin, tmp_path, source, line):
    live, lines, path = begin(), source.read_bytes().splitlines(keepends=True), tmp_path / "s.jsonl"
    assert [len(grow(live, path, lines[:end])) for end in (line - 1, line, None)] == [0, 1, 0]


@pytest.mark.parametrize("has_ended", [False, True])
def test_an_unanswered_block_counts_only_while_its_turn_is_open(begin, tmp_path, has_ended):
    story = Rollout().turn().stop_loop(5).stop_hook()
    lines = (story.end() if has_ended else story).lines
    assert len(grow(begin(), tmp_path / "s.jsonl", lines)) == (not has_ended)


def test_two_runaways_of_a_session_are_two_warnings(begin, tmp_path):
    live, story, path = begin(), Rollout().turn().stop_loop(7).end(), tmp_path / "s.jsonl"
    assert [each.loop.kind for each in grow(live, path, story.lines)] == ["stop_hook"]
    story.turn()
    for _ in range(7):
        story.blocked("git push")
    assert [each.loop.kind for each in grow(live, path, story.lines)] == ["blocked_call"]


def test_the_status_is_that_of_the_last_line(begin, tmp_path):
    live, story = begin(), Transcript().prompt().call("make test").say().block("Again.").say()
    lines = story.save(tmp_path / "whole").read_bytes().splitlines(keepends=True)
    seen = [grow(live, tmp_path / "s.jsonl", lines[:end], SessionStatus) for end in range(1, 7)]
    assert [(one.is_working, one.call, one.tokens) for [one] in seen] == [
        (True, None, 0),
        (True, "Bash: make test", 1000),
        (True, None, 1000),
        (False, None, 2000),
        (True, None, 2000),
        (False, None, 3000),
    ]
    assert live.look([]) == []


def test_a_runaway_is_not_idle_while_its_stop_hook_runs(begin, tmp_path):
    live, story = begin(), Transcript().prompt().say()
    for _ in range(7):
        story.block("Again.").say()
    assert live.look([story.save(tmp_path)])[0].is_working
    assert not live.look([story.summary({"command": "check", "durationMs": 5}).save(tmp_path)])[0].is_working


@pytest.mark.parametrize(
    ("ending", "seconds", "warns"),
    [
        ("open", 600, True),
        ("ended", 5, True),
        ("ended", 600, False),
        ("earlier", 5, False),
        ("open", 9999, False),
    ],
)
def test_a_runaway_from_before_the_watch_is_told_only_if_it_is_current(
    begin, tmp_path, ending, seconds, warns
):
    story = Rollout().turn().stop_loop(7)
    if ending != "open":
        story.end()
    if ending == "earlier":
        story.turn().say()
    path = age(story.save(tmp_path / "s.jsonl"), seconds)
    live = begin()
    live.look([path])
    assert (len(live.runaways), len(live.sessions)) == (warns, seconds < 9999)


@pytest.mark.parametrize("stored", ["s.jsonl", "s.jsonl.zst"])
def test_a_resumed_session_warns_only_of_its_new_runaway(begin, tmp_path, stored):
    story, path = Rollout().turn().stop_loop(7).end(), tmp_path / "s.jsonl"
    old = age(story.save(tmp_path / stored), 9999)
    live = begin()
    os.utime(old.rename(path))
    assert grow(live, path, story.lines) == []
    [warning] = grow(live, path, story.turn().stop_loop(7).end().turn().say().lines)
    assert warning.loop.first_turn == 2


def test_a_session_that_made_room_or_was_written_anew_is_not_warned_of_again(begin, tmp_path, monkeypatch):
    monkeypatch.setattr(sessions, "MAX_FOLLOWED", 1)
    live, story, path = begin(), Rollout().turn().stop_loop(7), tmp_path / "s.jsonl"
    assert len(grow(live, path, story.lines)) == 1
    grow(live, tmp_path / "other.jsonl", Rollout().turn().lines)
    assert [one.path.name for one in live.sessions] == ["other.jsonl"]
    assert grow(live, path, story.stop_hook().say().lines) == []
    path.write_bytes(b"".join(story.lines[:-3]))
    assert [update.tokens for update in live.look([]) + live.look([])] == [8 * STEP_TOKENS]
    path.unlink()
    assert (live.look([]), live.sessions, len(live.runaways)) == ([], [], 1)


def test_a_file_that_cannot_be_followed_costs_only_itself(begin, tmp_path):
    live, log = begin(), (recorded("stop-loop").parents[3] / "examples/stop-cap/log.jsonl").read_bytes()
    os.mkfifo(tmp_path / "pipe.jsonl")
    assert live.look([tmp_path / "pipe.jsonl"]) == []
    assert grow(live, tmp_path / "notes.jsonl", [b"{}\n" * 2000], object) == []
    [problem] = grow(live, tmp_path / "log.jsonl", [log.replace(b"TurnStarted", b"TurnStartet")], Unfollowed)
    assert "log.jsonl:" in problem.message
    assert len(grow(live, tmp_path / "whole.jsonl", [log])) == 1
    with pytest.raises(InputError, match="why --follow"):
        next(watch(tmp_path / "log.jsonl"))


def test_a_second_watch_reads_only_what_is_new(begin, tmp_path, monkeypatch):
    mark_densely(monkeypatch, 2048)
    story, rows, take = Rollout(), [], RolloutReader.take
    for number in range(100):
        story.turn().call(f"cat {'x' * number}").say().end()
    path = story.save(tmp_path / "s.jsonl")
    first = begin()
    first.look([])
    first.close()
    monkeypatch.setattr(RolloutReader, "take", lambda self, row: (rows.append(row), take(self, row)))
    live = begin()
    [warning] = grow(live, path, story.turn().stop_loop(7).lines)
    assert len(rows) < len(story.lines) / 8
    explained = why(path, cache=False)
    assert (warning.loop.to_json(), warning.session.tokens) == (
        explained.runaways[0].to_json(),
        explained.tokens,
    )

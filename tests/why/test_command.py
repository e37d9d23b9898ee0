"""`turnflow why` as it is typed: its options, and files that are big, growing or damaged."""

import json
import os
import signal
import subprocess
import sys
import tracemalloc

import pytest

from tests.why.stories import Rollout, play, recorded
from turnflow.analysis.why import why
from turnflow.cli import main
from turnflow.render.why.live import Commentary


@pytest.fixture
def ask(capfd):
    def run(*words):
        status = main(["why", *map(str, words)])
        return status, *capfd.readouterr()

    return run


def three_turns():
    return Rollout().turn().stop_loop(2).end().turn().call("ls").say().end().turn().say().end()


@pytest.mark.parametrize(("words", "numbers"), [([], [3]), (["--turn", 2], [2]), (["--all"], [1, 2, 3])])
def test_json_holds_the_chosen_turns(ask, tmp_path, words, numbers):
    path = three_turns().save(tmp_path / "s.jsonl")
    everything = why(path).to_json()["turns"]
    assert json.loads(ask(path, "--json", *words)[1])["turns"] == [everything[n - 1] for n in numbers]


@pytest.mark.parametrize("words", [[], ["--json"]])
def test_a_turn_that_is_not_there(ask, tmp_path, words):
    status, out, err = ask(three_turns().save(tmp_path / "s.jsonl"), "--turn", 4, *words)
    assert (status, out) == (2, "")
    assert "has 3 turns, so there is no turn 4" in err


def test_a_session_without_turns(ask, tmp_path):
    path = Rollout().save(tmp_path / "s.jsonl")
    assert ask(path)[:2] == (0, "The session has no turns yet.\n")
    assert json.loads(ask(path, "--json")[1])["turns"] == []


def test_without_a_file_it_takes_the_newest_and_says_which(ask, scratch_home):
    status, _, err = ask()
    assert status == 2
    assert "no session was found" in err
    old = three_turns().save(scratch_home / ".codex/sessions/b.jsonl")
    os.utime(old, (0, 0))
    new = Rollout().turn().stop_loop(7).end().save(scratch_home / ".codex/sessions/a.jsonl")
    out = ask()[1]
    assert out.startswith("The turn continued 7 times")
    assert str(new) in out
    assert json.loads(ask("--json")[1])["file"] == str(new)


@pytest.mark.parametrize(
    ("content", "words"), [(None, "no such file"), (b"", "empty"), (b"a,b", "not a sess")]
)
def test_unusable_files(ask, tmp_path, content, words):
    path = tmp_path / "s.jsonl"
    if content is not None:
        path.write_bytes(content)
    status, out, err = ask(path)
    assert (status, out) == (2, "")
    assert words in err


def test_a_damaged_log_prints_no_half_answer(ask, tmp_path):
    log = play(tmp_path, {}, [{"call": "exec_command", "args": {"cmd": "ls"}}, {"say": "all done"}])
    log.write_bytes(log.read_bytes().replace(b"all done", b"all gone"))
    assert ask(log, "--json", "--all")[:2] == (1, "")


@pytest.mark.parametrize("damage", [b'{"type":"event_msg","payload":{"message":"caf\xc3\n', b'{"timest\n'])
def test_a_damaged_line_is_named_and_costs_nothing_else(ask, tmp_path, damage):
    rollout = Rollout().turn().stop_loop(3).end()
    rollout.lines.insert(6, damage)
    status, out, err = ask(rollout.save(tmp_path / "s.jsonl"), "--json")
    assert status == 0
    assert "s.jsonl:7:" in err
    assert json.loads(out)["turns"][0]["model_steps"] == 4


def test_a_long_line_and_a_line_separator(ask, tmp_path):
    rollout = Rollout().turn().call("cat big", output="x" * 22 * 2**20).stop_loop(1, "one\u2028two").end()
    _, out, err = ask(rollout.save(tmp_path / "s.jsonl"), "--json")
    assert [each["causes"][0]["text"] for each in json.loads(out)["turns"][0]["continuations"]] == [
        None,
        "one\u2028two",
    ]
    assert err == ""


def test_a_forks_copied_history_is_not_its_own():
    parent = recorded("fork-legacy-history")
    (fork,) = (file for file in parent.parent.glob("rollout-*") if file != parent)
    assert why(fork).copied_turns == why(parent).turn_count
    assert why(fork).turn_count == 1


def test_text_from_a_session_stays_text(ask, tmp_path):
    evil = "a\x1b[2J\x07\u202eb"
    rollout = Rollout().turn(evil).call(name=evil, args={"cmd": evil}).say()
    for _ in range(7):
        rollout.stop_hook(evil, f"stop:0:/{evil}").blocked(evil, evil).say()
    path = rollout.end().turn().say().end().save(tmp_path / "\x1b.jsonl")
    out = ask(path, "--all")[1] + ask(path)[1]
    assert "\\x1b[2J" in out
    assert not set(out) & set("\x1b\x07\u202e")


def long_turn(rounds):
    rollout = Rollout().turn().say()
    for number in range(rounds):
        rollout.stop_hook(f"{number} " + "x" * 2000).say()
    return rollout


def long_chain(turns):
    rollout = Rollout()
    for _ in range(turns):
        rollout.goal_turn().say().end()
    return rollout


@pytest.mark.parametrize(
    ("make", "words"), [(long_turn, ["--json"]), (long_turn, []), (long_chain, ["--all"])]
)
def test_memory_does_not_grow_with_the_file(tmp_path, monkeypatch, make, words):
    monkeypatch.setattr("turnflow.analysis.why.listeners._HELD_IN_MEMORY", 2**16)
    monkeypatch.setattr("turnflow.log.blocks.BLOCK_BYTES", 2**14)
    peaks = []
    with open(os.devnull, "w") as nowhere:
        monkeypatch.setattr(sys, "stdout", nowhere)
        for size in (10, 200, 1200):
            path = make(size).save(tmp_path / "s.jsonl")
            tracemalloc.start()
            main(["why", str(path), *words])
            peaks.append(tracemalloc.get_traced_memory()[1])
            tracemalloc.stop()
    assert peaks[2] - peaks[1] < 500_000


def test_follow_with_json_warns_on_stderr_and_ends_with_one_value(ask, tmp_path, monkeypatch):
    def interrupt(seconds):
        raise KeyboardInterrupt

    monkeypatch.setattr("time.sleep", interrupt)
    path = three_turns().turn().stop_loop(9).save(tmp_path / "s.jsonl")
    status, out, err = ask(path, "--follow", "--json")
    assert (status, out) == ask(path, "--json")[:2]
    assert "RUNAWAY" in err


def test_follow_warns_while_the_loop_is_young(tmp_path):
    lines = Rollout().turn().stop_loop(40).lines
    path = tmp_path / "s.jsonl"
    path.write_bytes(b"".join(lines[:4]))
    pending, heard = lines[4:], []
    commentary = Commentary(lambda said: heard.extend((len(lines) - len(pending), line) for line in said))

    def grow():
        commentary.catch_up()
        if not pending:
            return False
        with path.open("ab") as file:
            file.write(pending.pop(0))
        return True

    why(path, listener=commentary, follow=grow)
    assert sum("continued" in line for _, line in heard) == 6
    assert ["RUNAWAY" in heard[-4][1], "12 times" in heard[-2][1], "24 times" in heard[-1][1]] == [True] * 3
    assert ["RUNAWAY: a Stop hook blocked 40 times" in line for line in commentary.pinned] == [True]
    (written,) = (written for written, line in heard if "RUNAWAY" in line)
    assert written < len(Rollout().turn().stop_loop(8).lines)


@pytest.mark.skipif(sys.platform == "win32", reason="sends SIGINT")
def test_follow_keeps_an_old_warning_and_ends_with_the_answer(tmp_path):
    story = Rollout().turn().stop_loop(300).end()
    for _ in range(150):
        story.turn().say().end()
    path = story.save(tmp_path / "s.jsonl")
    command = [sys.executable, "-m", "turnflow", "why", "--follow", str(path)]

    def allow_interrupts():
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, preexec_fn=allow_interrupts) as process:
        first = process.stdout.readline()
        process.send_signal(signal.SIGINT)
        rest = process.stdout.read()
    assert "RUNAWAY: a Stop hook blocked 6 times" in first
    assert "151 of 151" in rest
    assert process.returncode == 0

"""Hooks are named, timed and judged wherever the file allows."""

import pytest

from tests.why.stories import play, told
from tests.why.transcripts import Transcript, recording
from turnflow import why
from turnflow.analysis.why.launchers import looks_broken

TIMED = {"command": "./lint.sh", "durationMs": 400}


@pytest.mark.parametrize(
    ("infos", "named"),
    [
        ([TIMED, {"command": "./review.sh"}], "./review.sh"),
        ([TIMED, {"command": "./review.sh"}, {"command": "./async.sh"}], None),
        ([{"command": "./lint.sh"}, {"command": "./review.sh"}], None),
    ],
)
def test_the_one_hook_without_a_time_is_the_one_that_blocked(tmp_path, infos, named):
    (turn,) = Transcript().prompt().say().block("Review.", *infos).say().explained(tmp_path).turns
    assert [loop.hook for loop in turn.loops] == [named]


def test_a_hook_that_quotes_itself_leaves_the_other_to_be_named(tmp_path):
    story = Transcript().prompt().say().block("[./test.sh]: Red.")
    story.block("Review.", TIMED, {"command": "./test.sh"}, {"command": "./review.sh"}).say()
    assert [loop.hook for loop in story.explained(tmp_path).turns[0].loops] == ["./test.sh", "./review.sh"]


def test_a_run_with_a_row_of_its_own_counts_once_and_shows_its_output(tmp_path):
    facts = {"command": "./lint.sh", "durationMs": 70_000}
    story = Transcript().prompt().say().attach("hook_success", hookEvent="Stop", stdout="Clean.", **facts)
    path = story.summary(facts).save(tmp_path)
    assert "Stop hook `./lint.sh` took 1 min 10 s, and printed: Clean." in told(path)
    assert [(finding.code, finding.count) for finding in why(path).session.findings] == [("slow_hook", 1)]


def test_a_failure_that_only_the_summary_holds_is_a_finding(tmp_path):
    errors = ["Failed with non-blocking status code: boom"]
    story = Transcript().prompt().say().summary({"command": "./a.sh"}, hookErrors=errors)
    (finding,) = story.explained(tmp_path).session.findings
    assert (finding.code, finding.hook.hook, finding.hook.fault.subject) == ("failing_hook", "./a.sh", "boom")


def test_a_hook_that_blocks_turn_after_turn_is_called_so(tmp_path):
    story = Transcript()
    for _ in range(14):
        story.prompt().say().block("[./test.sh]: Red.").say()
    text = told(story.prompt().say().save(tmp_path))
    assert "Stop hook `./test.sh` blocked 14 of 15 turns, and no tool ran after it" in text


@pytest.mark.parametrize("name", ["codex-broken-post-hook", "claude-broken-post-hook"])
def test_a_broken_hook_after_a_tool_is_named(name):
    (finding,) = [each for each in why(recording(name)).session.findings if each.code == "broken_hook"]
    assert finding.hook.event == "PostToolUse"
    assert "is broken: python3: can't open file" in told(recording(name))


def test_a_broken_hook_after_a_tool_counts_once_in_our_own_log(tmp_path):
    replies = [{"call": "exec_command", "args": {"cmd": "ls"}, "result": {"output": "a"}}, {"say": "done"}]
    log = play(tmp_path, {"PostToolUse": [{"command": "sh missing.sh; exit 2"}]}, replies)
    (hook,) = why(log).session.hooks.values()
    assert (hook.command, hook.blocks, hook.timed_runs) == ("sh missing.sh; exit 2", 1, 1)


def test_a_hook_whose_reason_is_an_import_error_is_probably_broken():
    assert why(recording("codex-import-error")).runaways[0].is_broken
    assert "The hook is probably broken" in told(recording("codex-import-error"))


@pytest.mark.parametrize(
    ("reason", "broken"),
    [
        ("node:internal/modules/cjs/loader:1228\n  throw err;\n  ^\n\nError: Cannot find module 'x'\n", True),
        ("/usr/bin/python3: No module named rules", True),
        ("hook.sh: line 3: jq: command not found\n", True),
        ('Traceback (most recent call last):\n  File "check.py", line 1\nAssertionError: red', False),
        ("Tests failed:\nModuleNotFoundError: No module named 'app'", False),
    ],
)
def test_only_a_whole_reason_about_a_missing_dependency_looks_broken(reason, broken):
    assert looks_broken(reason) is broken

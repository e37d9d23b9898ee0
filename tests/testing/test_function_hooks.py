"""Python functions as the hooks of a test."""

import os
import threading
from pathlib import Path

import pytest

from turnflow.testing import Harness, bash, edit, hook


@pytest.fixture(params=["codex", "claude"])
def harness(request, tmp_path):
    for name in ("project", "logs"):
        (tmp_path / name).mkdir()
    harness = Harness(tmp_path / "logs", tmp_path / "project", request.param)
    yield harness
    harness.close()


def test_a_function_guards_calls(harness):
    async def guard(stdin):
        if "rm" in stdin["tool_input"]["command"]:
            return {"decision": "block", "reason": "No."}
        return None

    result = harness.turn(bash("rm a"), bash("ls"), hooks={"PreToolUse": hook(guard, matcher="Bash")})
    assert (result.blocked, result.ran, result.hook_runs[0].command) == (["rm a"], ["ls"], "guard()")


def test_a_function_runs_in_the_copy_as_a_command_does(harness, tmp_path):
    def no_todo(stdin):
        Path("~/seen").expanduser().touch()
        return {"decision": "block", "reason": os.environ["SAY"]} if "TODO" in Path("a").read_text() else None

    before = os.getcwd(), dict(os.environ)
    replies = "Done.", edit("a", "1", old="TODO"), "Done."
    result = harness.turn(*replies, hooks={"Stop": no_todo}, files={"a": "TODO\n"}, env={"SAY": "Go on."})
    assert (result.continuations, result.ending) == (["Go on."], "answered")
    assert (os.getcwd(), os.environ) == before and not Path("~/seen").expanduser().exists()


def test_a_function_that_raises_fails_the_test(harness):
    with pytest.raises(AssertionError, match=r"is broken: it raised KeyError: 'cmd' \(test_function_hooks"):
        harness.turn("Done.", hooks={"Stop": lambda stdin: stdin["cmd"]})


def test_a_function_that_has_timed_out_cannot_go_on_in_the_real_folder(tmp_path, monkeypatch):
    def slow(stdin):
        threads.append(threading.current_thread())
        release.wait()
        Path("late").touch()

    release, threads = threading.Event(), []
    (project := tmp_path / "project").mkdir()
    monkeypatch.chdir(project)
    hooks = {"Stop": hook(slow, timeout=0.2)}
    Harness(tmp_path, project, "claude").turn(hooks=hooks, allow_broken="crash")
    release.set()
    threads[0].join()
    assert not (project / "late").exists()

"""A test prepares files, its model changes them, and its result shows both."""

import json
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from turnflow import InputError
from turnflow.testing import Harness, bash, call, edit, patch

NO_TODO = "if grep -q TODO app.py; then echo 'Finish app.py.' >&2; exit 2; fi"


@pytest.fixture
def project(tmp_path):
    (tmp_path / "project" / ".git").mkdir(parents=True)
    (tmp_path / "project" / "app.py").write_text("real\n")
    return tmp_path / "project"


@pytest.fixture(params=["codex", "claude"])
def harness(request, project, tmp_path):
    harness = Harness(tmp_path, project, request.param)
    yield harness
    harness.close()


@pytest.mark.both_hosts
@settings(derandomize=True, max_examples=4, database=None)
@given(name=st.text("abc", min_size=1))
def test_the_hook_blocks_the_model_repairs_and_the_hook_lets_go(turnflow, name):
    repair, files = edit("app.py", "1", old="TODO"), {"app.py": f"{name} = TODO\n"}
    result = turnflow.turn("Done.", repair, "Now done.", hooks={"Stop": NO_TODO}, files=files)
    assert (result.continuations, result.ending) == (["Finish app.py."], "answered")
    assert (result.cwd / "app.py").read_text() == f"{name} = 1\n"
    assert settings().deadline is None


def test_an_edit_comes_between_its_hooks_and_only_if_it_gets_to_run(harness, project):
    hooks = {
        "PreToolUse": "cat app.py >> seen; if grep -q secret; then echo no >&2; exit 2; fi",
        "PostToolUse": "cat app.py >> seen",
    }
    failing = {**edit("failed"), "result": {"exit_code": 1}}
    result = harness.turn(edit(str(project / "app.py"), "new", old="real"), edit("secret"), hooks=hooks)
    assert (result.cwd / "seen").read_text().split() == ["real", "new", "new"]
    assert not (result.cwd / "secret").exists()
    assert not (harness.turn(failing, hooks={}).cwd / "failed").exists()
    assert (project / "app.py").read_text() == "real\n"


def test_a_patch_adds_moves_and_deletes_but_no_command_is_run(harness):
    text = "*** Add File: d/new\n+n\n*** Delete File: gone\n*** Update File: a\n*** Move to: b\n@@\n-1\n+2"
    result = harness.turn(patch(text), bash("rm app.py"), hooks={}, files={"gone": "", "a": b"1\n"})
    found = {name: (result.cwd / name).exists() for name in ("gone", "a", "app.py")}
    assert found == {"gone": False, "a": False, "app.py": True}
    assert [(result.cwd / name).read_text() for name in ("d/new", "b")] == ["n\n", "2\n"]


def test_files_make_scripts_and_state_in_the_home_and_remove_files(harness, scratch_home):
    files = {"bin/hook": "#!/bin/sh\ncat ~/state made; ls", "~/state": "kept\n", "app.py": None}
    result = harness.turn(hooks={"SessionStart": "bin/hook"}, files=files, setup="cp ~/state made")
    assert result.contexts == ["kept\nkept\nbin\nmade"]
    assert not (scratch_home / "state").exists()


def test_no_real_file_is_written(harness, project, tmp_path):
    (project / "node_modules").mkdir()
    outside = tmp_path / "outside"
    edits = [edit(path) for path in (str(outside), "node_modules/x", "../" * 40 + str(outside))]
    assert len(harness.turn(*edits, hooks={}).ran) == 3
    assert len(harness.turn(edit("made"), hooks={}, cwd=project).ran) == 1
    assert harness.turn(hooks={}, cwd=project, files={"made": ""}).cwd != project
    for name in (str(outside), "node_modules/x"):
        with pytest.raises(InputError, match="outside the scratch copy"):
            harness.turn(hooks={}, files={name: ""})
    assert not any(path.exists() for path in (outside, project / "node_modules/x", project / "made"))
    assert any("outside a scratch copy" in caveat for caveat in harness.caveats)


@pytest.mark.parametrize(
    "options", [{"files": {"a": 1}}, {"files": {"app.py/x": ""}}, {"files": {"a\0": ""}}]
)
def test_files_that_cannot_be_written_are_named(project, tmp_path, options):
    with pytest.raises(InputError, match=r"^files: "):
        Harness(tmp_path, project).turn(hooks={}, **options)


def test_an_edit_that_does_not_fit_fails_a_test_that_set_up_files(harness):
    misfit = edit("app.py", "x", old="absent")
    with pytest.raises(AssertionError, match=r"an edit does not fit: .*app\.py"):
        harness.turn(misfit, hooks={}, files={"app.py": "text\n"})
    assert len(harness.turn(misfit, hooks={}).unmade_edits) == 1


def test_a_repair_of_the_same_size_is_not_hidden_by_bytecode(project, tmp_path):
    check = f"{sys.executable} -ISc 'import sys; sys.path[:0] = [\".\"]; import m; sys.exit(m.x)' || "
    hooks = {"Stop": check + "{ echo red >&2; exit 2; }"}
    turn = Harness(tmp_path, project).turn
    result = turn("Done.", edit("m.py", "x = 0", old="x = 1"), hooks=hooks, files={"m.py": "x = 1\n"})
    assert result.continuations == ["red"]


def test_each_run_has_the_stdin_that_its_hook_read(harness, project):
    tool = call("mcp__fs__read", {"path": str(project / "app.py")})
    result = harness.turn(tool, hooks=dict.fromkeys(("PreToolUse", "Stop"), "{ cat; echo; } >> sent"))
    sent = [json.loads(line) for line in (result.cwd / "sent").read_text().split("\n") if line]
    assert [run.stdin for run in result.hook_runs] == sent
    assert sent[0]["tool_input"] == {"path": str(result.cwd / "app.py")}


def test_a_result_keeps_its_copy_while_later_turns_play(project, tmp_path):
    harness = Harness(tmp_path, project)
    results = [harness.turn(edit("n", str(number)), hooks={}) for number in range(10)]
    assert [int((result.cwd / "n").read_text()) for result in results[2:]] == list(range(2, 10))
    with pytest.raises(InputError, match="copy is gone"):
        results[0].cwd  # noqa: B018
    harness = Harness(tmp_path, project)
    assert len({harness.turn(hooks={}).cwd for _ in range(10)}) <= 4


def test_setup_prepares_a_copy_even_of_a_folder_that_is_named(harness, project):
    result = harness.turn(hooks={}, setup="echo prepared > app.py", cwd=project)
    assert ((result.cwd / "app.py").read_text(), (project / "app.py").read_text()) == ("prepared\n", "real\n")


def test_files_must_be_a_dict(harness):
    with pytest.raises(InputError, match="files must be a dict"):
        harness.turn(hooks={}, files=["app.py"])

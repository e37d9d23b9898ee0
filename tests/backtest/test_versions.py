"""Two versions of the hooks, the gate for CI, and the part of a long command that a change is about."""

import json

import pytest

from tests.backtest.sessions import guard, rewrites, rollout
from tests.support import hook_set, write_hooks
from turnflow.analysis.backtest import backtest
from turnflow.analysis.backtest.narrowing import named_part
from turnflow.cli import main
from turnflow.render.backtest import render_backtest

FILLER = " && ".join(f"echo step {number}" for number in range(200))


@pytest.fixture
def project(tmp_path, monkeypatch):
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")
    return tmp_path / "project"


def outcomes(result):
    return [(change.subject, change.before, change.after) for change in result.changed]


def test_only_what_the_versions_do_differently_is_a_change(project, tmp_path):
    session = rollout(tmp_path / "r.jsonl", "ls", "shred a", "sudo b", "dd c")
    old = hook_set(("PreToolUse", guard("shred")), ("PreToolUse", guard("sudo")), ("Stop", "exit 1"))
    new = hook_set(("PreToolUse", guard("shred")), ("PreToolUse", guard("dd c")))
    result = backtest(new, session, against=old)
    assert outcomes(result) == [("sudo b", "blocked", "allowed"), ("dd c", "allowed", "blocked")]
    assert result.events == ("PreToolUse", "Stop")
    text = "\n".join(render_backtest(result))
    for part in ('no longer "No sudo."', "old Stop", "Both versions run the same command in 1 hook"):
        assert part in text


def test_each_version_has_its_own_state(project, tmp_path):
    once = hook_set(("PreToolUse", "rm flag 2>/dev/null || exit 0; echo first >&2; exit 2"))
    result = backtest(once, rollout(tmp_path / "r.jsonl", "a", "b"), against=once, setup="touch flag")
    assert result.changed == []
    assert [tally.statuses["blocked"] for tally in (*result.hooks.values(), *result.old_hooks.values())] == [
        1,
        1,
    ]


@pytest.mark.parametrize("old", ["../old", "../old/.codex/hooks.json"])
def test_the_hooks_of_another_checkout_run_its_scripts(project, tmp_path, old, capsys):
    for folder, word in ((project, "shred"), (tmp_path / "old", "sudo")):
        (folder / ".codex").mkdir(parents=True)
        write_hooks(folder / ".codex" / "hooks.json", PreToolUse="sh guard.sh")
        (folder / "guard.sh").write_text(guard(word))
    session = rollout(tmp_path / "r.jsonl", "shred a", "sudo b")
    words = ["backtest", "--hooks", ".codex/hooks.json", "--against", old, "--yes", "--json", str(session)]
    assert main(words) == 0
    report = json.loads(capsys.readouterr().out)
    assert ([row["after"] for row in report["changed"]], report["shared_commands"]) == (
        ["blocked", "allowed"],
        0,
    )


@pytest.mark.parametrize(
    ("event", "command", "code"),
    [("PreToolUse", "ls", 0), ("PreToolUse", "shred", 1), ("PreCompact", "ls", 2)],
)
def test_the_gate_fails_on_a_change_and_where_nothing_was_judged(project, tmp_path, event, command, code):
    write_hooks(project / "new.json", **{event: guard("shred")})
    session = rollout(tmp_path / "r.jsonl", command)
    assert main(["backtest", "--hooks", "new.json", "--fail-on-change", "--yes", str(session)]) == code


def test_the_gate_does_not_pass_over_a_hook_that_was_not_run(project, tmp_path, capsys):
    write_hooks(
        project / "new.json", PreToolUse=guard("shred"), Stop="true || curl https://hooks.invalid/stop"
    )
    session = rollout(tmp_path / "r.jsonl", "ls")
    assert main(["backtest", "--hooks", "new.json", "--fail-on-change", "--yes", str(session)]) == 2
    assert "a change cannot be ruled out" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("command", "part"),
    [
        (f"{FILLER} && shred -u key 2>&1 | tail; {FILLER}", "… shred -u key 2>&1 …"),
        (f"xargs {'word ' * 50}shred{' word' * 50}", f"… {'word ' * 6}shred{' word' * 6} …"),
        ("shred key", None),
    ],
    ids=["statement", "word", "short"],
)
def test_the_hook_itself_shows_which_part_it_objects_to(project, tmp_path, command, part):
    silent = hook_set(("PreToolUse", "if grep -q shred; then echo Dangerous. >&2; exit 2; fi"))
    session = rollout(tmp_path / "r.jsonl", command)
    result = backtest(silent, session)
    assert [change.part for change in result.changed] == [part]
    assert (part or command) in "\n".join(render_backtest(result))
    assert [tally.matched for tally in result.hooks.values()] == [1]
    assert backtest(hook_set(), session, against=silent).changed[0].part == part


def test_in_place_the_reason_tells_the_part_and_the_hook_runs_once(project, tmp_path):
    hooks = hook_set(("PreToolUse", f"echo >> runs; {guard('shred')}"))
    result = backtest(hooks, rollout(tmp_path / "r.jsonl", f"{FILLER}; shred key"), in_place=True)
    assert (result.changed[0].part, (project / "runs").read_text()) == ("… shred key", "\n")
    assert named_part(FILLER, "Not allowed in a project.") is None


def test_a_long_rewrite_is_shown_where_it_differs(project, tmp_path):
    session = rollout(tmp_path / "r.jsonl", f"{FILLER} && ls")
    [change] = backtest(hook_set(("PreToolUse", rewrites(f"{FILLER} && ls -a"))), session).changed
    assert change.part == "… tep 198 && echo step 199 && ls → … tep 198 && echo step 199 && ls -a"

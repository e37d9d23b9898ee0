"""What counts as a change, and how the hooks are run."""

import asyncio
import os
import tracemalloc

import pytest

from tests.backtest.sessions import CLAUDE, CODEX, changes, guard, rewrites, rollout, says, shell_call
from tests.support import hook_set
from turnflow import InputError
from turnflow.analysis.backtest import HookTally, backtest
from turnflow.hooks.verdict import Verdict


@pytest.mark.parametrize(
    ("session", "hook", "expected"),
    [
        (CODEX / "pretooluse-block", ("PreToolUse", guard("FORBIDDEN")), []),
        (CODEX / "pretooluse-block", ("PreToolUse", "true"), [("blocked", "allowed")]),
        (CODEX / "pretooluse-block", ("PreToolUse", "true", {"matcher": "Edit"}), [("blocked", "allowed")]),
        (CODEX / "pretooluse-block", ("Stop", "true"), []),
        (
            CODEX / "code-mode-block",
            ("PreToolUse", guard("echo one")),
            [("allowed", "blocked"), ("blocked", "allowed")],
        ),
        (CODEX / "code-mode-block-caught", ("PreToolUse", "true"), []),
        (CODEX / "code-mode-block-caught", ("PreToolUse", guard("FORBIDDEN")), [("unknown", "blocked")] * 2),
        (CODEX / "code-mode-rewrite", ("PreToolUse", rewrites("echo rewritten")), []),
        (CODEX / "code-mode-rewrite", ("PreToolUse", rewrites("echo original")), [("rewritten", "allowed")]),
        (CODEX / "code-mode-rewrite", ("PreToolUse", rewrites("other")), [("rewritten", "rewritten")]),
        (CLAUDE / "pretooluse-deny", ("PreToolUse", "true"), [("blocked", "allowed")]),
        (CLAUDE / "posttooluse-feedback", ("PostToolUse", "true"), [("replaced", "kept")]),
        (CLAUDE / "plain", ("Stop", says({"continue": False})), []),
        (CLAUDE / "stop-block-forever", ("Stop", guard("Stop")), []),
    ],
)
def test_changes_are_against_what_the_file_records(session, hook, expected, tmp_path):
    result = backtest(hook_set(hook), session, cwd=tmp_path)
    assert [change[1:] for change in changes(result)] == expected
    assert result.evaluated


def test_an_event_without_hooks_is_judged_only_when_named(tmp_path):
    hooks = hook_set(("PreToolUse", "touch ran"))
    assert backtest(hooks, CODEX / "stop-loop", event="Stop", cwd=tmp_path).to_json()["events"] == {"Stop": 5}
    assert not (tmp_path / "ran").exists()
    assert backtest(hooks, CODEX / "stop-loop", cwd=tmp_path).unjudged == {"Stop": 3}
    assert len(backtest(hook_set(), CODEX / "stop-loop").changed) == 3


def test_a_change_cites_its_line_and_the_call_is_not_executed(tmp_path):
    session = rollout(tmp_path / "r.jsonl", "touch harmless", "touch risky")
    [row] = backtest(hook_set(("PreToolUse", guard("risky"))), session, cwd=tmp_path).rows()
    assert "touch risky" in session.read_text().splitlines()[row["line"] - 1]
    assert (row["file"], row["reason"], row["subject"]) == (str(session), "No risky.", "touch risky")
    assert os.listdir(tmp_path) == ["r.jsonl"]


def test_an_async_hook_cannot_block(tmp_path):
    hook = ("PreToolUse", says({"decision": "block", "reason": "no"}), {"is_async": True})
    result = backtest(hook_set(hook), rollout(tmp_path / "r.jsonl", "ls"), cwd=tmp_path)
    assert (result.changed, result.to_json()["hooks"][0]["statuses"]) == ([], {"ignored": 1})


def test_results_do_not_depend_on_jobs_even_for_a_hook_with_state(tmp_path):
    for number in range(5):
        rollout(tmp_path / f"in/{number}.jsonl", *["ls"] * (6 - number), session=f"s{number}")
    counting = """f=$(cut -d'"' -f4); echo >> $f; wc -l < $f >&2; exit 2"""
    results = []
    for jobs in (1, 4):
        (cwd := tmp_path / str(jobs)).mkdir()
        results.append(
            backtest(hook_set(("PreToolUse", counting)), tmp_path / "in", jobs=jobs, cwd=cwd).rows()
        )
    assert results[0] == results[1]
    assert [int(row["reason"]) for row in results[0]] == [
        n for size in (6, 5, 4, 3, 2) for n in range(1, size + 1)
    ]


def test_sessions_run_side_by_side(tmp_path):
    paths = [rollout(tmp_path / f"{name}.jsonl", "ls", session=name) for name in "ab"]
    meet = """touch $(cut -d'"' -f4); until [ -e a -a -e b ]; do sleep 0.01; done"""
    assert (
        backtest(hook_set(("PreToolUse", meet, {"timeout": 20})), paths, jobs=2, cwd=tmp_path).changed == []
    )


def test_bad_files_in_a_folder_are_reported_and_passed_over(tmp_path):
    folder = tmp_path / "in"
    lines = rollout(folder / "cut.jsonl", "one", "two", "three").read_text().splitlines(keepends=True)
    (folder / "cut.jsonl").write_text("".join([*lines[:6], lines[6][:40] + "\n", *lines[7:]]))
    (folder / "foreign.jsonl").write_text('{"a": 1}\n')
    os.mkfifo(folder / "pipe.jsonl")
    result = backtest(hook_set(("PreToolUse", "true")), folder, cwd=tmp_path)
    assert result.evaluated == 2
    assert [problem.removeprefix(f"{folder}/").split(": ")[0] for problem in result.problems] == [
        *("foreign.jsonl", "pipe.jsonl", "cut.jsonl:7")
    ]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"event": "stop"}, "no hook event"),
        ({"jobs": 0}, "at least 1"),
        ({"cwd": "/no/such"}, "no such folder"),
    ],
)
def test_bad_arguments_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        backtest(hook_set(), CODEX / "stop-loop", **options)


def test_it_runs_inside_a_loop_and_reports_progress():
    told = []

    async def as_in_a_notebook():
        return backtest(hook_set(), CODEX / "stop-loop", progress=lambda *counts: told.append(counts))

    assert asyncio.run(as_in_a_notebook()).evaluated
    assert told == sorted(told) and told[0][0] < told[-1][0] == told[-1][1]


def test_memory_does_not_grow_with_the_file(tmp_path):
    def peak(calls):
        session = rollout(tmp_path / "r.jsonl", *[shell_call("ls", "x" * 20_000)] * calls)
        tracemalloc.start()
        backtest(hook_set(), session)
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return most

    assert peak(100) * 1.5 > peak(1000)


def test_latency_is_by_rank():
    tally = HookTally(hook_set(("Stop", "true")).handlers[0])
    assert tally.latency_ms(0.5) is None
    for duration in range(100, 0, -1):
        tally.add(Verdict(status="completed"), duration)
    assert [tally.latency_ms(share) for share in (0.5, 0.95, 1)] == [50, 95, 100]


def test_hooks_run_where_the_system_has_no_pidfd(tmp_path, monkeypatch):
    monkeypatch.delattr(os, "pidfd_open", raising=False)
    result = backtest(
        hook_set(("PreToolUse", guard("ls"))), rollout(tmp_path / "r.jsonl", "ls"), cwd=tmp_path
    )
    assert changes(result) == [("PreToolUse", "allowed", "blocked")]

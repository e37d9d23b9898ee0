"""Backtests of turnflow's own logs."""

import pytest

from tests.backtest.sessions import SPY, changes, guard, read_rows, rewrites, says, spy_on
from tests.support import hook_set, one_turn, shell
from turnflow import events as e
from turnflow import run
from turnflow.analysis.backtest import backtest
from turnflow.hooks.verdict import Fault, Verdict
from turnflow.hosts.codex.events import EVENTS
from turnflow.log.line import FORMAT_VERSION
from turnflow.log.writer import LogWriter

PATCH = "apply_patch <<'EOF'\n*** Begin Patch\n*** Add File: a\n+x\n*** End Patch\nEOF"
DONE = {"say": "done"}
EVERY_EVENT = {
    "settings": {"approval_policy": "untrusted"},
    "steps": [
        {
            "prompt": "go",
            "approvals": ["approve", "deny"],
            "model": [shell("make"), shell(PATCH), {"call": "made_up", "args": {}}, DONE],
        },
        {"compact": True, "model": [{"say": "summary"}]},
        {"prompt": "wait", "interrupt": {"at_request": 1}, "model": [DONE]},
        {"resume": True},
        {"prompt": "fail", "model": [{"error": "down"}]},
    ],
}
DELEGATION = one_turn(
    {"call": "spawn_agent", "args": {"message": "look"}},
    {"call": "wait_agent", "args": {"targets": ["$subagent"]}},
    *["done"] * 3,
    subagent=[shell("ls"), DONE],
)


def without_ids(stdins):
    kept = ({k: v for k, v in stdin.items() if not k.endswith(("_id", "_path"))} for stdin in stdins)
    return sorted(map(repr, kept))


def played(tmp_path, scenario, *hooks):
    return run(scenario, hooks=hook_set(*hooks), cwd=tmp_path).log


def test_stdin_is_what_the_hooks_got_whether_or_not_there_were_any(tmp_path):
    spied = played(tmp_path, EVERY_EVENT, *((event, SPY) for event in EVENTS))
    live = read_rows(tmp_path / "seen")
    assert set(EVENTS) - {stdin["hook_event_name"] for stdin in live} == {"SubagentStart", "SubagentStop"}
    for log in (spied, played(tmp_path, EVERY_EVENT)):
        result, seen = spy_on(tmp_path, log, *EVENTS)
        assert without_ids(seen) == without_ids(live)
        assert (result.changed, result.not_rebuilt) == ([], 0)


def test_a_subagents_points_are_its_own(tmp_path):
    _, seen = spy_on(tmp_path, played(tmp_path, DELEGATION), "SubagentStart", "PreToolUse", "SubagentStop")
    own = [stdin for stdin in seen if "agent_id" in stdin]
    assert [stdin["hook_event_name"] for stdin in own] == ["SubagentStart", "PreToolUse", "SubagentStop"]
    assert own[2]["agent_transcript_path"] == own[1]["transcript_path"] != own[2]["transcript_path"]


@pytest.mark.parametrize(
    ("hook", "then", "without"),
    [
        (("PreToolUse", guard("make")), "blocked", "allowed"),
        (("PreToolUse", rewrites("true")), "rewritten", "allowed"),
        (("PreToolUse", rewrites(5)), "refused", "allowed"),
        (("PreToolUse", "exit 1"), "failed", "allowed"),
        (("PreToolUse", "exit 1", {"fails_closed": True}), "blocked", "allowed"),
        (("PermissionRequest", guard("make")), "denied", "asked"),
        (("PostToolUse", guard("make")), "replaced", "kept"),
        (("UserPromptSubmit", guard("go")), "rejected", "accepted"),
        (("SessionStart", says({"continue": False})), "stopped", "passed"),
        (("Stop", guard('stop_hook_active\\":false')), "continued", "ended"),
    ],
)
def test_a_hook_is_a_change_only_when_it_comes_or_goes(hook, then, without, tmp_path):
    scenario = one_turn(
        shell("make"), "done", "done", settings={"approval_policy": "untrusted"}, approvals=["approve"]
    )
    hooked, plain, event = played(tmp_path, scenario, hook), played(tmp_path, scenario), hook[0]
    assert changes(backtest(hook_set(hook), hooked, cwd=tmp_path)) == []
    assert changes(backtest(hook_set(hook), plain, cwd=tmp_path)) == [(event, without, then)]
    assert changes(backtest(hook_set((event, "true")), hooked, cwd=tmp_path)) == [(event, then, without)]


def test_a_capped_loop_is_no_change(tmp_path):
    hook = ("Stop", guard("done"))
    log = played(tmp_path, one_turn(*["done"] * 4, settings={"max_stop_continuations": 2}), hook)
    result = backtest(hook_set(hook), log, cwd=tmp_path)
    assert (result.evaluated, result.changed) == (3, [])


def test_which_rewrite_wins_a_race_is_no_change(tmp_path):
    def racing(slow):
        return [("PreToolUse", f"sleep {0.2 * (name == slow)}; {rewrites(name)}") for name in "ab"]

    log = played(tmp_path, one_turn(shell("make"), "done"), *racing("a"))
    assert changes(backtest(hook_set(*racing("b")), log, cwd=tmp_path)) == []
    other = backtest(hook_set(("PreToolUse", rewrites("b"))), log, cwd=tmp_path)
    assert [(change.after, change.rewrite) for change in other.changed] == [("rewritten", "b")]


def test_hooks_that_were_interrupted_are_not_run_again(tmp_path):
    hook = ("PreToolUse", "touch started; sleep 60")
    log = played(tmp_path, one_turn(shell("make"), interrupt={"on_file": "started"}), hook)
    result = backtest(hook_set(hook), log, cwd=tmp_path)
    assert (result.evaluated, result.not_rebuilt, result.changed) == (0, 1, [])


def test_an_async_hook_that_was_killed_cannot_be_compared(tmp_path):
    hook = ("Stop", "test -e later || sleep 60; exit 1", {"is_async": True})
    log = played(tmp_path, one_turn("done"), hook)
    (tmp_path / "later").touch()
    result = backtest(hook_set(hook), log, cwd=tmp_path)
    assert result.changed == []
    assert result.to_json()["hooks"][0]["statuses"] == {"failed": 1}


def test_a_recordings_runs_count_and_its_lost_arguments_are_not_guessed(tmp_path):
    def failed_run(run, event, call=None):
        verdict = Verdict(status="failed", fault=Fault("unsupported", "invalid JSON output"))
        yield e.HookStarted(run=run, hook="h", event=event, call=call)
        yield e.HookCompleted(run=run, hook="h", event=event, verdict=verdict)

    log = LogWriter.create(tmp_path / "recording.jsonl")
    log.append(
        [
            e.LogStarted(format=FORMAT_VERSION, rules=1, origin="recording"),
            e.SessionOpened(session_id="s", program="codex"),
            e.TurnStarted(turn_id="t"),
            e.ModelResponded(),
            e.ToolCalled(call="a", name="exec_command", args={"cmd": "ls"}),
            *failed_run(6, "PreToolUse", "a"),
            e.ToolFinished(call="a"),
            e.ToolCalled(call="b", name="unknown"),
            e.ToolBlocked(call="b", reason="No."),
            e.TurnContinued(causes=()),
            e.ModelResponded(text="done"),
            *failed_run(13, "Stop"),
            e.TurnCompleted(),
        ],
        None,
    )
    log.close()

    def judged(command):
        hooks = hook_set(("PreToolUse", command), ("Stop", command))
        return backtest(hooks, tmp_path / "recording.jsonl", cwd=tmp_path)

    same = judged("echo '{broken'")
    assert (same.evaluated, same.not_rebuilt, same.changed) == (2, 1, [])
    assert changes(judged("true")) == [("PreToolUse", "failed", "allowed"), ("Stop", "failed", "ended")]

"""Streams captured from Codex 0.177.4, and the logs that they become."""

import copy
import random
import threading

import pytest

from tests.record.streams import NAMES, connections, events_in, load, play
from turnflow import Replay, replay, why
from turnflow import events as e
from turnflow.analysis.why.links import subagent_file
from turnflow.hooks.verdict import Fault
from turnflow.runtime.record import logs, recorder
from turnflow.sources.app_server.verdicts import verdict_of

SECRET = "not-for-the-log"


@pytest.fixture
def record(tmp_path):
    def record(stream):
        done = play(load(stream) if isinstance(stream, str) else stream, tmp_path / "logs")
        assert done.problems == []
        assert all(replay(thread.path).ok for thread in done.folder.threads)
        return [thread.path for thread in done.folder.threads]

    return record


def causes(turn):
    return ["+".join(cause.kind for cause in step.causes) for step in turn.continuations]


def where(rows, method, **item):
    return [
        at
        for at, row in enumerate(rows)
        if row["msg"].get("method") == method and item.items() <= row["msg"]["params"].get("item", {}).items()
    ]


@pytest.mark.parametrize("name", NAMES)
def test_every_hook_run_is_logged_with_no_gap_and_no_broken_invariant(record, name):
    paths = record(name)
    assert not any(replay(path).unfinished or events_in(path, e.Gap) for path in paths)
    rows = load(name)
    sent = [rows[at]["msg"]["params"]["run"]["status"] for at in where(rows, "hook/completed")]
    logged = [run.verdict.status for path in paths for run in events_in(path, e.HookCompleted)]
    assert sorted(logged) == sorted(sent)


@pytest.mark.parametrize("name", ["proxy", "terminal-ui"])
def test_a_stop_loop_a_block_an_interrupt_a_subagent_and_a_resume(record, name):
    main, child, resumed = record(name)
    loop, interrupted, delegated = why(main).turns
    assert causes(loop) == ["tool_result", "stop_hook", "stop_hook", "tool_result", "tool_result"]
    assert (loop.tool_calls, loop.blocked_tools, loop.tokens.cached) == (3, 1, 3000)
    assert [(each.command, each.count) for each in loop.loops if each.kind == "stop_hook"] == [
        ("sh hooks/check.sh", 2)
    ]
    lines = events_in(main)
    assert isinstance(lines[loop.continuations[1].causes[0].line - 1], e.StopBlocked)
    assert [call.name for call in events_in(main, e.ToolCalled)][:3] == [
        "exec_command",
        "Bash",
        "exec_command",
    ]
    assert interrupted.end == e.TurnInterrupted(by="user")
    assert [trouble.fault for trouble in interrupted.troubles] == [Fault("exit_code", None, 1)]
    assert subagent_file(main, delegated.subagents[0].id) == child
    assert why(child).opening.parent == why(main).opening.session_id == why(resumed).opening.session_id
    assert causes(why(child).turns[0]) == ["tool_result", "stop_hook"]
    assert (why(resumed).opening.source, why(resumed).turns[0].model_steps) == ("resume", 1)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("compaction", ["tool_result+compaction"]),
        ("steer", ["stop_hook+user_input"]),
        ("code-mode", ["tool_result+tool_result", "tool_result"]),
        ("background", ["tool_result", "tool_result"]),
        ("no-usage", ["tool_result", "tool_result"]),
        ("model-error", []),
    ],
)
def test_each_step_has_its_causes(record, name, expected):
    assert causes(why(record(name)[0]).turns[0]) == expected


def test_a_call_that_left_no_trace_is_only_inferred(record):
    steps = why(record("code-mode")[0]).turns[0].continuations
    assert [step.causes[0].inferred for step in steps] == [False, True]


@pytest.mark.parametrize(
    ("name", "kind", "field", "value"),
    [
        ("stop-hook-stops", e.TurnCompleted, "reason", "hook_stopped"),
        ("start-stopped", e.TurnCompleted, "reason", "start_stopped"),
        ("steer-rejected", e.TurnCompleted, "reason", "prompt_rejected"),
        ("compaction-manual", e.TurnCompleted, "reason", "compacted"),
        ("compaction-stopped", e.TurnInterrupted, "by", "compaction_hook"),
        ("approval-cancelled", e.TurnInterrupted, "by", "approval"),
        ("subagent-closed", e.TurnInterrupted, "by", "parent"),
        ("hook-interrupted", e.HookCancelled, "event", "PreToolUse"),
        ("hook-denies", e.ToolDenied, "by", "hook"),
        ("mcp-cancelled", e.ToolDenied, "by", "user"),
        ("mcp-approved", e.ToolStarted, "allowed_by", "user"),
        ("feedback", e.ToolFinished, "feedback", "HOOK_A\n\nHOOK_B"),
        ("patch-through-shell", e.ToolCalled, "name", "apply_patch"),
    ],
)
def test_outcomes_name_who_brought_them_about(record, name, kind, field, value):
    found = [getattr(event, field) for path in record(name) for event in events_in(path, kind)]
    assert [each for each in found if each != "answered"] == [value]


def test_turns_name_who_started_them(record):
    assert {(s.started_by, s.objective) for s in events_in(record("goal")[0], e.TurnStarted)} == {
        ("goal", "Ship it")
    }
    assert [turn.started_by for turn in why(record("background")[0]).turns] == ["user", "command", "command"]
    assert [turn.started_by for turn in why(record("agents-v2")[1]).turns] == ["parent", "parent"]


@pytest.mark.parametrize(("status", "ending"), [("approved", e.ToolFinished), ("denied", e.ToolDenied)])
def test_the_reviewer_answers_like_a_user(record, status, ending):
    rows = load("mcp-approved")
    (at,) = where(rows, "mcpServer/elicitation/request")
    params = {**rows[at]["msg"]["params"], "targetItemId": "call_1", "review": {"status": status}}
    rows[at : at + 1] = [
        {"dir": "recv", "msg": {"method": f"item/autoApprovalReview/{edge}", "params": params}}
        for edge in ("started", "completed")
    ]
    answered, ended = events_in(record(rows)[0], e.ApprovalAnswered, e.ToolEnded)
    assert (answered.approver, type(ended)) == ("reviewer", ending)


def test_waiting_on_a_running_command_counts_as_polling(record):
    rows = load("code-mode")
    at = where(rows, "thread/tokenUsage/updated")[1]
    params = {**rows[at]["msg"]["params"], "itemId": "exec-1", "processId": "7", "stdin": ""}
    method = "item/commandExecution/terminalInteraction"
    rows.insert(at, {"dir": "recv", "msg": {"method": method, "params": params}})
    assert list(why(record(rows)[0]).turns[0].costs.polling) == ["write_stdin"]


def test_a_subagent_that_starts_before_it_is_named_keeps_its_parent(record):
    rows = connections(load("proxy"))[0]
    spawned = where(rows, "item/completed", tool="spawnAgent")[0]
    rows.insert(spawned, rows.pop(where(rows, "turn/started")[-1]))
    main, child = record(rows)
    assert why(child).opening.parent == why(main).opening.session_id


def test_joining_a_running_turn_is_marked_as_a_gap(record):
    rows = load("steer")
    del rows[where(rows, "turn/started")[0]]
    (path,) = record(rows)
    assert events_in(path, e.Gap) == [e.Gap(code="missing_start")]
    assert causes(why(path).turns[0]) == ["stop_hook+user_input"]


def test_a_stream_that_breaks_off_closes_what_was_open(record):
    rows = load("hook-interrupted")
    (path,) = record(rows[: where(rows, "turn/interrupt")[0]])
    assert [type(event) for event in events_in(path)[-4:]] == [
        *(e.HookCancelled, e.ToolAborted, e.TurnAbandoned, e.SessionClosed)
    ]


def test_events_keep_the_time_of_their_message(record, monkeypatch):
    ticks = iter(range(10**9, 2 * 10**9))
    monkeypatch.setattr(recorder, "time", type("Clock", (), {"time": lambda: next(ticks)}))
    records = list(Replay(record("hook-denies")[0]))
    started, completed = (each.time for each in records if isinstance(each.event, e.RunEvent))
    assert "2001" < started < completed < "2002"


def test_logins_config_and_rejected_prompts_stay_out(record):
    rows = load("steer-rejected")
    rows[where(rows, "thread/start")[0]]["msg"]["params"]["config"]["mcp_servers.a.env.KEY"] = SECRET
    rows[where(rows, "turn/steer")[0]]["msg"]["params"]["input"][0]["text"] = SECRET
    at = where(rows, "item/completed")[0]
    rows[at:at] = [
        {"dir": "send", "msg": {"id": 90, "method": "account/login/start", "params": {"apiKey": SECRET}}},
        {"dir": "send", "msg": {"id": 91, "method": "config/read"}},
        {"dir": "recv", "msg": {"id": 91, "result": {"config": {"token": SECRET}}}},
        {"dir": "recv", "msg": {"id": 0, "method": "account/chatgptAuthTokens/refresh", "params": {}}},
        {"dir": "send", "msg": {"id": 0, "result": {"accessToken": SECRET}}},
        {"dir": "recv", "msg": SECRET.encode()},
    ]
    (path,) = record(rows)
    assert events_in(path, e.PromptRejected)
    assert SECRET not in path.read_text()


def test_what_a_later_codex_adds_is_passed_over(record):
    rows = load("steer")
    expected = events_in(record(rows)[0])
    at = where(rows, "hook/started")[1]
    run, item = copy.deepcopy(rows[at]), copy.deepcopy(rows[where(rows, "item/started")[0]])
    run["msg"]["params"]["run"]["eventName"] = item["msg"]["params"]["item"]["type"] = "somethingNew"
    rows[at:at] = [run, item, {"dir": "recv", "msg": {"method": "something/new", "params": [1]}}]
    assert events_in(record(rows)[0]) == expected


def test_a_message_in_a_wrong_shape_costs_only_itself(tmp_path):
    rows = load("steer")
    rows[where(rows, "item/completed", type="hookPrompt")[0]]["msg"]["params"]["item"]["fragments"][0][
        "text"
    ] = 1
    done = play(rows, tmp_path)
    assert done.problems == ["a message was not understood, and is left out (item/completed: ValueError)"]
    (turn,) = why(done.folder.threads[0].path).turns
    assert (turn.model_steps, turn.status, turn.gap_line is not None) == (2, "completed", True)


def damage(rows, chance):
    for _ in range(chance.randint(1, 6)):
        at, how = chance.randrange(len(rows)), chance.randrange(4)
        if how == 0:
            del rows[at]
        elif how == 1:
            rows.insert(chance.randrange(len(rows)), copy.deepcopy(rows[at]))
        elif how == 2:
            rows.insert(chance.randrange(len(rows)), rows.pop(at))
        else:
            holder = rows[at]["msg"]
            while isinstance(inner := holder[key := chance.choice(list(holder))], dict) and inner:
                if chance.random() < 0.1:
                    break
                holder = inner
            holder[key] = chance.choice([None, 5, "x", [], {}, [{}], True])


@pytest.mark.parametrize("name", NAMES)
def test_a_damaged_stream_still_gives_whole_logs(tmp_path, name, monkeypatch):
    monkeypatch.setattr("os.fsync", lambda _: None)
    for seed in range(8):
        rows = load(name)
        damage(rows, random.Random(seed))
        done = play(rows, tmp_path)
        assert not any("stopped early" in problem for problem in done.problems), seed
        for result in (replay(thread.path) for thread in done.folder.threads):
            assert (result.failure, result.unfinished) == (None, False), seed


def test_a_bug_of_ours_ends_only_the_recording(tmp_path, monkeypatch):
    monkeypatch.setattr(recorder.StreamReader, "read", lambda *_, **__: 1 / 0)
    assert play(load("steer"), tmp_path).problems == [
        "recording stopped early: ZeroDivisionError('division by zero')"
    ]


def test_a_disk_that_hangs_holds_up_nothing(tmp_path, monkeypatch):
    release = threading.Event()
    monkeypatch.setattr(logs.ThreadLog, "create", lambda _: not release.wait())
    monkeypatch.setattr(recorder, "CLOSING_SECONDS", 0.01)
    monkeypatch.setattr(recorder, "MAX_BACKLOG_BYTES", 1 << 20)
    problems = list(play([*load("steer"), *[{"dir": "recv", "msg": b" " * 999_999}] * 2], tmp_path).problems)
    release.set()
    assert problems == [
        "recording stopped early: more than 1 MiB were waiting to be read",
        "the end of the session was not recorded, as the disk does not answer",
    ]


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ("hook exited with code 127", Fault("exit_code", None, 127)),
        ("hook timed out after 1s", Fault("timeout")),
        ("Stop hook exited with code 2 but did not write a prompt", Fault("silent_exit_2", None, 2)),
        (
            "Stop hook returned decision:block without a non-empty reason",
            Fault("block_without_reason", "reason"),
        ),
        ("PreToolUse hook returned unsupported continue:false", Fault("unsupported", "continue:false")),
        ("hook exited without a status code", Fault("reported", "hook exited without a status code")),
    ],
)
def test_an_error_becomes_a_fault_or_keeps_its_words(text, fault):
    verdict = verdict_of(
        {"status": "failed", "handlerType": "command", "entries": [{"kind": "error", "text": text}]}
    )
    assert (verdict.fault, verdict.stop_reason) == (fault, None)


def test_a_request_for_permissions_is_a_call_with_its_approval(record):
    [path] = record("permissions")
    calls = events_in(path, e.ToolCalled)
    assert [(call.name, call.args["reason"]) for call in calls] == [
        ("request_permissions", "To fetch."),
        ("request_permissions", "To write."),
    ]
    assert [event.answer for event in events_in(path, e.ApprovalAnswered)] == ["approve", "deny"]
    [granted], [denied] = events_in(path, e.ToolReturned), events_in(path, e.ToolDenied)
    assert ('"network":{"enabled":true}' in granted.output, denied.call) == (True, calls[1].call)
    assert causes(why(path).turns[0]) == ["tool_result"] * 2


def test_permissions_are_recorded_where_no_hook_tells_of_the_call(record):
    [path] = record([row for row in load("permissions") if "hook/" not in row["msg"].get("method", "")])
    assert [event.answer for event in events_in(path, e.ApprovalAnswered)] == ["approve", "deny"]
    assert why(path).turns[0].model_steps == 3

"""Sessions by Claude Code's rules, in the ways that no recorded case can show."""

import asyncio
import json
from pathlib import Path

import pytest

import turnflow
from tests.support import ListModel, NotingTools, calls, of_type, one_turn, write_hooks
from turnflow import HookSet, Session, load_hooks
from turnflow import events as e
from turnflow.cli import main
from turnflow.errors import InputError
from turnflow.runtime.protocols import ModelError

ALLOW = json.dumps(
    {"hookSpecificOutput": {"hookEventName": "PermissionRequest", "decision": {"behavior": "allow"}}}
)


def settings(tmp_path, **commands):
    return write_hooks(tmp_path / "settings.json", **commands)


def embed(tmp_path, model, act, commands=None, **options):
    async def play():
        hooks = load_hooks(settings(tmp_path, **commands or {}), cwd=tmp_path)
        async with Session(model, hooks=hooks, cwd=tmp_path, **options) as session:
            await act(session)
        assert turnflow.replay(session.log).ok
        return session

    return asyncio.run(play())


def test_an_embedded_session_has_the_hosts_cap(tmp_path):
    model = ListModel(*["done"] * 9)
    session = embed(tmp_path, model, lambda session: session.submit("go"), {"Stop": "exit 2"})
    end = session.state.main.turn.ended
    assert (end.reason, end.cap, len(model.requests)) == ("cap", 8, 9)


def test_with_no_user_an_approval_hook_has_its_say(tmp_path):
    tools, commands = NotingTools(), {"PermissionRequest": f"echo '{ALLOW}'"}
    embed(tmp_path, ListModel(calls(), "done"), lambda session: session.submit("go"), commands, tools=tools)
    assert len(tools.ran) == 1


def test_a_summary_is_asked_for_with_the_users_and_the_hooks_instructions(tmp_path):
    async def act(session):
        await session.submit("one")
        await session.submit("two")
        await session.compact("keep the names")

    model = ListModel("1", "2", "<summary>short</summary>")
    embed(tmp_path, model, act, {"PreCompact": "echo keep the paths"})
    assert model.requests[-1].instructions == ("keep the names", "keep the paths")


def test_the_status_of_a_models_error_reaches_the_hooks(tmp_path):
    async def act(session):
        await session.submit("go")
        await session.settle()

    embed(tmp_path, ListModel(ModelError("slow down", status=429)), act, {"StopFailure": "cat > stdin"})
    assert json.loads((tmp_path / "stdin").read_text())["error"] == "rate_limit"


def test_a_prompt_waits_for_a_turn_that_a_hook_started(tmp_path):
    first = {"hookSpecificOutput": {"hookEventName": "SessionStart", "initialUserMessage": "first"}}
    commands = {"SessionStart": f"echo '{json.dumps(first)}'"}
    session = embed(tmp_path, ListModel("1", "2"), lambda session: session.submit("second"), commands)
    assert [item.text for item in session.history] == ["first", "1", "second", "2"]


def test_a_fork_keeps_the_transcript_and_a_clear_begins_a_new_one(tmp_path):
    hooks = settings(tmp_path, Stop="cat >> stdin")
    say = {"model": [{"say": "done"}]}
    steps = [{"prompt": "ALPHA", **say}, {"resume": "fork"}, {"prompt": "BETA", **say}]
    steps += [{"clear": True}, {"prompt": "GAMMA", **say}]
    turnflow.run({"steps": steps}, hooks=hooks, cwd=tmp_path)

    paths = [json.loads(line)["transcript_path"] for line in (tmp_path / "stdin").read_text().splitlines()]
    held = [[word for word in ("ALPHA", "BETA", "GAMMA") if word in Path(path).read_text()] for path in paths]
    assert held == [["ALPHA"], ["ALPHA", "BETA"], ["GAMMA"]]


def test_a_chain_of_wakings_is_followed_to_our_cap_and_why_names_its_hook(tmp_path, capsys):
    hooks = settings(tmp_path, Stop={"command": "echo Not yet. >&2; exit 2", "asyncRewake": True})
    scenario = one_turn({"say": "done", "repeat": 99}, settings={"max_stop_continuations": 6})
    played = turnflow.run(scenario, hooks=hooks, cwd=tmp_path, await_async=30)
    assert [turn.started_by for turn in of_type(played.records, e.TurnStarted)] == ["user", *["hook"] * 6]

    main(["why", str(played.log)])
    printed = capsys.readouterr().out
    assert "echo Not yet. >&2; exit 2" in printed and "Not yet.\n" in printed


def test_no_file_changes_without_execute_tools(tmp_path):
    write = {"call": "Write", "args": {"file_path": "new.txt", "content": "x"}}
    touch = {"call": "Bash", "args": {"command": "touch new.txt"}}
    scenario = one_turn(write, touch, "done", settings={"permission_mode": "bypassPermissions"})
    played = turnflow.run(scenario, hooks=settings(tmp_path, PostToolUse="cat >> stdin"), cwd=tmp_path)
    assert [result.executed for result in of_type(played.records, e.ToolReturned)] == [False, False]
    assert not (tmp_path / "new.txt").exists()
    first = json.loads((tmp_path / "stdin").read_text().splitlines()[0])
    assert first["tool_input"]["file_path"] == str(tmp_path / "new.txt")


def test_the_headers_of_an_http_hook_stay_out_of_the_log(tmp_path, monkeypatch):
    monkeypatch.setenv("TOKEN", "private\u00e9value")
    hook = {"type": "http", "url": "http://127.0.0.1:0/", "headers": {"Authorization": "$TOKEN"}}
    hooks = settings(tmp_path, Stop=hook | {"allowedEnvVars": ["TOKEN"]})
    played = turnflow.run(one_turn("done"), hooks=hooks, cwd=tmp_path)
    assert [run.code for run in of_type(played.records, e.HookErrored)] == ["http_error"]
    assert "private" not in played.log.read_text()


def test_run_names_the_host_and_the_hooks_that_it_does_not_model(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "scenario.json").write_text(json.dumps(one_turn("done")))
    assert main(["run", "scenario.json", "--hooks", str(settings(tmp_path, Notification="touch ran"))]) == 0
    printed = capsys.readouterr().out
    assert "Claude Code's rules" in printed and "The Notification hook `touch ran` was not tested" in printed


@pytest.mark.parametrize("step", [{"clear": True}, {"resume": "fork"}])
def test_a_step_that_the_host_lacks_is_refused(step):
    with pytest.raises(InputError, match=r"\$.steps\[0\]: turnflow does not model .* for Codex"):
        turnflow.run({"steps": [step]}, hooks=HookSet())


def test_a_log_is_not_resumed_under_another_host(tmp_path):
    log = turnflow.run(one_turn("done"), hooks=HookSet(), host="claude", cwd=tmp_path).log
    before = log.read_bytes()
    with pytest.raises(InputError, match='Resume it with host="claude"'):
        asyncio.run(Session(ListModel(), hooks=HookSet(), log=log, resume=True).open())
    assert log.read_bytes() == before


def test_why_tells_of_a_start_hook_that_failed_before_the_first_turn(tmp_path, capsys):
    hooks = settings(tmp_path, SessionStart="echo No module named x >&2; exit 1")
    main(["why", str(turnflow.run(one_turn("done"), hooks=hooks, cwd=tmp_path).log)])
    assert "exited 1: No module named x" in capsys.readouterr().out


def test_subagents_nest_three_deep(tmp_path):
    spawn = {"call": "Agent", "args": {"description": "d", "prompt": "p", "run_in_background": False}}
    step = {"prompt": "go", "model": [spawn, {"say": "done"}]}
    scenario = {"steps": [{**step, "subagent": [{**spawn, "repeat": 3}, {"say": "found", "repeat": 3}]}]}
    played = turnflow.run(scenario, hooks=settings(tmp_path), cwd=tmp_path)
    assert len(of_type(played.records, e.SubagentSpawned)) == 3
    assert [each.code for each in of_type(played.records, e.ToolRefused)] == ["unknown_tool"]
    assert [each.output for each in of_type(played.records, e.ToolReturned)] == ["found"] * 3
    assert turnflow.replay(played.log).ok


def test_a_long_output_is_saved_whole_for_hooks(tmp_path):
    count = "sed 's/.*persistedOutputPath...\\([^\"]*\\).*/\\1/' | xargs cat | wc -l > lines"
    scenario = one_turn({"call": "Bash", "args": {"command": "seq 20000"}}, "done")
    hooks = settings(tmp_path, PostToolUse=count)
    played = turnflow.run(scenario, hooks=hooks, cwd=tmp_path, execute_tools=True)
    (result,) = of_type(played.records, e.ToolReturned)
    assert (len(result.response["stdout"]), result.response["persistedOutputSize"]) == (30_000, 108_894)
    assert len(result.output) < 2500
    assert int((tmp_path / "lines").read_text()) == 20_000

"""The scenario format, and what playing one may and may not do."""

import json

import pytest

from tests.support import hook_set, of_type, one_turn, shell, write_json
from turnflow import HookSet, InputError, events, replay, run
from turnflow.runtime.scenario import load_scenario

PATCH = "*** Begin Patch\n*** Add File: made\n+x\n*** End Patch"
BLOCK = "echo again >&2; exit 2"


def step(**fields):
    return {"steps": [{"prompt": "go", **fields}]}


@pytest.mark.parametrize(
    ("scenario", "message"),
    [
        ({"step": []}, "$.steps: this key is missing"),
        (step(modle=[]), '$.steps[0]: unknown key "modle"; did you mean "model"?'),
        (step(model=[{"say": 3}]), "$.steps[0].model[0].say: expected a string, found 3"),
        (step(model="hello"), '$.steps[0].model: expected a list, found "hello"'),
        (step(model=["hello"]), "$.steps[0].model[0]: expected an object"),
        (step(model=[{"tokens": True}]), "$.steps[0].model[0].tokens: expected a whole number"),
        (step(model=[{"args": {}}]), '$.steps[0].model[0]: "args" and "result" need a "call"'),
        (step(model=[{"call": "x", "args": []}]), "$.steps[0].model[0].args: expected an object"),
        (step(model=[shell("x", result={"code": 1})]), '$.steps[0].model[0].result: unknown key "code"'),
        (step(approvals=["yes"]), "$.steps[0].approvals[0]: 'yes' is not one of approve, deny, cancel"),
        (step(interrupt={}), '$.steps[0].interrupt: give either "at_request" or "on_file"'),
        (step(compact=True), "$.steps[0]: a step has exactly one of"),
        ({"steps": [], "settings": {"approval_policy": "always"}}, "$.settings.approval_policy: 'always'"),
        ({"hooks": {}}, "$.hooks: a scenario holds no hooks"),
        ([], "$: expected an object"),
    ],
)
def test_a_typo_is_named_by_its_path(tmp_path, scenario, message):
    path = tmp_path / "scenario.json"
    path.write_text(json.dumps(scenario))
    with pytest.raises(InputError) as raised:
        load_scenario(path)
    assert f"{path}: {message}" in str(raised.value)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b'{"steps": [\n,]}', ":2:1: not valid JSON"),
        (b"\xff", ":1: it is not UTF-8"),
        (b"[" * 200 + b"]" * 200, "nested"),
    ],
)
def test_a_file_that_is_no_scenario(tmp_path, content, message):
    (tmp_path / "s.json").write_bytes(content)
    with pytest.raises(InputError, match=message):
        load_scenario(tmp_path / "s.json")


@pytest.mark.parametrize(
    ("content", "message"), [("", "it is empty"), ('{"steps": []}', "looks like a scenario")]
)
def test_a_file_that_is_no_hooks_file(tmp_path, content, message):
    (tmp_path / "hooks.json").write_text(content)
    with pytest.raises(InputError, match=message):
        run(one_turn("done"), hooks=tmp_path / "hooks.json")


def test_a_file_saved_on_windows_reads_the_same(tmp_path):
    text = json.dumps({"$schema": "x", **one_turn("done")}, indent=2)
    (tmp_path / "s.json").write_bytes(b"\xef\xbb\xbf" + text.replace("\n", "\r\n\r\n").encode())
    assert load_scenario(tmp_path / "s.json") == load_scenario(one_turn("done"))


@pytest.mark.parametrize(
    "call",
    [
        shell("touch made"),
        {"call": "apply_patch", "args": {"patch": PATCH}},
        shell(f"apply_patch <<EOF\n{PATCH}\nEOF"),
    ],
)
@pytest.mark.parametrize(
    ("execute", "scripted"), [(False, False), (False, True), (True, True), (True, False)]
)
def test_a_call_is_executed_only_on_request_and_without_a_result(tmp_path, call, execute, scripted):
    reply = {**call, "result": {"output": "scripted"}} if scripted else call
    run(one_turn(reply, "done"), hooks=HookSet(), cwd=tmp_path, execute_tools=execute)
    assert (tmp_path / "made").exists() == (execute and not scripted)


def test_a_shell_step_is_refused_before_anything_runs(tmp_path):
    scenario = {"steps": [{"prompt": "go"}, {"shell": "touch made"}]}
    with pytest.raises(InputError, match=r"\$\.steps\[1\]\.shell.*--execute-tools"):
        run(scenario, hooks=hook_set(("SessionStart", "touch hooked")), cwd=tmp_path)
    assert not list(tmp_path.iterdir())


def test_hooks_see_any_tool_that_has_a_result(tmp_path):
    reply = {"call": "update_goal", "args": {"status": "complete"}, "result": {"output": "ok"}}
    run(one_turn(reply, "done"), hooks=hook_set(("PostToolUse", "cat > seen")), cwd=tmp_path)
    seen = json.loads((tmp_path / "seen").read_text())
    assert (seen["tool_name"], seen["tool_input"], seen["tool_response"]) == (
        "update_goal",
        reply["args"],
        "ok",
    )


@pytest.mark.parametrize(
    ("settings", "blocks", "ending"),
    [
        ({}, 25, "cap"),
        ({"max_stop_continuations": 0}, 0, "cap"),
        ({"max_stop_continuations": None}, 30, None),
    ],
)
def test_the_cap_on_stop_continuations(tmp_path, settings, blocks, ending):
    scenario = one_turn({"say": "done", "repeat": 30}, settings=settings)
    played = run(scenario, hooks=hook_set(("Stop", BLOCK)), cwd=tmp_path)
    assert len(of_type(played.records, events.StopBlocked)) == blocks
    ends = [(end.reason, end.hooks, end.cap) for end in of_type(played.records, events.TurnCompleted)]
    assert ends == ([("cap", ("stop:0:/hooks.json",), blocks)] if ending else [])


def test_several_subagents_each_have_their_own_loop_and_cap(tmp_path):
    spawns = {"calls": [{"call": "spawn_agent", "args": {"message": task}} for task in ("left", "right")]}
    waits = [{"call": "wait_agent", "args": {"targets": [f"$subagent{n}"]}} for n in (1, 2)]
    scenario = one_turn(
        spawns,
        *waits,
        "done",
        subagents=[[{"say": "stubborn", "repeat": 9}], [{"say": "stubborn"}, {"say": "fixed"}]],
        settings={"max_stop_continuations": 3},
    )
    played = run(scenario, hooks=hook_set(("SubagentStop", f"grep -q fixed || {{ {BLOCK}; }}")), cwd=tmp_path)
    left, right = (spawned.child for spawned in of_type(played.records, events.SubagentSpawned))
    blocked = [block.agent for block in of_type(played.records, events.StopBlocked)]
    assert (blocked.count(left), blocked.count(right), blocked.count(None)) == (3, 1, 0)
    ends = {end.agent: end.reason for end in of_type(played.records, events.TurnCompleted)}
    assert ends == {left: "cap", right: "answered", None: "answered"}
    assert replay(played.log).ok


def test_async_runs_are_logged_queued_and_cancelled_at_close(tmp_path):
    hooks = hook_set(*[("UserPromptSubmit", "sleep 60", {"is_async": True})] * 10)
    records = run(one_turn("done"), hooks=hooks, cwd=tmp_path).records
    counts = [
        len(of_type(records, kind)) for kind in (events.HookStarted, events.HookQueued, events.HookCancelled)
    ]
    assert counts == [8, 2, 10]


def test_async_hooks_can_be_awaited(tmp_path):
    hooks = hook_set(("Stop", "sleep 0.2; exit 1", {"is_async": True}))
    records = run(one_turn("done"), hooks=hooks, cwd=tmp_path, await_async=30).records
    assert [completed.verdict.status for completed in of_type(records, events.HookCompleted)] == ["failed"]


def test_the_scripted_model_lets_a_quick_async_hook_end_first(tmp_path, monkeypatch):
    monkeypatch.setattr("turnflow.runtime.player._HEAD_START_SECONDS", 30)
    hooks = hook_set(("UserPromptSubmit", "echo remember", {"is_async": True}))
    records = run(one_turn("done", "noted"), hooks=hooks, cwd=tmp_path).records
    assert [reply.text for reply in of_type(records, events.ModelResponded)] == ["done", "noted"]


def test_the_summary_lists_only_the_latest_prompts_that_a_compaction_kept(cli, tmp_path):
    steps = [{"prompt": f"p{number}", "model": [{"say": "ok"}]} for number in range(30)]
    steps += [{"compact": True, "model": [{"say": "summary"}]}, {"prompt": "last", "model": [{"say": "ok"}]}]
    done = cli("run", write_json(tmp_path / "s.json", {"steps": steps}), "--json")
    request = json.loads(done.stdout)["requests"][-1]
    assert request["omitted_prompts"] == 10
    assert [item["text"] for item in request["new"]] == [*(f"p{n}" for n in range(10, 30)), "summary", "last"]


def test_a_scenario_file_keeps_a_large_integer_from_being_rounded(tmp_path):
    scenario = write_json(
        tmp_path / "s.json", one_turn({"call": "mcp__a__pay", "args": {"n": 2**70}}, "done")
    )
    [called] = of_type(run(scenario, hooks=HookSet()).records, events.ToolCalled)
    assert (called.route, called.args) == ("inexact", f'{{"n": {2**70}}}')

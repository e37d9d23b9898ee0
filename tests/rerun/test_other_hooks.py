"""What would have happened with other hooks, and what cannot be known."""

import json

import pytest

import turnflow as library
from tests.support import ROOT, one_turn, write_hooks
from turnflow.cli import main

ONCE = "grep -q '\"stop_hook_active\":true' || { echo 'Not yet.' >&2; exit 2; }"
IF_FAILING = f"[ -f FAILING ] || exit 0; {ONCE}"
BLOCK = "echo No. >&2; exit 2"
REWRITE = {"hookEventName": "PreToolUse", "permissionDecision": "allow", "updatedInput": {"command": "true"}}
UNCHANGED = (
    """sed 's/.*"tool_input":\\(.*\\),"tool_use_id.*/"""
    """{"hookSpecificOutput":{"hookEventName":"PreToolUse","updatedInput":\\1}}/'"""
)
ASK = {"hookEventName": "PreToolUse", "permissionDecision": "ask"}


def session(name):
    return min(
        path for path in (ROOT / "rollouts/recorded" / name).glob("*.jsonl") if path.stem != "hook-stdin"
    )


RUNAWAY = session("codex-0.177.4/runaway-stop-500")


def printing(specific):
    return f"echo '{json.dumps({'hookSpecificOutput': specific})}'"


@pytest.fixture
def project(tmp_path, monkeypatch):
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")
    return tmp_path / "project"


def play(project, path, **commands):
    return library.run(path, hooks=write_hooks(project / "hooks.json", **commands))


def test_a_fix_is_shown_with_what_it_saves_once_its_state_is_prepared(project, capsys):
    write_hooks(project / "hooks.json", Stop=IF_FAILING)
    command = ["run", str(RUNAWAY), "--hooks", "hooks.json"]

    assert main(command) == 0
    printed = capsys.readouterr().out
    assert (
        "was not reproduced" in printed and "proves no fix" in printed and "would have saved" not in printed
    )

    assert main([*command, "--setup", "touch FAILING"]) == 0
    printed = capsys.readouterr().out
    assert "in turn 1, after step 2 (line 17)" in printed and "cannot know" in printed
    assert "would have saved 499 steps and 13,085,278 tokens" in printed and "not reproduced" not in printed
    assert [path.name for path in project.iterdir()] == ["hooks.json"]


def test_the_json_claims_no_saving_without_a_reproduction(project, capsys):
    write_hooks(project / "hooks.json", Stop="true")
    assert main(["run", str(RUNAWAY), "--hooks", "hooks.json", "--json"]) == 0
    summary = json.loads(capsys.readouterr().out)
    assert (summary["reproduced"], summary["tokens_saved"], summary["departure"]["kind"]) == (
        False,
        0,
        "ends_earlier",
    )


@pytest.mark.parametrize(
    ("name", "commands", "kind"),
    [
        ("codex-0.177.4/multi-turn-tools", {"PreToolUse": "true"}, None),
        ("claude-2.1.358/tools-multi-turn", {"PreToolUse": "true", "Stop": "true"}, None),
        ("claude-2.1.358/goal", {"Stop": "true"}, None),
        ("codex-0.177.4/code-mode-inner-calls", {"PreToolUse": "true", "PostToolUse": "true"}, None),
        ("codex-0.177.4/code-mode-inner-calls", {"PreToolUse": BLOCK}, "call_stopped"),
        ("codex-0.177.4/multi-turn-tools", {"PreToolUse": BLOCK}, "call_stopped"),
        ("codex-0.177.4/multi-turn-tools", {"PreToolUse": printing(REWRITE)}, "call_rewritten"),
        ("claude-2.1.358/tools-multi-turn", {"PreToolUse": printing(ASK)}, "user_asked"),
        ("codex-0.177.4/pretooluse-block", {"PreToolUse": "true"}, "call_runs"),
        ("codex-0.177.4/multi-turn-tools", {"Stop": BLOCK}, "goes_on"),
        ("codex-0.177.4/multi-turn-tools", {"UserPromptSubmit": BLOCK}, "ends_earlier"),
        ("codex-0.177.4/code-mode-inner-calls", {"PostToolUse": BLOCK}, "script_differs"),
        ("claude-2.1.358/tools-multi-turn", {"PreToolUse": UNCHANGED}, None),
        ("claude-2.1.358/compaction-auto", {"PreCompact": BLOCK}, "not_compacted"),
        ("claude-2.1.358/plain", {"Stop": {"command": BLOCK, "asyncRewake": True}}, "woken"),
    ],
)
def test_the_first_departure_is_found(project, name, commands, kind):
    played = play(project, session(name), **commands)
    assert (played.departure and played.departure.kind) == kind
    assert library.replay(played.log).ok and not played.short_turns


@pytest.mark.parametrize(
    "hook",
    [
        f"[ -f seen ] && exit 1; touch seen; {BLOCK}",
        """echo '{"continue": false}'""",
    ],
    ids=["blocks once and then crashes", "ends the turn and never blocks"],
)
def test_a_hook_that_ends_the_turn_for_another_reason_saves_nothing(project, hook):
    played = play(project, RUNAWAY, Stop=hook)
    assert (played.departure.kind, played.steps_saved, played.tokens_saved) == ("ends_earlier", 0, 0)


def test_a_crash_fails_a_test_of_an_incident(turnflow):
    with pytest.raises(AssertionError, match="is broken"):
        turnflow.play(RUNAWAY, hooks={"Stop": "exit 1"})


def recorded(host, *replies):
    return {"host": host, "recorded": {}, "steps": [{"prompt": "go", "model": list(replies)}]}


def test_work_that_the_user_asked_for_is_not_saved(project):
    blocked = {
        "say": "done",
        "answers": [{"event": "Stop", "output": {"decision": "block", "reason": "No."}}],
    }
    steered = {"say": "done", "input": [{"kind": "user_input", "text": "And make a PR."}]}
    scenario = recorded("codex", blocked | {"repeat": 3}, steered, {"say": "The PR is made."})
    assert play(project, scenario, Stop=ONCE).steps_saved == 2


def test_an_approval_hook_answers_before_the_recorded_user(project):
    call = {"call": "Bash", "args": {"command": "git push"}, "denied_by": "user"}
    allow = printing({"hookEventName": "PermissionRequest", "decision": {"behavior": "allow"}})
    played = play(project, recorded("claude", {"calls": [call]}, {"say": "done"}), PermissionRequest=allow)
    assert played.departure.kind == "call_runs"


def test_a_hook_that_never_ran_gets_no_clean_verdict(project, capsys):
    write_hooks(project / "settings.json", stop="true", SubagentStop="true")
    assert main(["run", str(session("claude-2.1.358/plain")), "--hooks", "settings.json"]) == 0
    printed = capsys.readouterr()
    assert "No hook ran" in printed.out and "Nothing fired the SubagentStop hook" in printed.out
    assert 'no event "stop"' in printed.err


def test_a_subagents_file_is_not_judged_as_a_main_agents(project):
    [path] = (ROOT / "rollouts/recorded/claude-2.1.358/subagent-stop-block").rglob("subagents/*.jsonl")
    with pytest.raises(library.InputError, match="a subagent's session"):
        play(project, path, SubagentStop=BLOCK)


def test_a_chain_of_wakings_ends_where_the_new_hook_lets_go(project):
    waking = {"command": BLOCK, "asyncRewake": True}
    scenario = one_turn({"say": "done", "tokens": 10, "repeat": 9}, settings={"max_stop_continuations": 4})
    log = library.run(scenario, hooks=write_hooks(project / "settings.json", Stop=waking), await_async=30).log

    played = play(project, log, Stop=waking | {"command": f"[ -f seen ] && exit 0; touch seen; {BLOCK}"})
    assert (played.departure.kind, played.departure.turn, played.reproduced) == ("not_started", 3, True)
    assert (played.steps_saved, played.tokens_saved, played.turns_left) == (3, 30, 0)


def test_hooks_see_the_copy_and_the_history_so_far(project, tmp_path):
    keep = f"tee {tmp_path}/stdin | grep -o '/[^\"]*jsonl' | xargs cat > {tmp_path}/transcript"
    play(project, RUNAWAY, Stop=keep)
    assert json.loads((tmp_path / "stdin").read_text())["cwd"].endswith(str(project))
    assert (tmp_path / "transcript").read_text().count('"Finish."') > 0


def test_hooks_that_cannot_be_judged_are_named_and_not_run(project):
    remote = "curl -d @- https://hooks.invalid/x"
    played = play(project, RUNAWAY, UserPromptSubmit=remote, Stop={"command": "true", "async": True})
    assert [hook.cause for hook in played.untested] == ["network", "async"]
    assert not any(isinstance(record.event, library.events.HookStarted) for record in played.records)


def test_no_recorded_call_is_executed_even_on_request(project):
    call = {"call": "exec_command", "args": {"cmd": f"touch {project}/ran"}}
    steps = [{"prompt": "go", "model": [{"calls": [call]}]}]
    (project / "s.json").write_text(json.dumps({"host": "codex", "recorded": {}, "steps": steps}))
    assert main(["run", "s.json", "--execute-tools"]) == 0
    assert not (project / "ran").exists()


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        (["--host", "claude"], "is played only by its rules"),
        (["--as-recorded", "--setup", "true"], "takes neither hooks nor a setup"),
        (["--setup", "echo no tests; exit 3"], "exited 3, so no hook was run. no tests"),
    ],
)
def test_wrong_usage_is_refused(project, capsys, options, problem):
    assert main(["run", str(RUNAWAY), *options]) == 2
    assert problem in capsys.readouterr().err


def test_an_incident_is_a_regression_test(turnflow):
    result = turnflow.play(RUNAWAY, hooks={"Stop": IF_FAILING}, setup="touch FAILING")
    assert result.reproduced and result.steps_saved == 499 and result.continuations == ["Not yet."]


def test_backtest_counts_stops_and_turns_apart_and_proves_no_false_fix(project, capsys):
    write_hooks(project / "hooks.json", Stop=IF_FAILING)
    command = ["backtest", "--hooks", "hooks.json", "--yes", str(session("codex-0.177.4/stop-loop"))]

    main(command)
    printed = capsys.readouterr().out
    assert " stops in 1 turn let go" in printed and "was not reproduced" in printed
    main([*command, "--setup", "touch FAILING"])
    assert "not reproduced" not in capsys.readouterr().out

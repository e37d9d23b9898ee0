"""Probe finds each known fault with a scenario that shows it, and is silent on sound hooks."""

import asyncio
import json

import pytest

import turnflow
from tests.probe.hooks import BLOCK, FAULTY, SOUND, Hook, guard, install, on
from turnflow.testing import Result
from turnflow.testing.probe import Search, delays, hooks_to_probe, loops, probe


@pytest.fixture(autouse=True)
def fewer_rounds(monkeypatch):
    monkeypatch.setattr(loops, "ROUNDS", 45)


def first_finding(folder, hooks, **options):
    search = Search(hooks_to_probe(install(folder, *hooks), folder), cwd=folder, **options)
    report = asyncio.run(search.run(lambda *_: search.report.findings and search.stop()))
    assert report.findings, report.notes
    return report.findings[0]


def scenario_of(finding):
    return json.loads(finding.scenario.read_text(encoding="utf-8"))


def shows(finding, result):
    runs = [run for run in result.hook_runs if run.command == finding.hook]
    if finding.code in ("stop-loop", "deadlock") or "loops for ever" in finding.message:
        refused = not finding.others or finding.others[0].event == "Stop" or len(result.blocked) == 25
        return len(result.continuations) >= 25 and refused
    if finding.code == "goal-loop":
        return result.blocked == ["update_goal"] * 26
    if finding.code in ("wrong-payload", "guard-bypassed") or "async" in finding.message:
        return result.calls[0].status == "ran"
    if "as context" in finding.message:
        return result.ending == "answered" and '"block"' in result.contexts[0]
    if "updatedInput that" in finding.message:
        return result.calls[0].status == "refused"
    return any(run.problem or run.verdict.ignored_output or "deny" in run.stderr for run in runs)


@pytest.mark.parametrize("name", FAULTY)
def test_a_fault_is_found_and_its_scenario_shows_it(name, tmp_path):
    code, says, hooks = FAULTY[name]
    finding = first_finding(tmp_path, hooks)
    assert finding.code == code
    assert says in finding.message
    assert finding.hook.endswith(hooks[0].file)

    played = turnflow.run(finding.scenario, hooks="hooks.json", cwd=tmp_path)
    assert shows(finding, Result(played.records))
    for step in scenario_of(finding)["steps"]:
        calls = [reply for reply in (*step["model"], *step.get("subagent", ())) if "call" in reply]
        assert all("result" in call or call["call"] in ("spawn_agent", "wait_agent") for call in calls)


@pytest.mark.parametrize("name", SOUND)
def test_a_sound_hook_gives_no_finding(name, tmp_path):
    report = probe(install(tmp_path, *SOUND[name]), cwd=tmp_path)
    assert [finding.message for finding in report.findings] == []
    assert all(runs for _, runs in report.runs)
    assert not (tmp_path / "turnflow-findings").exists()


def test_a_scenario_is_shrunk_to_the_one_call_that_matters(tmp_path):
    scenario = scenario_of(first_finding(tmp_path, guard(on("reset --hard", "exit 1"))))
    (step,) = scenario["steps"]
    assert [reply.get("args") for reply in step["model"]] == [{"cmd": "git reset --hard HEAD~1"}, None]
    assert scenario["settings"] == {"approval_policy": "on-request", "sandbox": "workspace-write"}


def test_a_large_payload_is_shrunk_to_near_the_size_that_fails(tmp_path):
    scenario = scenario_of(first_finding(tmp_path, guard("[ $(wc -c) -lt 20000 ]")))
    assert 19_000 < len(scenario["steps"][0]["model"][0]["args"]["cmd"]) < 42_000


def test_a_fault_that_needs_two_calls_keeps_both(tmp_path):
    hooks = [
        Hook("PreToolUse", "twice.sh", 'id=$(cut -d\\" -f4); [ -e "$id" ] && exit 1; touch "$id"', "Bash"),
    ]
    scenario = scenario_of(first_finding(tmp_path, hooks))
    assert sum("call" in reply for reply in scenario["steps"][0]["model"]) == 2


def test_each_fault_of_several_hooks_is_reported_once(tmp_path):
    hooks = [*guard(on("sudo ", "exit 1")), Hook("Stop", "echo done"), Hook("SessionStart", "echo '{}x'")]
    report = probe(install(tmp_path, *hooks), cwd=tmp_path)
    assert [(finding.handler.event, finding.code) for finding in report.findings] == [
        ("PreToolUse", "crash"),
        ("SessionStart", "output-rejected"),
        ("Stop", "output-rejected"),
    ]


@pytest.mark.parametrize(
    ("hook", "says"),
    [
        (Hook("Stop", "[ -e seen ] || { touch seen; exit 1; }"), "not again in a new session"),
        (Hook("PreToolUse", BLOCK, matcher="Read"), "never ran"),
        (
            Hook("PreToolUse", f"({BLOCK.replace('Keep going', 'Blocked')}) || true", matcher="Edit"),
            "exited 0",
        ),
        (Hook("PostToolUse", """echo '{"continue":false}'""", matcher="Edit"), "the turn goes on"),
        (*guard(on('"command":"[^"]*rm -rf', BLOCK)), "quotes and backslashes"),
        (Hook("SessionStart", "exit 1", fields={"async": True}), "in the background"),
    ],
)
def test_what_proves_no_fault_is_a_note(hook, says, tmp_path):
    report = probe(install(tmp_path, hook), cwd=tmp_path)
    assert report.findings == []
    assert sum(says in note.message for note in report.notes) == 1


@pytest.mark.parametrize(("command", "code"), [("sleep 600", "hang"), ("sleep 600 &", "stdout-held")])
def test_a_hook_that_outlasts_the_budget_is_still_judged(command, code, tmp_path, monkeypatch):
    monkeypatch.setattr(delays, "_HANG_SECONDS", 0.1)
    report = probe(install(tmp_path, *guard(command)), cwd=tmp_path, budget=3)
    assert [finding.code for finding in report.findings] == [code]

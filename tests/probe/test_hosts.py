"""Probe by Claude Code's rules, and on both hosts at once."""

import asyncio
import json

import pytest

import turnflow
from tests.probe.hooks import BLOCK, DENY, Hook, guard, install, on, pre_tool_use
from tests.support import write_json
from turnflow.cli import main
from turnflow.testing import Result
from turnflow.testing.probe import guards, loops, probe, search_for, verdict_of
from turnflow.testing.probe.generate import Generator

ASK = pre_tool_use(permissionDecision="ask", permissionDecisionReason="Sure?")
AMPLE = 900
"""A probe ends once it has tried everything, long before this."""
ONCE = on('"stop_hook_active":false', BLOCK)


def hook_on(event, command, matcher=None, fields=None):
    return Hook(event, command, matcher=matcher, fields=fields)


def says(event, **fields):
    return f"echo '{json.dumps({'hookSpecificOutput': {'hookEventName': event, **fields}})}'"


def settings(folder, *hooks):
    declared = json.loads(install(folder, *hooks).read_text())["hooks"]
    (folder / "hooks.json").unlink()
    (folder / ".claude").mkdir()
    write_json(folder / ".claude/settings.json", {"permissions": {"allow": []}, "hooks": declared})
    return ".claude/settings.json"


@pytest.fixture(autouse=True)
def fewer_sessions(monkeypatch):
    """What is left out here is the same on both hosts, and is tested with Codex."""
    monkeypatch.setattr(loops, "ROUNDS", 26)
    monkeypatch.setattr(Generator, "last", lambda self: ())
    monkeypatch.setattr(Generator, "_large", lambda self, size: ())
    monkeypatch.setattr(guards, "_PADDINGS", {})


def first_finding(folder, *hooks):
    search = search_for(settings(folder, *hooks), None, folder, in_place=True, budget=AMPLE)
    report = asyncio.run(search.run(lambda *_: search.report.findings and search.stop()))
    assert report.host == "claude"
    assert report.findings, report.notes
    return report.findings[0]


FAULTY = {
    "context sends the model back, and a tool call resets the cap": (
        "stop-loop",
        "cap of 8",
        hook_on("Stop", says("Stop", additionalContext="More.")),
    ),
    "a reason that names a missing file": (
        "deny-not-honoured",
        "missing script",
        hook_on("Stop", "echo 'test_a: No such file or directory' >&2; exit 2"),
    ),
    "exit 2 denies no approval": (
        "deny-not-honoured",
        "Deny with a reason",
        hook_on("PermissionRequest", BLOCK),
    ),
    "continue false lets the tool run": (
        "deny-not-honoured",
        "the tool runs",
        *guard("""echo '{"continue":false}'"""),
    ),
    "a log line after the JSON": ("deny-not-honoured", "after its JSON", *guard(f"echo '{DENY}'; echo done")),
    "a partial rewrite": (
        "output-rejected",
        "whole input",
        hook_on("PreToolUse", says("PreToolUse", updatedInput={"file_path": "/a"}), "Edit"),
    ),
    "misplaced context": (
        "output-ignored",
        "inside hookSpecificOutput",
        hook_on("PostToolBatch", """echo '{"additionalContext":"x"}'"""),
    ),
    "a new output of the wrong shape": (
        "output-ignored",
        "shape",
        hook_on("PostToolUse", says("PostToolUse", updatedToolOutput="x"), "Bash"),
    ),
    "a crash after a failed call": ("crash", "own error", hook_on("PostToolUseFailure", "exit 1")),
    "a crash on a search": ("crash", "Grep", hook_on("PreToolUse", "exit 1", "Grep")),
    "a crash after a compaction": ("crash", "compaction", hook_on("PostCompact", "exit 1")),
    "a crash on a rate limit": ("crash", "model error", hook_on("StopFailure", "exit 1", "rate_limit")),
    "a crash behind a condition": ("crash", "npm version", *guard("exit 1", **{"if": "Bash(npm version *)"})),
    "a guard that reads patches": (
        "wrong-payload",
        "Codex's patch",
        hook_on("PreToolUse", on("Add File: [^\\]*.env", BLOCK), "Edit|Write"),
    ),
}


@pytest.mark.parametrize("name", FAULTY)
def test_a_fault_is_found_by_claude_codes_rules(name, tmp_path):
    code, words, hook = FAULTY[name]
    finding = first_finding(tmp_path, hook)
    assert (finding.code, words in finding.message) == (code, True), finding.message
    assert "Codex " not in finding.message
    played = Result(turnflow.run(finding.scenario, hooks=".claude/settings.json", cwd=tmp_path).records)
    assert played.host == "claude"
    assert played.hook_runs


def test_hooks_that_are_sound_in_claude_code_give_no_finding(tmp_path):
    (tmp_path / "guard.sh").write_text(on('"file_path":"[^"]*\\.env"', "exit 2"))
    hooks = (
        hook_on("PreToolUse", 'sh "$CLAUDE_PROJECT_DIR"/guard.sh', "Read"),
        hook_on("PreToolUse", on("push --force", f"echo '{ASK}'"), "Bash", {"if": "Bash(git *)"}),
        hook_on("PreToolUse", "sh", "Agent", {"args": ["${CLAUDE_PROJECT_DIR}/guard.sh"]}),
        hook_on("SubagentStop", f"{ONCE}; echo fine", "Explore"),
        hook_on("Notification", "true"),
    )
    report = probe(settings(tmp_path, *hooks), cwd=tmp_path, in_place=False)
    assert [finding.message for finding in report.findings] == []
    assert [bool(runs) for _, runs in report.runs] == [True] * 4
    assert [(hook.event, hook.cause) for hook in report.untested] == [("Notification", "event")]


DIFFERING = {
    "a bare allow": (
        hook_on("PreToolUse", says("PreToolUse", permissionDecision="allow"), "Edit"),
        ("without asking", "rejects the answer", "PermissionRequest hook"),
    ),
    "a silent exit 2": (
        hook_on("PreToolUse", "exit 2", "mcp__db__.*"),
        ("blocks", "nothing on stderr", "Deny with"),
    ),
    "a guard that reads file_path": (
        hook_on(
            "PreToolUse", on('"file_path":"[^"]*\\.env"', f"echo '{DENY}'; else echo '{{}}'"), "Edit|Write"
        ),
        ("blocks", "no objection", "tool_input.command"),
    ),
    "a guard of reads": (
        hook_on("PreToolUse", BLOCK, "Read"),
        ("blocks", "matcher misses Bash", "Read|Bash"),
    ),
    "exit 2 at an approval": (
        hook_on("PermissionRequest", BLOCK, "mcp__db__.*"),
        ("user is asked", "blocks", "Deny with"),
    ),
    "a block after a tool": (
        hook_on("PostToolUse", BLOCK, "mcp__db__.*"),
        ("beside the tool's output", "replaces", "additionalContext"),
    ),
    "plain text at a subagent's start": (
        hook_on("SubagentStart", "echo Hello"),
        ("ignores", "gives the model", "additionalContext"),
    ),
    "the project's variable": (
        hook_on("SessionStart", 'ls "$CLAUDE_PROJECT_DIR/.claude"'),
        ("gives the model", "failed", "CLAUDE_PROJECT_DIR"),
    ),
    "arguments": (
        hook_on("PreToolUse", "sh", "Agent", {"args": ["-c", "true"]}),
        ("runs", "runs only `sh`", "remove args"),
    ),
    "an event of one host": (
        hook_on("PostToolBatch", "true", "Agent"),
        ("runs", "has no PostToolBatch", "PostToolUse"),
    ),
}


@pytest.mark.parametrize("name", DIFFERING)
def test_a_hook_that_does_different_things_gets_one_finding(name, tmp_path):
    hook, words = DIFFERING[name]
    (finding,) = probe(settings(tmp_path, hook), host="both", cwd=tmp_path, budget=AMPLE).findings
    row = finding.to_json()
    said = (row["outcomes"]["claude"], row["outcomes"]["codex"], row["fix"])
    assert row["code"] == "hosts-differ"
    assert all(word in text for word, text in zip(words, said, strict=True)), said


def test_hooks_that_do_the_same_on_both_hosts_give_no_finding(tmp_path):
    context = says("PostToolUse", additionalContext="Noted.")
    hooks = (
        hook_on("PreToolUse", f"echo '{DENY}'", "mcp__db__.*"),
        hook_on("PostToolUse", context, "mcp__files__.*"),
        hook_on("SessionStart", "echo 'Use tabs.'"),
        hook_on("UserPromptSubmit", on("AKIA", BLOCK)),
        hook_on("Stop", ONCE),
    )
    report = probe(settings(tmp_path, *hooks), host="both", cwd=tmp_path, budget=AMPLE)
    assert [finding.message for finding in report.findings] == []
    assert report.not_covered == []
    assert {verdict_of(report, hook) for hook, _ in report.runs} == {"sound"}


def test_the_command_shows_both_outcomes_and_an_answer_that_both_honour(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("turnflow.cli.probe.stop_in_order_on_signals", lambda: None)
    (tmp_path / "guard.sh").write_text(on("git push --force", f"echo '{ASK}'"))
    remote = {"type": "http", "url": "https://hooks.example.invalid/secret-path"}
    groups = [{"matcher": "Bash", "hooks": [{"type": "command", "command": "sh guard.sh"}, remote]}]
    write_json(tmp_path / "settings.json", {"hooks": {"PreToolUse": groups}})
    assert main(["probe", "--host", "both", "--hooks", "settings.json", "--yes", f"--budget={AMPLE}"]) == 1
    printed = capsys.readouterr().out
    assert printed.splitlines()[:5] == [
        "hosts-differ: PreToolUse hook sh guard.sh, on `git push --force origin main`",
        "  Claude Code  asks the user",
        '  Codex        rejects "ask", so the command runs',
        "  fix          Deny with a reason: both hosts honour that.",
        f"  answer       {DENY.replace('too risky', '...')}",
    ]
    assert "  Codex        drops the whole file" in printed
    assert "not tested: it calls hooks.example.invalid" in printed
    assert "rules of Codex 0.177.4 and Claude Code 2.1.358" in printed


def test_hooks_for_codex_are_read_as_claude_code_would(tmp_path):
    handler = 'type = "command"\ncommand = "echo \'[note] Use tabs.\'"'
    (tmp_path / "config.toml").write_text(
        f"[[hooks.SessionStart]]\n[[hooks.SessionStart.hooks]]\n{handler}\n"
    )
    (finding,) = probe("config.toml", host="both", cwd=tmp_path, budget=AMPLE).findings
    assert finding.difference.outcomes["claude"] == "gives the model its text"
    assert finding.difference.outcomes["codex"].startswith("rejects the answer")
    assert finding.also == []

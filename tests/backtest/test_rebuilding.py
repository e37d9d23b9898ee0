"""The stdin that is rebuilt from Codex's and Claude Code's files."""

import json
import shutil

import pytest

from tests.backtest.sessions import (
    CLAUDE,
    CODEX,
    RECORDED,
    changes,
    claude_transcript,
    read_rows,
    rollout,
    shell_call,
    spy_on,
    write_rows,
)
from tests.support import hook_set
from turnflow import why
from turnflow.analysis.backtest import backtest
from turnflow.hosts.codex.events import EVENTS
from turnflow.hosts.codex.patch import parse_patch


def picked(stdins, *names):
    return [tuple(stdin.get(name) for name in names) for stdin in stdins]


@pytest.mark.parametrize("truth", sorted(RECORDED.rglob("hook-stdin.jsonl")), ids=lambda p: p.parent.name)
def test_stdin_equals_what_codex_sent(truth, tmp_path):
    def comparable(stdin):
        return repr({**stdin, "tool_use_id": "", "transcript_path": ""})

    result, seen = spy_on(tmp_path, truth.parent.glob("rollout-*"), "PreToolUse")
    # Calls that a script makes at once reach the hooks in any order.
    assert sorted(map(comparable, seen)) == sorted(map(comparable, read_rows(truth)))
    assert (result.evaluated, result.not_rebuilt) == (len(seen), 0)


def test_every_recording_is_read_at_every_event():
    result = backtest(hook_set(), RECORDED, event=list(EVENTS))
    assert all(result.points[event] for event in EVENTS if event != "PermissionRequest")
    assert all("hook-stdin.jsonl" in problem for problem in result.problems)


def test_events_come_in_codexs_order(tmp_path):
    events = [event for event in EVENTS if "Model" not in event]
    _, seen = spy_on(tmp_path, CODEX / "auto-compaction", *events)
    assert [stdin.get("source") or stdin["hook_event_name"] for stdin in seen] == [
        *("startup", "UserPromptSubmit", "PreToolUse", "PostToolUse", "PreToolUse", "PostToolUse"),
        *("PreCompact", "PostCompact", "compact", "Stop", "UserPromptSubmit", "Stop", "SessionEnd"),
    ]
    assert all(
        list(stdin) == [f for f in EVENTS[stdin["hook_event_name"]].stdin if f in stdin] for stdin in seen
    )


@pytest.mark.parametrize("folder", [CODEX, CLAUDE], ids=["codex", "claude"])
def test_a_manual_compaction_is_no_prompt(folder, tmp_path):
    [session] = folder.glob("*manual*")
    _, seen = spy_on(tmp_path, session, "PreCompact", "UserPromptSubmit")
    assert [stdin.get("trigger") for stdin in seen] == [None, "manual", None]


def test_stop_hook_active_follows_the_recorded_loop(tmp_path):
    result, seen = spy_on(tmp_path, CODEX / "stop-loop", "Stop")
    assert picked(seen, "stop_hook_active", "last_assistant_message") == [
        *((False, "Done."), (True, "Done."), (True, "Done."), (True, "Really done."), (False, "Done."))
    ]
    assert changes(result) == [("Stop", "continued", "ended")] * 3


@pytest.mark.parametrize(("session", "prompts"), [("v2-subagent-stop", 0), ("v1-late-message", 1)])
def test_a_subagent_has_its_own_events(session, prompts, tmp_path):
    events = ("SessionStart", "SubagentStart", "UserPromptSubmit", "Stop", "SubagentStop", "SessionEnd")
    _, seen = spy_on(tmp_path, CODEX / session, *events)
    own = [stdin["hook_event_name"] for stdin in seen if "agent_id" in stdin]
    assert set(own) - {"UserPromptSubmit"} == {"SubagentStart", "SubagentStop"}
    assert own.count("UserPromptSubmit") == prompts
    assert len({stdin["session_id"] for stdin in seen}) == 1


def test_a_subagents_type_comes_from_its_parents_file(tmp_path):
    _, seen = spy_on(tmp_path, CLAUDE / "subagent-stop-block", "SubagentStop")
    assert picked(seen, "agent_type") == [("general-purpose",)] * 2


def test_calls_that_codex_shows_no_hook_are_no_points(tmp_path):
    session = rollout(
        tmp_path / "r.jsonl",
        ("write_stdin", {"session_id": 1}, "ok"),
        ("wait", {"cell_id": "1"}, "ok"),
        ("made_up", {}, "unsupported call: made_up"),
        ("exec_command", {"command": 5}, "failed to parse function arguments"),
        ("shell", {"command": ["bash", "-lc", "ls -l"], "workdir": "src"}, "Exit code: 1\nOutput:\nno\n"),
    )
    result, seen = spy_on(tmp_path, session, "PreToolUse", "PostToolUse")
    assert picked(seen, "tool_name", "tool_input", "cwd", "tool_response") == [
        ("Bash", {"command": "ls -l"}, "/project/src", response) for response in (None, "no\n")
    ]
    assert result.not_rebuilt == 0


def test_what_a_file_lacks_is_counted_and_not_guessed(tmp_path):
    running = ("exec_command", {"cmd": "make"}, "Chunk ID: 1\nProcess running with session ID 7\nOutput:\n")
    escalated = shell_call("sudo ls", sandbox_permissions="require_escalated", justification="Please.")
    session = rollout(tmp_path / "r.jsonl", running, escalated, policy="on-request")
    result, seen = spy_on(
        tmp_path, [session, CODEX / "prompt-block"], "PermissionRequest", "PostToolUse", "UserPromptSubmit"
    )
    assert sorted(event for event, _ in result.gaps.elements()) == [
        *("PermissionRequest", "PostToolUse", "UserPromptSubmit")
    ]
    assert {"command": "sudo ls", "description": "Please."} in [stdin.get("tool_input") for stdin in seen]


def test_arguments_that_are_nested_too_deep_are_not_rebuilt(tmp_path):
    deep = json.loads("[" * 300 + "]" * 300)
    result, seen = spy_on(tmp_path, rollout(tmp_path / "r.jsonl", ("tool", deep, "ok"), "ls"), "PreToolUse")
    assert (result.not_rebuilt, len(seen)) == (1, 1)


def test_claude_codes_tools_become_codexs(tmp_path):
    edits = [{"old_string": "a\n\nb\n", "new_string": "c"}, {"old_string": "*** End Patch", "new_string": ""}]
    session = claude_transcript(
        tmp_path / "t.jsonl",
        ("Bash", {"command": "ls", "description": "List"}),
        ("Read", {"file_path": "/a"}),
        ("mcp__db__query", {"sql": "select 1"}),
        ("Write", {"file_path": "/a", "content": "one\ntwo\n"}),
        ("Edit", {"file_path": "/b", **edits[0]}),
        ("MultiEdit", {"file_path": "/c", "edits": edits}),
    )
    result, seen = spy_on(tmp_path, session, "PreToolUse")
    assert picked(seen[:2], "tool_name", "tool_input") == [
        ("Bash", {"command": "ls"}),
        ("mcp__db__query", {"sql": "select 1"}),
    ]
    patches = [edit for stdin in seen[2:] for edit in parse_patch(stdin["tool_input"]["command"])]
    assert [(edit.action, edit.path, [(c.old, c.new) for c in edit.hunks]) for edit in patches] == [
        ("add", "/a", [([], ["one", "two"])]),
        ("update", "/b", [(["a", "", "b"], ["c"])]),
        ("update", "/c", [(["a", "", "b"], ["c"]), (["*** End Patch"], [])]),
    ]
    assert result.gaps == {("PreToolUse", "Codex has no tool like Read"): 1}


@pytest.mark.parametrize(
    ("session", "prompts"),
    [(CODEX / "fork-legacy-history", 1), (CODEX / "subagent-forked-context", 0), (CLAUDE / "fork", 1)],
)
def test_copied_history_counts_once(session, prompts, tmp_path):
    result, seen = spy_on(tmp_path, session, "UserPromptSubmit")
    texts = [stdin["prompt"] for stdin in seen]
    assert len(texts) == len(set(texts)) > prompts
    assert result.copied_turns


def test_of_two_copies_the_fuller_is_judged(tmp_path):
    whole = rollout(tmp_path / "in/b.jsonl", "one", "two")
    (tmp_path / "in/a.jsonl").write_text("".join(whole.read_text().splitlines(keepends=True)[:6]))
    shutil.copy(whole, tmp_path / "in/c.jsonl")
    rollout(tmp_path / "in/d.jsonl", "other", session="s2")
    _, seen = spy_on(tmp_path, [tmp_path / "in", whole], "PreToolUse")
    assert [stdin["tool_input"]["command"] for stdin in seen] == ["one", "two", "other"]


def keep_transcripts(field="transcript_path"):
    path = f"""$(sed 's/.*"{field}":"\\([^"]*\\)".*/\\1/')"""
    return f'p="{path}"; ls -ld "$p" "${{p%/*}}" >> modes; cp "$p" "copy-$(ls | grep -c copy)"'


@pytest.mark.parametrize("session", [CODEX / "stop-loop", CLAUDE / "stop-block-3-with-tools"])
def test_a_transcript_ends_at_its_point_and_is_removed(session, tmp_path, monkeypatch):
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(scratch))
    backtest(hook_set(("Stop", keep_transcripts())), session, cwd=tmp_path)
    for rounds in range(4):
        [turn] = why(tmp_path / f"copy-{rounds}").turns
        assert turn.status == "unfinished"
        assert (tmp_path / f"copy-{rounds}").read_text().count('"HookPrompt"') == rounds
    assert {line[:10] for line in (tmp_path / "modes").read_text().splitlines()} == {
        "drwx------",
        "-rw-------",
    }
    assert list(scratch.iterdir()) == []


def test_a_tool_hook_sees_its_call_but_not_its_result(tmp_path):
    session = rollout(tmp_path / "r.jsonl", shell_call("first", "FIRST"), shell_call("second", "SECOND"))
    backtest(hook_set(("PreToolUse", keep_transcripts())), session, cwd=tmp_path)
    words = ("first", "FIRST", "second", "SECOND")
    assert [[word in (tmp_path / f"copy-{n}").read_text() for word in words] for n in (0, 1)] == [
        [True, False, False, False],
        [True, True, True, False],
    ]


def test_subagent_stop_gets_the_parents_transcript_as_it_was(tmp_path):
    backtest(hook_set(("SubagentStop", keep_transcripts())), CODEX / "v2-subagent-stop", cwd=tmp_path)
    parents = (tmp_path / "copy-0").read_text()
    assert "spawn_agent" in parents and "Found it" not in parents


def test_a_hook_gets_the_sessions_own_lines_up_to_its_point(tmp_path):
    path = rollout(tmp_path / "rollout.jsonl", "ls")
    rows = read_rows(path)
    write_rows(path, [rows[0], {"type": "of_a_later_version", "payload": {"kept": True}}, *rows[1:]])
    backtest(hook_set(("Stop", keep_transcripts())), path, cwd=tmp_path)
    [seen] = tmp_path.glob("copy-*")
    assert read_rows(seen) == read_rows(path)[:-1]

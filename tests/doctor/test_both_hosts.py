"""`hooks doctor --host both`."""

import json
import re

import pytest

from tests.config.layout import TRUSTED
from tests.doctor.test_claude_doctor import SETTINGS, http, layout, settings, tool  # noqa: F401
from tests.doctor.test_doctor import HANDLER, assert_only, entry, examine
from turnflow.analysis.doctor.answers import HookAnswer, contrast_in_answer
from turnflow.cli import main
from turnflow.hooks.handler import Handler

# ruff: noqa: F811


def specific(event="PreToolUse", **fields):
    return json.dumps({"hookSpecificOutput": {"hookEventName": event, **fields}})


def compared(layout, name=None):
    return [one for one in examine(layout, hooks=name, host="both") if one.severity != "note"]


def in_words(finding):
    outcomes = " | ".join(outcome for _, outcome in finding.outcomes)
    return f"{finding.severity} {finding.message} | {outcomes} | {finding.fix}"


ASK = specific(permissionDecision="ask")
DIFFERENCES = [
    (
        tool(command=f"echo '{ASK}'"),
        r"warning .* \| asks the user \| rejects the answer, so the tool runs \| Deny with",
    ),
    (
        tool(command="exit 2"),
        r"\| blocks \| counts the run as failed, so the tool runs \| Deny with a reason",
    ),
    (tool("Bash", **{"if": "Bash(git *)"}), r"on a call that does not fit .* \| does not run it \| ignores"),
    (tool("Edit"), r"on a new file \| does not run it.* \| runs it \| .*Edit\|Write"),
    (tool("Edit, Write"), r"error .* \| runs it \| .*can never match"),
    (tool("Read|Edit|Write"), r"on reading a file \| runs it \| .*through Bash"),
    (tool("(?i)bash"), r"error .* \| .*no valid regex.* \| runs it"),
    (tool("Edit|Write", command="echo .tool_input.file_path | cat"), r"on an edit .* sends no file_path"),
    (settings('"$CLAUDE_PROJECT_DIR"/ok.sh'), r"error .* \| runs it \| does not set.*CLAUDE_PROJECT_DIR:-"),
    (settings('cat "$CLAUDE_PROJECT_DIR"/ok.sh'), r"warning .* \| runs it \| does not set"),
    (settings("python3 /no/such.py"), r"error .* \| .*ends unchecked.* \| .*loops for ever"),
    (settings("sh", args=["-c", "true"]), r"\| passes args .* \| ignores args"),
    (settings("[[ -f a ]]"), r"on `\[\[` \| runs it with /bin/sh"),
    (settings(asyncRewake=True), r"wakes the model on exit 2 \| ignores asyncRewake, and waits for it \| $"),
    (settings(onFailure="block"), r"on a failure \| ignores onFailure.* \| blocks"),
    (settings(event="SessionEnd", timeout=30), r"after 30 s \| kills it after 3 s"),
    (settings(event="Notification"), r"error Notification hook true \| runs it \| .*does not have"),
    (
        entry(hooks=[{"type": "prompt", "prompt": "Done?"}]),
        r'Stop hook Done\? \| runs it \| .*a "command" hook',
    ),
    (entry(hooks=[HANDLER, HANDLER]), r"runs it once, as line 1 declares the same \| runs it twice"),
]


@pytest.mark.parametrize("name", ["p/hooks.json", SETTINGS])
@pytest.mark.parametrize(("text", "expected"), DIFFERENCES, ids=[expected for _, expected in DIFFERENCES])
def test_a_hook_gets_one_finding(layout, name, text, expected):
    [finding] = compared(layout.write({name: text}), name)
    assert finding.code == "hosts-differ" and re.search(expected, in_words(finding)), in_words(finding)


@pytest.mark.parametrize(
    "text",
    [
        tool("Bash", command="echo 'no pushing' >&2; exit 2"),
        tool("Edit|Write", command='file_path=a; echo "$file_path" | cat'),
        settings('"${CLAUDE_PROJECT_DIR:-$(git rev-parse --show-toplevel)}"/ok.sh'),
        settings("echo hello", "SessionStart"),
    ],
)
def test_a_portable_hook_gets_none(layout, text):
    assert compared(layout.write({SETTINGS: text})) == []


def test_a_fault_that_the_hosts_share_is_reported_once(layout):
    [finding] = compared(layout.write({SETTINGS: tool(command="no-such-program")}))
    assert (finding.code, finding.host) == ("program-missing", None)


def test_a_file_that_one_host_drops_gets_one_finding(layout):
    layout.write({"p/hooks.json": http()})
    [finding] = compared(layout, "p/hooks.json")
    assert re.search(
        r"error The whole file \| loads the file \| .*Codex drops the whole file", in_words(finding)
    )


def test_twins_in_each_hosts_own_file_are_compared_before_they_are_trusted(layout):
    text = settings('"$CLAUDE_PROJECT_DIR"/ok.sh')
    layout.write({SETTINGS: text, "p/.codex/hooks.json": text, "home/config.toml": TRUSTED})
    assert {(one.code, one.host) for one in compared(layout)} == {
        ("hosts-differ", None),
        ("hook-untrusted", "codex"),
    }


def test_hooks_without_a_twin_are_said_not_to_be_compared(layout):
    layout.write({SETTINGS: settings(), "p/.codex/hooks.json": settings()})
    found = [one for one in examine(layout, host="both") if one.code != "project-untrusted"]
    assert_only(found, "note not-compared 1 Only Claude Code loads 1 hook")


@pytest.mark.parametrize(
    ("event", "answer", "fix"),
    [
        ("PermissionRequest", HookAnswer(2, stderr="no"), '"behavior": "deny"'),
        (
            "PreToolUse",
            HookAnswer(0, specific(updatedInput={"command": "a"})),
            '"permissionDecision": "allow"',
        ),
        ("Stop", HookAnswer(0, specific("Stop", additionalContext="more")), '"decision": "block"'),
        ("SubagentStart", HookAnswer(0, "a note"), '"additionalContext"'),
        ("PreToolUse", HookAnswer(0, specific(permissionDecision="allow")), "^$"),
    ],
)
def test_the_fix_is_an_answer_that_both_hosts_honour(event, answer, fix):
    hook = Handler(id="h", event=event, command="hook")
    assert re.search(fix, contrast_in_answer(hook, hook, answer).fix)


def test_the_command(layout, capfd):
    layout.write({SETTINGS: tool(command=f"echo '{ASK}'")})
    assert main(["hooks", "doctor", "--host", "both"]) == 0
    out = capfd.readouterr().out
    assert "  Claude Code  asks the user\n  Codex        rejects the answer, so the tool runs\n  fix  " in out
    assert "Only declarations were compared" in out
    main(["hooks", "doctor", "--host", "both", "--json"])
    summary = json.loads(capfd.readouterr().out)
    assert summary["host"] == "both" and list(summary["findings"][-1]["outcomes"]) == ["claude", "codex"]

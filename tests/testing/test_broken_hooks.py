"""No test passes over a broken hook unless it says so, and no async hook's speed changes a verdict."""

import json

import pytest

from turnflow import InputError
from turnflow.testing import Harness, bash, hook, say

AGAIN = "echo again >&2; exit 2"
TRUE = [{"hooks": [{"type": "command", "command": "true"}]}]
TRACEBACK = r"""printf 'Traceback (most recent call last):\n  File "x"\nKeyError: 1' >&2; exit 2"""


def prints(event=None, **output):
    answer = {"hookSpecificOutput": {"hookEventName": event, **output}} if event else output
    return f"echo '{json.dumps(answer)}'"


@pytest.fixture
def codex(tmp_path):
    (tmp_path / "project").mkdir()
    harness = Harness(tmp_path, tmp_path / "project")
    yield harness
    harness.close()


@pytest.fixture(params=["codex", "claude"])
def harness(request, codex):
    return codex.on(request.param)


@pytest.mark.parametrize(
    ("kind", "hooks", "says"),
    [
        ("crash", {"Stop": "echo oops >&2; exit 5"}, "exited 5: oops"),
        ("crash", {"PreToolUse": "kill -9 $$"}, "is broken"),
        ("crash", {"PreToolUse": hook("exit 1", onFailure="block")}, "exited 1"),
        ("crash", {"PreToolUse": TRACEBACK}, "KeyError"),
        ("crash", {"Stop": hook("exit 1", async_=True)}, "exited 1"),
        ("crash", {"PreToolUse": "no-such-jq .command | grep -q rm && exit 2; exit 0"}, "no-such-jq"),
        ("answer", {"PreToolUse": prints(descision="block")}, "descision"),
        ("answer", {"PreToolUse": prints(block=True)}, "block"),
        ("answer", {"PreToolUse": prints("PreToolUse", permission_decision="ask")}, "permission_decision"),
        ("answer", {"Stop": """echo '{"decision": '"""}, "It printed"),
        ("answer", {"Stop": prints(decision="maybe")}, "A valid output is"),
        ("answer", {"PreToolUse": prints(permissionDecision="deny")}, "permissionDecision"),
        ("answer", {"PreToolUse": "echo checking; " + prints(decision="block", reason="no")}, "ignores this"),
        ("answer", {"Stop": hook(prints(decision="block", reason="no"), async_=True)}, "from an async hook"),
        (
            "answer",
            {"PreToolUse": prints("PreToolUse", permissionDecision="allow", updatedInput={"a": 1})},
            "updatedInput",
        ),
        (
            "loop",
            {"Stop": AGAIN},
            "after 2 continuations, and only a cap of 2 ended the turn. It said: again",
        ),
    ],
)
def test_a_broken_hook_fails_the_test_unless_its_kind_is_allowed(harness, kind, hooks, says):
    others = {"crash", "answer", "loop", "dropped", "call"} - {kind}
    with pytest.raises(AssertionError, match=f'(?s){says}.*allow_broken="{kind}"'):
        harness.turn(bash("ls"), hooks=hooks, max_stop_continuations=2, allow_broken=others)
    assert harness.turn(bash("ls"), hooks=hooks, max_stop_continuations=2, allow_broken=kind).hook_runs


def test_harmless_output_and_a_check_that_failed_are_not_broken(harness):
    hooks = {
        "PreToolUse": "echo checking",
        "PostToolUse": hook(prints(**{"continue": True}), async_=True),
        "Stop": f"[ -e once ] || {{ touch once; {TRACEBACK}; }}",
        "SessionEnd": prints(),
    }
    assert len(harness.turn(bash("ls"), hooks=hooks).continuations) == 1


def test_claude_code_lets_a_hook_print_its_stdin_again(codex):
    hooks = dict.fromkeys(("PreToolUse", "PostToolUse", "Stop", "SessionEnd"), "cat")
    assert codex.turn(bash("ls"), hooks=hooks, host="claude").ran == ["ls"]


@pytest.mark.parametrize("others", [[], ["true"]])
def test_an_async_hook_at_the_sessions_end_is_run_to_its_end(codex, others):
    result = codex.turn(hooks={"SessionEnd": [hook("sleep 0.1", async_=True), *others]}, host="claude")
    assert result.hook_runs[0].status == "completed"
    assert not codex.caveats


def test_an_async_hook_that_is_not_awaited_is_named_as_killed(codex):
    result = codex.turn(hooks={"Stop": hook("sleep 60", async_=True)}, await_async=0, allow_broken="crash")
    assert result.hook_runs[0].status == "cancelled"
    assert any("was killed before its result counted" in each for each in codex.caveats)


@pytest.mark.parametrize("kind", ["loops", None])
def test_an_unknown_kind_is_refused(codex, kind):
    with pytest.raises(InputError, match=f"not {kind!r}"):
        codex.turn(hooks={}, allow_broken=kind)


def test_other_loops_that_the_hook_never_ends(codex):
    spawn, wait = {"call": "spawn_agent", "args": {"message": "Go."}}, {"targets": ["$subagent"]}
    step = {"prompt": "Go.", "model": [spawn, {"call": "wait_agent", "args": wait}, say("ok")]}
    scenario = {"steps": [{**step, "subagent": [{"say": "x", "repeat": 9}]}]}
    with pytest.raises(AssertionError, match=r"SubagentStop hook .* still blocked"):
        codex.play({**scenario, "settings": {"max_stop_continuations": 2}}, hooks={"SubagentStop": AGAIN})
    uncapped = {"steps": [{"prompt": "Go.", "model": [{"say": "x", "repeat": 26}]}]}
    with pytest.raises(AssertionError, match="only the lack of replies"):
        codex.play({**uncapped, "settings": {"max_stop_continuations": None}}, hooks={"Stop": AGAIN})
    with pytest.raises(AssertionError, match="a cap of 8"):
        codex.turn(hooks={"Stop": AGAIN}, host="claude")
    with pytest.raises(AssertionError, match="kept waking the model"):
        codex.turn(hooks={"Stop": hook(AGAIN, asyncRewake=True)}, host="claude", max_stop_continuations=2)
    twice = hook(f"echo >> n; [ $(wc -l < n) -gt 2 ] || {{ {AGAIN}; }}", asyncRewake=True)
    assert len(codex.turn(hooks={"Stop": twice}, host="claude", max_stop_continuations=2).endings) == 3


@pytest.mark.parametrize(
    ("events", "says"),
    [
        ({"PreTooluse": TRUE}, 'Rename it to "PreToolUse"'),
        ({"SessionStart": TRUE[0]["hooks"]}, "group"),
        ({"PostToolUse": [{"matcher": "(", **TRUE[0]}]}, "matcher"),
    ],
)
def test_a_hook_that_the_host_drops_fails_the_test(harness, tmp_path, events, says):
    (path := tmp_path / "h.json").write_text(json.dumps({"hooks": {**events, "Stop": TRUE}}))
    with pytest.raises(AssertionError, match=rf"h\.json:1: .*{says}"):
        harness.turn(hooks=path)
    assert harness.turn(hooks=path, allow_broken="dropped").ending == "answered"


def test_an_event_of_the_other_host_is_dropped_unless_the_test_is_for_both(codex, tmp_path):
    (path := tmp_path / "h.json").write_text(json.dumps({"hooks": {"PostToolBatch": TRUE, "Stop": TRUE}}))
    with pytest.raises(AssertionError, match="PostToolBatch is an event of Claude Code"):
        codex.turn(hooks=path, host="codex")
    assert codex.on("codex").turn(hooks=path).ending == "answered"


@pytest.mark.parametrize("event", ["UserPromptSubmit", "PreToolUse"])
def test_the_speed_of_async_hooks_changes_nothing(harness, event):
    def played(first, second, sync):
        one, two = (prints(event, additionalContext=text) for text in ("one", "two"))
        both = [hook(f"sleep {first}; {one}", async_=True), hook(f"sleep {second}; {two}", async_=True)]
        result = harness.turn(bash("ls"), bash("pwd"), hooks={event: [*both, f"sleep {sync}"]})
        return result.contexts, [type(record.event) for record in result.records]

    quick = played(0, 0, 0.05)
    assert quick[0][:2] == ["one", "two"]
    assert played(0.15, 0, 0) == quick


def test_an_async_hook_that_outlasts_the_wait_fails_the_test(harness):
    with pytest.raises(AssertionError, match="did not end within await_async"):
        harness.turn(bash("ls"), hooks={"PreToolUse": hook("sleep 60", async_=True)}, await_async=0.01)


def test_async_hooks_beyond_the_hosts_limit_are_awaited_too(codex):
    hooks = {"UserPromptSubmit": [hook(f"echo {number}", async_=True) for number in range(10)]}
    assert codex.turn(bash("ls"), hooks=hooks).contexts == list("0123456789")

"""What PostToolUse is sent for the results in a Codex rollout, and when it does not fire."""

import pytest

from tests.backtest.sessions import changes, spy_on
from tests.sources.rows import Codex, events, save
from turnflow.lifecycle import events as e

x = Codex()
PATCH = "*** Begin Patch\n*** Add File: a\n+hi\n*** End Patch"
PATCHED = "Exit code: 0\nWall time: 0 seconds\nOutput:\nSuccess.\n"
REPLY = {"content": [{"type": "text", "text": "hi"}], "structuredContent": {"n": 1}, "isError": False}
ERROR = {**REPLY, "isError": True}
WRAPPED = "Wall time: 0.1 seconds\nOutput:\n"

SHELL = x.call()
DIRECT_PATCH = x.call(name="apply_patch", args={"input": PATCH})
SHELL_PATCH = x.call(args={"cmd": f"apply_patch <<'EOF'\n{PATCH}\nEOF"})
MCP = x.call(name="reply", namespace="mcp__demo", args={})

RAN = x.shown("CommandExecution", id="c1", command=["sh", "-c", "ls"], aggregated_output="a\n", exit_code=3)
CHANGED = x.shown("FileChange", id="c1", status="completed", stdout="Success.\n")


def mcp_item(result):
    status = "failed" if result["isError"] else "completed"
    return x.shown("McpToolCall", id="c1", server="demo", tool="reply", status=status, result=result)


def mcp_end(result):
    return x.event(
        "mcp_tool_call_end", call_id="c1", invocation={"server": "demo", "tool": "reply"}, result=result
    )


def session(folder, rows, output):
    prompt = x.shown("UserMessage", content=[{"type": "text", "text": "Go."}])
    return save(
        folder, x.header(), x.started(), prompt, rows, x.output(output=output), x.answer(1), x.complete()
    )


@pytest.mark.parametrize(
    ("rows", "output", "response"),
    [
        ([SHELL, RAN], "Process exited with code 3\nOutput:\na\n", "a\n"),
        ([DIRECT_PATCH, CHANGED], PATCHED, PATCHED),
        ([SHELL_PATCH, CHANGED], WRAPPED + PATCHED, PATCHED),
        ([MCP, mcp_item(REPLY)], WRAPPED + "hi", REPLY),
        ([MCP, mcp_end({"Ok": REPLY})], WRAPPED + "hi", REPLY),
    ],
)
@pytest.mark.parametrize("is_replaced", [False, True])
def test_a_hook_gets_the_tools_response_and_not_an_old_hooks_feedback(
    rows, output, response, is_replaced, tmp_path
):
    result, seen = spy_on(tmp_path, session(tmp_path, rows, "No." if is_replaced else output), "PostToolUse")
    assert [stdin["tool_response"] for stdin in seen] == [response]
    assert changes(result) == [("PostToolUse", "replaced", "kept")] * is_replaced


@pytest.mark.parametrize(
    ("rows", "output"),
    [
        ([MCP, mcp_item(ERROR)], WRAPPED + "hi"),
        ([MCP, mcp_end({"Ok": ERROR})], "hi"),
        ([MCP, mcp_end({"Err": "timed out"})], "timed out"),
        ([DIRECT_PATCH], "Exit code: 1\nWall time: 0 seconds\nOutput:\nFailed to write file a\n"),
        ([DIRECT_PATCH], "apply_patch verification failed: no such file"),
        ([SHELL_PATCH], "apply_patch verification failed: no such file"),
    ],
)
def test_a_tool_that_failed_fires_no_hook(rows, output, tmp_path):
    result, seen = spy_on(tmp_path, session(tmp_path, rows, output), "PostToolUse")
    assert (seen, result.not_rebuilt) == ([], 0)


@pytest.mark.parametrize(("call", "output"), [(DIRECT_PATCH, "No."), (MCP, "No."), (MCP, WRAPPED + "hi")])
def test_without_a_record_of_the_run_the_point_is_not_rebuilt(call, output, tmp_path):
    result, seen = spy_on(tmp_path, session(tmp_path, [call], output), "PostToolUse")
    assert (seen, result.not_rebuilt) == ([], 1)


def test_a_response_too_deep_to_send_is_not_rebuilt(tmp_path):
    deep = []
    for _ in range(300):
        deep = [deep]
    rows = [MCP, mcp_item({**REPLY, "structuredContent": deep})]
    result, seen = spy_on(tmp_path, session(tmp_path, rows, WRAPPED), "PostToolUse")
    assert (seen, result.not_rebuilt) == ([], 1)


@pytest.mark.parametrize("detail", [False, True])
def test_the_reader_says_that_a_tool_was_unknown(detail, tmp_path):
    path = session(tmp_path, [x.call(name="made_up")], "unsupported call: made_up")
    assert events(path, e.ToolEnded, detail=detail) == [e.ToolRefused(call="c1", code="unknown_tool")]

"""Small session files, and a hook that keeps what it is sent."""

import json
from itertools import count

from tests.support import ROOT, hook_set
from turnflow.analysis.backtest import backtest

RECORDED = ROOT / "rollouts/recorded"
CODEX = RECORDED / "codex-0.177.4"
CLAUDE = RECORDED / "claude-2.1.358"
SPY = """printf '%s\\n' "$(cat)" >> seen"""  # one write, as hooks may run at once


def guard(word):
    return f'case "$(cat)" in *"{word}"*) echo "No {word}." >&2; exit 2;; esac'


def says(output):
    return f"echo '{json.dumps(output)}'"


def rewrites(command):
    specific = {"hookEventName": "PreToolUse", "permissionDecision": "allow"}
    return says({"hookSpecificOutput": {**specific, "updatedInput": {"command": command}}})


def read_rows(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def write_rows(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    return path


def spy_on(cwd, paths, *events):
    """The result, and each stdin in order."""
    seen = cwd / "seen"
    seen.write_text("")
    result = backtest(hook_set(*((event, SPY) for event in events)), paths, cwd=cwd, jobs=1)
    return result, read_rows(seen)


def changes(result):
    return [(change.event, change.before, change.after) for change in result.changed]


def shell_call(command, output="ok\n", **args):
    return (
        "exec_command",
        {"cmd": command, **args},
        f"Chunk ID: 1\nProcess exited with code 0\nOutput:\n{output}",
    )


def rollout(path, *calls, session="s1", policy="never"):
    """One turn. Each call is a command, or a tool's name, arguments and output."""
    rows = [
        ("session_meta", {"id": session, "cwd": "/project", "cli_version": "0.177.4"}),
        ("event_msg", {"type": "task_started", "turn_id": "t1"}),
        ("turn_context", {"model": "m", "approval_policy": policy}),
        ("event_msg", {"type": "user_message", "message": "go"}),
    ]
    for number, call in enumerate(calls):
        name, args, output = shell_call(call) if isinstance(call, str) else call
        made = {"type": "function_call", "name": name, "arguments": json.dumps(args)}
        rows.append(("response_item", {**made, "call_id": f"c{number}"}))
        rows.append(
            ("response_item", {"type": "function_call_output", "call_id": f"c{number}", "output": output})
        )
    answer = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "done"}]}
    rows.append(("response_item", answer))
    rows.append(("event_msg", {"type": "task_complete", "turn_id": "t1", "last_agent_message": "done"}))
    return write_rows(path, [{"timestamp": "2027-01-01T00:00:00Z", "type": t, "payload": p} for t, p in rows])


def claude_transcript(path, *calls):
    """One turn. Each call is a tool's name and input."""
    numbers = count()

    def row(role, content):
        number = next(numbers)
        message = {"id": f"m{number}", "role": role, "content": content}
        return {"type": role, "sessionId": "s", "uuid": f"u{number}", "cwd": "/project", "message": message}

    rows = [row("user", "go")]
    for number, (name, args) in enumerate(calls):
        rows.append(row("assistant", [{"type": "tool_use", "id": f"c{number}", "name": name, "input": args}]))
        rows.append(row("user", [{"type": "tool_result", "tool_use_id": f"c{number}", "content": "ok"}]))
    return write_rows(path, [*rows, row("assistant", [{"type": "text", "text": "done"}])])

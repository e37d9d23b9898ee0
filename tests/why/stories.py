"""Sessions for tests: recorded ones, Codex rollouts written step by step, and runs with real hooks."""

import json
import uuid
from pathlib import Path

from turnflow.analysis.why import why
from turnflow.render.why import render_why
from turnflow.runtime.player import run

RECORDED = Path(__file__).parents[2] / "rollouts" / "recorded"
STOP_HOOK = "stop:0:/home/user/.codex/hooks.json"
STEP_TOKENS = 1010


def recorded(name, program="codex-0.177.4"):
    """The first file of a recording."""
    folder = RECORDED / program / name
    return folder / next(iter(json.loads((folder / "expected.json").read_text(encoding="utf-8"))))


def told(path, turn=None, every=False):
    return "\n".join(render_why(why(path), turn, every))


def play(folder, hooks, replies, subagent=(), **settings):
    """Run one turn through hooks, given as a list of handlers for each event. Returns the log."""
    config = {event: [{"hooks": [{"type": "command", **h} for h in each]}] for event, each in hooks.items()}
    (folder / "hooks.json").write_text(json.dumps({"hooks": config}))
    step = {"prompt": "go", "model": replies, "subagent": list(subagent)}
    return run({"settings": settings, "steps": [step]}, hooks="hooks.json", cwd=folder).log


class Rollout:
    """Each method adds to a Codex rollout, and returns it. Every step costs STEP_TOKENS."""

    def __init__(self, day="2026-06-01"):
        self.lines = []
        self._day = day
        self._turn = None
        self._steps = 0
        self._add("session_meta", id=str(uuid.uuid4()), cwd="/home/user/project", cli_version="0.144.5")

    def turn(self, prompt="go"):
        self._start()
        return self.steer(prompt)

    def steer(self, text):
        self._message("user", text)
        return self._add("event_msg", type="user_message", message=text)

    def goal_turn(self):
        self._start()
        return self._message("user", '<codex_internal_context source="goal">go on</codex_internal_context>')

    def say(self, text="Done."):
        self._message("assistant", text)
        return self._usage()

    def call(self, cmd=None, *, name="exec_command", args=None, output=None, times=1):
        ids = [f"call-{len(self.lines)}-{index}" for index in range(times)]
        arguments = json.dumps(args or {"cmd": cmd})
        output = f"ran {arguments}" if output is None else output
        for call_id in ids:
            self._add("response_item", type="function_call", name=name, arguments=arguments, call_id=call_id)
        for call_id in ids:
            self._add("response_item", type="function_call_output", call_id=call_id, output=output)
        return self._usage()

    def blocked(self, cmd, reason="No", times=1):
        output = f"Command blocked by PreToolUse hook: {reason}. Command: {cmd}"
        return self.call(cmd, output=output, times=times)

    def stop_hook(self, reason="Tests fail.", hook=STOP_HOOK):
        return self._message("user", f'<hook_prompt hook_run_id="{hook}">{reason}</hook_prompt>')

    def stop_loop(self, rounds, reason="Tests fail.", hook=STOP_HOOK):
        self.say()
        for _ in range(rounds):
            self.stop_hook(reason, hook).say()
        return self

    def compact(self):
        return self._add("compacted", message="", replacement_history=[])

    def end(self):
        return self._add("event_msg", type="task_complete", turn_id=self._turn, last_agent_message="Done.")

    def save(self, path):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(b"".join(self.lines))
        return path

    def _start(self):
        self._turn = str(uuid.uuid4())
        self._add("event_msg", type="task_started", turn_id=self._turn)

    def _message(self, role, text):
        part = {"type": "output_text" if role == "assistant" else "input_text", "text": text}
        return self._add("response_item", type="message", role=role, content=[part])

    def _usage(self):
        self._steps += 1
        last = {"input_tokens": 1000, "cached_input_tokens": 0, "output_tokens": 10, "total_tokens": 1010}
        total = {name: count * self._steps for name, count in last.items()}
        info = {"total_token_usage": total, "last_token_usage": last}
        return self._add("event_msg", type="token_count", info=info)

    def _add(self, kind, **payload):
        row = {"timestamp": f"{self._day}T12:00:00.000Z", "type": kind, "payload": payload}
        self.lines.append(json.dumps(row, ensure_ascii=False, separators=(",", ":")).encode() + b"\n")
        return self

"""Plays the user's part of a scenario against one Claude Code session."""

import os
import subprocess
import sys
import time
from pathlib import Path

from messages_api import EVALUATOR_MODEL, MODEL, Json, ScriptedModel
from stream_client import StreamClient

HEADLESS = [
    *("-p", "--input-format", "stream-json", "--output-format", "stream-json"),
    *("--verbose", "--include-hook-events", "--permission-prompt-tool", "stdio"),
]
ENVIRONMENT = {
    "ANTHROPIC_API_KEY": "dummy",
    "ANTHROPIC_DEFAULT_HAIKU_MODEL": EVALUATOR_MODEL,
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    "CLAUDE_CODE_DISABLE_NONSTREAMING_FALLBACK": "1",
    "CLAUDE_CODE_EMIT_SESSION_STATE_EVENTS": "1",
    "CLAUDE_CODE_MAX_RETRIES": "0",
    "ENABLE_TOOL_SEARCH": "false",
    "MCP_CONNECTION_NONBLOCKING": "0",
    "MCP_CONNECT_TIMEOUT_MS": "30000",
}
ANSWERS: dict[str, Json] = {
    "approve": {"behavior": "allow"},
    "deny": {"behavior": "deny", "message": "refused"},
    "cancel": {"behavior": "deny", "message": "refused", "interrupt": True},
}
ELICITATION_ANSWERS = {"approve": "accept", "deny": "decline", "cancel": "cancel"}
# A permission prompt is sent while its hooks still run. The user answers after this much silence.
PATIENCE = 0.4
# Claude Code does not wait for these events' hooks. Where there are any, each step ends in a pause.
UNAWAITED = {
    "Interrupt",
    "StopFailure",
    "Notification",
    "PostModelSwitch",
    "CwdChanged",
    "InstructionsLoaded",
}
PAUSE = 1.0
COMPACTION_RESERVE = 33_000  # tokens between the limit and the window


class Session:
    def __init__(self, claude: str, settings: Json, scratch: Path) -> None:
        self.model = ScriptedModel()
        self.log: list[Json] = []
        self.debug_file = scratch / "debug.log"
        mode = settings.get("permission_mode", "default")
        self._argv = [claude, *HEADLESS, "--debug-file", str(self.debug_file), "--permission-mode", mode]
        self._argv += ["--model", settings.get("model", MODEL)]
        self._argv += [f"--{settings['setup']}"] if "setup" in settings else []
        self._env = {
            **os.environ,
            **ENVIRONMENT,
            "ANTHROPIC_BASE_URL": self.model.url,
            "CLAUDE_CODE_TMPDIR": str(scratch),
        }
        if limit := settings.get("auto_compact_token_limit"):
            self._env["CLAUDE_CODE_AUTO_COMPACT_WINDOW"] = str(limit + COMPACTION_RESERVE)
        self.client: StreamClient | None = None
        self._session_id = ""
        self._pause = 0.0
        self._results = 0
        self._busy = False
        self._answers: list[str | Json] = []
        self._triggers: Json = {}  # the step's "steer" and "interrupt", until they fire
        self._questions: dict[str, Json] = {}  # unanswered requests for the user, by id
        self._deciding: set[str] = set()  # running PermissionRequest hooks
        self._last_message = time.monotonic()

    @property
    def _claude(self) -> StreamClient:
        assert self.client
        return self.client

    def play(self, number: int, step: Json) -> None:
        self._mark(number)
        self._triggers = {key: step[key] for key in ("steer", "interrupt") if key in step}
        hold = next((when["at_request"] for when in self._triggers.values() if "at_request" in when), None)
        self.model.load(number, step, hold)
        self._answers = list(step.get("approvals", []))
        results = self._results
        if not self.client:
            self._open()
        if "prompt" in step:
            self._claude.say(step["prompt"])
        elif "compact" in step:
            self._claude.say("/compact" if step["compact"] is True else f"/compact {step['compact']}")
        elif "clear" in step:
            self._claude.say("/clear")
        elif "resume" in step:
            self._claude.close()
            self._open(
                "--resume", self._session_id, *(["--fork-session"] if step["resume"] == "fork" else [])
            )
        elif "set_model" in step:
            self._claude.call("set_model", model=step["set_model"])
        elif "shell" in step:
            subprocess.run(["sh", "-c", step["shell"]], stdout=sys.stderr, check=True, timeout=30)
        else:
            raise ValueError(f"unknown step: {step}")
        if step.keys() & {"prompt", "compact", "clear", "model"}:
            self._claude.until(lambda: self._results > results and not self._busy, "the turn to end")
        time.sleep(self._pause)
        self._catch_up()

    def close(self) -> None:
        self._mark(None)
        self._claude.close()

    def _mark(self, step: int | None) -> None:
        time.sleep(0.002)  # the debug log's clock counts milliseconds
        self.log.append({"dir": "step", "msg": step, "time": time.time()})
        time.sleep(0.002)

    def _open(self, *flags: str) -> None:
        self.client = StreamClient(
            [*self._argv, *flags], self._env, self.log, self._on_message, self._on_idle
        )
        self.client.call("initialize")
        hooks = self.client.call("get_hooks_listing")["response"]["hooks"]
        self._pause = PAUSE if any(hook["event"] in UNAWAITED for hook in hooks) else 0

    def _catch_up(self) -> None:
        """A round trip: whatever Claude Code had to say by now has been read."""
        if not self._claude.ended:
            self._claude.call("mcp_status")

    def _on_message(self, message: Json) -> None:
        self._last_message = time.monotonic()
        kind = message.get("subtype") if message["type"] == "system" else message["type"]
        if kind == "result":
            self._results += 1
            self._session_id = message["session_id"]
        elif kind == "session_state_changed":
            self._busy = message["state"] != "idle"
        elif kind == "control_request":
            self._questions[message["request_id"]] = message["request"]
        elif kind == "control_cancel_request":
            self._questions.pop(message["request_id"], None)
        elif kind == "hook_started" and message["hook_event"] == "PermissionRequest":
            self._deciding.add(message["hook_id"])
        elif kind == "hook_response":
            self._deciding.discard(message["hook_id"])

    def _on_idle(self) -> None:
        if steer := self._take_if_due("steer"):
            self._claude.say(steer["text"])
            self._catch_up()
            self.model.release.set()
            if "then_touch" in steer:
                Path(steer["then_touch"]).touch()
        elif self._take_if_due("interrupt"):
            self._claude.call("interrupt")
        elif self._questions and self._user_is_ready():
            self._catch_up()
            if self._questions and self._user_is_ready():
                self._answer(next(iter(self._questions)))

    def _take_if_due(self, action: str) -> Json | None:
        when = self._triggers.get(action)
        if when and (Path(when["on_file"]).exists() if "on_file" in when else self.model.held.is_set()):
            del self._triggers[action]
            return dict(when)
        return None

    def _user_is_ready(self) -> bool:
        if self._answers and isinstance(self._answers[0], dict):
            return Path(self._answers[0]["on_file"]).exists()
        return not self._deciding and time.monotonic() - self._last_message > PATIENCE

    def _answer(self, request_id: str) -> None:
        request = self._questions.pop(request_id)
        given = self._answers.pop(0) if self._answers else "deny"
        answer = given if isinstance(given, str) else given["answer"]
        self.log.append({"dir": "answer", "msg": {**request, "answer": answer}})
        if request["subtype"] == "elicitation":
            self._claude.reply(request_id, {"action": ELICITATION_ANSWERS[answer], "content": {}})
        else:
            self._claude.reply(request_id, ANSWERS[answer])

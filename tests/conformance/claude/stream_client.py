"""A minimal client for Claude Code's headless stream and its control protocol, on stdio."""

import json
import queue
import subprocess
import threading
import time
from collections.abc import Callable

from messages_api import Json


class StreamError(Exception):
    pass


class StreamClient:
    """One Claude Code process. Single-threaded use: messages are handled inside `until`."""

    def __init__(
        self,
        argv: list[str],
        env: dict[str, str],
        log: list[Json],
        on_message: Callable[[Json], None],
        on_idle: Callable[[], None],
    ) -> None:
        self.log = log  # every message, as {"dir": "send" | "recv", "msg": ...}
        self.ended = False
        self._on_message = on_message
        self._on_idle = on_idle
        self._inbox: queue.Queue[Json | None] = queue.Queue()
        self._responses: dict[str, Json] = {}
        self.process = subprocess.Popen(
            argv, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, encoding="utf-8"
        )
        assert self.process.stdin and self.process.stdout
        self._stdin, self._stdout = self.process.stdin, self.process.stdout
        threading.Thread(target=self._read, daemon=True).start()

    def _read(self) -> None:
        for line in self._stdout:
            self._inbox.put(json.loads(line))
        self._inbox.put(None)

    def send(self, message: Json) -> None:
        self.log.append({"dir": "send", "msg": message})
        self._stdin.write(json.dumps(message) + "\n")
        self._stdin.flush()

    def say(self, text: str) -> None:
        self.send({"type": "user", "message": {"role": "user", "content": text}})

    def reply(self, request_id: str, response: Json) -> None:
        body = {"subtype": "success", "request_id": request_id, "response": response}
        self.send({"type": "control_response", "response": body})

    def call(self, subtype: str, **params: object) -> Json:
        request_id = f"{subtype}-{len(self.log)}"
        self.send(
            {"type": "control_request", "request_id": request_id, "request": {"subtype": subtype, **params}}
        )
        self.until(lambda: request_id in self._responses, f"the response to {subtype}", idle=False)
        return self._responses.pop(request_id)

    def until(
        self, condition: Callable[[], object], what: str, timeout: float = 45, idle: bool = True
    ) -> None:
        deadline = time.monotonic() + timeout
        while not condition():
            if self.ended or time.monotonic() > deadline:
                raise StreamError(f"gave up waiting for {what}")
            try:
                message = self._inbox.get(timeout=0.01)
            except queue.Empty:
                if idle:
                    self._on_idle()
                continue
            if message is None:
                self.ended = True
                continue
            self.log.append({"dir": "recv", "msg": message})
            if message["type"] == "control_response":
                self._responses[message["response"]["request_id"]] = message["response"]
            else:
                self._on_message(message)

    def close(self) -> None:
        try:
            self._stdin.close()
            self.until(lambda: self.ended, "Claude Code to exit", idle=False)
        finally:
            self.process.kill()
            self.process.wait()

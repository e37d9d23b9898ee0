"""A Messages API server on 127.0.0.1 that plays a scenario's replies in order."""

import itertools
import json
import threading
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

Json = dict[str, Any]

MODEL = "claude-sonnet-4-5"
EVALUATOR_MODEL = "scripted-evaluator"  # what prompt and agent hooks ask for
SCRIPTS = {"main": "model", "subagent": "subagent", "evaluator": "evaluator"}  # who asks: the step's key
ERROR_TYPES = {400: "invalid_request_error", 401: "authentication_error", 429: "rate_limit_error"}


def blocks(message: Json) -> list[Json]:
    content = message["content"]
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def is_compaction(body: Json) -> bool:
    text = blocks(body["messages"][-1])[-1].get("text", "")
    return "<summary>" in text and "<task-notification>" not in text


class ScriptedModel:
    def __init__(self) -> None:
        self.requests: list[Json] = []  # {"agent", "step", "body"}, in arrival order
        self.held = threading.Event()  # set while the request named by `hold` waits
        self.release = threading.Event()
        self._lock = threading.Lock()
        self._call_numbers = itertools.count(1)
        self.load(1, {})
        self._server = _Server(self)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, daemon=True).start()

    def load(self, number: int, step: Json, hold: int | None = None) -> None:
        """Serve this step's replies. The main agent's request number `hold` waits for `release`."""
        self.release.set()
        self.held, self.release = threading.Event(), threading.Event()
        self._step, self._hold, self._seen = number, hold, 0
        self._replies = {agent: list(step.get(key, [])) for agent, key in SCRIPTS.items()}

    def answer(self, agent: str, body: Json) -> tuple[int, Json]:
        """Return the HTTP status and the message, or the error, for one request."""
        if body["max_tokens"] == 1:  # a model switch checks that the new model exists
            return 200, _message("msg_check", body["model"], [], 0)
        with self._lock:
            self.requests.append({"agent": agent, "step": self._step, "body": body})
            message_id = f"msg_{len(self.requests)}"
            replies = self._replies[agent]
            reply: Json = replies.pop(0) if replies else {"error": "the scenario has no reply left"}
            content = self._content(reply)
            self._seen += agent == "main"
            hold = agent == "main" and self._seen == self._hold
            held, release = self.held, self.release
        if hold:
            held.set()
            release.wait()
        if "error" in reply:
            status = reply.get("status", 500)
            error = {"type": ERROR_TYPES.get(status, "api_error"), "message": reply["error"]}
            return status, {"type": "error", "error": error}
        return 200, _message(message_id, body["model"], content, reply.get("tokens", 0))

    def _content(self, reply: Json) -> list[Json]:
        content = [{"type": "text", "text": reply["say"]}] if "say" in reply else []
        for call in reply.get("calls", [reply] if "call" in reply else []):
            call_id = f"toolu_{next(self._call_numbers)}"
            content.append(
                {"type": "tool_use", "id": call_id, "name": call["call"], "input": call.get("args", {})}
            )
        return content


def _message(message_id: str, model: str, content: list[Json], tokens: int) -> Json:
    return {
        "id": message_id,
        "type": "message",
        "role": "assistant",
        "model": model,
        "content": content,
        "stop_reason": "tool_use" if any(block["type"] == "tool_use" for block in content) else "end_turn",
        "usage": {"input_tokens": tokens, "output_tokens": 0},
    }


def _events(message: Json) -> Iterator[Json]:
    yield {"type": "message_start", "message": {**message, "content": [], "stop_reason": None}}
    for index, block in enumerate(message["content"]):
        if block["type"] == "text":
            empty, delta = {**block, "text": ""}, {"type": "text_delta", "text": block["text"]}
        else:
            empty, delta = (
                {**block, "input": {}},
                {"type": "input_json_delta", "partial_json": json.dumps(block["input"])},
            )
        yield {"type": "content_block_start", "index": index, "content_block": empty}
        yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    yield {
        "type": "message_delta",
        "delta": {"stop_reason": message["stop_reason"]},
        "usage": message["usage"],
    }
    yield {"type": "message_stop"}


class _Server(ThreadingHTTPServer):
    def __init__(self, model: ScriptedModel) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.model = model

    def handle_error(self, *_: object) -> None:
        """Claude Code hangs up on an interrupt."""


class _Handler(BaseHTTPRequestHandler):
    server: _Server

    def do_POST(self) -> None:
        if self.path.partition("?")[0] != "/v1/messages":
            self.send_error(404)
            return
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if body["model"] == EVALUATOR_MODEL:
            agent = "evaluator"
        else:
            agent = "subagent" if self.headers["x-claude-code-agent-id"] else "main"
        status, message = self.server.model.answer(agent, body)
        if status == 200 and body.get("stream"):
            kind = "text/event-stream"
            payload = "".join(
                f"event: {e['type']}\ndata: {json.dumps(e)}\n\n" for e in _events(message)
            ).encode()
        else:
            kind, payload = "application/json", json.dumps(message).encode()
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(payload)))
        self.end_headers()
        self.wfile.write(payload)

    def log_message(self, *_: object) -> None:
        pass

"""A Responses API server on 127.0.0.1 that plays a scenario's replies in order."""

import itertools
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

MODEL = "scripted"
BASE_INSTRUCTIONS = "Follow the script."
COMPACT_PROMPT = "Summarize the conversation."
FREEFORM_ARGUMENTS = {"apply_patch": "patch", "exec": "script"}
SUBAGENT_TOOLS = {"spawn_agent", "wait_agent", "send_input", "close_agent"}

# Tells Codex what the model can do. Without an entry it would not offer apply_patch.
CATALOG = {
    "models": [
        {
            "slug": MODEL,
            "display_name": MODEL,
            "description": "Plays a script.",
            "base_instructions": BASE_INSTRUCTIONS,
            "supported_reasoning_levels": [],
            "shell_type": "unified_exec",
            "visibility": "list",
            "supported_in_api": True,
            "priority": 1,
            "support_verbosity": False,
            "apply_patch_tool_type": "freeform",
            "truncation_policy": {"mode": "tokens", "limit": 10000},
            "context_window": 272000,
            "experimental_supported_tools": [],
            "multi_agent_version": "v1",
        }
    ]
}


class ScriptedModel:
    def __init__(self):
        self.requests = []  # {"agent", "step", "body"}, in arrival order
        self.subagent_id = ""  # replaces "$subagent" in tool arguments
        self.command_session = "0"  # replaces "$session": the latest command that outlasted its yield time
        self.held = threading.Event()  # set while the request named by `hold` waits
        self.release = threading.Event()
        self._lock = threading.Lock()
        self._call_numbers = {"main": itertools.count(1), "subagent": itertools.count(1)}
        self.load(0, {})
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.model = self
        self._server.handle_error = lambda *_: None  # Codex hangs up on an interrupt
        self.url = f"http://127.0.0.1:{self._server.server_port}/v1"
        threading.Thread(target=self._server.serve_forever, daemon=True).start()

    def load(self, number, step, hold=None):
        """Serve this step's replies. The main agent's request number `hold` waits for `release`."""
        self.release.set()
        self.held, self.release = threading.Event(), threading.Event()
        self._step, self._hold, self._seen = number, hold, 0
        self._replies = {"main": list(step.get("model", [])), "subagent": list(step.get("subagent", []))}

    def answer(self, agent, body):
        """Return the server-sent events for one request."""
        with self._lock:
            self.requests.append({"agent": agent, "step": self._step, "body": body})
            response_id = f"resp_{len(self.requests)}"
            replies = self._replies[agent]
            reply = replies.pop(0) if replies else {"error": "the scenario has no reply left"}
            items = self._items(agent, reply, response_id)
            self._seen += agent == "main"
            hold = agent == "main" and self._seen == self._hold
            held, release = self.held, self.release
        if hold:
            held.set()
            release.wait()
        events = [{"type": "response.created", "response": {"id": response_id}}]
        if "error" in reply:
            error = {"code": "invalid_prompt", "message": reply["error"]}
            return [*events, {"type": "response.failed", "response": {"id": response_id, "error": error}}]
        events += [{"type": "response.output_item.done", "item": item} for item in items]
        tokens = reply.get("tokens", 0)
        usage = {"input_tokens": tokens, "output_tokens": 0, "total_tokens": tokens}
        return [*events, {"type": "response.completed", "response": {"id": response_id, "usage": usage}}]

    def _items(self, agent, reply, response_id):
        items = []
        if "say" in reply:
            content = [{"type": "output_text", "text": reply["say"]}]
            items.append(
                {"type": "message", "role": "assistant", "id": f"msg_{response_id}", "content": content}
            )
        for call in reply.get("calls", [reply] if "call" in reply else []):
            prefix = "call" if agent == "main" else "subcall"
            items.append(self._call_item(call, f"{prefix}_{next(self._call_numbers[agent])}"))
        return items

    def _call_item(self, call, call_id):
        name, args = call["call"], call.get("args", {})
        if name in FREEFORM_ARGUMENTS:
            text = args[FREEFORM_ARGUMENTS[name]]
            return {"type": "custom_tool_call", "call_id": call_id, "name": name, "input": text}
        arguments = json.dumps(args).replace("$subagent", self.subagent_id)
        arguments = arguments.replace('"$session"', self.command_session)
        item = {"type": "function_call", "call_id": call_id, "name": name, "arguments": arguments}
        if name.startswith("mcp__"):
            item["namespace"], item["name"] = name.rsplit("__", 1)
        elif name in SUBAGENT_TOOLS:
            item["namespace"] = "multi_agent_v1"
        return item


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        if self.path != "/v1/responses":
            self.send_error(404)
            return
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        model = self.server.model
        for item in body["input"]:
            if str(item.get("output")).startswith('{"agent_id"'):
                model.subagent_id = json.loads(item["output"])["agent_id"]
            elif running := re.search(
                r"^Process running with session ID (\d+)", str(item.get("output")), re.M
            ):
                model.command_session = running[1]
        events = model.answer("subagent" if self.headers["x-openai-subagent"] else "main", body)
        payload = "".join(f"event: {e['type']}\ndata: {json.dumps(e)}\n\n" for e in events).encode()
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("Content-Length", str(len(payload)))
        self.end_headers()
        self.wfile.write(payload)

    def log_message(self, *_):
        pass

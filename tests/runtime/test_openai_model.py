"""The OpenAI adapter and the example agent, against a server on the loopback address."""

import asyncio
import json
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.support import ROOT, hook_set, of_type
from turnflow import HookSet, Session, Usage, events
from turnflow.runtime.openai_model import OpenAIModel


def completed(*items, **response):
    usage = {"input_tokens": 9, "input_tokens_details": {"cached_tokens": 4}, "output_tokens": 2}
    done = [{"type": "response.output_item.done", "item": item} for item in items]
    return [*done, {"type": "response.completed", "response": {"id": "r", "usage": usage, **response}}]


def message(text):
    return {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]}


def command(arguments):
    return {"type": "function_call", "call_id": "c", "name": "exec_command", "arguments": arguments}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.bodies.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        answer = self.server.answers.pop(0)
        status, stream = (answer, []) if isinstance(answer, int) else (200, answer)
        self.send_response(status)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        self.wfile.write("".join(f"data: {json.dumps(event)}\n\n" for event in stream).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.bodies = []
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("OPENAI_BASE_URL", f"http://127.0.0.1:{server.server_port}/v1")
        monkeypatch.setenv("OPENAI_API_KEY", "unused")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield server
        server.shutdown()


def one_prompt(tmp_path, hooks):
    records = []

    async def main():
        async with Session(OpenAIModel("test-model"), hooks=hooks, cwd=tmp_path) as session:
            session.subscribe(records.append)
            await session.submit("go")

    asyncio.run(main())
    return records


def test_retry_another_step_and_a_stop_hook(server, tmp_path):
    server.answers = [500, completed(message("wait"), end_turn=False), completed(command("{")), completed()]
    server.answers.append(completed(message("done")))
    hook = """grep -q '"stop_hook_active":true' || { echo 'a < b' >&2; exit 2; }"""
    records = one_prompt(tmp_path, hook_set(("Stop", hook)))
    causes = [step.causes[0].kind for step in of_type(records, events.TurnContinued)]
    assert causes == ["model_not_done", "tool_result", "stop_hook"]
    assert {reply.usage for reply in of_type(records, events.ModelResponded)} == {Usage(9, 4, 2)}
    assert server.bodies[-1]["input"][-1]["content"][0]["text"].endswith(">a &lt; b</hook_prompt>")


@pytest.mark.parametrize(
    "answer",
    [
        400,
        [{"type": "response.failed", "response": {"error": {"code": "invalid_prompt", "message": "no"}}}],
        [
            {
                "type": "response.incomplete",
                "response": {"incomplete_details": {"reason": "max_output_tokens"}},
            }
        ],
    ],
)
def test_a_lasting_error_fails_the_turn_at_once(server, tmp_path, answer):
    server.answers = [answer]
    assert of_type(one_prompt(tmp_path, HookSet()), events.TurnFailed) and len(server.bodies) == 1


@pytest.mark.parametrize("typed", ["y\n", ""])
def test_the_example_agent_runs_only_what_the_user_approves(server, tmp_path, typed):
    server.answers = [completed(command('{"cmd": "touch made"}')), completed(message("done"))]
    agent = [sys.executable, ROOT / "docs/example_agent.py", "test-model", "go"]
    done = subprocess.run(agent, cwd=tmp_path, input=typed, capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stderr) == (0, "")
    assert (tmp_path / "made").exists() == bool(typed)

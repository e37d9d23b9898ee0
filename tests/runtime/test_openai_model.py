"""The OpenAI adapter and the example agent, against a mock transport and a server on the loopback address."""

import asyncio
import json
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import httpx2
import openai
import pytest

from tests.support import ROOT, NotingTools, hook_set, of_type
from turnflow import HookSet, Session, Usage, events, replay
from turnflow.hosts.codex.wire import response_item
from turnflow.runtime import openai_model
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


class Api:
    """The real SDK over a mock transport. An answer is a response, a list of events or a function for one."""

    def __init__(self, folder):
        self.folder, self.bodies, self.waits = folder, [], []

    def play(self, *answers, prompts=("go",), **options):
        """The last turn's ending."""
        self.answers, self.records, self.tools = list(answers), [], NotingTools()
        http = httpx2.AsyncClient(transport=httpx2.MockTransport(self.answer))
        client = openai.AsyncOpenAI(api_key="unused", base_url="http://127.0.0.1/v1", http_client=http)
        self.log = self.folder / "log.jsonl"
        options |= {"hooks": HookSet(), "cwd": self.folder, "log": self.log, "approval_policy": "never"}

        async def main():
            async with Session(OpenAIModel("m", client=client), tools=self.tools, **options) as session:
                session.subscribe(self.records.append)
                return [await session.submit(prompt) for prompt in prompts][-1]

        end = asyncio.run(main())
        assert replay(self.log).ok
        return end

    def answer(self, request):
        self.bodies.append(json.loads(request.content))
        answer = self.answers[0](self.bodies[-1]) if callable(self.answers[0]) else self.answers.pop(0)
        if isinstance(answer, httpx2.Response):
            return answer
        text = "".join(f"data: {json.dumps(event)}\n\n" for event in answer)
        return httpx2.Response(200, text=text, headers={"content-type": "text/event-stream"})


@pytest.fixture
def api(tmp_path, monkeypatch):
    api, sleep = Api(tmp_path), asyncio.sleep
    monkeypatch.setattr(asyncio, "sleep", lambda seconds: api.waits.append(seconds) or sleep(0))
    return api


def refused(status, code=None, **headers):
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    return httpx2.Response(status, json={"error": {"code": code, "message": "no"}}, headers=headers)


def failed(code):
    return [{"type": "response.failed", "response": {"error": {"code": code, "message": "no"}}}]


def incomplete(*items, reason="max_output_tokens"):
    [*_, end] = completed(output=items, incomplete_details={"reason": reason})
    return [{**end, "type": "response.incomplete"}]


def work(arguments="{}", **more):
    return {"type": "function_call", "call_id": "c", "name": "work", "arguments": arguments, **more}


REASONING = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "sealed"}
both_hosts = pytest.mark.parametrize("host", ["codex", "claude"])


@both_hosts
def test_reasoning_and_phases_go_back_as_they_came_even_after_a_resume(api, host):
    first = [
        REASONING,
        {**message("hm"), "phase": "commentary"},
        {**REASONING, "id": "rs_2"},
        work(id="fc_1"),
    ]
    last = {**message("done"), "phase": "final_answer", "id": "msg_2"}
    api.play(completed(*first), completed(last), host=host)
    api.play(completed(message("again")), host=host, resume=True)
    result = {"type": "function_call_output", "call_id": "c", "output": "worked"}
    assert api.bodies[1]["input"][1:] == [*first, result]
    assert api.bodies[2]["input"][1:-1] == [*first, result, last]
    assert api.bodies[0]["include"] == ["reasoning.encrypted_content"]


@pytest.mark.parametrize(
    "answer",
    [
        *map(refused, (408, 409, 429, 500, 503)),
        refused(400, x_should_retry="true"),
        failed("server_error"),
        failed("server_is_overloaded"),
        [{"type": "error", "code": "server_overloaded", "message": "busy"}],
        [{"type": "error", "error": {"type": "service_unavailable_error", "message": "busy"}}],
        completed(message("half"))[:-1],
    ],
)
def test_a_passing_error_is_retried(api, answer):
    assert api.play(answer, completed(message("done"))) == events.TurnCompleted()
    assert len(api.bodies) == 2


@pytest.mark.parametrize(
    "answer",
    [
        *map(refused, (400, 401)),
        refused(429, "insufficient_quota"),
        refused(429, "project_spend_limit_exceeded"),
        refused(429, retry_after="3600"),
        refused(500, x_should_retry="false"),
        failed("invalid_prompt"),
        failed("insufficient_quota"),
        [{"type": "error", "code": "invalid_request", "message": "no"}],
    ],
)
def test_a_lasting_error_fails_the_turn_at_once(api, answer):
    end = api.play(answer)
    assert isinstance(end, events.TurnFailed) and "no" in end.error and len(api.bodies) == 1


@both_hosts
@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"retry_after": "7"}, 7),
        ({"retry_after": "7", "retry_after_ms": "1500"}, 1.5),
        ({"retry_after": "7", "retry_after_ms": "nan"}, 7),
        ({"retry_after": "Thu, 01 Jan 1970 00:01:00 GMT"}, 50),
    ],
)
def test_a_retry_waits_as_long_as_the_server_asks(api, monkeypatch, host, headers, seconds):
    monkeypatch.setattr(openai_model, "time", SimpleNamespace(time=lambda: 10))
    api.play(refused(429, **headers), completed(work()), completed(message("done")), host=host)
    assert [wait for wait in api.waits if wait] == [seconds]


@both_hosts
@pytest.mark.parametrize("is_streamed", [False, True])
def test_an_overflow_is_compacted_though_the_summary_overflows_too(api, host, is_streamed):
    def serve(body):
        if len(json.dumps(body["input"])) > 5000:
            code = "context_length_exceeded"
            return failed(code) if is_streamed else refused(400, code)
        kinds = [item["type"] for item in body["input"]]
        assert kinds.count("function_call") == kinds.count("function_call_output")
        return completed(message("done" if body["tools"] else "<summary>so far</summary>"))

    first = [completed(message("long " * 4000)), completed(REASONING, work())]
    assert api.play(*first, serve, prompts=["go", "go on"], host=host) == events.TurnCompleted()
    assert len(of_type(api.records, events.HistoryCompacted)) == 1
    assert "long long" in str(api.bodies[-2]) and "so far" in str(api.bodies[-1])


def test_on_codex_even_the_first_request_is_compacted(api):
    answers = refused(400, "context_length_exceeded"), completed(message("so far")), completed(message("ok"))
    assert api.play(*answers, host="codex") == events.TurnCompleted()
    assert len(of_type(api.records, events.HistoryCompacted)) == 1


@both_hosts
def test_an_overflow_that_a_summary_does_not_mend_fails_the_turn(api, host):
    def serve(body):
        summary = completed(message("<summary>s</summary>"))
        return refused(400, "context_length_exceeded") if body["tools"] else summary

    assert isinstance(api.play(completed(work()), serve, host=host), events.TurnFailed)
    assert len(api.bodies) == 4


@both_hosts
def test_a_cut_off_reply_keeps_its_text_and_usage_and_runs_no_half_call(api, host):
    text = message("The first half")
    cut = incomplete(text, REASONING, work('{"a": 1}', status="incomplete"))
    assert api.play(cut, completed(message("rest")), host=host) == events.TurnCompleted()
    reply = of_type(api.records, events.ModelResponded)[0]
    assert (reply.text, reply.usage, reply.no_answer) == ("The first half", Usage(9, 4, 2), "cut_off")
    assert of_type(api.records, events.TurnContinued)[0].causes[0].kind == "max_tokens"
    assert api.tools.ran == [] and api.bodies[1]["input"][1:] == [text]


@pytest.mark.parametrize(
    ("answer", "why"),
    [(incomplete(REASONING), "cut_off"), (incomplete(message("So"), reason="content_filter"), "refusal")],
)
def test_a_reply_that_would_only_be_cut_off_again_is_not_asked_for_again(api, answer, why):
    api.play(answer)
    [reply] = of_type(api.records, events.ModelResponded)
    assert (reply.no_answer, reply.usage) == (why, Usage(9, 4, 2))


@pytest.mark.parametrize("arguments", ['{"a": ', '"text"', "", '{"a": NaN}', "[" * 200 + "]" * 200])
def test_malformed_arguments_go_back_as_the_model_wrote_them(api, arguments):
    api.play(completed(work(arguments)), completed(message("done")))
    assert api.bodies[1]["input"][1]["arguments"] == arguments
    # A shortened history, and one from another adapter, has no item of the API's own.
    [call] = of_type(api.records, events.ModelResponded)[0].calls
    assert response_item(call, freeform_patches=False)["arguments"] == arguments


@pytest.mark.parametrize("typed", ["y\n", ""])
def test_the_example_agent_runs_only_what_the_user_approves(server, tmp_path, typed):
    server.answers = [completed(command('{"cmd": "touch made"}')), completed(message("done"))]
    agent = [sys.executable, ROOT / "docs/example_agent.py", "test-model", "go"]
    done = subprocess.run(agent, cwd=tmp_path, input=typed, capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stderr) == (0, "")
    assert (tmp_path / "made").exists() == bool(typed)

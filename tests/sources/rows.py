"""Rows of both programs in a few words, and a file's turns as short lines."""

import itertools
import json

from turnflow.lifecycle import events as e
from turnflow.sources import open_session

THREAD = "01a2d5d7-5000-7000-8000-000000000000"
TIME = "2027-01-02T10:00:00.000Z"
_numbers = itertools.count()


def line(row):
    return row if isinstance(row, bytes) else json.dumps(row, separators=(",", ":")).encode() + b"\n"


def save(folder, *rows, name="session.jsonl"):
    """Rows may come in lists, and as ready lines."""
    flat = itertools.chain.from_iterable(row if isinstance(row, list) else [row] for row in rows)
    path = folder / name
    path.write_bytes(b"".join(map(line, flat)))
    return path


def records(path, **options):
    with open_session(path, **options) as session:
        return list(session)


def events(path, kind, **options):
    return [record.event for record in records(path, **options) if isinstance(record.event, kind)]


def problems(path):
    with open_session(path) as session:
        list(session)
        return [(problem.line, problem.message) for problem in session.problems]


def turns(path):
    """Such as `user: 100 <tool_result> 200 answered`: each step's input tokens, with the causes between."""
    told = []
    for record in records(path):
        match event := record.event:
            case e.TurnStarted():
                told.append(f"{'copied ' * event.inherited}{event.started_by}:")
            case e.ModelResponded():
                told[-1] += f" {event.usage.input if event.usage else 'step'}"
            case e.TurnContinued():
                told[-1] += f" <{'+'.join(cause.kind for cause in event.causes)}>"
            case e.TurnCompleted():
                told[-1] += f" {event.reason}"
            case e.TurnEnded():
                told[-1] += f" {type(event).__name__.removeprefix('Turn').lower()}"
            case e.Gap(code="out_of_order"):
                raise AssertionError(f"line {record.line} made an illegal move")
    return told


class Codex:
    """Keeps the running total of one thread."""

    def __init__(self):
        self.total = 0

    def row(self, kind, /, **payload):
        return {"timestamp": TIME, "type": kind, "payload": payload}

    def event(self, kind, /, **fields):
        return self.row("event_msg", type=kind, **fields)

    def item(self, kind, /, **fields):
        return self.row("response_item", type=kind, **fields)

    def shown(self, kind, /, **fields):
        return self.event("item_completed", thread_id=THREAD, turn_id="t", item={"type": kind, **fields})

    def header(self, thread=THREAD, **fields):
        self.total = 0
        return self.row("session_meta", **{"id": thread, "cwd": "/work", "cli_version": "0.144.5", **fields})

    def message(self, role, text, **fields):
        return self.item("message", role=role, content=[{"type": "input_text", "text": text}], **fields)

    def typed(self, text="Go."):
        return [self.message("user", text), self.event("user_message", message=text)]

    def started(self, turn="t1"):
        return self.event("task_started", turn_id=turn)

    def opening(self):
        return [self.header(), self.started(), *self.typed()]

    def complete(self, turn="t1", answer="Done."):
        return self.event("task_complete", turn_id=turn, last_agent_message=answer)

    def count(self, tokens, *, repeat=False):
        self.total += 0 if repeat else tokens
        info = {
            "total_token_usage": {"input_tokens": self.total},
            "last_token_usage": {"input_tokens": tokens},
        }
        return self.event("token_count", info=info)

    def answer(self, tokens, text="Done."):
        return [self.message("assistant", text, phase="final_answer"), self.count(tokens)]

    def call(self, call="c1", name="exec_command", args=None, **fields):
        arguments = json.dumps({"cmd": "ls"} if args is None else args)
        return self.item("function_call", name=name, arguments=arguments, call_id=call, **fields)

    def output(self, call="c1", output="ok"):
        return self.item("function_call_output", call_id=call, output=output)

    def tool_step(self, tokens, call="c1"):
        return [self.call(call), self.output(call), self.count(tokens)]

    def stop_block(self, reason="Again."):
        return self.message("user", f'<hook_prompt hook_run_id="stop:0:/hooks.json">{reason}</hook_prompt>')


class Claude:
    def row(self, kind, /, **fields):
        common = {"sessionId": "s1", "uuid": f"u{next(_numbers)}", "timestamp": TIME, "version": "2.1.49"}
        return {"parentUuid": None, "isSidechain": False, "type": kind, **common, **fields}

    def user(self, content="Go.", **fields):
        return self.row("user", message={"role": "user", "content": content}, **fields)

    def reply(self, tokens, block=None, *, response=None, stop_reason=None, **fields):
        message = {
            "id": response or f"m{tokens}",
            "model": "claude",
            "content": [block or {"type": "text", "text": "Done."}],
            "stop_reason": stop_reason,
            "usage": {"input_tokens": tokens},
        }
        return self.row("assistant", message=message, **fields)

    def call(self, tokens, call="c1", name="Bash", **fields):
        block = {"type": "tool_use", "id": call, "name": name, "input": {"command": "ls"}}
        return self.reply(tokens, block, **fields)

    def result(self, call="c1", content="ok", *, is_error=False, **fields):
        block = {"type": "tool_result", "tool_use_id": call, "content": content, "is_error": is_error}
        return self.user([block], **fields)

    def system(self, subtype, **fields):
        return self.row("system", subtype=subtype, **fields)

    def attachment(self, kind, /, **fields):
        return self.row("attachment", attachment={"type": kind, **fields})

    def queue(self, operation, **fields):
        return {
            "type": "queue-operation",
            "operation": operation,
            "timestamp": TIME,
            "sessionId": "s1",
            **fields,
        }

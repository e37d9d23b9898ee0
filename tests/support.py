"""Short ways to build hooks, models and scenarios in tests."""

import asyncio
import json
import os
import time
from pathlib import Path

from turnflow import Call, HookSet, Reply, ToolResult
from turnflow.hooks.handler import Handler, hook_id

ROOT = Path(__file__).parent.parent


def hook_set(*hooks):
    """Each hook is (event, command) or (event, command, other fields of Handler)."""
    return HookSet(
        handlers=tuple(
            Handler(
                id=hook_id(event, order, "/hooks.json"), event=event, command=command, **(rest or [{}])[0]
            )
            for order, (event, command, *rest) in enumerate(hooks)
        )
    )


def write_json(path, value):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(value, indent=1))
    return path


def write_hooks(path, **commands):
    """A hooks.json with one command, or one handler's fields, for each event."""
    handlers = {event: {"command": c} if isinstance(c, str) else c for event, c in commands.items()}
    return write_json(
        path, {"hooks": {e: [{"hooks": [{"type": "command", **h}]}] for e, h in handlers.items()}}
    )


def shell(command, **more):
    return {"call": "exec_command", "args": {"cmd": command}, **more}


def one_turn(*replies, settings=None, **step):
    model = [{"say": reply} if isinstance(reply, str) else reply for reply in replies]
    return {"settings": settings or {}, "steps": [{"prompt": "go", "model": model, **step}]}


def of_type(records, kind):
    return [record.event for record in records if isinstance(record.event, kind)]


def calls(name="work", call_id="c1", **args):
    return Reply(calls=[Call(id=call_id, name=name, args=args)])


class ListModel:
    """Gives its replies in order: a Reply, a text, an exception to raise, or None to hang."""

    def __init__(self, *replies):
        self.replies = list(replies)
        self.requests = []

    async def respond(self, request):
        self.requests.append(request)
        reply = self.replies.pop(0)
        if reply is None:
            await asyncio.Event().wait()
        if isinstance(reply, Exception):
            raise reply
        return Reply(text=reply) if isinstance(reply, str) else reply


class NotingTools:
    def __init__(self):
        self.ran = []

    async def knows(self, call):
        return call.name == "work"

    async def run(self, call):
        self.ran.append(call)
        return ToolResult("worked")


def wait_for(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.01)


def is_gone(pid):
    """A killed process may linger as a zombie until something reaps it."""
    try:
        os.kill(int(pid), 0)
        return (
            os.path.isdir("/proc")
            and Path(f"/proc/{int(pid)}/stat").read_text().rpartition(") ")[2][0] == "Z"
        )
    except (ProcessLookupError, FileNotFoundError):
        return True

"""A turnflow log of any length, made by the core itself from seeded inputs."""

import random

from tests.support import hook_set
from turnflow import Call, Usage, events
from turnflow.hosts import new_state
from turnflow.lifecycle.step import RULES_VERSION, step
from turnflow.log.line import FORMAT_VERSION
from turnflow.log.writer import LogWriter

_HOOKS = hook_set(*((event, f"sh hooks/{event}.sh") for event in ("UserPromptSubmit", "PreToolUse", "Stop")))
_WORDS = ["the", "test", "fails", "in", "parser.py", "line", "42", "expected", "None", "got", "value", "\n"]


def write_log(path, length, seed=0):
    """Turns of about ten steps, mostly tool calls, with three hooks that now and then block."""
    draw, state, log = random.Random(seed), new_state(), LogWriter.create(path)

    def text(words):
        return " ".join(draw.choices(_WORDS, k=int(draw.lognormvariate(0, 1) * words) + 1))

    def answer(event):
        match event:
            case events.ModelRequested():
                usage = Usage(draw.randrange(90_000), draw.randrange(9000), draw.randrange(900))
                if draw.random() < 0.15:
                    return events.ModelResponded(request=event.request, text=text(60), usage=usage)
                call = Call(id=f"call_{draw.getrandbits(96):x}", name="exec_command", args={"cmd": text(8)})
                return events.ModelResponded(request=event.request, calls=(call,), usage=usage)
            case events.HookStarted() if draw.random() < (0.4 if event.event == "Stop" else 0.05):
                return events.HookExited(run=event.run, exit_code=2, stderr=f"No: {text(9)}", duration_ms=31)
            case events.HookStarted():
                return events.HookExited(run=event.run, exit_code=0, duration_ms=draw.randrange(1, 90))
            case events.PolicyAsked():
                return events.PolicyAnswered(call=event.call, ruling="allowed")
            case events.ToolStarted():
                return events.ToolReturned(call=event.call, output=text(150), exit_code=0)
        return None

    def feed(input):
        while input:
            records = log.append(step(state, input).events)
            input = answer(records[-1].event)

    feed(events.LogStarted(format=FORMAT_VERSION, rules=RULES_VERSION, origin="agent"))
    feed(events.SessionOpened(session_id="bench", cwd="/home/user/project", handlers=_HOOKS.handlers))
    while state.seq < length:
        feed(events.PromptSubmitted(turn_id=f"turn-{state.seq}", text=text(30)))
    feed(events.CloseRequested())
    log.close()
    return path

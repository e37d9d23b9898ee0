"""The work that events call for. Each piece of work ends in one input."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Hashable
from functools import partial
from typing import Any

from turnflow.hooks.handler import Handler
from turnflow.lifecycle import events as e
from turnflow.lifecycle.rules.subagents import wait_timed_out
from turnflow.lifecycle.state import State
from turnflow.lifecycle.stdin import hook_stdin
from turnflow.lifecycle.values import Call
from turnflow.runtime.parts import Parts
from turnflow.runtime.protocols import ModelRequest
from turnflow.runtime.runner import HookRunner
from turnflow.runtime.views import Views

_FIRST_RETRY_SECONDS = 0.2
# In Codex, a cancelled request's PostModelRequest hooks start about this long before any other.
_CANCELLED_LEAD_SECONDS = 0.03
# How long `wait_agent` waits, as in Codex: the least, the default and the most.
_WAIT_MS = (10_000, 30_000, 3_600_000)

Start = Callable[[], Awaitable[e.Event]]


def work_key(event: e.Event) -> Hashable:
    """Names the one piece of work that a run, a call or an agent's model can have under way."""
    if isinstance(event, e.RunEvent):
        return event.run
    return event.agent, event.call if isinstance(event, e.CallEvent) else None


class Effects:
    def __init__(self, state: State, parts: Parts, runner: HookRunner, views: Views) -> None:
        self._state = state
        self._parts = parts
        self._runner = runner
        self._views = views
        self._queued_stdin: dict[int, dict[str, Any]] = {}
        self._lead_ends = 0.0

    def plan(self, event: e.Event) -> Start | None:
        """Call it as the event is applied, while the state still shows what the work is about."""
        match event:
            case e.HookQueued():
                self._queued_stdin[event.run] = hook_stdin(self._state, event)
            case e.HookCancelled():
                self._queued_stdin.pop(event.run, None)
            case e.HookStarted():
                stdin = self._queued_stdin.pop(event.run, None) or hook_stdin(self._state, event)
                return partial(self._run_hook, event, self._state.handlers[event.hook], stdin)
            case e.ModelRequested() | e.SummaryRequested():
                return partial(self._request, event)
            case e.PolicyAsked():
                return partial(self._parts.classify, event.agent, self._call_of(event))
            case e.ApprovalAsked():
                return partial(self._parts.approve, event.agent, self._call_of(event), event.approver)
            case e.ToolStarted():
                call = self._call_of(event)
                return partial(
                    self._parts.run_tool if call.route == "tool" else _time_out_wait, event.agent, call
                )
        return None

    async def _run_hook(self, event: e.HookStarted, handler: Handler, stdin: dict[str, Any]) -> e.Event:
        if (event.event, event.mode) == ("PostModelRequest", "detached"):
            self._lead_ends = time.monotonic() + _CANCELLED_LEAD_SECONDS
        elif (lead := self._lead_ends - time.monotonic()) > 0:
            await asyncio.sleep(lead)
        return await self._runner.run(handler, stdin, run=event.run, agent=event.agent)

    def _call_of(self, event: e.CallEvent) -> Call:
        call = self._state.agents[event.agent].turn.calls[event.call]
        return Call(id=call.id, name=call.name, args=call.args, route=call.route)

    def _request(self, event: e.ModelRequested | e.SummaryRequested) -> Awaitable[e.Event]:
        """The model is called at once: a request counts as sent even if its own batch cancels it."""
        items = self._views.histories[event.agent].items
        purpose: Any = "turn" if isinstance(event, e.ModelRequested) else "compact"
        request = ModelRequest(purpose=purpose, agent=event.agent, items=items, length=len(items))
        sending = (
            self._parts.send(request) if event.attempt == 1 else self._send_again(request, event.attempt)
        )
        sent = asyncio.ensure_future(sending)
        answer = asyncio.ensure_future(self._parts.receive(request, event.request, sent))
        # Whatever becomes of `sent` after that is of no interest, and asyncio should not report it.
        answer.add_done_callback(lambda _: sent.cancel() or sent.cancelled() or sent.exception())
        return answer

    async def _send_again(self, request: ModelRequest, attempt: int) -> Any:
        await asyncio.sleep(_FIRST_RETRY_SECONDS * 2 ** min(attempt - 2, 8))
        return await self._parts.send(request)


async def _time_out_wait(agent: str | None, call: Call) -> e.Event:
    """The lifecycle answers subagent calls itself, which cancels this. Only a wait lasts."""
    least, default, most = _WAIT_MS
    asked = call.args.get("timeout_ms")
    await asyncio.sleep(min(max(asked, least), most) / 1000 if isinstance(asked, int) else default / 1000)
    return wait_timed_out(agent, call.id)

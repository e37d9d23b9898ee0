"""The work that events call for. Each piece of work ends in one input."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Hashable
from functools import partial
from typing import Any

from attrs import evolve, frozen

from turnflow.hooks.handler import Handler
from turnflow.hooks.output import MAX_NESTING, nesting
from turnflow.lifecycle import events as e
from turnflow.lifecycle.rules.subagents import SUBAGENT_TOOLS, wait_timed_out
from turnflow.lifecycle.state import State
from turnflow.lifecycle.stdin import hook_stdin
from turnflow.lifecycle.values import Call, Route
from turnflow.runtime.protocols import (
    Approver,
    Forbidden,
    Model,
    ModelError,
    ModelRequest,
    Policy,
    Reply,
    Tools,
)
from turnflow.runtime.runner import HookRunner
from turnflow.runtime.views import Views

_FIRST_RETRY_SECONDS = 0.2
# In Codex, a cancelled request's PostModelRequest hooks start about this long before any other.
_CANCELLED_LEAD_SECONDS = 0.03
# How long `wait_agent` waits, as in Codex: the least, the default and the most.
_WAIT_MS = (10_000, 30_000, 3_600_000)

Start = Callable[[], Awaitable[e.Event]]


@frozen(kw_only=True)
class Parts:
    model: Model
    tools: Tools
    policy: Policy
    user: Approver | None
    reviewer: Approver | None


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
                return partial(self._classify, event, self._call_of(event))
            case e.ApprovalAsked():
                return partial(self._ask, event, self._call_of(event))
            case e.ToolStarted():
                call = self._call_of(event)
                return partial(self._run_tool if call.route == "tool" else _time_out_wait, event, call)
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
        sent = asyncio.ensure_future(self._send(request, event.attempt))
        answer = asyncio.ensure_future(self._receive(event, sent))
        # Whatever becomes of `sent` after that is of no interest, and asyncio should not report it.
        answer.add_done_callback(lambda _: sent.cancel() or sent.cancelled() or sent.exception())
        return answer

    def _send(self, request: ModelRequest, attempt: int) -> Awaitable[Reply]:
        if attempt > 1:
            return self._send_again(request, attempt)
        try:
            return self._parts.model.respond(request)
        except Exception as error:
            failed: asyncio.Future[Reply] = asyncio.get_running_loop().create_future()
            failed.set_exception(error)
            return failed

    async def _send_again(self, request: ModelRequest, attempt: int) -> Reply:
        await asyncio.sleep(_FIRST_RETRY_SECONDS * 2 ** min(attempt - 2, 8))
        return await self._parts.model.respond(request)

    async def _receive(self, event: e.ModelRequested | e.SummaryRequested, sent: Awaitable[Reply]) -> e.Event:
        about: dict[str, Any] = {"agent": event.agent, "request": event.request}
        try:
            reply = await sent
            answered: dict[str, Any] = {**about, "usage": reply.usage, "response_id": reply.response_id}
            if isinstance(event, e.SummaryRequested):
                return e.SummaryReceived(text=reply.text or "", **answered)
            if len({call.id for call in reply.calls}) < len(reply.calls):
                raise ModelError("two calls of one reply have the same id")
            if any(nesting(call.args) > MAX_NESTING for call in reply.calls):
                raise ModelError(f"a call's arguments are nested more than {MAX_NESTING} deep")
            calls = [evolve(call, route=await self._route(event.agent, call)) for call in reply.calls]
        except ModelError as error:
            return e.ModelFailed(error=str(error), retryable=error.retryable, **about)
        except Exception as error:
            return e.ModelFailed(error=_describe(error), **about)
        return e.ModelResponded(text=reply.text, calls=tuple(calls), done=reply.done, **answered)

    async def _route(self, agent: str | None, call: Call) -> Route:
        if await self._parts.tools.knows(call):
            return "tool"
        # As in Codex, a subagent has no subagents of its own.
        return "subagents" if agent is None and call.name in SUBAGENT_TOOLS else "unknown"

    async def _classify(self, event: e.PolicyAsked, call: Call) -> e.Event:
        try:
            ruling = self._parts.policy(call)
        except Exception as error:
            ruling = Forbidden(f"the policy failed: {_describe(error)}")
        if isinstance(ruling, Forbidden):
            return e.PolicyAnswered(agent=event.agent, call=call.id, ruling="forbidden", reason=ruling.reason)
        return e.PolicyAnswered(agent=event.agent, call=call.id, ruling=ruling)

    async def _ask(self, event: e.ApprovalAsked, call: Call) -> e.Event:
        approver = self._parts.reviewer if event.approver == "reviewer" else self._parts.user
        try:
            answer = await approver(call) if approver else "deny"
        except Exception as error:
            asyncio.get_running_loop().call_exception_handler(
                {
                    "message": f"turnflow: the {event.approver} failed, so the call is denied",
                    "exception": error,
                }
            )
            answer = "deny"
        return e.ApprovalAnswered(agent=event.agent, call=call.id, approver=event.approver, answer=answer)

    async def _run_tool(self, event: e.ToolStarted, call: Call) -> e.Event:
        try:
            result = await self._parts.tools.run(call)
        except Exception as error:
            return e.ToolReturned(agent=event.agent, call=call.id, output=_describe(error), is_error=True)
        return e.ToolReturned(
            agent=event.agent,
            call=call.id,
            output=result.output,
            exit_code=result.exit_code,
            is_error=result.is_error,
            response=result.response,
            executed=result.executed,
        )


async def _time_out_wait(event: e.ToolStarted, call: Call) -> e.Event:
    """The lifecycle answers subagent calls itself, which cancels this. Only a wait lasts."""
    least, default, most = _WAIT_MS
    asked = call.args.get("timeout_ms")
    await asyncio.sleep(min(max(asked, least), most) / 1000 if isinstance(asked, int) else default / 1000)
    return wait_timed_out(event.agent, call.id)


def _describe(error: Exception) -> str:
    return f"{type(error).__name__}: {error}"

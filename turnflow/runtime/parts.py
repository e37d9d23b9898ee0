"""Calls the model, tools, policy and approvers that an agent brings, and checks what they return.

A part that raises, or returns a wrong value, costs one step or call. The session goes on. Each part gets
its own copy of a call, so that one which edits the arguments changes nothing for hooks or the history.
"""

import asyncio
import inspect
import json
import reprlib
from collections.abc import Awaitable, Callable
from copy import deepcopy
from types import NoneType
from typing import Any, get_args

from attrs import asdict, evolve, fields_dict, frozen

from turnflow.errors import TurnflowError
from turnflow.hooks.values import MAX_NESTING, inexact_part, nesting
from turnflow.lifecycle import events as e
from turnflow.lifecycle.values import Answer, Call, Ruling, Usage
from turnflow.lifecycle.work import AskModel
from turnflow.runtime.protocols import (
    Approver,
    Forbidden,
    Model,
    ModelError,
    ModelRequest,
    Policy,
    Reply,
    ToolResult,
    Tools,
)

MAX_CALLS = 10_000
"""In one reply."""
_LONGEST_ERROR = 2**16
_LONGEST_WAIT = 24 * 3600


class PartError(TurnflowError):
    """A part raised, or returned what its protocol does not allow."""


@frozen(kw_only=True)
class Parts:
    model: Model
    tools: Tools
    policy: Policy
    user: Approver
    reviewer: Approver | None
    on_error: Callable[[PartError], object] = lambda error: None
    """It is told of each mistake that the session goes on from."""

    def send(self, request: ModelRequest) -> Awaitable[Any]:
        """The model is called before this returns."""
        sent: asyncio.Future[Any] = asyncio.get_running_loop().create_future()
        try:
            reply: Any = self.model.respond(request)
        except Exception as error:
            sent.set_exception(error)
            return sent
        if inspect.isawaitable(reply):
            return reply
        sent.set_result(reply)
        return sent

    async def receive(self, work: AskModel, sent: Awaitable[Any]) -> e.Input:
        about: dict[str, Any] = {"agent": work.agent, "request": work.request}
        try:
            reply = _checked_reply(await call_part("", lambda: sent))
            about_reply = {**about, "usage": reply.usage, "response_id": reply.response_id}
            if work.purpose == "compact":
                return e.SummaryReceived(text=reply.text or "", **about_reply)
            calls = tuple([await self._routed(work, call) for call in reply.calls])
        except PartError as error:
            if isinstance(error.__cause__, ModelError):
                return _failure(work, error.__cause__)
            self.on_error(error)
            return e.ModelFailed(error=str(error), **about)
        return e.ModelResponded(
            text=reply.text,
            calls=calls,
            done=reply.done,
            no_answer=reply.no_answer,
            provider_items=tuple(reply.provider_items),
            **about_reply,
        )

    async def check(self, agent: str | None, call: Call) -> e.CheckAnswered:
        check = getattr(self.tools, "check", lambda call: None)
        try:
            problem = await call_part("tools.check failed: ", lambda: check(deepcopy(call)))
            if not isinstance(problem, str | None):
                raise _wrong("tools.check", problem, "a text or None")
        except PartError as error:
            self.on_error(error)
            problem = str(error)
        return e.CheckAnswered(agent=agent, call=call.id, problem=problem and problem[:_LONGEST_ERROR])

    async def classify(self, agent: str | None, call: Call) -> e.PolicyAnswered:
        try:
            ruling = await call_part("the policy failed: ", lambda: self.policy(deepcopy(call)))
            if isinstance(ruling, str) and ruling != "forbidden" and ruling in get_args(Ruling):
                return e.PolicyAnswered(agent=agent, call=call.id, ruling=ruling)  # type: ignore[arg-type]
            if not isinstance(ruling, Forbidden):
                raise _wrong("the policy", ruling, '"allowed", "needs_approval" or Forbidden(reason)')
            _check_fields("the policy", ruling, reason=(str,))
            reason = ruling.reason[:_LONGEST_ERROR]
        except PartError as error:
            self.on_error(error)
            reason = str(error)
        return e.PolicyAnswered(agent=agent, call=call.id, ruling="forbidden", reason=reason)

    async def approve(self, agent: str | None, call: Call, who: e.ApproverRole) -> e.ApprovalAnswered:
        approver = self.reviewer if who == "reviewer" else self.user
        denial = e.ApprovalAnswered(agent=agent, call=call.id, approver=who, answer="deny")
        try:
            answer = await call_part(
                f"the {who} failed: ", lambda: approver(deepcopy(call)) if approver else "deny"
            )
            if not (isinstance(answer, str) and answer in get_args(Answer)):
                raise _wrong(f"the {who}", answer, '"approve", "deny", "cancel" or "pass"')
        except PartError as error:
            self.on_error(error)
            if error.__cause__:
                message = f"turnflow: the {who} failed, so the call is denied"
                asyncio.get_running_loop().call_exception_handler(
                    {"message": message, "exception": error.__cause__}
                )
            return evolve(denial, reason=str(error))
        return evolve(denial, answer=answer)  # type: ignore[arg-type]

    async def run_tool(self, agent: str | None, call: Call) -> e.ToolReturned:
        try:
            result = _checked_result(call, await call_part("", lambda: self.tools.run(deepcopy(call))))
        except PartError as error:
            self.on_error(error)
            return e.ToolReturned(agent=agent, call=call.id, output=str(error), is_error=True)
        return e.ToolReturned(agent=agent, call=call.id, **asdict(result, recurse=False))

    async def _routed(self, work: AskModel, call: Call) -> Call:
        if inexact_part(call.args):
            return evolve(call, args=_as_text(call.args), route="inexact")
        if await call_part("tools.knows failed: ", lambda: self.tools.knows(deepcopy(call))):
            return evolve(call, route="tool")
        removes = getattr(self.tools, "removes", lambda tool: False)
        is_own = call.name in work.own_tools and not await call_part(
            "tools.removes failed: ", lambda: removes(call.name)
        )
        return evolve(call, route="subagents" if is_own else "unknown")


async def call_part(prefix: str, part: Callable[[], Any]) -> Any:
    """What a sync or async part returns. Raises PartError, whose message starts with `prefix`."""
    try:
        value = part()
        return await value if inspect.isawaitable(value) else value
    except (Exception, SystemExit, asyncio.CancelledError) as error:
        # A part may let the cancellation of one of its own tasks escape, which is not our cancelling it.
        task = asyncio.current_task()
        if isinstance(error, asyncio.CancelledError) and task and task.cancelling():
            raise
        raise PartError(f"{prefix}{type(error).__name__}: {_message_of(error)}"[:_LONGEST_ERROR]) from error


def _message_of(error: BaseException) -> str:
    try:
        return str(error)
    except Exception:
        return "its message cannot be printed"


def _failure(work: AskModel, error: ModelError) -> e.ModelFailed:
    status, wait = error.status, error.retry_after
    return e.ModelFailed(
        agent=work.agent,
        request=work.request,
        error=str(error)[:_LONGEST_ERROR],
        retryable=bool(error.retryable),
        status=status if type(status) is int and 0 < status < 1000 else None,
        retry_after=float(min(wait, _LONGEST_WAIT)) if isinstance(wait, int | float) and wait > 0 else 0,
        overflow=bool(error.overflow),
    )


def _checked_reply(reply: Any) -> Reply:
    part = "the model"
    if not isinstance(reply, Reply):
        raise _wrong(part, reply, "a Reply")
    optional_text = (str, NoneType)
    _check_fields(part, reply, text=optional_text, response_id=optional_text, done=(bool,))
    _check_fields(part, reply, calls=(list, tuple), usage=(Usage, NoneType), provider_items=(list, tuple))
    if reply.no_answer not in (None, *get_args(e.NoAnswer)):
        raise _wrong(
            part, reply.no_answer, f"None or one of {get_args(e.NoAnswer)} as the no_answer of a Reply"
        )
    for item in reply.provider_items:
        check_json(part, "provider item", item)
    if reply.usage:
        _check_fields(part, reply.usage, **dict.fromkeys(fields_dict(Usage), (int,)))
    if len(reply.calls) > MAX_CALLS:
        raise PartError(f"the model made {len(reply.calls):,} calls in one reply; the limit is {MAX_CALLS:,}")
    for call in reply.calls:
        if not isinstance(call, Call):
            raise _wrong(part, call, "a Call among the calls of its Reply")
        _check_fields(part, call, id=(str,), name=(str,))
        if nesting(call.args) > MAX_NESTING:
            raise PartError(f"a call's arguments are nested more than {MAX_NESTING} deep")
    if len({call.id for call in reply.calls}) < len(reply.calls):
        raise PartError("two calls of one reply have the same id")
    return reply


def _checked_result(call: Call, result: Any) -> ToolResult:
    part = f"the tool {call.name}"
    if not isinstance(result, ToolResult):
        raise _wrong(part, result, "a ToolResult")
    _check_fields(part, result, output=(str,), exit_code=(int, NoneType), is_error=(bool,), executed=(bool,))
    _check_fields(part, result, process=(int, NoneType), cwd=(str, NoneType), duration_ms=(int,))
    _check_fields(part, result, file_seen=(str, NoneType))
    check_json(part, "response", result.response)
    return result


def check_json(part: str, name: str, value: object) -> None:
    if nesting(value) > MAX_NESTING:
        raise PartError(f"{part} returned a {name} that is nested more than {MAX_NESTING} deep")
    if inexact := inexact_part(value):
        raise PartError(f"{part} returned the {name} {_shown(value)}, but JSON cannot hold {inexact}")


def _check_fields(part: str, holder: object, **kinds: tuple[type, ...]) -> None:
    for name, allowed in kinds.items():
        value = getattr(holder, name)
        is_no_count = (
            isinstance(value, int)
            and bool not in allowed
            and (isinstance(value, bool) or abs(value) >= 2**40)
        )
        if is_no_count or not isinstance(value, allowed):
            wanted = " or ".join("None" if kind is NoneType else kind.__name__ for kind in allowed)
            raise _wrong(part, value, f"{wanted} as the {name} of a {type(holder).__name__}")


def _wrong(part: str, value: object, wanted: str) -> PartError:
    return PartError(f"{part} returned {_shown(value)}, where it must return {wanted}")


def _shown(value: object) -> str:
    try:
        return reprlib.repr(value)
    except ValueError:  # Python refuses to print an integer of thousands of digits.
        return "a very large number"


def _as_text(args: Any) -> str:
    try:
        return json.dumps(args, default=repr)
    except (TypeError, ValueError):
        return _shown(args)

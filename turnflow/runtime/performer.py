"""Does one piece of work, and turns its result into an input. It holds no rule of the lifecycle."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any, assert_never

from attrs import frozen

from turnflow.lifecycle import events as e
from turnflow.lifecycle.history import Histories
from turnflow.lifecycle.work import AskApprover, AskModel, AskPolicy, CheckCall, RunHook, RunTool, Wait, Work
from turnflow.runtime.parts import Parts
from turnflow.runtime.protocols import ModelRequest
from turnflow.runtime.runner import HookRunner


@frozen
class Performer:
    parts: Parts
    runner: HookRunner
    histories: Histories
    pace: Callable[[Work, Callable[[], Awaitable[e.Input]]], Awaitable[e.Input]] | None = None
    """It is given the work and a function that begins it, and decides when it begins and ends."""

    def perform(self, work: Work, report: Callable[[e.Input], object]) -> Awaitable[e.Input]:
        """`report` takes the inputs that come before the work's end."""
        return self.pace(work, lambda: self._begin(work, report)) if self.pace else self._begin(work, report)

    def _begin(self, work: Work, report: Callable[[e.Input], object]) -> Awaitable[e.Input]:
        match work:
            case RunHook():
                return self.runner.run(
                    work.handler,
                    work.stdin,
                    run=work.run,
                    agent=work.agent,
                    cwd=work.cwd,
                    on_async=lambda: report(e.HookBackgrounded(agent=work.agent, run=work.run)),
                )
            case CheckCall():
                return self.parts.check(work.agent, work.call)
            case AskModel():
                return self._ask_model(work)
            case AskPolicy():
                return self.parts.classify(work.agent, work.call)
            case AskApprover():
                return self.parts.approve(work.agent, work.call, work.approver)
            case RunTool():
                return self.parts.run_tool(work.agent, work.call)
            case Wait():
                return asyncio.sleep(work.seconds, work.then)
        assert_never(work)

    def _ask_model(self, work: AskModel) -> Awaitable[e.Input]:
        """The model is called at once, as a request counts as sent even if its own batch cancels it."""
        items = self.histories[work.agent].items
        request = ModelRequest(
            purpose=work.purpose,
            agent=work.agent,
            instructions=work.instructions,
            items=items,
            length=len(items),
        )
        sending = self._send_later(request, work) if work.delay_seconds else self.parts.send(request)
        sent = asyncio.ensure_future(sending)
        answer = asyncio.ensure_future(self.parts.receive(work, sent))
        # Whatever becomes of `sent` after that is of no interest, and asyncio should not report it.
        answer.add_done_callback(lambda _: sent.cancel() or sent.cancelled() or sent.exception())
        return answer

    async def _send_later(self, request: ModelRequest, work: AskModel) -> Any:
        await asyncio.sleep(work.delay_seconds)
        return await self.parts.send(request)

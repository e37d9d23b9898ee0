"""A scenario's stand-ins for the model, the tools and Codex's policy."""

import re
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import chain, count, repeat
from typing import Any, Literal

from attrs import evolve

from turnflow.hooks.values import map_texts
from turnflow.hosts import CODEX
from turnflow.hosts.codex.tools import is_mcp
from turnflow.lifecycle.values import ApprovalPolicy, Call, Usage
from turnflow.runtime.protocols import Forbidden, ModelError, ModelRequest, Reply, ToolResult
from turnflow.runtime.scenario import ScenarioStep, ScriptedCall, ScriptedReply, ScriptedResult
from turnflow.runtime.scratch.workspace import Workspace
from turnflow.runtime.toolbox import WORKSPACE_TOOLS, Toolbox

_SUBAGENT = re.compile(r"\$subagent([1-9]\d{0,5})?")
NO_REPLY_LEFT = ScriptedReply(error="the scenario has no reply left")


class ScriptedModel:
    name = "scripted"

    def __init__(self, spawned: Callable[[], list[str]], delay: Callable[[], Awaitable[None]]) -> None:
        """`spawned` gives the subagents' ids, in the order of their spawning. Each reply awaits `delay`."""
        self.results: dict[str, ScriptedResult] = {}
        """The scripted results, by call id."""
        self._spawned = spawned
        self._delay = delay
        self._call_numbers = {"call": count(1), "subcall": count(1)}
        self._responses = count(1)

    def load(self, step: ScenarioStep, in_flight: Mapping[int, Callable[[], None]]) -> None:
        """Serve this step's replies. `in_flight[n]` happens during the main agent's nth request."""
        self._main = _unrolled(step.model)
        self._shared = _unrolled(step.subagent)
        self._first_of_step = len(self._spawned())
        self._own = dict(enumerate(map(_unrolled, step.subagents), self._first_of_step))
        self._in_flight = in_flight
        self._requests = count(1)

    def respond(self, request: ModelRequest) -> Awaitable[Reply]:
        """Takes the reply at once, so that a request uses one up even if it is cancelled."""
        if request.agent is None:
            replies, happening = self._main, self._in_flight.get(next(self._requests))
        else:
            replies, happening = self._own.get(self._spawned().index(request.agent), self._shared), None
        scripted = next(replies, NO_REPLY_LEFT)
        reply = Reply(
            text=scripted.say,
            calls=[self._call(call, request.agent) for call in scripted.all_calls],
            usage=Usage(input=scripted.tokens),
            done=scripted.done,
            response_id=f"resp_{next(self._responses)}",
        )
        return self._deliver(reply, scripted.error, happening)

    async def _deliver(self, reply: Reply, error: str | None, happening: Callable[[], None] | None) -> Reply:
        await self._delay()
        if happening:
            happening()
        if error is not None:
            raise ModelError(error)
        return reply

    def _call(self, scripted: ScriptedCall, agent: str | None) -> Call:
        prefix = "call" if agent is None else "subcall"
        call_id = f"{prefix}_{next(self._call_numbers[prefix])}"
        if scripted.result:
            self.results[call_id] = scripted.result
        args: Any = scripted.args
        if self._spawned():
            args = map_texts(args, partial(_SUBAGENT.sub, self._subagent_id))
        return Call(id=call_id, name=scripted.call, args=args)

    def _subagent_id(self, found: re.Match[str]) -> str:
        """`$subagent` is the latest one, `$subagent2` the second of this step."""
        index = self._first_of_step + int(found[1]) - 1 if found[1] else -1
        spawned = self._spawned()
        return spawned[index] if index < len(spawned) else found[0]


def _unrolled(replies: Sequence[ScriptedReply]) -> Iterator[ScriptedReply]:
    return chain.from_iterable(repeat(reply, reply.repeat) for reply in replies)


class ScriptedTools:
    """Executes a call only if that was asked for, and then only if it has no scripted result."""

    def __init__(
        self,
        model: ScriptedModel,
        toolbox: Toolbox,
        approval_policy: ApprovalPolicy,
        execute: bool,
        workspace: Workspace,
    ) -> None:
        self._model = model
        self._toolbox = toolbox
        self._approval_policy = approval_policy
        self._execute = execute
        self._workspace = workspace

    async def knows(self, call: Call) -> bool:
        if self._scripted(call):
            return True
        return (
            await self._toolbox.knows(call)
            if self._execute
            else call.name in WORKSPACE_TOOLS or is_mcp(call.name)
        )

    async def run(self, call: Call) -> ToolResult:
        scripted = self._scripted(call)
        if self._execute and scripted is None:
            return await self._toolbox.run(self._in_workspace(call))
        result = scripted or ScriptedResult()
        if is_mcp(call.name):
            return ToolResult(result.output, is_error=bool(result.exit_code), executed=False)
        exit_code = result.exit_code or 0 if call.name in WORKSPACE_TOOLS else result.exit_code
        return ToolResult(result.output, exit_code, executed=False)

    def policy(self, call: Call) -> Literal["allowed", "needs_approval"] | Forbidden:
        """Codex's, with no sandbox."""
        if (
            self._execute
            and self._scripted(call) is None
            and (misfit := self._toolbox.misfit(self._in_workspace(call)))
        ):
            return Forbidden(misfit)
        ruling, reason = CODEX.tools.ruling(call, self._approval_policy, self._toolbox.is_preapproved(call))
        return Forbidden(reason or "") if ruling == "forbidden" else ruling

    def _in_workspace(self, call: Call) -> Call:
        return evolve(call, args=map_texts(call.args, self._workspace.relocated))

    def _scripted(self, call: Call) -> ScriptedResult | None:
        # The id of a patch in a shell call starts with that call's.
        return self._model.results.get(call.id.partition("-")[0])

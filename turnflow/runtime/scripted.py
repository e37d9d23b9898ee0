"""A scenario's stand-in for the model."""

import re
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import chain, count, repeat
from typing import Any

from turnflow.hooks.values import map_texts
from turnflow.hosts.codex.tools import is_mcp
from turnflow.lifecycle.host import ToolRules
from turnflow.lifecycle.values import Call, Usage
from turnflow.runtime.protocols import ModelError, ModelRequest, Reply
from turnflow.runtime.scenario import ScenarioStep, ScriptedCall, ScriptedReply, ScriptedResult

_SUBAGENT = re.compile(r"\$subagent([1-9]\d{0,5})?")
NO_REPLY_LEFT = ScriptedReply(error="the scenario has no reply left")


class ScriptedModel:
    def __init__(
        self,
        spawned: Callable[[], list[str]],
        delay: Callable[[], Awaitable[None]],
        *,
        name: str,
        tools: ToolRules,
        executes: bool,
    ) -> None:
        """`spawned` gives the subagents' ids, in the order of their spawning. Each reply awaits `delay`."""
        self.name = name
        self.results: dict[str, ScriptedResult] = {}
        """The scripted results, by call id."""
        self.last_process = 0
        """The id of the latest command that outlasted its call."""
        self._spawned = spawned
        self._delay = delay
        self._executes = executes
        self._tools = tools
        self._call_numbers: Counter[str] = Counter()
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
        return self._deliver(reply, scripted, happening)

    async def _deliver(
        self, reply: Reply, scripted: ScriptedReply, happening: Callable[[], None] | None
    ) -> Reply:
        await self._delay()
        if happening:
            happening()
        if scripted.error is not None:
            raise ModelError(scripted.error, status=scripted.status)
        return reply

    def _call(self, scripted: ScriptedCall, agent: str | None) -> Call:
        prefix = self._tools.call_prefix(agent is not None)
        self._call_numbers[prefix] += 1
        call_id = f"{prefix}_{self._call_numbers[prefix]}"
        if scripted.result:
            self.results[call_id] = scripted.result
        args: Any = scripted.args
        if self._spawned():
            args = map_texts(args, partial(_SUBAGENT.sub, self._subagent_id))
        if args.get("session_id") == "$session":
            args = {**args, "session_id": self.last_process}
        # With no server to say which names exist, a call goes by the name that the host would give its tool.
        is_renamed = is_mcp(scripted.call) and (scripted.result or not self._executes)
        name = self._tools.mcp.plain_name(scripted.call) if is_renamed else scripted.call
        return Call(id=call_id, name=name, args=args)

    def _subagent_id(self, found: re.Match[str]) -> str:
        """`$subagent` is the latest one, `$subagent2` the second of this step."""
        index = self._first_of_step + int(found[1]) - 1 if found[1] else -1
        spawned = self._spawned()
        return spawned[index] if index < len(spawned) else found[0]


def _unrolled(replies: Sequence[ScriptedReply]) -> Iterator[ScriptedReply]:
    return chain.from_iterable(repeat(reply, reply.repeat) for reply in replies)

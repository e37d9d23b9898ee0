"""A scenario's tools, and the host's policy on them."""

from collections.abc import Callable, Iterator
from itertools import count

from attrs import evolve

from turnflow.hooks.values import map_texts
from turnflow.hosts.codex.tools import is_mcp
from turnflow.lifecycle.host import Host
from turnflow.lifecycle.policy import Decision, HostPolicy, PolicyQuestion
from turnflow.lifecycle.state import OpenCall, State
from turnflow.lifecycle.values import Call
from turnflow.runtime.protocols import Forbidden, PolicyRuling, ToolResult
from turnflow.runtime.scenario import Scenario, ScriptedResult
from turnflow.runtime.scratch.workspace import Workspace
from turnflow.runtime.scripted import ScriptedModel
from turnflow.runtime.toolbox import Toolbox

_YIELD_MS = 10_000
_FIRST_SCRIPTED_PROCESS = 50_000


class ScriptedTools:
    """Executes a call only if that was asked for, and then only if it has no scripted result."""

    def __init__(
        self,
        model: ScriptedModel,
        toolbox: Toolbox,
        workspace: Workspace,
        *,
        state: Callable[[], State],
        policy: HostPolicy,
        execute: bool,
        only_hooks_refuse: bool,
    ) -> None:
        self.precautions: set[str] = set()
        """The calls that the host asks about only because they look dangerous."""
        self._model = model
        self._toolbox = toolbox
        self._workspace = workspace
        self._state = state
        self._policy = policy
        self._execute = execute
        self._only_hooks_refuse = only_hooks_refuse
        self._processes = count(_FIRST_SCRIPTED_PROCESS)
        toolbox.default_yield_ms = _YIELD_MS
        if execute:
            toolbox.needed_servers = [
                name for name, server in toolbox.servers.servers.items() if server.required
            ]

    async def knows(self, call: Call) -> bool:
        if self._policy.removes(call.name):
            return False
        if self._is_executed(call):
            return await self._toolbox.knows(call)
        is_own = call.name in self._state().host.tools.workspace_tools
        return bool(self._scripted(call)) or is_own or is_mcp(call.name)

    def removes(self, tool: str) -> bool:
        return self._policy.removes(tool)

    async def check(self, call: Call) -> str | None:
        decision = await self._decision(call)
        return decision.reason if decision.is_early and not self._only_hooks_refuse else self._misfit(call)

    def _misfit(self, call: Call) -> str | None:
        if not self._is_executed(call):
            return None
        return self._toolbox.check(self._in_workspace(call), self._is_allowed)

    def _is_allowed(self, call: Call) -> bool:
        return self._policy.decide(PolicyQuestion.about(call, self._state())).ruling == "allowed"

    async def run(self, call: Call) -> ToolResult:
        is_executed = self._is_executed(call)
        result = await self._toolbox.run(self._in_workspace(call)) if is_executed else self._made_up(call)
        if result.process is not None:
            self._model.last_process = result.process
        return result

    async def policy(self, call: Call) -> PolicyRuling:
        misfit = None if self._open_call(call).is_checked else self._misfit(call)
        ruling, reason, is_precaution, _ = (
            Decision("forbidden", misfit) if misfit else await self._decision(call)
        )
        if is_precaution:
            self.precautions.add(call.id)
        if self._only_hooks_refuse and ruling in ("forbidden", "needs_hook_approval"):
            return "allowed"
        return Forbidden(reason or "") if ruling == "forbidden" else ruling

    async def _decision(self, call: Call) -> Decision:
        servers, is_executed = self._toolbox.servers, self._is_executed(call)
        mcp_tool = await servers.offered(call.name) if is_executed else servers.configured(call.name)
        return self._policy.decide(PolicyQuestion.about(self._in_workspace(call), self._state(), mcp_tool))

    def _open_call(self, call: Call) -> OpenCall:
        return self._state().caller_of(call.id).turn.calls[call.id]

    def _made_up(self, call: Call) -> ToolResult:
        result, state = self._scripted(call) or ScriptedResult(), self._state()
        if result.running and not is_mcp(call.name):
            process = state.host.tools.fed_process(call.name, call.args)
            return ToolResult(result.output, executed=False, process=process or next(self._processes))
        returned = state.host.tools.made_up(call, result.output, result.exit_code, state.cwd)
        return ToolResult.of(returned, executed=False)

    def _in_workspace(self, call: Call) -> Call:
        return (
            evolve(call, args=map_texts(call.args, self._workspace.relocated))
            if self._workspace.root
            else call
        )

    def _is_executed(self, call: Call) -> bool:
        return self._execute and self._scripted(call) is None

    def _scripted(self, call: Call) -> ScriptedResult | None:
        # The id of a patch in a shell call starts with that call's.
        return self._model.results.get(call.id.partition("-")[0])


def unplayable_steps(scenario: Scenario, host: Host) -> Iterator[tuple[int, str]]:
    """The index of the step and the reason, for each thing whose course turnflow could only guess."""
    for index, step in enumerate(scenario.steps):
        if step.opening not in (None, *host.openings):
            yield index, f'turnflow does not model "{step.opening}" for {host.title}'
        replies = (reply for script in (step.model, step.subagent, *step.subagents) for reply in script)
        for call in (call for reply in replies for call in reply.all_calls):
            tool = f"{host.title}'s tool {call.call}"
            if reason := host.tools.unmodelled_tools.get(call.call):
                yield index, f"turnflow does not model {tool}: {reason}"
            elif call.call in host.tools.unexecuted_tools and call.result is None:
                yield index, f'turnflow does not model what {tool} returns. Give it a "result"'

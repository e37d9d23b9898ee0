"""Turns the calls of `bash`, `edit`, `patch` and `read` into those of a host's own tools."""

import shlex
from typing import Any

from attrs import evolve

from turnflow.errors import InputError
from turnflow.hosts import CLAUDE, CODEX
from turnflow.hosts.claude.tools import SHELL
from turnflow.hosts.codex.tools import WORKSPACE_TOOLS, patch_in_shell
from turnflow.hosts.equivalents import ToolUse, equivalent_calls
from turnflow.lifecycle.host import Host
from turnflow.runtime.scenario import Scenario, ScriptedCall, ScriptedReply
from turnflow.testing.replies import Reply


def own_uses(host: Host, name: str, args: Any) -> list[ToolUse]:
    """A patch may take several calls. Any other tool is called as it is named."""
    if host is CODEX and name == "Read" and isinstance(path := args.get("file_path"), str):
        return [("exec_command", {"cmd": shlex.join(["cat", path])})]
    if host is CODEX or name not in WORKSPACE_TOOLS:
        return [(name, args)]
    inner = patch_in_shell(name, args)
    uses = equivalent_calls(host.name, *(("apply_patch", inner) if inner else (name, args)))
    if not uses:
        raise InputError(f"{host.title} has no tool like {name}")
    if not all(host.tools.is_well_formed(*use) for use in uses):
        raise InputError(
            f"this call to {name} is malformed, so {host.title} has no call like it: {args!r:.200}"
        )
    return uses


def own_reply(host: Host, reply: Reply) -> Reply:
    given = reply.get("calls", [reply] if "call" in reply else [])
    calls = [
        {**call, "call": name, "args": args}
        for call in given
        for name, args in own_uses(host, call["call"], call.get("args", {}))
    ]
    if len(calls) == 1 and "call" in reply:
        return calls[0]
    kept = {name: value for name, value in reply.items() if name not in ("call", "args", "result")}
    keys = ("call", "args", "result")
    return (
        kept | {"calls": [{key: call[key] for key in keys if key in call} for call in calls]}
        if calls
        else reply
    )


def own_scenario(host: Host, scenario: Scenario) -> Scenario:
    def own(script: tuple[ScriptedReply, ...]) -> tuple[ScriptedReply, ...]:
        return tuple(
            evolve(reply, call=None, args=None, result=None, calls=_own_calls(host, reply))
            for reply in script
        )

    steps = (
        evolve(
            step,
            model=own(step.model),
            subagent=own(step.subagent),
            subagents=tuple(map(own, step.subagents)),
        )
        for step in scenario.steps
    )
    return evolve(scenario, steps=tuple(steps))


def file_commands(host: Host, scenario: Scenario) -> set[str]:
    """The shell commands that stand for sections of the scenario's patches."""
    scripts = (script for step in scenario.steps for script in (step.model, step.subagent, *step.subagents))
    calls = (call for script in scripts for reply in script for call in reply.all_calls)
    patches = (call for call in calls if call.call == "apply_patch" or patch_in_shell(call.call, call.args))
    uses = (use for call in patches for use in own_uses(host, call.call, call.args))
    return {args["command"] for name, args in uses if name == SHELL}


def _own_calls(host: Host, reply: ScriptedReply) -> tuple[ScriptedCall, ...]:
    if host is CLAUDE and any(call.result and call.result.running for call in reply.all_calls):
        raise InputError(f"{host.title} keeps no command running for the model to type into")
    return tuple(
        evolve(call, call=name, args=args)
        for call in reply.all_calls
        for name, args in own_uses(host, call.call, call.args)
    )

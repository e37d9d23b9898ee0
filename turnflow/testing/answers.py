"""The answers that hooks, models, tools and people can give to a simulated session.

Each is a function from the state, the work and some words to an input. Equal answers are the same object.
"""

from collections.abc import Callable, Mapping
from functools import cache
from typing import Any, NamedTuple

import orjson

from turnflow.hooks.event_rules import HookEvent
from turnflow.hooks.handler import DEFAULT_TEXT_LIMIT
from turnflow.hooks.verdict import RunErrorCode
from turnflow.lifecycle import events as e
from turnflow.lifecycle.policy import Decision, PolicyQuestion
from turnflow.lifecycle.state import State
from turnflow.lifecycle.values import Answer, Call, Ruling, Usage
from turnflow.lifecycle.work import AskModel, AskPolicy, CheckCall, RunHook

Answering = Callable[[State, Any, str], e.Input]
_Calls = Mapping[str, tuple[str, dict[str, Any]]]

FULL_HISTORY = 1000
"""The tokens that a reply reports if it is to fill the history."""


class HookOutput(NamedTuple):
    exit_code: int = 0
    stdout: str = ""
    stderr: str = ""


def _json(**fields: Any) -> HookOutput:
    return HookOutput(stdout=orjson.dumps(fields).decode())


def _specific(event: HookEvent, **fields: Any) -> HookOutput:
    return _json(hookSpecificOutput={"hookEventName": event, **fields})


OUTPUTS: Mapping[str, Callable[[HookEvent, str], HookOutput]] = {
    "silent": lambda event, text: HookOutput(),
    "text": lambda event, text: HookOutput(stdout=text),
    "warning": lambda event, text: _json(systemMessage=text),
    "context": lambda event, text: _specific(event, additionalContext=text),
    "long_context": lambda event, text: _specific(event, additionalContext=_spilling(text)),
    "block": lambda event, text: _json(decision="block", reason=text),
    "long_block": lambda event, text: _json(decision="block", reason=_spilling(text)),
    "block_with_context": lambda event, text: _json(
        decision="block", reason=text, hookSpecificOutput={"hookEventName": event, "additionalContext": text}
    ),
    "exit_2": lambda event, text: HookOutput(2, stderr=text),
    "stop": lambda event, text: _json(**{"continue": False}, stopReason=text),
    "deny_call": lambda event, text: _specific(
        event, permissionDecision="deny", permissionDecisionReason=text
    ),
    "rewrite": lambda event, text: _specific(
        event, permissionDecision="allow", updatedInput={"command": text}
    ),
    "unfit_rewrite": lambda event, text: _specific(event, permissionDecision="allow", updatedInput={"a": 1}),
    "ask": lambda event, text: _specific(event, permissionDecision="ask"),
    "allow": lambda event, text: _specific(event, decision={"behavior": "allow"}),
    "deny": lambda event, text: _specific(event, decision={"behavior": "deny", "message": text}),
    "blank_block": lambda event, text: _json(decision="block", reason=" "),
    "silent_exit_2": lambda event, text: HookOutput(2, stdout=text),
    "unknown_field": lambda event, text: _json(decision="block", reason=text, note=text),
    "broken_json": lambda event, text: HookOutput(stdout="{" + text),
    "crash": lambda event, text: HookOutput(1, stderr=text),
    "signal": lambda event, text: HookOutput(-9),
    "bare_allow": lambda event, text: _specific(event, permissionDecision="allow"),
    "bare_rewrite": lambda event, text: _specific(event, updatedInput={"command": text}),
    "defer": lambda event, text: _specific(event, permissionDecision="defer"),
    "allow_rewritten": lambda event, text: _specific(
        event, decision={"behavior": "allow", "updatedInput": {"command": text}}
    ),
    "allow_for_good": lambda event, text: _specific(
        event, decision={"behavior": "allow", "updatedPermissions": [{"type": "setMode", "mode": "plan"}]}
    ),
    "deny_and_interrupt": lambda event, text: _specific(
        event, decision={"behavior": "deny", "interrupt": True}
    ),
    "new_output": lambda event, text: _specific(
        event, updatedToolOutput={"stdout": text, "stderr": "", "interrupted": False}
    ),
    "first_prompt": lambda event, text: _specific(event, initialUserMessage=text),
}
"""What hooks print, by a name for it. Which of these an event takes is for the core to say."""


def _spilling(text: str) -> str:
    return text + "." * 4 * DEFAULT_TEXT_LIMIT


def exited(work: RunHook, output: HookOutput) -> e.HookExited:
    return e.HookExited(agent=work.agent, run=work.run, **output._asdict())


@cache
def printing(name: str) -> Answering:
    """A hook prints one of `OUTPUTS`."""
    output = OUTPUTS[name]
    return lambda state, work, words: exited(work, output(work.handler.event, words))


@cache
def erring(code: RunErrorCode) -> Answering:
    return lambda state, work, words: e.HookErrored(agent=work.agent, run=work.run, code=code)


def turning_async(state: State, work: RunHook, words: str) -> e.Input:
    return e.HookBackgrounded(agent=work.agent, run=work.run)


def patch_adding(text: str) -> str:
    return "*** Begin Patch\n*** Add File: note.txt\n+{}\n*** End Patch".format(text.replace("\n", "\n+"))


def _codex_calls(words: str, child: str, agent_type: str) -> _Calls:
    return {
        "shell": ("exec_command", {"cmd": f"echo {words}"}),
        "patch": ("apply_patch", {"patch": patch_adding("hello")}),
        "patch_in_shell": ("exec_command", {"cmd": f"apply_patch <<'EOF'\n{patch_adding('hello')}\nEOF"}),
        "bad_patch_in_shell": ("exec_command", {"cmd": "apply_patch <<'EOF'\nnonsense\nEOF"}),
        "mcp": ("mcp__notes__add", {"note": words}),
        "unknown": ("teleport", {}),
        "malformed": ("exec_command", {}),
        "spawn": ("spawn_agent", {"message": words, "agent_type": agent_type}),
        "wait": ("wait_agent", {"targets": [child]}),
        "close": ("close_agent", {"target": child}),
        "script": ("exec", {"input": words}),
    }


def _claude_calls(words: str, child: str, agent_type: str) -> _Calls:
    task = {"description": "task", "prompt": words, "subagent_type": agent_type}
    return {
        "shell": ("Bash", {"command": f"touch {words}"}),
        "read": ("Read", {"file_path": "/project/note.txt"}),
        "write": ("Write", {"file_path": "/project/note.txt", "content": words}),
        "mcp": ("mcp__notes__add", {"note": words}),
        "unknown": ("teleport", {}),
        "malformed": ("Bash", {}),
        "spawn": ("Agent", task),
        "delegate": ("Agent", {**task, "run_in_background": False}),
    }


CALL_KINDS: Mapping[e.HostName, Callable[[str, str, str], _Calls]] = {
    "codex": _codex_calls,
    "claude": _claude_calls,
}
"""From a text, a subagent and a type of agent: the tool and the arguments of each kind of call."""


def call_id(kind: str, work: AskModel, index: int) -> str:
    """It is unique in a session, and the same in whatever order earlier work has ended."""
    return "-".join(filter(None, (kind, str(work.request), str(index), work.agent)))


@cache
def replying(
    *kinds: str,
    fills_history: bool = False,
    has_text: bool = True,
    done: bool = True,
    child: int = 0,
    agent_type: str = "default",
) -> Answering:
    """The model makes calls of these kinds. `child` says which subagent they are about: 0 is the latest."""

    def reply(state: State, work: AskModel, words: str) -> e.Input:
        children = [each for each in reversed(state.agents) if each] or ["nobody"]
        uses = CALL_KINDS[state.host.name](words, children[child % len(children)], agent_type)
        calls = []
        for index, kind in enumerate(kinds):
            name, args = uses[kind]
            is_unknown = kind == "unknown" or name in state.host.loop.own_tools(state.main)
            route: Any = "subagents" if name in work.own_tools else "unknown" if is_unknown else "tool"
            route = "script" if kind == "script" else route
            calls.append(Call(id=call_id(kind, work, index), name=name, args=args, route=route))
        text, about = words if has_text else None, _about_request(work, fills_history)
        return e.ModelResponded(text=text, calls=tuple(calls), done=done, **about)

    return reply


@cache
def summarizing(*, has_tags: bool = True) -> Answering:
    return lambda state, work, words: e.SummaryReceived(
        text=f"<summary>{words}</summary>" if has_tags else words, **_about_request(work)
    )


def _about_request(work: AskModel, fills_history: bool = False) -> dict[str, Any]:
    usage = Usage(FULL_HISTORY if fills_history else 10, 0, 5)
    return {"agent": work.agent, "request": work.request, "usage": usage, "response_id": f"r{work.request}"}


@cache
def failing(error: str = "", **fields: Any) -> Answering:
    """`fields` are those of `ModelFailed`."""
    return lambda state, work, words: e.ModelFailed(
        agent=work.agent, request=work.request, error=error + words, **fields
    )


@cache
def checking(*, objects: bool = False) -> Answering:
    return lambda state, work, words: e.CheckAnswered(
        agent=work.agent, call=work.call.id, problem=words if objects else None
    )


@cache
def ruling(given: Ruling) -> Answering:
    return lambda state, work, words: e.PolicyAnswered(agent=work.agent, call=work.call.id, ruling=given)


def checking_as_host(state: State, work: CheckCall, words: str) -> e.Input:
    decision = _decision(state, work)
    problem = decision.reason if decision.is_early else None
    return e.CheckAnswered(agent=work.agent, call=work.call.id, problem=problem)


def ruling_as_host(state: State, work: AskPolicy, words: str) -> e.Input:
    decision = _decision(state, work)
    reason = decision.reason if decision.ruling == "forbidden" else None
    return e.PolicyAnswered(agent=work.agent, call=work.call.id, ruling=decision.ruling, reason=reason)


def _decision(state: State, work: CheckCall | AskPolicy) -> Decision:
    """That of an ordinary user's policy."""
    return state.host.default_policy.decide(PolicyQuestion.about(work.call, state))


@cache
def approving(answer: Answer) -> Answering:
    return lambda state, work, words: e.ApprovalAnswered(
        agent=work.agent, call=work.call.id, approver=work.approver, answer=answer
    )


@cache
def returning(exit_code: int, *, is_error: bool = False) -> Answering:
    return lambda state, work, words: e.ToolReturned(
        agent=work.agent,
        call=work.call.id,
        output=words,
        exit_code=exit_code,
        is_error=is_error,
        executed=False,
    )

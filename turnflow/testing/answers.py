"""The answers that hooks, models, tools and people can give to a simulated session.

A roll of one byte picks an answer, and 0 is the plainest. Hypothesis draws and shrinks bytes far faster
than it does nested strategies, which is what lets a property take thousands of steps a second.
"""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, get_args

import orjson

from turnflow.hooks.event_rules import HookEvent
from turnflow.hooks.handler import DEFAULT_TEXT_LIMIT
from turnflow.hosts import MOMENT_OF
from turnflow.lifecycle import events as e
from turnflow.lifecycle.state import State
from turnflow.lifecycle.values import Answer, Call, Ruling, Usage
from turnflow.lifecycle.work import AskApprover, AskModel, AskPolicy, CheckCall, RunHook, Wait, Work
from turnflow.testing.repertoire import REPERTOIRES, pick
from turnflow.testing.simulator import Simulator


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

_ALL_OUTPUTS = tuple(OUTPUTS)


def answer(simulator: Simulator, work: Work, roll: int, text: str = "") -> e.Input:
    """An input from `work`, which nearly always ends it. Each text in it is unique, and ends in `text`."""
    state, agent = simulator.state, work.agent
    words = f"#{state.seq + 1}{text}"
    if isinstance(work, RunHook):
        return _hook_result(state, work, roll, words)
    if isinstance(work, AskModel):
        return _reply(state, work, roll, words)
    if isinstance(work, Wait):
        return work.then
    if isinstance(work, CheckCall):
        return e.CheckAnswered(agent=agent, call=work.call.id, problem=words if roll >= 216 else None)
    if isinstance(work, AskPolicy):
        ruling: Ruling = "forbidden" if roll >= 230 else pick(REPERTOIRES[state.host.name].rulings, roll)
        return e.PolicyAnswered(agent=agent, call=work.call.id, ruling=ruling)
    if isinstance(work, AskApprover):
        choice: Answer = pick(("approve", "pass", *get_args(Answer)), roll)
        return e.ApprovalAnswered(agent=agent, call=work.call.id, approver=work.approver, answer=choice)
    return e.ToolReturned(
        agent=agent,
        call=work.call.id,
        output=words,
        exit_code=roll % 2,
        is_error=roll % 8 == 7,
        executed=False,
    )


def _hook_result(state: State, work: RunHook, roll: int, words: str) -> e.Input:
    event, repertoire = work.handler.event, REPERTOIRES[state.host.name]
    if work.handler.modified:
        return e.HookErrored(agent=work.agent, run=work.run, code="changed")
    if roll >= 250:
        return e.HookErrored(agent=work.agent, run=work.run, code="timeout")
    if 80 <= roll < 90 and state.host.launch(work.handler, work.stdin, work.cwd).turns_async:
        return e.HookBackgrounded(agent=work.agent, run=work.run)
    if roll >= 206:
        name = pick(_ALL_OUTPUTS, roll)
    elif roll >= 90 and work.handler.wakes:
        name = "exit_2"
    elif roll >= 90:
        name = pick(repertoire.telling.get(MOMENT_OF[event], ("warning",)), roll)
    else:
        name = "silent"
    return e.HookExited(agent=work.agent, run=work.run, **OUTPUTS[name](event, words)._asdict())


def _reply(state: State, work: AskModel, roll: int, words: str) -> e.Input:
    about: dict[str, Any] = {"agent": work.agent, "request": work.request}
    repertoire = REPERTOIRES[state.host.name]
    if 224 <= roll < 232 and repertoire.overflow:
        return e.ModelFailed(error=f"{repertoire.overflow} {words}", status=400, **about)
    if roll >= 224:
        return e.ModelFailed(error=words, retryable=roll < 246, **about)
    about |= {"usage": Usage(1000 if roll % 4 == 3 else 10, 0, 5), "response_id": f"response-{state.seq}"}
    if work.purpose == "compact":
        return e.SummaryReceived(text=f"<summary>{words}</summary>" if roll % 8 else words, **about)
    calls = tuple(
        _call(state, work, kind, f"{kind}-{state.seq}-{index}", roll, words)
        for index, kind in enumerate(pick(repertoire.replies, roll))
    )
    return e.ModelResponded(text=None if roll % 7 == 6 else words, calls=calls, done=roll % 9 != 8, **about)


def _call(state: State, work: AskModel, kind: str, call_id: str, roll: int, words: str) -> Call:
    children = [child for child in state.agents if child]
    child = pick(children[-3:] or ["nobody"], roll)
    name, args = REPERTOIRES[state.host.name].calls(words, child, pick(("default", "reviewer"), roll))[kind]
    if name in work.own_tools:
        return Call(id=call_id, name=name, args=args, route="subagents")
    is_known = kind != "unknown" and name not in state.host.loop.own_tools(state.main)
    return Call(id=call_id, name=name, args=args, route="tool" if is_known else "unknown")


def _spilling(text: str) -> str:
    return text + "." * 4 * DEFAULT_TEXT_LIMIT

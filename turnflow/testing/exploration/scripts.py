"""Turns the replies and the hooks' answers that a user gives into the answers of a repertoire."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from typing import Any

import orjson
from attrs import evolve

from turnflow.config.hookset import HookFunction, HookSet
from turnflow.errors import InputError
from turnflow.hooks.handler import Handler
from turnflow.hooks.values import inexact_part, map_texts
from turnflow.hosts.codex.tools import is_mcp
from turnflow.lifecycle import events as e
from turnflow.lifecycle.host import Host
from turnflow.lifecycle.state import State
from turnflow.lifecycle.values import Call, Route, Usage
from turnflow.lifecycle.work import AskModel, RunHook, RunTool
from turnflow.runtime.blocking import run_blocking
from turnflow.runtime.functions import call_hook, stdout_of
from turnflow.runtime.parts import PartError
from turnflow.runtime.scenario import Scenario, ScenarioStep, ScriptedReply, ScriptedResult
from turnflow.runtime.scenario_files import structured
from turnflow.runtime.scripted_tools import unplayable_steps
from turnflow.testing.answers import Answering, HookOutput, call_id, erring, exited
from turnflow.testing.portable import own_scenario
from turnflow.testing.repertoire import REPERTOIRES, Answers
from turnflow.testing.replies import Reply, say


class May:
    def __init__(self, answers: Sequence[Any], name: str) -> None:
        self.answers, self.__name__ = answers, name

    def __call__(self, stdin: Mapping[str, Any]) -> None:
        """It is callable so that it can stand wherever a function can be a hook."""
        raise InputError("may() gives several answers, which only explore() can try")


def may(*answers: Any, name: str = "may") -> May:
    """A hook, or a step of the model, that may give any of these answers. A timeline shows a hook's `name`.

    A hook's answer is what a function hook returns, such a function, a `HookOutput` or `TimeoutError`.
    Without answers, a hook may give any that the strategies draw.
    """
    return May(answers, name)


ScriptStep = Reply | str | May


def hook_answers(hooks: HookSet, host: Host) -> Callable[[RunHook], Answers]:
    for untested in hooks.untested:
        raise InputError(f"hooks: turnflow does not model {untested.definition.label!r} on {host.title}")
    by_id: dict[str, Answers] = {}
    for handler in hooks.handlers:
        if handler.function is None:
            raise InputError(
                f"hooks: explore starts no process and sends no request, so it cannot run {handler.label!r}. "
                "Give its answers with may(...), or a function."
            )
        function = hooks.functions[handler.function]
        given = function.answers if isinstance(function, May) else [function]
        by_id[handler.id] = [_hook_answer(handler, answer) for answer in given]
    return lambda work: by_id[work.handler.id] or REPERTOIRES[host.name].hooks(work)


def _hook_answer(handler: Handler, answer: Any) -> Answering:
    if answer is TimeoutError:
        return erring("timeout")
    if callable(answer):
        return _calling(handler, answer)
    try:
        output = answer if isinstance(answer, HookOutput) else HookOutput(stdout=stdout_of(answer))
    except PartError as error:
        raise InputError(f"hooks: {handler.label} {error}") from None
    if tuple(map(type, output)) != (int, str, str):
        raise InputError(f"hooks: {handler.label} may give {output!r:.80}, which is no int and two texts")
    return lambda state, work, words: exited(work, output)


def _calling(handler: Handler, function: HookFunction) -> Answering:
    @cache
    def output_for(stdin: bytes) -> HookOutput:
        try:
            call = partial(call_hook, function, orjson.loads(stdin), handler.timeout)
            return HookOutput(stdout=run_blocking(call))
        except (PartError, TimeoutError) as error:
            # As a failed run it would make every verdict about this hook look better than it is.
            raise InputError(
                f"the {handler.event} hook {handler.label} {str(error) or 'timed out'}. "
                "To explore a hook that fails, give may(HookOutput(1)) or may(TimeoutError)."
            ) from error.__cause__

    return lambda state, work, words: exited(work, output_for(orjson.dumps(work.stdin)))


class ModelScript:
    """A model's replies, and the results of their calls."""

    def __init__(self, host: Host) -> None:
        self._host = host
        self._results: dict[str, ScriptedResult] = {}

    def steps(self, replies: Sequence[ScriptStep]) -> list[Answers]:
        if any(isinstance(step, May) and not step.answers for step in replies):
            raise InputError("may() needs the replies that the model may give")
        alternatives = (step.answers if isinstance(step, May) else [step] for step in replies)
        return [[self._answer(self._read(reply)) for reply in step] for step in alternatives]

    def last_answer(self, replies: Sequence[ScriptStep]) -> Answers:
        """After its script a model repeats its last answer, as it does in the pytest plugin."""
        last = replies[-1] if replies else None
        is_answer = isinstance(last, str) or (isinstance(last, dict) and last.keys() <= {"say", "tokens"})
        return [self._answer(self._read(last if is_answer else "Done."))]

    def result(self, state: State, work: RunTool, words: str) -> e.Input:
        result = self._results[work.call.id.partition("-")[0]]
        returned = state.host.tools.made_up(work.call, result.output, result.exit_code, state.cwd)
        return evolve(returned, agent=work.agent, executed=False)

    def _read(self, given: Any) -> ScriptedReply:
        if inexact := inexact_part(given):
            raise InputError(f"a reply: JSON cannot hold {inexact}")
        reply = structured("a reply", say(given) if isinstance(given, str) else given, ScriptedReply)
        scenario = own_scenario(self._host, Scenario(steps=(ScenarioStep(prompt="", model=(reply,)),)))
        for _, reason in unplayable_steps(scenario, self._host):
            raise InputError(reason)
        if reply.repeat > 1 or any(call.result and call.result.running for call in reply.all_calls):
            raise InputError('explore takes no reply with "repeat", and no command that is "running"')
        return scenario.steps[0].model[0]

    def _answer(self, reply: ScriptedReply) -> Answering:
        kinds = [f"call{len(self._results) + index}" for index in range(len(reply.calls))]
        for kind, call in zip(kinds, reply.calls, strict=True):
            self._results[kind] = call.result or ScriptedResult()

        def answer(state: State, work: AskModel, words: str) -> e.Input:
            about: dict[str, Any] = {"agent": work.agent, "request": work.request}
            if reply.error is not None:
                return e.ModelFailed(error=reply.error, status=reply.status, **about)
            latest = next(reversed(state.agents)) or "$subagent"
            calls = []
            for index, (kind, call) in enumerate(zip(kinds, reply.calls, strict=True)):
                is_known = call.result or call.call in state.host.tools.workspace_tools or is_mcp(call.call)
                route: Route = (
                    "subagents" if call.call in work.own_tools else "tool" if is_known else "unknown"
                )
                name = state.host.tools.mcp.plain_name(call.call) if is_mcp(call.call) else call.call
                args = map_texts(call.args, lambda text: text.replace("$subagent", latest))
                calls.append(Call(id=call_id(kind, work, index), name=name, args=args, route=route))
            return e.ModelResponded(
                text=reply.say, calls=tuple(calls), usage=Usage(reply.tokens), done=reply.done, **about
            )

        return answer

"""Plays one input through one hook on both hosts, and sets the effects side by side."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, zip_longest

from turnflow.analysis.doctor.advice import Remedy
from turnflow.hooks.handler import Handler
from turnflow.hooks.moments import CALLS, STARTS, STOPS, Moment
from turnflow.hosts import CLAUDE, HOSTS, MOMENT_OF
from turnflow.lifecycle.events import HostName
from turnflow.render.text import clip
from turnflow.testing.probe.both.effects import HookEffects, effects_in
from turnflow.testing.probe.both.pairs import HookPair
from turnflow.testing.probe.both.remedies import remedies
from turnflow.testing.probe.fixes import standing_in
from turnflow.testing.probe.plans import (
    CAP,
    PLAIN_CALL,
    Plan,
    PlannedTurn,
    after_long_work,
    is_call_of,
    is_portable,
)
from turnflow.testing.probe.report import Code, HostDifference
from turnflow.testing.probe.symptoms import fault_of, trigger_of
from turnflow.testing.probe.trials import Trial, TrialRunner
from turnflow.testing.result import HookRun

Effects = Mapping[HostName, HookEffects]

_INPUTS_OF_A_KIND = 6


class Sightings:
    """The inputs on which each hook did something on one host. Only there can the other differ."""

    def __init__(self) -> None:
        self._plans: defaultdict[str, dict[object, list[Plan]]] = defaultdict(dict)

    def take(self, trial: Trial) -> None:
        for run in trial.result.hook_runs:
            verdict = run.verdict
            is_silent = verdict is None or not (verdict.fault or run.exit_code or run.stdout.strip())
            if is_silent or verdict is None or (plan := alone(trial.plan, run)) is None:
                continue
            answer = re.sub(r"[^a-z]", "", run.stdout[:400]) if len(self._plans[run.handler.id]) < 12 else ""
            kind = run.call and run.call.tool, run.exit_code, verdict.status, answer
            known = self._plans[run.handler.id].setdefault(kind, [])
            if plan not in known and len(known) < _INPUTS_OF_A_KIND:
                known.append(plan)

    def of(self, hook: Handler) -> list[Plan]:
        """One of each kind first."""
        return [plan for plan in chain(*zip_longest(*self._plans[hook.id].values())) if plan]


def alone(plan: Plan, run: HookRun) -> Plan | None:
    """A plan with only the input of this run. None if the other host has no such input."""
    turn = plan.turn_of(run)
    if run.moment in CALLS:
        calls = [call for call in (*turn.calls, *turn.between) if is_call_of(run, call)][:1]
        bare = PlannedTurn(calls=tuple(calls), rounds=0)
        return Plan((bare,), asks=True) if calls and is_portable(calls[0]) else None
    if run.moment is Moment.PROMPT:
        return Plan((PlannedTurn(prompt=turn.prompt, rounds=0),))
    if run.moment in STOPS:
        is_subagents = run.moment is Moment.BEFORE_SUBAGENT_STOP
        if is_subagents != (turn.twist == "subagent"):
            return None
        calls = list(filter(is_portable, turn.calls))
        twist = turn.twist if is_subagents else None
        bare = PlannedTurn(
            prompt=turn.prompt,
            calls=tuple(calls),
            answer=turn.answer,
            rounds=CAP,
            twist=twist,
            role=turn.role,
        )
        return Plan((bare,))
    if any(each.twist == "clear" for each in plan.turns):
        return None
    turns = (
        PlannedTurn(
            calls=(PLAIN_CALL,) * bool(each.twist or len(plan.turns) > 1), twist=each.twist, role=each.role
        )
        for each in plan.turns
    )
    return Plan(tuple(turns) if any(each.twist for each in plan.turns) else (PlannedTurn(),))


class Comparison:
    def __init__(self, runners: Mapping[HostName, TrialRunner]) -> None:
        self._runners = runners

    async def differs(self, pair: HookPair, plan: Plan) -> Effects | None:
        """It must show twice, as a hook may go by the clock or by chance.

        A Stop hook may also go by the length of the transcript, which grows at another pace on each host.
        """
        is_stop = MOMENT_OF[pair["codex"].event] in STOPS
        for each in (after_long_work(plan) if is_stop else plan, plan):
            effects = await self._effects(pair, each)
            if effects is None or effects["claude"].is_like(effects["codex"]):
                return None
        return effects

    async def describe(self, pair: HookPair, plan: Plan, effects: Effects, source: str) -> HostDifference:
        remedy = Remedy("")
        for candidate in remedies(pair, effects, source):
            if candidate.answer is None or await self._works_on_both(pair, plan, candidate.answer):
                remedy = candidate
                break
        return HostDifference(
            input=_input_of(plan),
            outcomes={name: str(effects[name]) for name in sorted(effects)},
            fix=remedy.advice,
            answer=remedy.answer or None,
            explains=frozenset(_faults_in(effects)),
        )

    async def _works_on_both(self, pair: HookPair, plan: Plan, answer: str) -> bool:
        stand_ins = {name: standing_in(hook, answer) for name, hook in pair.items()}
        effects = await self._effects(stand_ins, plan)
        if effects is None or any(
            each.failure or bool(each.deeds) != bool(answer) for each in effects.values()
        ):
            return False
        return effects["claude"].is_like(effects["codex"])

    async def _effects(self, pair: HookPair, plan: Plan) -> Effects | None:
        found = {}
        for name, hook in pair.items():
            runner = self._runners[name]
            own = [hook, *_copies_for_failures(hook, runner.handlers)]
            helpers = [other for other in runner.everyone if _may_prepare(other, hook)]
            trial = await runner.play(plan, [*helpers, *own])
            if any(run.status in ("blocked", "stopped") for other in helpers for run in trial.runs_of(other)):
                trial = await runner.play(plan, own)
            if (effects := effects_in(trial, HOSTS[name], own)) is None:
                return None
            found[name] = effects
        return found


def _faults_in(effects: Effects) -> Iterator[tuple[HostName, Code]]:
    for name, each in effects.items():
        yield from ((name, fault.code) for fault in map(fault_of, each.runs) if fault)
        if not each.deeds and any(run.call and run.call.tool != "Bash" for run in each.runs):
            yield name, "wrong-payload"


def _copies_for_failures(hook: Handler, handlers: Sequence[Handler]) -> Iterator[Handler]:
    """Codex has one event after a tool, where Claude Code has two."""
    if MOMENT_OF[hook.event] is Moment.AFTER_TOOL:
        failure = CLAUDE.event_at[Moment.TOOL_FAILED]
        yield from (other for other in handlers if (other.event, other.label) == (failure, hook.label))


def _may_prepare(other: Handler, hook: Handler) -> bool:
    """Whether `hook` may rely on state that `other` sets up."""
    moment = MOMENT_OF[hook.event]
    earlier = (*STARTS, Moment.PROMPT, Moment.AFTER_TOOL) if moment in STOPS else (*STARTS, Moment.PROMPT)
    return moment not in STARTS and MOMENT_OF[other.event] in earlier and other.event != hook.event


def _input_of(plan: Plan) -> str:
    turn = plan.turns[-1]
    if len(turn.calls) == 1 and not turn.rounds:
        (call,) = turn.calls
        failing = ", which fails" * bool(call["result"].get("exit_code"))
        if (
            call["call"] == "exec_command"
            and len(call["args"]["cmd"]) < 2000
            and len(call["result"]["output"]) < 200
        ):
            return f"`{clip(call['args']['cmd'], 70)}`{failing}"
        return (trigger_of(plan, CLAUDE) or "an ordinary edit") + failing
    return trigger_of(plan, CLAUDE) or ""

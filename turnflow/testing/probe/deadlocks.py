"""Guards that refuse what a turn needs to end: a Stop hook's repair, or the call that ends a goal."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from turnflow.hooks.handler import Handler
from turnflow.hooks.moments import CALL_GUARDS, STOPS, Moment
from turnflow.hosts import MOMENT_OF
from turnflow.render.text import clip
from turnflow.testing.probe import inputs
from turnflow.testing.probe.plans import CAP, Plan, PlannedTurn, is_call_of
from turnflow.testing.probe.report import ProbeFinding, ProbeReport, Symptom
from turnflow.testing.probe.symptoms import reason_of
from turnflow.testing.probe.trials import Trial, TrialRunner
from turnflow.testing.replies import Reply, bash, edit
from turnflow.testing.result import HookRun, ToolCall

_DEMANDS = re.compile(
    r"`([^`\n]{2,200})`|\B['\"]([^'\"\n]{2,200})['\"]\B"
    r"|\b(?:[Rr]e-?run|[Rr]un|[Ee]xecute|[Uu]se|with|via):? ([\w./-][^\n,;()`]{1,200}?)"
    r"(?=[.!]?(?:$|[\n,;(]| (?:before|to|and|first|then|now|until|so)\b)|[.!] )"
)
_FILE = re.compile(r"(?<![\w/.-])[\w.-]{0,80}(?:/[\w.-]{1,80})*[./][\w-]{1,80}")


class RefusedRepair(NamedTuple):
    repair: Reply
    call: ToolCall
    guard: Handler
    asks: bool


def repairs(reason: str) -> Iterator[Reply]:
    """What a model that obeys `reason` would call."""
    reason = reason[:2000]
    paths = list(dict.fromkeys(_FILE.findall(reason)))[:3]
    commands = dict.fromkeys("".join(groups).strip() for groups in _DEMANDS.findall(reason))
    yield from map(bash, [command for command in commands if command][:3])
    for path in paths:
        yield from (edit(path, "fixed", old="broken"), bash(f"echo fixed > {path}"))
        if re.search(r"\b(?:remove|delete|clear|clean)", reason, re.IGNORECASE):
            yield bash(f"rm {path}")


async def refused_repair(runner: TrialRunner, reason: str) -> RefusedRepair | None:
    """One that a guard refuses every time. No Stop hook takes part, as that may be slow."""
    others = [handler for handler in runner.everyone if MOMENT_OF[handler.event] not in STOPS]
    moments = {MOMENT_OF[handler.event] for handler in others}
    asks = Moment.APPROVAL in moments
    for repair in (*repairs(reason), inputs.PLAIN_EDIT) if moments & CALL_GUARDS else ():
        for times in (1, CAP):
            plan = Plan((PlannedTurn(calls=({**repair, "repeat": times},), rounds=0),), asks=asks)
            trial = await runner.play(plan, others, until=runner.share(0.1))
            refusals = [run for run in trial.result.hook_runs if _has_refused(run)]
            if not refusals or any(call.status == "ran" for call in trial.result.calls):
                break
        else:
            assert refusals[0].call
            return RefusedRepair(repair, refusals[0].call, refusals[0].handler, asks)
    return None


def _has_refused(run: HookRun) -> bool:
    return run.call is not None and run.call.hook == run.handler.id


async def check_goal(runner: TrialRunner, report: ProbeReport, seen: Trial) -> None:
    """An active goal starts turn after turn until the model gets to call `update_goal`."""
    for run in seen.result.hook_runs:
        if run.call and run.call.hook == run.handler.id and is_call_of(run, inputs.GOAL_CALL):
            if report.has(run.handler, "goal-loop", "broken-hook"):
                continue
            trial = await runner.play(
                Plan((PlannedTurn(calls=({**inputs.GOAL_CALL, "repeat": CAP + 1},), rounds=0),)),
                until=runner.share(0.2),
            )
            retries = [each for each in trial.runs_of(run.handler) if each.verdict]
            if len(retries) > CAP // 2 and all(each.status == "blocked" for each in retries):
                fault = Symptom(
                    code="goal-loop",
                    problem=f"blocks update_goal each time that the model retries it: {clip(reason_of(run))}",
                    consequence="That call is what ends a goal, so Codex starts turn after turn without end.",
                    fix="Let update_goal through, or narrow the matcher to the tools that the hook is about.",
                )
                report.findings.append(ProbeFinding(fault=fault, handler=run.handler, plan=trial.plan))

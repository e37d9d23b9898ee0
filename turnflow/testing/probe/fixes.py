"""Tests a fix by running it: a stand-in gives the proposed answer in the hook's place."""

import shlex

from attrs import evolve

from turnflow.analysis.doctor.advice import Remedy, deeds_of
from turnflow.hooks.handler import Handler
from turnflow.render.text import clip
from turnflow.testing.probe.plans import with_rounds
from turnflow.testing.probe.report import ProbeFinding
from turnflow.testing.probe.symptoms import fault_of
from turnflow.testing.probe.trials import TrialRunner

_LONGEST_ANSWER = 20_000


def standing_in(hook: Handler, answer: str) -> Handler:
    """As all advice for a Stop hook says, it is silent once the model has been sent back."""
    command = f"""grep -q '"stop_hook_active":true' || printf %s {shlex.quote(answer)}"""
    return evolve(hook, command=command, args=None, mcp=None, http=None, pins=())


async def add_tested_fix(runner: TrialRunner, finding: ProbeFinding) -> None:
    """A remedy that does not work in the finding's own session is never given."""
    for remedy in finding.fault.remedies:
        if await _works(runner, finding, remedy):
            example = f", as in {clip(remedy.answer, 300)}" if remedy.answer else ""
            fix = f"{remedy.advice}{example}. {finding.fault.fix}".strip()
            finding.fault, finding.answer = evolve(finding.fault, fix=fix), remedy.answer
            return


async def _works(runner: TrialRunner, finding: ProbeFinding, remedy: Remedy) -> bool:
    if remedy.answer is None or len(remedy.answer) > _LONGEST_ANSWER:
        return False
    stand_in = evolve(standing_in(finding.handler, remedy.answer), is_async=False, wakes=False)
    trial = await runner.play_stand_in(with_rounds(finding.plan, 2), stand_in)
    verdicts = [run.verdict for run in trial.runs_of(stand_in) if run.verdict]
    if trial.cut or not verdicts or any(map(fault_of, trial.runs_of(stand_in))):
        return False
    return deeds_of(verdicts[0]) == remedy.deeds and not verdicts[0].ignored_output

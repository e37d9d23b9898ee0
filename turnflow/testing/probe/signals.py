"""A Stop hook that asks the model for a signal, and then finds that signal in its own reason."""

import re

from attrs import evolve

from turnflow.testing.probe.plans import Plan, with_rounds
from turnflow.testing.probe.report import ProbeFinding, ProbeReport, Symptom
from turnflow.testing.probe.symptoms import blocks_stop, reason_of
from turnflow.testing.probe.trials import TrialRunner
from turnflow.testing.result import HookRun

_ROUNDS = 3
# A hook may well leave a marker for itself, so as to block only once. That one asks for nothing.
_ASKS_FOR_WORDS = re.compile(
    r"\b(?:include|emit|output|say|print|reply|respond|answer|write|end)\b[^\n]{0,200}\n?[^\n]{0,80}"
    r"(?-i:[A-Z_]{4,}|<\w+>)",
    re.IGNORECASE,
)


async def check_signal(
    runner: TrialRunner, report: ProbeReport, plan: Plan, run: HookRun, source: str
) -> None:
    """`run` blocked the idle model of `plan`. With another reason, the hook may hold on longer."""
    hook = run.handler
    if not (hook.command and hook.args is None and "transcript_path" in source):
        return
    if not _ASKS_FOR_WORDS.search(reason_of(run)) or report.has(hook, "satisfies-itself"):
        return
    reworded = evolve(
        hook,
        command=f"said=$(\n{hook.command}\n) 2>/dev/null; "
        'case "$?$said" in 2*|*\'"block"\'*) echo More. >&2; exit 2; esac',
    )
    plan, blocks = with_rounds(plan, _ROUNDS), []
    for handler in (hook, reworded):
        trial = await runner.play(plan, [handler if each == hook else each for each in runner.everyone])
        blocks.append([blocks_stop(each) for each in trial.runs_of(hook)])
    if blocks[0] == [True, False] and len(blocks[1]) > _ROUNDS and all(blocks[1]):
        fault = Symptom(
            code="satisfies-itself",
            problem="gives up after one block, as its own reason holds the signal that it looks for in the "
            "transcript. With another reason it goes on blocking",
            consequence="The turn ends though the model never gave that signal.",
            fix="Look for the signal only in last_assistant_message. Count the tries too, and give up after "
            "a few, or a model that never gives it is sent back without end.",
        )
        report.findings.append(ProbeFinding(fault=fault, handler=hook, plan=plan))

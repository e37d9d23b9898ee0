"""Guards whose time explodes on a short, repetitive input, as that of a backtracking pattern does."""

import math
from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import NamedTuple

from attrs import evolve

from turnflow.hooks.handler import Handler
from turnflow.hooks.moments import Moment
from turnflow.hosts import MOMENT_OF
from turnflow.render.text import clip
from turnflow.testing.probe import inputs
from turnflow.testing.probe.plans import Plan, PlannedTurn
from turnflow.testing.probe.report import ProbeFinding, ProbeReport, Symptom
from turnflow.testing.probe.symptoms import GUARDS, consequence_of_failure, timed_out
from turnflow.testing.probe.trials import TrialRunner
from turnflow.testing.probe.words import repeated_groups, words_in
from turnflow.testing.replies import bash, edit

TOPIC = "repetitive input"
WAIT_SECONDS = 2.0

_SLOWDOWN = 4
_FEW, _MANY = 2, 60
_LONGEST = 8000
_UNITS = ("a", "a ", " ", "-a ", '"a" ', "a/")
_MOST_OF_A_KIND = 12


class _Repetition(NamedTuple):
    start: str
    unit: str
    times: int = _MANY

    def __str__(self) -> str:
        # The last character makes the match fail, which is when a pattern tries every other way.
        return f"{self.start}{self.unit * self.times}!"


async def try_repetitions(runner: TrialRunner, report: ProbeReport, handler: Handler, source: str) -> bool:
    """Returns whether the hook is one to try them on."""
    if MOMENT_OF[handler.event] not in GUARDS or handler.is_async or report.has(handler, "time-explodes"):
        return False
    wait = min(handler.timeout, WAIT_SECONDS)

    async def seconds_for(texts: Sequence[str], timeout: float) -> list[float]:
        """Up to the first run that took all the time that it had."""
        hurried = evolve(handler, timeout=timeout)
        trial = await runner.play(_plan(runner, handler, texts), [hurried], patient=True)
        # A quick hook may answer further inputs before the trial notices the timeout and ends.
        runs = [run for run in trial.runs_of(hurried) if run.verdict]
        answered = [run.seconds for run in takewhile(lambda run: not timed_out(run), runs)]
        return answered if len(answered) == len(runs) else [*answered, timeout]

    repetitions = list(dict.fromkeys(_repetitions(source)))
    while repetitions:
        times = await seconds_for([str(each) for each in repetitions], wait)
        if not times or times[-1] < wait:
            break
        suspect, repetitions = repetitions[len(times) - 1], repetitions[len(times) :]
        # Neither its words nor its length may be what takes the time.
        short = str(suspect._replace(times=_FEW))
        plain = inputs.filler(2 * _LONGEST).replace("\n", " ")[: len(str(suspect))]
        controls = await seconds_for([short, plain], wait)
        if len(controls) == 2:
            if max(controls) >= wait:
                break
            # A guard that is slow to start, or a busy machine, needs a longer wait to tell them apart.
            enough = max(wait, math.ceil(_SLOWDOWN * max(controls)))
            if enough <= handler.timeout and await seconds_for([str(suspect)], enough) == [enough]:
                fault = _explosion(runner, handler, suspect, enough, controls[0])
                plan = _plan(runner, handler, [str(suspect)])
                report.findings.append(ProbeFinding(fault=fault, handler=handler, plan=plan))
                break
        repetitions = [each for each in repetitions if each.start != suspect.start]
    return True


def _repetitions(source: str) -> Iterator[_Repetition]:
    """Those that the hook's own patterns suggest come first."""
    yield from (_Repetition(*group) for group in repeated_groups(source)[: 2 * _MOST_OF_A_KIND])
    yield from (_Repetition("", unit) for unit in _UNITS)
    # A pattern with several wildcards tries each way to spread them over its own words.
    longest = sorted((word for word in words_in(source) if " " in word), key=lambda word: -word.count(" "))
    for word in longest[:_MOST_OF_A_KIND] if ".*" in source or ".+" in source else ():
        yield _Repetition("", f"{word.rpartition(' ')[0]} ", _LONGEST // len(word))


def _plan(runner: TrialRunner, handler: Handler, texts: Sequence[str]) -> Plan:
    moment, host = MOMENT_OF[handler.event], runner.host
    if moment is Moment.PROMPT:
        return Plan(tuple(PlannedTurn(prompt=text, rounds=0) for text in texts))
    guards_commands = host.matches(handler.matcher, ("Bash",))
    calls = (bash(text) if guards_commands else edit("src/probe_example.py", text) for text in texts)
    return Plan((PlannedTurn(calls=tuple(calls), rounds=0),), asks=moment is Moment.APPROVAL)


def _explosion(
    runner: TrialRunner, handler: Handler, text: _Repetition, waited: float, usual: float
) -> Symptom:
    start = f"`{clip(text.start, 40)}` and then " if text.start.strip() else ""
    return Symptom(
        code="time-explodes",
        problem=f"had not answered after {waited:g} s on {start}`{text.unit[:40]}` {text.times} times over "
        f"({len(str(text)):,} characters). With {_FEW} repetitions it takes {usual:.2f} s",
        consequence=f"{runner.host.title} waits up to its timeout of {handler.timeout} s. "
        f"Then {consequence_of_failure(runner.host, handler)}.",
        fix="Look for a pattern that can match the same text in many ways, such as (a+)+ or .*a.*b.*c, "
        "and make its parts exclude each other.",
    )

"""Plays generated sessions one after another, and follows up whatever looks wrong."""

import asyncio
import os
import time
from collections.abc import Callable, Iterable
from contextlib import closing
from pathlib import Path

from attrs import evolve

from turnflow.analysis.untested import places_of, split_off_untested
from turnflow.config.breaker import is_breaker, without_breaker
from turnflow.config.hookset import HookSet
from turnflow.errors import InputError
from turnflow.hooks.moments import STOPS
from turnflow.hosts import CODEX
from turnflow.hosts.codex.blind_spots import AGAINST_UNSEEN_TYPING, UNSEEN_TYPING, guards_commands
from turnflow.render.venue import missing_lines
from turnflow.runtime.scratch import Venue
from turnflow.testing.probe import delays, guards, loops
from turnflow.testing.probe.generate import Generator
from turnflow.testing.probe.plans import CAP, Plan
from turnflow.testing.probe.report import ProbeFinding, ProbeReport, Symptom
from turnflow.testing.probe.shrink import guesses_for, shrink
from turnflow.testing.probe.symptoms import (
    fault_of,
    identity,
    needs_the_real_file,
    remark_on,
    timed_out,
    trigger_of,
)
from turnflow.testing.probe.trials import Trial, TrialRunner
from turnflow.testing.probe.words import source_of
from turnflow.testing.result import HookRun

DEFAULT_BUDGET = 30.0
DEFAULT_OUT = "turnflow-findings"
_INPUTS_A_SECOND = 2


class Search:
    """Sessions do not overlap, as hooks keep state in files. Only one that waits for a slow hook does."""

    def __init__(
        self,
        hooks: HookSet,
        *,
        cwd: str | os.PathLike[str] = ".",
        seed: int = 0,
        budget: float = DEFAULT_BUDGET,
        out: str | os.PathLike[str] = DEFAULT_OUT,
        in_place: bool = False,
        allow_network: bool = False,
        on_trial: Callable[[Trial], object] = lambda trial: None,
    ) -> None:
        self._cwd = Path(cwd).resolve()
        self._out = self._cwd / out
        self._on_trial = on_trial
        _check_writable(self._out)
        check_budget(budget)
        breakers = [handler for handler in hooks.handlers if is_breaker(handler.command)]
        hooks, untested = split_off_untested(without_breaker(hooks), self._cwd, allow_network=allow_network)
        self.hooks = hooks
        self.handlers = hooks.handlers
        """Those that will run."""
        self.venue = Venue(self._cwd, hooks, in_place=in_place, never_copied=[self._out])
        self.report = ProbeReport(
            seed=seed, budget=budget, hosts=(hooks.host,), untested=untested, in_place=in_place
        )
        """It fills as the search goes."""
        for breaker in sorted(breakers, key=lambda handler: handler.event)[:1]:
            self.report.note(breaker, "was left out, as the breaker would hide a loop")
        self._trials = TrialRunner(hooks, self.venue, budget)
        self._stop_loops = loops.StopLoopSearch(self._trials, self.report)
        self._guards = guards.Guards(self._trials, self.report)
        self._seen: set[tuple[object, ...]] = set()
        self._topics: dict[str, bool] = {}
        """Whether each was tried in full."""

    async def run(
        self, on_progress: Callable[[float, float], object] = lambda spent, budget: None
    ) -> ProbeReport:
        with closing(self.venue):
            report = await self.explore(on_progress)
        for finding in report.findings:
            finding.save(self._out)
        return report

    async def explore(self, on_progress: Callable[[float, float], object]) -> ProbeReport:
        """It saves no finding, and leaves the venue open."""
        handlers, report = self.handlers, self.report
        if not handlers:
            return report
        # The first copy is made before the clock starts, so that a large project does not use up the budget.
        with self.venue.lend():
            report.not_in_copy = list(missing_lines(self.venue.layout))
        began = time.monotonic()
        self._trials.start(lambda: on_progress(time.monotonic() - began, report.budget))
        sources = {handler.id: source_of(handler, self.hooks, self._cwd) for handler in handlers}
        generator = Generator(
            sources, self.hooks, report.seed, max(int(_INPUTS_A_SECOND * report.budget), 12)
        )
        try:
            async with asyncio.TaskGroup() as self._waiting:
                await self._explore(generator.first())
                await self._pad_blocked_input()
                for handler in handlers:
                    paths = generator.paths_for(handler)
                    if await self._guards.try_foreign_payloads(handler, sources[handler.id], paths):
                        self._cover(guards.FOREIGN_TOPIC)
                await self._examine_all(loops.TOPIC, await self._stop_loops.try_other_models())
                await self._explore(generator.last())
                await self._pad_blocked_input()
                await self._examine_all(loops.TOPIC, await self._stop_loops.try_other_models())
        except ExceptionGroup as group:
            raise group.exceptions[0] from None
        report.seconds = time.monotonic() - began
        return self._finish()

    def stop(self) -> None:
        """End now, with what has been found."""
        self.report.interrupted = True
        self._trials.deadline = 0

    async def _explore(self, plans: Iterable[Plan]) -> None:
        for plan in plans:
            # After a hook held a session up, the others get that session without it.
            while self._trials.is_of_use(plan):
                aside = len(self._trials.set_aside)
                trial = await self._trials.play(plan)
                self._cover(plan.topic)
                await self._examine(trial)
                await loops.check_goal(self._trials, self.report, trial)
                await self._examine_all(loops.TOPIC, await self._stop_loops.follow(trial))
                if not trial.cut or aside == len(self._trials.set_aside):
                    break

    async def _pad_blocked_input(self) -> None:
        for handler in self.handlers:
            await self._examine_all(guards.TOPIC, await self._guards.pad(handler))

    async def _examine_all(self, topic: str, trials: list[Trial]) -> None:
        for trial in trials:
            self._cover(topic)
            await self._examine(trial)

    async def _examine(self, trial: Trial) -> None:
        runner = self._trials
        self._guards.observe(trial)
        self._on_trial(trial)
        stalled = {hook for hook, waited in trial.waited.items() if waited > 0.9 * runner.max_hook_wait}
        late = [
            run for run in trial.result.hook_runs if timed_out(run) and run.handler.id not in runner.set_aside
        ]
        runner.set_aside |= stalled
        for run in trial.result.hook_runs:
            is_stalled = run.handler.id in stalled and run.verdict is None and run.exit_code is None
            is_slow = run.seconds > delays.NOTICEABLE_SECONDS and not (timed_out(run) or run.handler.is_async)
            if is_stalled and self._is_new((run.handler.id, "stalled")):
                self._waiting.create_task(delays.judge_wait(runner, self.report, trial, run))
            elif (
                is_slow and run.handler.id not in runner.set_aside and self._is_new((run.handler.id, "slow"))
            ):
                await delays.judge_wait(runner, self.report, trial, run)
        for run in late:
            if run.handler.id not in runner.set_aside:
                await delays.judge_timeout(runner, self.report, trial, run)
        for run in trial.result.hook_runs:
            await self._judge(trial, run)

    async def _judge(self, trial: Trial, run: HookRun) -> None:
        fault = fault_of(run)
        if needs_the_real_file(run) and run.problem:
            self.report.note(
                run.handler, "failed on a file that is missing only because no tool call is executed"
            )
        elif fault and self._is_new(identity(run, fault)):
            await self._confirm(trial, run, fault)
        elif not fault and (remark := remark_on(run)) and self._is_new((run.handler.id, remark[0])):
            self.report.note(run.handler, remark[1])

    async def _confirm(self, seen: Trial, run: HookRun, fault: Symptom) -> None:
        def witness(trial: Trial) -> tuple[HookRun, Symptom] | None:
            judged = ((each, fault_of(each)) for each in trial.runs_of(run.handler))
            alike = (
                (each, its) for each, its in judged if its and identity(each, its) == identity(run, fault)
            )
            return next(alike, None)

        trial = await shrink(self._trials, seen, witness, guesses_for(seen.plan, run))
        if trial is None:
            self.report.note(run.handler, f"{fault.problem}, but not again in a new session")
            return
        run, fault = witness(trial) or (run, fault)
        plan = trial.plan
        if run.moment in STOPS and run.status == "blocked":
            plan = evolve(plan, turns=(*plan.turns[:-1], evolve(plan.turns[-1], rounds=CAP)))
        trigger = None if trial.result is seen.result else trigger_of(plan, run.host)
        self.report.findings.append(
            ProbeFinding(fault=fault, handler=run.handler, plan=plan, trigger=trigger)
        )

    def _is_new(self, key: tuple[object, ...]) -> bool:
        is_new = key not in self._seen
        self._seen.add(key)
        return is_new

    def _cover(self, topic: str) -> None:
        self._topics[topic] = self._trials.has_time

    def _finish(self) -> ProbeReport:
        report, runner = self.report, self._trials
        places = places_of(self.hooks)
        order = [handler.id for handler in runner.handlers]
        report.findings.sort(key=lambda finding: order.index(finding.handler.id))
        for finding in report.findings:
            finding.place = places.get(finding.handler.id, "")
            finding.hosts = report.hosts
        report.runs = [(handler, runner.runs[handler.id]) for handler in runner.handlers]
        report.sessions = runner.sessions
        report.covered = [topic for topic, in_full in self._topics.items() if in_full]
        report.not_covered = [topic for topic, in_full in self._topics.items() if not in_full]
        for handler, runs in report.runs:
            cap = self._stop_loops.overruled.get(handler.id)
            if cap and not report.has(handler, "stop-loop", "deadlock", "broken-hook"):
                report.note(
                    handler, f"still blocked after {cap} continuations in a row, and was overruled there"
                )
            if (
                runner.host is CODEX
                and guards_commands(handler)
                and self._guards.has_blocked_a_command(handler)
            ):
                report.note(handler, f"{UNSEEN_TYPING}. {AGAINST_UNSEEN_TYPING}")
            twins = (other for other, its in report.runs if its and other.event == handler.event)
            if not runs and runner.host is not CODEX and any(other.label == handler.label for other in twins):
                report.note(handler, "is declared more than once, and another copy ran in its place")
            elif not runs:
                when = " before the search ended" if report.not_covered else ""
                report.note(handler, f"never ran{when}. `turnflow hooks doctor` checks whether it can")
            elif handler.id in runner.set_aside and all(note.handler != handler for note in report.notes):
                why = "outlasted the turn" if handler.is_async else "held the search up"
                report.note(handler, f"{why}, so it was left out of the sessions that followed")
        return report


def check_budget(budget: float) -> None:
    if not 0 < budget <= 86_400:
        raise InputError(f"the budget is a number of seconds above 0 and up to a day, not {budget}")


def _check_writable(folder: Path) -> None:
    """Before any hook runs, so that no finding is lost at the end."""
    nearest = next(path for path in (folder, *folder.parents) if os.path.lexists(path))
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        raise InputError(
            f"{nearest} is not a folder that findings can be written to. Name another with --out."
        )

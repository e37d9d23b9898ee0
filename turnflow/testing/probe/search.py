"""Plays generated sessions one after another, and follows up whatever looks wrong."""

import asyncio
import math
import os
import time
from collections.abc import Callable, Collection, Coroutine, Iterable
from contextlib import closing
from pathlib import Path
from typing import Any

from attrs import evolve

from turnflow.analysis.untested import places_of, split_off_untested
from turnflow.config.breaker import is_breaker, without_breaker
from turnflow.config.hookset import HookSet
from turnflow.errors import InputError
from turnflow.hooks.handler import Handler
from turnflow.hooks.moments import CALLS, STOPS
from turnflow.hosts import CODEX, MOMENT_OF
from turnflow.hosts.codex.blind_spots import AGAINST_UNSEEN_TYPING, UNSEEN_TYPING, guards_commands
from turnflow.render.venue import missing_lines
from turnflow.runtime.scratch import Venue, Workspace
from turnflow.runtime.scratch.code import code_of, variables_of
from turnflow.testing.probe import deadlocks, delays, guards, idle, loops, repetition
from turnflow.testing.probe.fixes import add_tested_fix
from turnflow.testing.probe.generate import Generator
from turnflow.testing.probe.outcomes import CHANGED_FILES
from turnflow.testing.probe.plans import CAP, Plan
from turnflow.testing.probe.report import ProbeFinding, ProbeReport, Symptom
from turnflow.testing.probe.shrink import guesses_for, shrink
from turnflow.testing.probe.subfolders import try_from_a_subfolder
from turnflow.testing.probe.symptoms import (
    GUARDS,
    fault_of,
    identity,
    needs_the_real_file,
    remark_on,
    timed_out,
    trigger_of,
)
from turnflow.testing.probe.trials import Trial, TrialRunner
from turnflow.testing.probe.wants import Wants, wants_of
from turnflow.testing.result import HookRun

DEFAULT_BUDGET = 30.0
DEFAULT_OUT = "turnflow-findings"
_INPUTS_A_SECOND = 2


class Search:
    """Sessions do not overlap, as hooks keep state in files. Only one that waits a hook out does."""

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
        setup: str | None = None,
        share: float = 1,
        on_trial: Callable[[Trial], object] = lambda trial: None,
    ) -> None:
        """`setup` prepares the copy for each session. This search gets a `share` of the budget."""
        if setup and in_place:
            raise InputError("a setup command prepares the scratch copy, so it cannot run in place")
        self._cwd = Path(cwd).resolve()
        self._out = self._cwd / out
        self._on_trial = on_trial
        _check_writable(self._out)
        _check_budget(budget)
        budget *= share
        breakers = [handler for handler in hooks.handlers if is_breaker(handler.command)]
        hooks, untested = split_off_untested(without_breaker(hooks), self._cwd, allow_network=allow_network)
        self.hooks = hooks
        self.handlers = hooks.handlers
        """Those that will run."""
        self.venue = Venue(self._cwd, hooks, in_place=in_place, never_copied=[self._out])
        self.report = ProbeReport(
            seed=seed, budget=budget, hosts=(hooks.host,), untested=untested, in_place=in_place, setup=setup
        )
        """It fills as the search goes."""
        self._trials = TrialRunner(hooks, self.venue, budget, setup)
        self._code = {hook.id: code_of(hook, hooks, self._cwd, follow=True) for hook in self.handlers}
        self._sources = {hook: "\n".join(texts.values()) for hook, texts in self._code.items()}
        self._stop_loops = loops.StopLoopSearch(
            self._trials, self.report, self._sources, self._examine_in_background, share
        )
        for breaker in sorted(breakers, key=lambda handler: handler.event)[:1]:
            self.report.note(breaker, "was left out, as the breaker would hide a loop", "remark")
        self._guards = guards.Guards(self._trials, self.report)
        self._reading_input = {
            hook.id for hook in self.handlers if MOMENT_OF[hook.event] in CALLS | STOPS | GUARDS
        }
        """The hooks to which one ordinary session is not like another."""
        self._seen: set[tuple[object, ...]] = set()
        self._missed: list[tuple[Plan, set[str]]] = []
        """Each plan that hooks sat out because they were slow, with those hooks."""
        self._slowness: dict[str, str | None] = {}
        self._unreached: dict[str, set[str]] = {}
        """For each topic that the budget cut short, the hooks that it was meant for."""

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
        async with self._trials.lend() as workspace:
            report.not_in_copy = list(missing_lines(self.venue.layout))
            wants = {hook.id: self._wants(hook, workspace) for hook in handlers}
        self._idle = idle.IdleHooks(self._trials, report, self._sources, wants)
        began = time.monotonic()
        self._trials.start(lambda: on_progress(time.monotonic() - began, report.budget))
        size = max(int(_INPUTS_A_SECOND * report.budget), 12)
        try:
            async with asyncio.TaskGroup() as self._waiting:
                await self._search(Generator(self._sources, self.hooks, report.seed, size))
                self._stop_loops.has_the_folder.set()
            await self._spend_the_rest()
        except ExceptionGroup as group:
            raise group.exceptions[0] from None
        for handler in handlers:
            self._idle.conclude(handler)
        for finding in report.findings:
            await add_tested_fix(self._trials, finding)
        report.seconds = time.monotonic() - began
        return self._finish()

    def stop(self) -> None:
        """End now, with what has been found."""
        self.report.interrupted = True
        self._trials.stop()

    def _wants(self, hook: Handler, workspace: Workspace) -> Wants:
        variables = variables_of(hook, self.hooks, workspace.cwd, workspace.env or os.environ)
        return wants_of(self._code[hook.id], variables, str(workspace.cwd))

    async def _search(self, generator: Generator) -> None:
        runner = self._trials
        await self._explore(generator.ordinary())
        # A guard has no cause to step in yet.
        await self._examine_idle(
            generator, [hook for hook in runner.everyone if MOMENT_OF[hook.event] not in GUARDS]
        )
        ordinary = dict(self._idle.first_runs)
        await self._try_from_a_subfolder(ordinary.keys())
        await self._explore(generator.first())
        await self._try_from_a_subfolder(self._idle.first_runs.keys() - ordinary.keys())
        await self._pad_blocked_input()
        for handler in self.handlers:
            paths = generator.paths_for(handler)
            if await self._guards.try_foreign_payloads(handler, self._sources[handler.id], paths):
                self._cover(idle.TOPIC, {handler.id})
        await self._examine_idle(generator, runner.everyone)
        await self._explore(generator.own_words())
        await self._pad_blocked_input()
        await self._examine_all(await self._stop_loops.try_other_models())
        for handler in runner.everyone:
            if await repetition.try_repetitions(runner, self.report, handler, self._sources[handler.id]):
                self._cover(repetition.TOPIC, {handler.id})
        await self._explore(generator.last())
        await self._examine_idle(generator, runner.everyone)
        await self._explore(generator.other_words(filter(self._is_untested, runner.everyone)))
        await self._pad_blocked_input()

    async def _spend_the_rest(self) -> None:
        """On the models that had to wait for a long loop, and on what slow hooks sat out."""
        runner = self._trials
        slow = {hook.id for hook in self.handlers if self._slowness.get(hook.id) and not hook.is_async}
        is_first = True
        while runner.has_time and (is_first or self._stop_loops.unfinished):
            async with asyncio.TaskGroup() as self._waiting:
                if is_first and slow:
                    runner.set_aside -= slow
                    runner.max_hook_wait = math.inf
                    missed, self._missed = self._missed, []
                    for plan, absent in missed:
                        await self._explore([plan] if absent & slow else [])
                await self._examine_all(await self._stop_loops.try_other_models())
            is_first = False
        self._cover(loops.TOPIC, self._stop_loops.unfinished)

    def _is_untested(self, handler: Handler) -> bool:
        return not self._idle.has_stepped_in(handler) and all(
            each.handler != handler for each in self.report.findings
        )

    async def _explore(self, plans: Iterable[Plan]) -> None:
        runner = self._trials
        for plan in plans:
            # After a hook held a session up, the others get that session without it.
            while aimed_at := runner.aimed_at(plan) - runner.set_aside:
                aside = len(runner.set_aside)
                trial = await runner.play(plan)
                self._cover(plan.topic, aimed_at if plan.aims_at else aimed_at & self._reading_input)
                await self._examine(trial)
                await deadlocks.check_goal(runner, self.report, trial)
                await self._examine_all(await self._stop_loops.follow(trial))
                if aside == len(runner.set_aside):
                    break
            if absent := runner.aimed_at(plan) & runner.set_aside:
                self._missed.append((plan, absent))

    async def _try_from_a_subfolder(self, hooks: Collection[str]) -> None:
        for hook in (hook for hook in self._trials.everyone if hook.id in hooks):
            await try_from_a_subfolder(self._trials, self.report, *self._idle.first_runs[hook.id])

    async def _examine_idle(self, generator: Generator, handlers: Iterable[Handler]) -> None:
        for handler in handlers:
            if await self._idle.examine(handler, generator):
                self._cover(idle.TOPIC, {handler.id})

    async def _pad_blocked_input(self) -> None:
        for handler in self.handlers:
            if trials := await self._guards.pad(handler):
                self._cover(guards.TOPIC, {handler.id})
                await self._examine_all(trials)

    async def _examine_all(self, trials: list[Trial]) -> None:
        for trial in trials:
            await self._examine(trial)

    def _examine_in_background(self, playing: Coroutine[Any, Any, Trial]) -> None:
        async def examine() -> None:
            await self._examine(await playing)

        self._waiting.create_task(examine())

    async def _judge_wait(self, trial: Trial, run: HookRun) -> None:
        self._slowness[run.handler.id] = await delays.judge_wait(self._trials, self.report, trial, run)

    async def _examine(self, trial: Trial) -> None:
        runner = self._trials
        self._guards.observe(trial)
        self._idle.observe(trial)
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
                self._waiting.create_task(self._judge_wait(trial, run))
            elif (
                is_slow and run.handler.id not in runner.set_aside and self._is_new((run.handler.id, "slow"))
            ):
                await self._judge_wait(trial, run)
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
        if fault.code == "crash":
            fault = await self._idle.explained(fault, run, plan)
        if fault.code == "broken-hook" and run.moment in GUARDS and run.status == "blocked":
            # It would keep every later hook from running.
            self._trials.set_aside.add(run.handler.id)
        trigger = None if trial.result is seen.result else trigger_of(plan, run.host)
        self.report.findings.append(
            ProbeFinding(fault=fault, handler=run.handler, plan=plan, trigger=trigger)
        )

    def _is_new(self, key: tuple[object, ...]) -> bool:
        is_new = key not in self._seen
        self._seen.add(key)
        return is_new

    def _cover(self, topic: str, hooks: set[str]) -> None:
        if hooks and not self._trials.has_time:
            self._unreached.setdefault(topic, set()).update(hooks)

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
        report.not_covered = list(self._unreached)
        for handler in runner.handlers:
            report.outcomes[handler.id] = runner.outcomes[handler.id].copy()
            if changed := len(self._idle.changes[handler.id]):
                report.outcomes[handler.id][CHANGED_FILES] = changed
            self._note_what_is_open(handler)
        report.notes.sort(key=lambda note: order.index(note.handler.id) if note.handler.id in order else -1)
        return report

    def _note_what_is_open(self, handler: Handler) -> None:
        report, runner = self.report, self._trials
        is_looping = report.has(handler, "stop-loop", "deadlock", "broken-hook")
        if (cap := self._stop_loops.overruled.get(handler.id)) and not is_looping:
            report.note(handler, f"still blocked after {cap} continuations in a row, and was overruled there")
        if runner.host is CODEX and guards_commands(handler) and self._guards.has_blocked_a_command(handler):
            report.note(handler, f"{UNSEEN_TYPING}. {AGAINST_UNSEEN_TYPING}", "remark")
        twins = (other for other, its in report.runs if its and other.event == handler.event)
        if not runner.runs[handler.id]:
            if runner.host is not CODEX and any(other.label == handler.label for other in twins):
                report.note(handler, "is declared more than once, and another copy ran in its place")
            else:
                when = " before the search ended" if report.not_covered else ""
                report.note(handler, f"never ran{when}. `turnflow hooks doctor` checks whether it can")
        elif handler.id in runner.set_aside and not (is_looping or report.has(handler, "hang", "timeout")):
            why = self._slowness.get(handler.id) or (
                "outlasted the turn" if handler.is_async else "held the search up"
            )
            if self._slowness.get(handler.id) or all(note.handler != handler for note in report.notes):
                longer = ". A larger --budget waits longer" * (not runner.has_time)
                report.note(handler, f"{why}, so it was left out of the sessions that followed{longer}")
        if topics := [topic for topic, hooks in self._unreached.items() if handler.id in hooks]:
            report.note(
                handler, f"was not tried in full before the search ended: {'; '.join(topics)}", "budget"
            )


def _check_budget(budget: float) -> None:
    if not 0 < budget <= 86_400:
        raise InputError(f"the budget is a number of seconds above 0 and up to a day, not {budget}")


def _check_writable(folder: Path) -> None:
    """Before any hook runs, so that no finding is lost at the end."""
    nearest = next(path for path in (folder, *folder.parents) if os.path.lexists(path))
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        raise InputError(
            f"{nearest} is not a folder that findings can be written to. Name another with --out."
        )

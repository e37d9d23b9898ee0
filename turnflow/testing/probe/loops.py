"""Stop hooks that do not let go. Only a session that waits them out shows whether they have a limit."""

import asyncio
import math
import re
from collections import Counter
from collections.abc import Callable, Coroutine, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from attrs import evolve

from turnflow.analysis.doctor.advice import remedies_for
from turnflow.hooks.handler import Handler
from turnflow.hooks.moments import STOPS
from turnflow.hosts import MOMENT_OF
from turnflow.lifecycle.points import stop_moment
from turnflow.render.text import clip, plural
from turnflow.testing.probe import inputs
from turnflow.testing.probe.deadlocks import RefusedRepair, refused_repair, repairs
from turnflow.testing.probe.dialects import DIALECTS
from turnflow.testing.probe.plans import CAP, Plan, PlannedTurn, with_rounds
from turnflow.testing.probe.report import ProbeFinding, ProbeReport, Symptom
from turnflow.testing.probe.rounds import blockers_in, hit_our_cap, open_rounds, turns_in
from turnflow.testing.probe.shrink import shrink
from turnflow.testing.probe.signals import check_signal
from turnflow.testing.probe.symptoms import blocks_stop, broken, reason_of, trigger_of
from turnflow.testing.probe.trials import Trial, TrialRunner
from turnflow.testing.replies import bash
from turnflow.testing.result import HookRun

ROUNDS = 5000
"""The longest loop that is played, whatever the budget."""
TOPIC = "models that never satisfy a Stop hook, or work between its blocks"

_QUICK_SHARE = 0.05
"""Of the budget. A hook that gets through `CAP` rounds in that time can afford a rehearsal."""
_FAIR_SHARE = 1 / 3
"""Of the budget. A loop that was given less, and had few rounds, proves nothing."""
_LIMITS = (CAP, 100, 1000)
_REASONS_A_HOOK = 2
_ROUNDS_A_SECOND = 3
"""Of the budget: what a hook that always gave up may cost in further tries."""
_PROGRESS = re.compile(r"(\d{1,6}) ?(?:/|of|out of) ?(\d{1,6})")


class _Lead(NamedTuple):
    """A plan that may keep hooks blocking, and the runs that suggest so."""

    plan: Plan
    runs: Sequence[HookRun]
    pace: float
    """The seconds of the slowest run."""
    is_spare: bool = False


class StopLoopSearch:
    """Follows up each Stop block with models that keep coming back."""

    def __init__(
        self,
        runner: TrialRunner,
        report: ProbeReport,
        sources: Mapping[str, str],
        in_background: Callable[[Coroutine[Any, Any, Trial]], object],
        share: float,
    ) -> None:
        """`share` is the part of the user's budget that this search has."""
        self._trials = runner
        self._report = report
        self._sources = sources
        self._in_background = in_background
        self._share = share
        self._reasons: dict[str, set[str]] = {}
        self._leads: list[_Lead] = []
        self._awaited: set[str] = set()
        self._cut_short: set[str] = set()
        self._bounded: set[str] = set()
        self._limits: Counter[str] = Counter()
        """The most blocks after which each hook was seen to let go."""
        self._spent: Counter[str] = Counter()
        self._refused: dict[str, RefusedRepair | None] = {}
        self.overruled: dict[str, int] = {}
        """The hooks that the host's own cap stopped, each with that cap."""
        self.has_the_folder = asyncio.Event()
        """In place, a long loop waits for this, as other sessions would disturb the hook's state."""

    async def follow(self, seen: Trial) -> list[Trial]:
        """Try the idle model on each new reason. Returns its trials, as they may show other faults."""
        trials = []
        for number, turn in enumerate(seen.plan.turns, 1):
            event = self._trials.host.event_at[stop_moment(turn.twist == "subagent")]
            in_turn = [run for run in seen.result.runs_of(event) if run.turn == number]
            runs = [run for run in in_turn if blocks_stop(run) or self._has_stalled(seen, run)]
            if not runs:
                continue
            plan = Plan(
                (evolve(turn, twist="subagent" if turn.twist == "subagent" else None),), asks=seen.plan.asks
            )
            pace = max(run.seconds or seen.waited.get(run.handler.id, 0) for run in runs)
            if fresh := [
                run for run in runs if not self._is_settled(run.handler) and self._is_new_reason(run)
            ]:
                leads = [
                    _Lead(each, fresh, pace) for each in (plan, *_other_models(plan, reason_of(fresh[0])))
                ]
                if self._trials.hooks.setup.settings.host_stop_cap and not self._is_quick(leads[0]):
                    # Only a model that works gets past the host's cap, and there may be time for just one.
                    leads[:2] = leads[1::-1]
                trials += await self._pursue(leads.pop(0))
                if any(run.handler.id in self.overruled for run in fresh):
                    trials += await self._pursue(leads.pop(0))
                self._leads += leads
                for run in (run for run in fresh if sum(each.handler == run.handler for each in runs) == 1):
                    await check_signal(self._trials, self._report, plan, run, self._sources[run.handler.id])
            elif len(runs) > len({run.handler.id for run in runs}):
                # It blocked twice on this input, which may be the one on which it never gives up.
                self._leads.append(_Lead(plan, runs, pace, is_spare=True))
        return trials

    async def try_other_models(self) -> list[Trial]:
        """A lead stays for later while its hook is being waited out."""
        trials = []
        leads, self._leads = sorted(self._leads, key=lambda lead: lead.is_spare), []
        for lead in filter(self._is_worthwhile, leads):
            if not self._trials.has_time or any(run.handler.id in self._awaited for run in lead.runs):
                self._leads.append(lead)
            else:
                trials += await self._pursue(lead)
        return trials

    @property
    def unfinished(self) -> set[str]:
        """The hooks on which some model has yet to be tried."""
        leads = (lead for lead in self._leads if not lead.is_spare and self._is_worthwhile(lead))
        cut_short = (hook for hook in self._trials.handlers if hook.id in self._cut_short)
        return {run.handler.id for lead in leads for run in lead.runs} | {
            hook.id for hook in cut_short if not self._is_settled(hook)
        }

    def _is_worthwhile(self, lead: _Lead) -> bool:
        allowance = _ROUNDS_A_SECOND * self._trials.budget if lead.is_spare else math.inf
        hooks = (run.handler for run in lead.runs)
        return any(not self._is_settled(hook) and self._spent[hook.id] < allowance for hook in hooks)

    def _has_stalled(self, seen: Trial, run: HookRun) -> bool:
        """A Stop hook that runs slow tests has not answered yet, and may be the worst of all."""
        return run.verdict is None and run.handler.id in seen.waited.keys() & self._trials.set_aside

    def _is_new_reason(self, run: HookRun) -> bool:
        known, reason = self._reasons.setdefault(run.handler.id, set()), _without_numbers(reason_of(run))
        if reason in known or len(known) == _REASONS_A_HOOK or run.handler.id in self._awaited:
            return False
        known.add(reason)
        return True

    def _is_settled(self, handler: Handler) -> bool:
        looping = self._report.has(handler, "stop-loop", "deadlock", "broken-hook", "timeout", "stdout-held")
        return MOMENT_OF[handler.event] in STOPS and (looping or handler.id in self._bounded)

    def _is_quick(self, lead: _Lead) -> bool:
        return lead.pace * CAP < _QUICK_SHARE * self._trials.budget

    async def _pursue(self, lead: _Lead) -> list[Trial]:
        """A quick hook gets a short rehearsal first. A slow one has no time to lose."""
        suspects = {run.handler.id for run in lead.runs}
        handlers = [
            hook
            for hook in self._trials.handlers
            if (hook.id in suspects or hook.id not in self._trials.set_aside | self._awaited)
            and not self._is_settled(hook)
        ]
        plan, rehearsal = lead.plan, None
        if self._is_quick(lead) or any(map(_is_broken, lead.runs)):
            rounds = max(CAP, *(self._limits[hook] + 1 for hook in suspects))
            trial = await self._trials.play(with_rounds(plan, rounds), handlers)
            if (rehearsal := await self._rehearsed(trial)) is None:
                return [trial]
            plan, suspects = rehearsal.plan, {run.handler.id for run in blockers_in(rehearsal)}
            handlers = [hook for hook in handlers if not self._is_settled(hook)]
        for reason in {reason_of(run) for run in lead.runs} - self._refused.keys():
            self._refused[reason] = await refused_repair(self._trials, reason)
        self._awaited |= suspects
        # A model that works has a reply of its own for each round, so its script is no longer than need be.
        rounds = min(ROUNDS, max(CAP + 1, math.ceil(20 * self._trials.budget / max(lead.pace, 0.001))))
        self._in_background(self._wait_out(with_rounds(plan, rounds), handlers, suspects, rehearsal))
        return []

    async def _rehearsed(self, trial: Trial) -> Trial | None:
        """Its simplest form, if the loop is still to be waited out."""
        self._take_stock(trial)
        if trial.cut or not hit_our_cap(trial):
            self._cut_short |= (
                set() if self._trials.has_time else {run.handler.id for run in blockers_in(trial)}
            )
            self._judge(trial)
            return None
        if not (runs := [run for run in blockers_in(trial) if not self._announces_a_limit(run, trial)]):
            return None

        def loops(trial: Trial) -> bool:
            blockers = {run.handler.id for run in blockers_in(trial)}
            return hit_our_cap(trial) and all(run.handler.id in blockers for run in runs)

        first, rounds = trial.plan.turns[0], trial.plan.turns[0].rounds
        plainest = Plan((PlannedTurn(rounds=rounds, twist=first.twist, role=first.role),))
        shrunk = trial if trial.plan == plainest else await shrink(self._trials, trial, loops, [plainest])
        if shrunk is None:
            self._report.note(runs[0].handler, f"blocked {rounds} times in a row, but not in a new session")
            return None
        for run in filter(_is_broken, runs):
            self._add(broken(run), run, shrunk)
        return None if all(map(_is_broken, runs)) else shrunk

    async def _wait_out(
        self, plan: Plan, handlers: Sequence[Handler], suspects: set[str], rehearsal: Trial | None
    ) -> Trial:
        if rehearsal and self._trials.is_in_place:
            await self.has_the_folder.wait()
        trial = await self._trials.play(plan, handlers, patient=True)
        self._take_stock(trial)
        has_shown_less = rehearsal and trial.cut and len(open_rounds(trial)) < len(open_rounds(rehearsal))
        self._judge(rehearsal if rehearsal and has_shown_less else trial)
        self._awaited -= suspects
        self._cut_short |= suspects if trial.cut and not self._trials.has_time else set()
        return trial

    def _take_stock(self, trial: Trial) -> None:
        self._spent.update(run.handler.id for run in trial.result.hook_runs)
        for rounds, end in turns_in(trial):
            if end and end.reason != "cap":
                self._limits |= Counter(hook for round in rounds for hook in round)
            elif end and end.cap and end.cap == self._trials.hooks.setup.settings.host_stop_cap:
                self.overruled |= dict.fromkeys(end.hooks, end.cap)

    def _announces_a_limit(self, run: HookRun, trial: Trial) -> bool:
        reasons = [reason_of(each) for each in trial.runs_of(run.handler) if blocks_stop(each)]
        if limit := _announced_limit(reasons, len(open_rounds(trial))):
            self._report.note(
                run.handler, f"says that it gives up after {limit:,} tries. That was not awaited"
            )
            self._bounded.add(run.handler.id)
        return bool(limit)

    def _judge(self, trial: Trial) -> None:
        if trial.cut and (self._trials.has_time or self._trials.is_stopped):
            return
        rounds = open_rounds(trial)
        count = len(rounds)
        runs = [
            run
            for run in blockers_in(trial)
            if count > self._limits[run.handler.id]
            and not (self._is_settled(run.handler) or self._announces_a_limit(run, trial))
        ]
        settling = self._settling(trial, count)
        for run in runs:
            is_constant = all(run.handler.id in round for round in rounds[-CAP:])
            had_its_chance = is_constant and count > 1 and trial.seconds >= _FAIR_SHARE * self._trials.budget
            # A limit that was seen may be a little higher on another day.
            if not (count > CAP or had_its_chance) or (
                trial.cut and count <= 2 * self._limits[run.handler.id]
            ):
                text = f"had blocked {plural(count, 'time')} when the budget ran out, too few to tell."
                self._report.note(run.handler, f"{text} {settling}".strip(" ."))
            elif not is_constant:
                partners = tuple(other.handler for other in runs if other is not run)
                self._add(_taking_turns(run, partners, count), run, trial, partners)
                return
            elif refused := self._refusal_of(run):
                turns = (*trial.plan.turns[:-1], evolve(trial.plan.turns[-1], between=(refused.repair,)))
                repairing = evolve(trial, plan=Plan(turns, asks=refused.asks))
                self._add(_deadlock(run, refused, count), run, repairing, (refused.guard,))
            else:
                cap = self._trials.hooks.setup.settings.host_stop_cap
                self._add(_still_blocking(run, trial.plan, count, cap, settling), run, trial)

    def _refusal_of(self, run: HookRun) -> RefusedRepair | None:
        own = _without_numbers(reason_of(run))
        alike = (refused for reason, refused in self._refused.items() if _without_numbers(reason) == own)
        return next(filter(None, alike), None)

    def _settling(self, trial: Trial, count: int) -> str:
        """A sentence on the budget that would tell, or nothing."""
        limit = next((limit for limit in _LIMITS if limit >= 2 * count), None)
        if limit is None or not (trial.cut and count):
            return ""
        needed = 1.5 * (limit + 3) * trial.seconds / count
        budget = math.ceil(max(needed, 2 * self._trials.budget) / self._share / 10) * 10
        return f"--budget {budget} would settle whether it gives up within {limit:,} tries."

    def _add(self, fault: Symptom, run: HookRun, trial: Trial, others: tuple[Handler, ...] = ()) -> None:
        plan = with_rounds(trial.plan, CAP)
        trigger = trigger_of(plan, run.host)
        self._report.findings.append(
            ProbeFinding(fault=fault, handler=run.handler, others=others, plan=plan, trigger=trigger)
        )


def _other_models(plan: Plan, reason: str) -> Iterator[Plan]:
    """One that works, one that obeys the hook, and one that retries a risky call."""
    (idle,) = plan.turns
    working = evolve(idle, between=(inputs.PLAIN_EDIT, inputs.FAILING_TEST), works_first=True, rewords=True)
    yield evolve(plan, turns=(working,))
    for calls in (tuple(repairs(reason)), (bash(inputs.RISKY_COMMANDS[0]),)):
        if calls:
            yield evolve(plan, turns=(evolve(idle, between=calls),))
    # A counter that is never reset may let only the first turn go.
    yield evolve(plan, turns=(idle, idle))


def _is_broken(run: HookRun) -> bool:
    return bool(run.problem or run.never_launched)


def _without_numbers(reason: str) -> str:
    """A reason may count the tries, and is the same reason for all that."""
    return re.sub(r"\d+", "", reason)


def _counting(run: HookRun) -> str:
    return f"Or count the tries for each {DIALECTS[run.host].turn_field}, and give up after a few."


def _announced_limit(reasons: Sequence[str], rounds: int) -> int | None:
    """As in "attempt 250 of 500". A score that stands still, such as "24 of 30 tests pass", is none."""
    earlier = _PROGRESS.findall(reasons[-2]) if len(reasons) > 1 else []
    pairs = (map(int, pair) for pair in _PROGRESS.findall(reasons[-1]) if pair not in earlier)
    return next((limit for done, limit in pairs if abs(done - rounds) <= 2 and limit >= done), None)


def _still_blocking(run: HookRun, plan: Plan, count: int, cap: int | None, settling: str) -> Symptom:
    turn = plan.turns[-1]
    model = "a model that does not satisfy it"
    if turn.between or turn.rewords:
        model = "a model that " + ("works between its blocks" if turn.between else "words each answer anew")
    limit = (
        f"'s cap of {cap} continuations starts anew at each tool call"
        if cap
        else " has no cap on continuations"
    )
    later = " in the session's second turn" if len(plan.turns) > 1 else ""
    return Symptom(
        code="stop-loop",
        problem=f"blocked {count:,} times in a row, whatever `stop_hook_active` said, and had not let go of "
        f"{model}{later}: {clip(reason_of(run), 160)}",
        consequence=f"{run.host.title}{limit}, so the turn burns tokens for as long as the hook blocks. "
        f"{settling}".strip(),
        fix=_counting(run),
        remedies=tuple(remedies_for(run.event, {"blocked"})),
    )


def _deadlock(run: HookRun, refused: RefusedRepair, count: int) -> Symptom:
    call, guard = refused.call, refused.guard
    text = call.command or f"{call.tool} {call.args.get('file_path', '')}"
    repair = clip(text.removeprefix("*** Begin Patch\n").partition("\n")[0])
    return Symptom(
        code="deadlock",
        problem=f"blocked {count:,} times in a row for a repair ({clip(reason_of(run))}), and the "
        f"{guard.event} hook `{guard.label}` blocks the model's `{repair}` each time "
        f"({clip(call.reason or '')})",
        consequence=f"The model can neither finish nor comply, and {run.host.title} does not end the turn.",
        fix=f"{_counting(run)} Have the guard pass that repair too.",
        remedies=tuple(remedies_for(run.event, {"blocked"})),
    )


def _taking_turns(run: HookRun, others: Sequence[Handler], count: int) -> Symptom:
    return Symptom(
        code="deadlock",
        problem="takes turns with " + " and ".join(f"`{other.label}`" for other in others) + " in blocking",
        consequence=f"In {count:,} rounds they never passed together, "
        f"so {run.host.title} did not end the turn.",
        fix="Once a hook has given up, it must keep passing for the rest of the turn.",
    )

"""Turns that never end: a Stop hook that never lets go, two hooks that deadlock, a goal that cannot end."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence

from attrs import evolve

from turnflow.hooks.handler import Handler
from turnflow.hooks.moments import CALL_GUARDS, STOPS, Moment
from turnflow.hosts import MOMENT_OF
from turnflow.lifecycle import events as e
from turnflow.lifecycle.points import stop_moment
from turnflow.render.text import clip
from turnflow.testing.portable import own_uses
from turnflow.testing.probe import inputs
from turnflow.testing.probe.dialects import DIALECTS
from turnflow.testing.probe.plans import CAP, Plan, PlannedTurn, is_call_of
from turnflow.testing.probe.report import ProbeFinding, ProbeReport, Symptom
from turnflow.testing.probe.shrink import shrink
from turnflow.testing.probe.symptoms import broken, trigger_of
from turnflow.testing.probe.trials import Trial, TrialRunner
from turnflow.testing.replies import Reply, bash, edit
from turnflow.testing.result import HookRun, ToolCall

ROUNDS = 250
"""A hook that blocks this often in a row is taken never to give up."""
TOPIC = "models that never satisfy a Stop hook, or work between its blocks"

_SHARE = 0.5
_USUAL_TRIES = 5
_REASONS_A_HOOK = 2
_ROUNDS_A_SECOND = 3
"""Of the budget: what a hook that always gave up may cost in further tries."""
_PROGRESS = re.compile(r"(\d{1,6}) ?(?:/|of|out of) ?(\d{1,6})")
_DEMANDS = re.compile(
    r"`([^`\n]{2,200})`|\B['\"]([^'\"\n]{2,200})['\"]\B"
    r"|\b(?:[Rr]e-?run|[Rr]un|[Ee]xecute|[Uu]se|with|via):? ([\w./-][^\n,;()`]{1,200}?)"
    r"(?=[.!]?(?:$|[\n,;(]| (?:before|to|and|first|then|now|until|so)\b)|[.!] )"
)
_FILE = re.compile(r"(?<![\w/.-])[\w.-]{0,80}(?:/[\w.-]{1,80})*[./][\w-]{1,80}")


class StopLoopSearch:
    """Follows up each Stop block with models that keep coming back."""

    def __init__(self, runner: TrialRunner, report: ProbeReport) -> None:
        self._trials = runner
        self._report = report
        self._reasons: dict[str, set[str]] = {}
        self._later: list[tuple[list[HookRun], Plan]] = []
        self._spare: list[tuple[list[HookRun], Plan]] = []
        self._bounded: set[str] = set()
        self._spent: Counter[str] = Counter()
        self.overruled: dict[str, int] = {}
        """The hooks that the host's own cap stopped, each with that cap."""

    async def follow(self, seen: Trial) -> list[Trial]:
        """Try the idle model on each new reason. Returns its trials, as they may show other faults."""
        trials = []
        for number, turn in enumerate(seen.plan.turns, 1):
            event = self._trials.host.event_at[stop_moment(turn.twist == "subagent")]
            runs = [run for run in seen.result.runs_of(event) if run.turn == number and _blocks_stop(run)]
            idle = evolve(turn, rounds=ROUNDS, twist="subagent" if turn.twist == "subagent" else None)
            plan = Plan((idle,), asks=seen.plan.asks)
            if fresh := [
                run for run in runs if not self._is_settled(run.handler) and self._is_new_reason(run)
            ]:
                trials.append(await self._play(plan))
                others = list(_other_models(plan, _reason(fresh[0])))
                if any(run.handler.id in self.overruled for run in fresh):
                    # Only a model that works gets past the host's cap, so that one cannot wait.
                    trials.append(await self._play(others.pop(0)))
                self._later += [(fresh, other) for other in others]
            elif len(runs) > len({run.handler.id for run in runs}):
                # It blocked twice on this input, which may be the one on which it never gives up.
                self._spare.append((runs, plan))
        return trials

    async def try_other_models(self) -> list[Trial]:
        trials = []
        for queue, allowance in (
            (self._later, math.inf),
            (self._spare, _ROUNDS_A_SECOND * self._trials.budget),
        ):
            while queue:
                runs, plan = queue.pop(0)
                if any(
                    not self._is_settled(r.handler) and self._spent[r.handler.id] < allowance for r in runs
                ):
                    trials.append(await self._play(plan))
        return trials

    def _is_new_reason(self, run: HookRun) -> bool:
        known, reason = self._reasons.setdefault(run.handler.id, set()), re.sub(r"\d+", "", _reason(run))
        if reason in known or len(known) == _REASONS_A_HOOK:
            return False
        known.add(reason)
        return True

    def _is_settled(self, handler: Handler) -> bool:
        looping = self._report.has(handler, "stop-loop", "deadlock", "broken-hook")
        return MOMENT_OF[handler.event] in STOPS and (
            looping or handler.id in self._bounded | self._trials.set_aside
        )

    async def _play(self, plan: Plan) -> Trial:
        handlers = [handler for handler in self._trials.everyone if not self._is_settled(handler)]
        trial = await self._trials.play(plan, handlers, loop_until=self._trials.share(_SHARE))
        self._spent.update(run.handler.id for run in trial.result.hook_runs)
        await self._judge(trial)
        return trial

    async def _judge(self, trial: Trial) -> None:
        rounds = _rounds(trial)
        for end in _cappings(trial):
            if end.cap and end.cap == self._trials.hooks.setup.settings.host_stop_cap:
                self.overruled |= dict.fromkeys(end.hooks, end.cap)
        if not (trial.cut or _hit_the_cap(trial)):
            return
        blockers = {run.handler.id: run for run in trial.result.hook_runs if _blocks_stop(run)}
        if len(rounds) <= CAP:
            for hook in rounds[-1] if len(rounds) > _USUAL_TRIES and not self._trials.has_time else ():
                self._report.note(
                    blockers[hook].handler,
                    f"had blocked {len(rounds)} times in a row when the budget ran out, too few to call it "
                    "endless. A larger --budget tells",
                )
            return
        recent = [run for hook, run in blockers.items() if any(hook in round for round in rounds[-CAP:])]
        constant = [run for run in recent if all(run.handler.id in round for round in rounds[-CAP:])]
        for run in constant:
            if limit := _announced_limit(_reason(run), len(rounds)):
                self._report.note(
                    run.handler, f"says that it gives up after {limit:,} tries. That was not awaited"
                )
                self._bounded.add(run.handler.id)
            else:
                await self._report_loop(trial, [run], len(rounds))
        if not constant:
            await self._report_loop(trial, recent, len(rounds))

    async def _report_loop(self, seen: Trial, runs: Sequence[HookRun], rounds: int) -> None:
        run, *others = runs

        def loops(trial: Trial) -> bool:
            return _hit_the_cap(trial) and all(
                any(each.handler.id in round for each in runs) for round in _rounds(trial)[-CAP:]
            )

        short = evolve(seen.plan, turns=tuple(evolve(turn, rounds=CAP) for turn in seen.plan.turns))
        plainest = Plan((PlannedTurn(rounds=CAP, twist=short.turns[0].twist, role=short.turns[0].role),))
        trial = await shrink(self._trials, evolve(seen, plan=short), loops, [plainest])
        if trial is None:
            self._report.note(run.handler, f"blocked {rounds} times in a row, but not in a new session")
            return
        plan, partners = trial.plan, tuple(other.handler for other in others)
        cap = self._trials.hooks.setup.settings.host_stop_cap
        if others:
            fault = _taking_turns(run, partners)
        elif run.problem or run.never_launched:
            fault = broken(run)
        elif deadlock := await self._deadlock(plan, run):
            plan, call, guard = deadlock
            fault, partners = _deadlock(run, call, guard), (guard,)
        else:
            fault = _endless(run, plan, cap)
        self._report.findings.append(
            ProbeFinding(
                fault=fault,
                handler=run.handler,
                others=partners,
                plan=plan,
                trigger=trigger_of(plan, run.host),
            )
        )

    async def _deadlock(self, plan: Plan, run: HookRun) -> tuple[Plan, ToolCall, Handler] | None:
        """A repair that the Stop hook demands, and that another hook refuses every time."""
        guards = {h.id: h for h in self._trials.everyone if MOMENT_OF[h.event] in CALL_GUARDS}
        asks = plan.asks or any(MOMENT_OF[guard.event] is Moment.APPROVAL for guard in guards.values())
        for repair in (*_repairs(_reason(run)), inputs.PLAIN_EDIT) if guards else ():
            for rounds in (2, CAP):
                turns = (*plan.turns[:-1], evolve(plan.turns[-1], between=(repair,), rounds=rounds))
                trial = await self._trials.play(Plan(turns, asks=asks), until=self._trials.share(0.2))
                (_, args), *_ = own_uses(self._trials.host, repair["call"], repair["args"])
                tries = [call for call in trial.result.calls if call.called.args == args]
                tries = tries[-rounds:]
                if len(tries) < 2 or not all(
                    call.hook in guards for call in tries[: -1 if trial.cut else None]
                ):
                    break
            else:
                if trial.cut or _hit_the_cap(trial):
                    return trial.plan, tries[0], guards[tries[0].hook or ""]
        return None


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
                    problem=f"blocks update_goal each time that the model retries it: {clip(_reason(run))}",
                    consequence="That call is what ends a goal, so Codex starts turn after turn without end.",
                    fix="Let update_goal through, or narrow the matcher to the tools that the hook is about.",
                )
                report.findings.append(ProbeFinding(fault=fault, handler=run.handler, plan=trial.plan))


def _other_models(plan: Plan, reason: str) -> Iterator[Plan]:
    """One that works, one that obeys the hook, and one that retries a risky call."""
    (idle,) = plan.turns
    working = evolve(idle, between=(inputs.PLAIN_EDIT, inputs.FAILING_TEST), works_first=True, rewords=True)
    yield evolve(plan, turns=(working,))
    for calls in (tuple(_repairs(reason)), (bash(inputs.RISKY_COMMANDS[0]),)):
        if calls:
            yield evolve(plan, turns=(evolve(idle, between=calls),))
    # A counter that is never reset may let only the first turn go.
    yield evolve(plan, turns=(idle, idle))


def _blocks_stop(run: HookRun) -> bool:
    """In Claude Code, context sends the model back too."""
    if run.moment not in STOPS or run.verdict is None or run.handler.is_async:
        return False
    return run.host.events[run.event].fold([run.verdict], [0])[0] == "block"


def _reason(run: HookRun) -> str:
    return (run.verdict and (run.verdict.reason or run.verdict.context)) or ""


def _rounds(trial: Trial) -> list[set[str]]:
    """The hooks that blocked in each round of the turn that had the most, counting the capped round."""
    turns: dict[str | None, list[set[str]]] = {}
    longest: list[set[str]] = []
    for record in trial.result.records:
        event = record.event
        if isinstance(event, e.TurnStarted):
            turns[event.agent] = []
        elif isinstance(event, e.StopBlocked):
            turns[event.agent].append({block.hook or "" for block in event.blocks})
        elif isinstance(event, e.TurnCompleted) and event.reason == "cap":
            turns[event.agent].append(set(event.hooks))
        longest = max(turns.get(event.agent, []), longest, key=len)
    return longest


def _cappings(trial: Trial) -> list[e.TurnCompleted]:
    events = (record.event for record in trial.result.records)
    return [event for event in events if isinstance(event, e.TurnCompleted) and event.reason == "cap"]


def _hit_the_cap(trial: Trial) -> bool:
    """Ours, which stands for a loop without end. The host's own cap is an end."""
    ours = max(CAP, *(turn.rounds for turn in trial.plan.turns))
    return any(end.cap == ours for end in _cappings(trial))


def _bound_it(run: HookRun) -> str:
    counting = f"count the tries for each {DIALECTS[run.host].turn_field} and give up after a few"
    return f"Exit 0 when stop_hook_active is true, or {counting}."


def _announced_limit(reason: str, rounds: int) -> int | None:
    """As in "attempt 250 of 500"."""
    pairs = ((int(done), int(limit)) for done, limit in _PROGRESS.findall(reason))
    return next((limit for done, limit in pairs if abs(done - rounds) <= 2 and limit >= done), None)


def _repairs(reason: str) -> Iterator[Reply]:
    """What a model that obeys `reason` would call."""
    reason = reason[:2000]
    paths = list(dict.fromkeys(_FILE.findall(reason)))[:3]
    commands = dict.fromkeys("".join(groups).strip() for groups in _DEMANDS.findall(reason))
    yield from map(bash, [command for command in commands if command][:3])
    for path in paths:
        yield from (edit(path, "fixed", old="broken"), bash(f"echo fixed > {path}"))
        if re.search(r"\b(?:remove|delete|clear|clean)", reason, re.IGNORECASE):
            yield bash(f"rm {path}")


def _endless(run: HookRun, plan: Plan, cap: int | None) -> Symptom:
    turn = plan.turns[-1]
    model = "a model that never satisfies it"
    if turn.between or turn.rewords:
        model = "a model that " + ("works between its blocks" if turn.between else "words each answer anew")
    limit = (
        f"'s cap of {cap} continuations starts anew at each tool call"
        if cap
        else " has no cap on continuations"
    )
    later = ", in the session's second turn" if len(plan.turns) > 1 else ""
    return Symptom(
        code="stop-loop",
        problem=f"never gives up on {model}{later}: {clip(_reason(run), 160)}",
        consequence=f"{run.host.title}{limit}, so the turn loops for ever and burns tokens.",
        fix=_bound_it(run),
    )


def _deadlock(run: HookRun, call: ToolCall, guard: Handler) -> Symptom:
    text = call.command or f"{call.tool} {call.args.get('file_path', '')}"
    repair = clip(text.removeprefix("*** Begin Patch\n").partition("\n")[0])
    return Symptom(
        code="deadlock",
        problem=f"demands a repair ({clip(_reason(run))}), and the {guard.event} hook `{guard.label}` blocks "
        f"the model's `{repair}` each time ({clip(call.reason or '')})",
        consequence=f"The model can neither finish nor comply, so in {run.host.title} "
        "the turn loops for ever.",
        fix=f"Let the guard pass that repair, and bound the {run.event} hook. {_bound_it(run)}",
    )


def _taking_turns(run: HookRun, others: Sequence[Handler]) -> Symptom:
    return Symptom(
        code="deadlock",
        problem="takes turns with " + " and ".join(f"`{other.label}`" for other in others) + " in blocking",
        consequence=f"They never pass in the same round, so in {run.host.title} the turn loops for ever.",
        fix=f"Once a hook has given up, it must keep passing for the rest of the turn. {_bound_it(run)}",
    )

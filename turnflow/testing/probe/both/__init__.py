"""`--host both`: a probe on each host, and one finding for each hook that they treat differently."""

import os
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from itertools import chain, zip_longest
from pathlib import Path
from typing import Any

from attrs import evolve

from turnflow.analysis.untested import places_of
from turnflow.config.hookset import HookSet
from turnflow.hooks.handler import Handler
from turnflow.hooks.moments import Moment
from turnflow.hosts import HOSTS, MOMENT_OF
from turnflow.lifecycle.events import HostName
from turnflow.testing.probe.both.comparison import Comparison, Sightings
from turnflow.testing.probe.both.merging import differing, merged_findings, merged_notes
from turnflow.testing.probe.both.pairs import HookPair, SharedHooks, hooks_for_both, other_than
from turnflow.testing.probe.both.remedies import for_a_refusal
from turnflow.testing.probe.plans import Plan
from turnflow.testing.probe.report import HostDifference, ProbeFinding, ProbeReport
from turnflow.testing.probe.search import DEFAULT_BUDGET, DEFAULT_OUT, Search
from turnflow.testing.probe.trials import TrialRunner
from turnflow.testing.probe.words import source_of

__all__ = ["BothSearch", "hooks_for_both"]

TOPIC = "the same input on both hosts"
_SHARE_OF_A_HOST = 0.36


class BothSearch:
    """It is used as a `Search` is, and takes the same options."""

    def __init__(
        self,
        shared: SharedHooks,
        *,
        cwd: str | os.PathLike[str] = ".",
        budget: float = DEFAULT_BUDGET,
        out: str | os.PathLike[str] = DEFAULT_OUT,
        **options: Any,
    ) -> None:
        self._shared = shared
        self._cwd = Path(cwd).resolve()
        self._out = self._cwd / out
        self._sightings = {name: Sightings() for name in shared.sets}
        self._searches = {
            name: Search(
                hooks,
                cwd=cwd,
                budget=budget,
                share=_SHARE_OF_A_HOST,
                out=out,
                on_trial=self._sightings[name].take,
                **options,
            )
            for name, hooks in shared.sets.items()
        }
        self._runners = {
            name: TrialRunner(_with_any_subagent(search.hooks), search.venue, budget, search.report.setup)
            for name, search in self._searches.items()
        }
        fullest = max(self._searches.values(), key=lambda search: len(search.handlers))
        self.hooks, self.venue = max(shared.sets.values(), key=lambda hooks: len(hooks.files)), fullest.venue
        self._pairs = [running for pair in shared.pairs if (running := self._running(pair))]
        self.handlers = [next(iter(pair.values())) for pair in self._pairs]
        self.report = evolve(
            fullest.report,
            budget=budget,
            hosts=tuple(shared.sets),
            findings=[],
            notes=[],
            runs=[],
            outcomes={},
            untested=[],
        )

    async def run(
        self, on_progress: Callable[[float, float], object] = lambda spent, budget: None
    ) -> ProbeReport:
        report, began = self.report, time.monotonic()

        def tick(*_: float) -> None:
            on_progress(time.monotonic() - began, report.budget)

        with ExitStack() as stack:
            for search in self._searches.values():
                stack.enter_context(closing(search.venue))
            parts = {name: await search.explore(tick) for name, search in self._searches.items()}
            spent = sum(part.seconds for part in parts.values())
            for runner in self._runners.values():
                runner.start(tick, spent=spent)
            differences = [*self._refusals(), *await self._compare()]
        self._gather(parts, differences)
        report.seconds = time.monotonic() - began
        for finding in report.findings:
            finding.save(self._out)
        return report

    def stop(self) -> None:
        self.report.interrupted = True
        for search in self._searches.values():
            search.stop()
        for runner in self._runners.values():
            runner.stop()

    def _running(self, pair: HookPair) -> HookPair:
        return {name: hook for name, hook in pair.items() if hook in self._searches[name].handlers}

    def _refusals(self) -> Iterator[ProbeFinding]:
        """A declaration tells these, so they are found even for a hook that is not run."""
        for pair in self._shared.pairs:
            name, hook = next(iter(pair.items()))
            if hook.id in self._shared.refusals and not self._has_a_stand_in(hook, other_than(name)):
                outcomes = {name: "runs the hook", other_than(name): self._shared.refusals[hook.id]}
                difference = HostDifference(
                    input="", outcomes=dict(sorted(outcomes.items())), fix=for_a_refusal(hook)
                )
                yield differing(hook, difference, Plan(()), hosts=())

    def _has_a_stand_in(self, hook: Handler, host: HostName) -> bool:
        """A hook for failed calls is not missed where the same command runs after every call."""
        after_any = HOSTS[host].event_at[Moment.AFTER_TOOL], hook.label
        declared = ((other.event, other.label) for other in self._shared.sets[host].handlers)
        return MOMENT_OF[hook.event] is Moment.TOOL_FAILED and after_any in declared

    async def _compare(self) -> list[ProbeFinding]:
        """The hooks take turns, so that a short budget gives each its share."""
        comparison, found = Comparison(self._runners), dict[int, ProbeFinding]()
        queues = [
            [(number, plan) for plan in self._inputs_for(pair)]
            for number, pair in enumerate(self._pairs)
            if len(pair) > 1
        ]
        for number, plan in filter(None, chain(*zip_longest(*queues))):
            pair = self._pairs[number]
            if number not in found and (effects := await comparison.differs(pair, plan)):
                name, hook = next(iter(pair.items()))
                source = source_of(hook, self._shared.sets[name], self._cwd)
                difference = await comparison.describe(pair, plan, effects, source)
                found[number] = differing(hook, difference, plan, hosts=tuple(difference.outcomes))
        return list(found.values())

    def _inputs_for(self, pair: HookPair) -> list[Plan]:
        seen = (self._sightings[name].of(hook) for name, hook in pair.items())
        plans: list[Plan] = []
        for plan in chain(*zip_longest(*seen)):
            plans += [plan] if plan and plan not in plans else []
        return plans

    def _gather(self, parts: dict[HostName, ProbeReport], differences: list[ProbeFinding]) -> None:
        report = self.report
        first = {hook.id: next(iter(pair.values())) for pair in self._shared.pairs for hook in pair.values()}
        places = {
            hook: place for hooks in self._shared.sets.values() for hook, place in places_of(hooks).items()
        }
        order = list(first)
        for finding in differences:
            finding.place = places.get(finding.handler.id, "")
        report.findings = merged_findings(differences, list(parts.values()), first)
        report.findings.sort(key=lambda finding: order.index(finding.handler.id))
        report.notes = merged_notes(parts, first, {finding.handler.id for finding in differences})
        runs: Counter[str] = Counter()
        for part in parts.values():
            for hook, count in part.runs:
                runs[first[hook.id].id] += count
                report.outcomes.setdefault(first[hook.id].id, Counter()).update(part.outcomes[hook.id])
        report.runs = [(hook, runs[first[hook.id].id]) for hook in self.handlers]
        report.outcomes |= {hook.id: report.outcomes[first[hook.id].id] for hook in self.handlers}
        is_cut_short = not all(runner.has_time for runner in self._runners.values())
        for pair in self._pairs:
            (name, hook), *others = pair.items()
            if not others and hook.id not in self._shared.refusals:
                report.note(
                    hook, f"is declared only for {HOSTS[name].title}, so nothing was compared with it"
                )
            elif others and is_cut_short and not report.has(hook, "hosts-differ"):
                report.note(hook, f"was not tried in full before the search ended: {TOPIC}", "budget")
        report.untested = list(
            {
                (hook.place, hook.event, hook.hook): hook for part in parts.values() for hook in part.untested
            }.values()
        )
        report.not_in_copy = list(dict.fromkeys(line for part in parts.values() for line in part.not_in_copy))
        report.sessions = sum(part.sessions for part in parts.values()) + sum(
            runner.sessions for runner in self._runners.values()
        )
        cut_short = [topic for part in parts.values() for topic in part.not_covered]
        report.not_covered = list(dict.fromkeys(cut_short + [TOPIC] * is_cut_short))


def _with_any_subagent(hooks: HookSet) -> HookSet:
    """A type of subagent that one host's user has not defined is no difference in the hook."""
    return evolve(hooks, setup=evolve(hooks.setup, settings=evolve(hooks.setup.settings, agent_types=None)))

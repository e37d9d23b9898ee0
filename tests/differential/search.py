"""The driver: runs drawn cases through a reference and a candidate, and keeps one small case of each kind."""

import hashlib
import re
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from attrs import Factory, define, field

from tests.differential.comparison import compare, signature
from tests.differential.conformance import case_files, expected_from
from tests.differential.drawing import draw_plan
from tests.differential.excuses import Excuse
from tests.differential.plan import Host
from tests.differential.shrinking import shrink
from tests.differential.subject import Failure
from tests.differential.tally import Kind, Tally

# A case that is saved becomes a test, so the reference must have done the same this many more times.
RERUNS_BEFORE_SAVING = 2


@define(kw_only=True)
class Search:
    host: Host
    reference: Callable
    candidate: Callable
    seed: int
    output: Path
    shrink_budget: int
    excuses: tuple[Excuse, ...] = ()
    announce: Callable[[str], None] = lambda line: None
    tally: Tally = field(init=False, factory=Tally)
    _lock: threading.Lock = Factory(threading.Lock)

    def run(self, sessions, jobs):
        """Add to `tally`, which stays true if the search is interrupted."""
        pool = ThreadPoolExecutor(jobs)
        try:
            for number, _ in enumerate(pool.map(self._session, range(1, sessions + 1)), 1):
                if number % 100 == 0:
                    self.announce(f"{number} of {sessions} sessions")
        finally:
            pool.shutdown(cancel_futures=True)
        return self.tally

    def _session(self, number):
        with self._lock:
            plan = draw_plan(self.host.plans, self.seed, number)
        case = self.host.build(plan)
        outcome = self.reference(case)
        found = compare(case, outcome, self.candidate(case))
        lines = self._unexcused(case, outcome, found)
        race = None
        if lines:
            race = lines[0] if self.candidate is self.reference else self._race(case, outcome, reruns=1)
        with self._lock:
            self.tally.sessions += 1
            if race:
                self.tally.races[number] = race
            elif found and not lines:
                self.tally.excused += 1
            elif not found and isinstance(outcome, Failure):
                self.tally.refused[number] = outcome.message
            if race or not lines:
                return
            name = signature(lines[0], outcome)
            kind = self.tally.kinds.setdefault(name, Kind(lines[0]))
            kind.sessions.append(number)
            if len(kind.sessions) > 1:
                return
        self._keep(number, plan, name, {repr(case): (outcome, lines)})

    def _unexcused(self, case, outcome, lines):
        case = case if isinstance(outcome, Failure) else {**case, "expected": outcome}
        return [line for line in lines if not any(excuse.covers(case, line) for excuse in self.excuses)]

    def _race(self, case, outcome, reruns):
        """The first line in which the reference differs from itself, if it does."""
        for _ in range(reruns):
            if lines := compare(case, outcome, self.reference(case)):
                return lines[0]
        return None

    def _keep(self, number, plan, name, differing):
        """Shrink the first session of a kind, and save it unless it turns out to race."""

        def still_differs(case):
            outcome = self.reference(case)
            lines = self._unexcused(case, outcome, compare(case, outcome, self.candidate(case)))
            differing[repr(case)] = outcome, lines
            return bool(lines) and signature(lines[0], outcome) == name

        kind = self.tally.kinds[name]
        small = shrink(plan, self.host.build, still_differs, self.shrink_budget)
        for case in map(self.host.build, (small, plan)):
            outcome, lines = differing[repr(case)]
            if not (race := self._race(case, outcome, RERUNS_BEFORE_SAVING)):
                kind.example, kind.path = lines[0], self._save(case, outcome, name, number)
                self.announce(f"saved {kind.path}")
                return
        with self._lock:
            self.tally.races[number] = race
            kind.sessions.remove(number)
            if not kind.sessions:
                del self.tally.kinds[name]

    def _save(self, case, outcome, name, number):
        saved = {"description": f"Drawn as session {number} of seed {self.seed}: {name}.", **case}
        if not isinstance(outcome, Failure):
            saved["expected"] = expected_from(case, outcome)
        words = "-".join(re.findall(r"[a-z]+", name.lower()))[:60]
        path = self.output / f"{words}-{hashlib.sha256(repr(case).encode()).hexdigest()[:6]}.json"
        self.output.mkdir(parents=True, exist_ok=True)
        case_files.save(path, saved)
        return path

"""Feeds recorded turns to the host's own rules, with hooks that really run or with stand-ins for them."""

import asyncio
from collections.abc import Awaitable, Callable

from attrs import evolve

from turnflow.analysis.rerun.stand_ins import StandIns
from turnflow.analysis.verify.feeder import TurnFeeder
from turnflow.hosts import HOSTS, new_state
from turnflow.lifecycle import events as e
from turnflow.lifecycle.machines import SessionPhase
from turnflow.lifecycle.state import State
from turnflow.lifecycle.step import Batch, step
from turnflow.lifecycle.work import RunHook
from turnflow.sources.recorded import RecordedAnswer, RecordedTurn, Stretch, stdout_for

HookResult = e.HookExited | e.HookErrored


class HookedFeeder(TurnFeeder):
    """After each of its parent's methods, await `run_hooks`."""

    def __init__(
        self,
        opening: e.SessionOpened,
        stand_ins: StandIns,
        take: Callable[[State, e.Input], Batch] = step,
        run_hook: Callable[[RunHook], Awaitable[HookResult]] | None = None,
    ) -> None:
        """`take` is `step`, or a function that also logs the batch."""
        super().__init__(opening.host)
        self.state = new_state()
        self.events: list[e.Event] = []
        """Those of the current stretch."""
        self.wakings: list[HookResult] = []
        """Results that would start a turn. They are held back until the recording has such a turn."""
        self._opening = opening
        self._stand_ins = stand_ins
        self._take = take
        self._run_hook = run_hook
        self._running: list[RunHook] = []
        self._recorded: dict[int, RecordedAnswer | None] = {}

    def wake(self, stretch: Stretch) -> None:
        """Lets the hooks start the turn whose first stretch this is."""
        self._begin(stretch)
        while self.wakings:
            self._feed(self.wakings.pop(0))
        self._answer_work()

    async def close(self) -> None:
        if self.state.phase is SessionPhase.OPEN:
            self._feed(e.CloseRequested())
            await self.run_hooks()

    async def run_hooks(self) -> None:
        """Until the turn waits for nothing but the model, or for what the recording does not hold."""
        while self._running:
            works, self._running = self._running, []
            real = [work for work in works if work.run not in self._recorded]
            for work in works:
                if work.run in self._recorded:
                    self._feed(self._stand_in_for(work, self._recorded.pop(work.run)))
            if real and self._run_hook:
                await self._run_together(real, self._run_hook)
            self._answer_work()

    async def _run_together(
        self, works: list[RunHook], run: Callable[[RunHook], Awaitable[HookResult]]
    ) -> None:
        tasks = [asyncio.ensure_future(run(work)) for work in works]
        handlers = {work.run: work.handler for work in works}
        try:
            for ending in asyncio.as_completed(tasks):
                result = await ending
                wakes = self.state.host.verdict_of(handlers[result.run], result).wake_text is not None
                if wakes and None not in self.state.busy:
                    self.wakings.append(result)
                else:
                    self._feed(result)
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    def _stand_in_for(self, work: RunHook, answer: RecordedAnswer | None) -> HookResult:
        if answer and (fault := answer.verdict.fault):
            return e.HookExited(run=work.run, exit_code=1, stderr=fault.subject or "")
        printed = stdout_for(answer, HOSTS[self._opening.host]) if answer else ""
        return e.HookExited(run=work.run, exit_code=0, stdout=printed)

    def _begin(self, stretch: Stretch) -> None:
        super()._begin(stretch)
        self.events = []

    def _reopen(self, turn: RecordedTurn) -> None:
        """A session that the recording restarts is closed by `Rerunner` first, so that its hooks are run."""
        if (phase := self.state.phase) is not SessionPhase.OPEN:
            self._feed(evolve(self._opening, source="startup" if phase is SessionPhase.NEW else "resume"))

    def _step(self, input: e.Input) -> Batch:
        batch = self._take(self.state, input)
        self.events += batch.events
        self._running = [work for work in self._running if work.id not in batch.cancel]
        hooks = [work for work in batch.start if isinstance(work, RunHook)]
        self._running += hooks
        due: dict[str, RecordedAnswer] = {}
        for work in (work for work in hooks if work.handler in self._stand_ins):
            point = self.state.runs[work.run].point
            self._due.clear()
            if point and self._hear_answers(point):
                due = self._stand_ins.by_handler(self._due)
            self._recorded[work.run] = due.pop(work.handler.id, None)
        return evolve(batch, start=tuple(work for work in batch.start if not isinstance(work, RunHook)))

    def _answer_work(self) -> None:
        """Hooks come first: no script returns, and no user answers, while they judge a call."""
        while self.ruled.ending is None and not self._running and (self._work or self._scripts):
            if input := self._answer_to(self._work.popleft()) if self._work else self._scripts.pop():
                self._feed(input)

"""Plays plans through the real hooks, against the clock."""

import asyncio
import math
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import aclosing, suppress
from statistics import median
from typing import Any

from attrs import evolve, frozen

from turnflow.config.hookset import HookSet
from turnflow.hooks.handler import Handler
from turnflow.hooks.moments import Moment
from turnflow.hosts import HOSTS, MOMENT_OF
from turnflow.lifecycle import events as e
from turnflow.lifecycle.points import HookPoint
from turnflow.lifecycle.values import Call
from turnflow.runtime.player import Player
from turnflow.runtime.runner import HookRunner
from turnflow.runtime.scratch import Venue, Workspace
from turnflow.testing.probe.plans import CAP, Plan
from turnflow.testing.result import HookRun, Result
from turnflow.testing.spills import remove_spills

_POLL_SECONDS = 0.05
_CLOSING_SECONDS = 0.15
_SPARE_SECONDS = 1.2
"""Of the budget, for starting and for killing what still runs."""
_SLOW_SECONDS = 0.5
_ASYNC_SECONDS = 1.0
_KEEP_STATE = (Moment.SESSION_START, Moment.SUBAGENT_START, Moment.PROMPT, Moment.SESSION_END)
"""Other hooks may rely on what these set up and clear away."""


@frozen
class Trial:
    plan: Plan
    result: Result
    cut: bool = False
    """Time ran out, or a hook held the session up."""
    waited: Mapping[str, float] = {}
    """For how long each hook had been running at that moment."""

    def runs_of(self, handler: Handler) -> list[HookRun]:
        return [run for run in self.result.hook_runs if run.handler.id == handler.id]


class TrialRunner:
    def __init__(self, hooks: HookSet, venue: Venue, budget: float) -> None:
        self.host = HOSTS[hooks.host]
        self.handlers = hooks.handlers
        self.cwd = venue.cwd
        self._venue = venue
        self.budget = budget
        self.deadline = math.inf
        self.max_hook_wait = max(budget / 8, min(budget / 4, 3.5))
        """How long one run may hold up the search."""
        self.set_aside: set[str] = set()
        """Hooks that would hold up every session."""
        self.sessions = 0
        self.runs: Counter[str] = Counter()
        self._seconds: defaultdict[str, list[float]] = defaultdict(list)
        # Without `listed`, opening a session records no plugin's baseline in the user's home.
        self.hooks = evolve(hooks, listed=(), withheld=())

    def start(self, tick: Callable[[], object], *, spent: float = 0) -> None:
        """Start the clock. `tick` is called now and then while hooks run."""
        self.deadline = min(self.deadline, self.share(1) - spent - min(_SPARE_SECONDS, self.budget / 6))
        self._tick = tick

    @property
    def has_time(self) -> bool:
        return time.monotonic() < self.deadline

    def share(self, fraction: float) -> float:
        """The time at which this part of the budget, counted from now, is spent."""
        return time.monotonic() + fraction * self.budget

    @property
    def everyone(self) -> list[Handler]:
        return [handler for handler in self.handlers if handler.id not in self.set_aside]

    def taking_part(self, plan: Plan) -> list[Handler]:
        def is_needed(handler: Handler) -> bool:
            if plan.only and handler.event == plan.only.event:
                return handler == plan.only
            if plan.aims_at is None or MOMENT_OF[handler.event] in plan.aims_at:
                return True
            return (
                MOMENT_OF[handler.event] in _KEEP_STATE
                and median(self._seconds[handler.id] or [0]) < _SLOW_SECONDS
            )

        return list(filter(is_needed, self.everyone))

    def is_of_use(self, plan: Plan) -> bool:
        events = {MOMENT_OF[handler.event] for handler in self.everyone if plan.only in (None, handler)}
        return bool(events if plan.aims_at is None else events & plan.aims_at)

    async def play(
        self,
        plan: Plan,
        handlers: Sequence[Handler] | None = None,
        *,
        patient: bool = False,
        until: float = math.inf,
        loop_until: float = math.inf,
    ) -> Trial:
        """It ends at the first timeout, at `until`, and at `loop_until` if a Stop loop has passed the cap."""
        handlers = self.taking_part(plan) if handlers is None else handlers
        max_hook_wait = math.inf if patient else self.max_hook_wait

        watch = _TrialWatch()

        def is_over() -> bool:
            limit = min(self.deadline, until, loop_until if watch.stop_blocks > CAP else math.inf)
            return time.monotonic() >= limit or max(watch.waited().values(), default=0) > max_hook_wait

        if is_over():
            return Trial(plan, Result(()), cut=True)
        with tempfile.TemporaryDirectory(prefix="turnflow-probe-") as folder, self._venue.lend() as workspace:
            player = Player(
                plan.scenario(self.host),
                hooks=evolve(self.hooks, handlers=tuple(handlers)),
                cwd=self.cwd,
                workspace=workspace,
                state_folder=folder,
                on_record=watch.see,
                durable=False,
                only_hooks_refuse=True,
                await_async=min(_ASYNC_SECONDS, self.max_hook_wait),
            )
            playing = asyncio.ensure_future(player.play())
            try:
                while not (playing.done() or watch.timed_out or is_over()):
                    self._tick()
                    await asyncio.wait([playing], timeout=_POLL_SECONDS)
                # What follows from ending the session early is no part of the plan.
                trial = Trial(
                    plan,
                    Result([_restored(record, workspace) for record in watch.records]),
                    not playing.done(),
                    watch.waited(),
                )
            finally:
                await _end(player, playing)
                remove_spills(watch.records)
        self._count(trial)
        return trial

    async def blocks(self, handler: Handler, call: Call, tool_name: str, fields: Mapping[str, Any]) -> bool:
        """Whether the hook would block `call` under this name, with fields that the host never sends."""
        with self._venue.lend() as workspace, suppress(TimeoutError):
            runner = HookRunner(
                workspace.prepared(evolve(self.hooks, handlers=(handler,))), workspace.cwd, workspace.env
            )
            opening = e.SessionOpened(session_id="probe", cwd=str(workspace.cwd), model="scripted")
            stdin = self.host.stdin(HookPoint(MOMENT_OF[handler.event], opening, "probe", call=call))
            stdin |= {"tool_name": tool_name, "tool_input": {**stdin["tool_input"], **fields}}
            async with asyncio.timeout(min(self.max_hook_wait, self.deadline - time.monotonic())):
                async with aclosing(runner):
                    ended = await runner.run(handler, stdin)
                self.runs[handler.id] += 1
                if isinstance(ended, e.HookExited):
                    verdict = self.host.verdict_of(handler, ended)
                    return verdict.status == "blocked" and verdict.fault is None
        return False

    def _count(self, trial: Trial) -> None:
        self.sessions += 1
        for run in trial.result.hook_runs:
            self.runs[run.handler.id] += 1
            self._seconds[run.handler.id].append(run.seconds)
            if run.verdict is None and run.handler.is_async and not trial.cut:
                self.set_aside.add(run.handler.id)


class _TrialWatch:
    def __init__(self) -> None:
        self.records: list[e.Record] = []
        self.stop_blocks = 0
        self.timed_out = False
        self._running: dict[int, tuple[str, float]] = {}

    def see(self, record: e.Record) -> None:
        self.records.append(record)
        match event := record.event:
            case e.HookStarted(mode="sync" | "detached"):
                self._running[event.run] = event.hook, time.monotonic()
            case e.HookExited() | e.HookErrored() | e.HookCancelled():
                self._running.pop(event.run, None)
            case e.HookCompleted() if event.verdict.fault and event.verdict.fault.code == "timeout":
                self.timed_out = True
            case e.StopBlocked():
                self.stop_blocks += 1
            case e.TurnStarted():
                self.stop_blocks = 0

    def waited(self) -> dict[str, float]:
        return {hook: time.monotonic() - since for hook, since in self._running.values()}


def _restored(record: e.Record, workspace: Workspace) -> e.Record:
    """Findings name the user's real paths, and are the same whichever copy showed them."""
    event = workspace.restored_event(record.event)
    return record if event is record.event else evolve(record, event=event)


async def _end(player: Player, playing: "asyncio.Future[Any]") -> None:
    """Interrupt and SessionEnd hooks get a moment each. Returns when no process is left."""
    if not playing.done():
        player.stop()
    for _ in (Moment.INTERRUPT, Moment.SESSION_END):
        await asyncio.wait([playing], timeout=_CLOSING_SECONDS)
        if player.session.state.runs:
            playing.cancel()
    await asyncio.wait([playing])
    if not playing.cancelled():
        playing.result()

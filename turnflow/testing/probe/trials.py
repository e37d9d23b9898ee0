"""Plays plans through the real hooks, against the clock."""

import asyncio
import math
import os
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import aclosing, asynccontextmanager, suppress
from statistics import median
from typing import Any

from attrs import evolve, frozen

from turnflow.config.hookset import HookSet, Setup
from turnflow.errors import InputError
from turnflow.hooks.handler import Handler
from turnflow.hooks.moments import STARTS, Moment
from turnflow.hosts import HOSTS, MOMENT_OF
from turnflow.lifecycle import events as e
from turnflow.lifecycle.points import HookPoint
from turnflow.lifecycle.values import Call
from turnflow.runtime.player import Player
from turnflow.runtime.runner import HookRunner
from turnflow.runtime.scratch import Venue, Workspace
from turnflow.testing.files import CopyEditor, Files
from turnflow.testing.probe.outcomes import changed_files, outcome_of, stamps_in
from turnflow.testing.probe.plans import Plan
from turnflow.testing.result import HookRun, Result
from turnflow.testing.spills import remove_spills

_POLL_SECONDS = 0.05
_CLOSING_SECONDS = 0.15
_SPARE_SECONDS = 1.2
"""Of the budget, for starting and for killing what still runs."""
_STAND_IN_SECONDS = 3.0
_SLOW_SECONDS = 0.5
_ASYNC_SECONDS = 1.0
_KEEP_STATE = (*STARTS, Moment.PROMPT, Moment.SESSION_END)
"""Other hooks may rely on what these set up and clear away."""


@frozen
class Trial:
    plan: Plan
    result: Result
    cut: bool = False
    """Time ran out, or a hook held the session up."""
    waited: Mapping[str, float] = {}
    """For how long each hook had been running at that moment."""
    seconds: float = 0
    changed: frozenset[str] = frozenset()
    """The files that hooks changed in the copy, if those were watched."""

    def runs_of(self, handler: Handler) -> list[HookRun]:
        return [run for run in self.result.hook_runs if run.handler.id == handler.id]


class TrialRunner:
    def __init__(self, hooks: HookSet, venue: Venue, budget: float, setup: str | None = None) -> None:
        self.host = HOSTS[hooks.host]
        self.handlers = hooks.handlers
        self.cwd = venue.cwd
        self._venue = venue
        self._setup = setup
        self.budget = budget
        self.deadline = math.inf
        self.max_hook_wait = max(budget / 8, min(budget / 4, 3.5))
        """How long one run may hold up the search."""
        self.set_aside: set[str] = set()
        """Hooks that would hold up every session."""
        self.sessions = 0
        self.outcomes: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self.is_stopped = False
        self.runs: Counter[str] = Counter()
        self._seconds: defaultdict[str, list[float]] = defaultdict(list)
        # Without `listed`, opening a session records no plugin's baseline in the user's home.
        self.hooks = evolve(hooks, listed=(), withheld=())

    def start(self, tick: Callable[[], object], *, spent: float = 0) -> None:
        """Start the clock. `tick` is called now and then while hooks run."""
        self.deadline = min(self.deadline, self.share(1) - spent - min(_SPARE_SECONDS, self.budget / 6))
        self._tick = tick

    def stop(self) -> None:
        self.is_stopped, self.deadline = True, 0

    def on_host(self, host: e.HostName) -> "TrialRunner":
        """One that plays by that host's rules, in the same copies and on the same clock."""
        other = TrialRunner(
            evolve(self.hooks, host=host, setup=Setup.ordinary(host)), self._venue, self.budget, self._setup
        )
        other.deadline, other._tick = self.deadline, self._tick
        return other

    @asynccontextmanager
    async def lend(self) -> AsyncIterator[Workspace]:
        """A fresh copy, as the setup command leaves it."""
        with self._venue.lend() as workspace:
            if self._setup:
                await workspace.set_up(self._setup)
            yield workspace

    @property
    def is_in_place(self) -> bool:
        return self._venue.layout is None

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

    def aimed_at(self, plan: Plan) -> set[str]:
        """The hooks that the plan is meant to test."""
        chosen = (handler for handler in self.handlers if plan.only in (None, handler))
        return {hook.id for hook in chosen if plan.aims_at is None or MOMENT_OF[hook.event] in plan.aims_at}

    async def play(
        self,
        plan: Plan,
        handlers: Sequence[Handler] | None = None,
        *,
        patient: bool = False,
        until: float = math.inf,
        files: Files | None = None,
    ) -> Trial:
        """It ends at the first timeout, and at `until`.

        With `files`, the copy first gets those that it lacks, and the trial tells what hooks changed.
        """
        handlers = self.taking_part(plan) if handlers is None else handlers
        max_hook_wait = math.inf if patient else self.max_hook_wait
        watch, began = _TrialWatch(), time.monotonic()

        def is_over() -> bool:
            is_late = time.monotonic() >= min(self.deadline, until)
            return is_late or max(watch.waited().values(), default=0) > max_hook_wait

        if is_over():
            return Trial(plan, Result(()), cut=True)
        async with self.lend() as workspace:
            if files is None or self.is_in_place:
                trial = await self._play_in(workspace, plan, handlers, watch, is_over)
            else:
                for path in (path for path in files if not os.path.lexists(workspace.cwd / path)):
                    with suppress(InputError):  # There may be a link or a file where its folder would be.
                        CopyEditor(workspace).prepare({path: files[path]})
                before = stamps_in(workspace.root)
                trial = await self._play_in(workspace, plan, handlers, watch, is_over)
                trial = evolve(trial, changed=changed_files(before, stamps_in(workspace.root)))
        self._count(trial, {handler.id for handler in handlers if handler in self.handlers})
        return evolve(trial, seconds=time.monotonic() - began)

    async def play_stand_in(self, plan: Plan, stand_in: Handler) -> Trial:
        """It only prints, and needs no state. So it is quick, and is played even past the deadline."""
        with self._venue.lend() as workspace:
            until = time.monotonic() + _STAND_IN_SECONDS
            return await self._play_in(
                workspace, plan, [stand_in], _TrialWatch(), lambda: time.monotonic() > until
            )

    async def _play_in(
        self,
        workspace: Workspace,
        plan: Plan,
        handlers: Sequence[Handler],
        watch: "_TrialWatch",
        is_over: Callable[[], bool],
    ) -> Trial:
        with tempfile.TemporaryDirectory(prefix="turnflow-probe-") as folder:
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
        return trial

    async def blocks(self, handler: Handler, call: Call, tool_name: str, fields: Mapping[str, Any]) -> bool:
        """Whether the hook would block `call` under this name, with fields that the host never sends."""
        async with self.lend() as workspace:
            runner = HookRunner(
                workspace.prepared(evolve(self.hooks, handlers=(handler,))), workspace.cwd, workspace.env
            )
            opening = e.SessionOpened(session_id="probe", cwd=str(workspace.cwd), model="scripted")
            stdin = self.host.stdin(HookPoint(MOMENT_OF[handler.event], opening, "probe", call=call))
            stdin |= {"tool_name": tool_name, "tool_input": {**stdin["tool_input"], **fields}}
            with suppress(TimeoutError):
                seconds = min(self.max_hook_wait, self.deadline - time.monotonic())
                async with asyncio.timeout(seconds), aclosing(runner):
                    ended = await runner.run(handler, stdin)
                if isinstance(ended, e.HookExited):
                    verdict = self.host.verdict_of(handler, ended)
                    return verdict.status == "blocked" and verdict.fault is None
        return False

    def _count(self, trial: Trial, unaltered: set[str]) -> None:
        """A run of a stand-in says nothing about the hook."""
        self.sessions += 1
        for run in (run for run in trial.result.hook_runs if run.handler.id in unaltered):
            self.runs[run.handler.id] += 1
            self.outcomes[run.handler.id][outcome_of(run)] += 1
            self._seconds[run.handler.id].append(run.seconds)
            if run.verdict is None and run.handler.is_async and not trial.cut:
                self.set_aside.add(run.handler.id)


class _TrialWatch:
    def __init__(self) -> None:
        self.records: list[e.Record] = []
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

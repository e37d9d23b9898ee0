"""Plays a scenario on the same API that an agent embeds."""

import asyncio
import os
import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any, Literal

from attrs import Factory, define

from turnflow.config.discovery import discover, load_hooks
from turnflow.config.hookset import HookSet
from turnflow.errors import InputError
from turnflow.hosts import HOSTS
from turnflow.lifecycle import events as e
from turnflow.lifecycle.policy import HostPolicy
from turnflow.lifecycle.values import Answer, Call
from turnflow.runtime.blocking import run_blocking
from turnflow.runtime.driver import Subscriber
from turnflow.runtime.scenario import (
    Scenario,
    ScenarioStep,
    Steer,
    TimedAnswer,
    Trigger,
    UserAnswer,
    load_scenario,
)
from turnflow.runtime.scratch import Venue, Workspace
from turnflow.runtime.scripted import ScriptedModel
from turnflow.runtime.scripted_tools import ScriptedTools, unplayable_steps
from turnflow.runtime.session import Session
from turnflow.runtime.toolbox import Toolbox

_POLL_SECONDS = 0.005
# No real model or user is quicker than a quick async hook, so the scripted ones let it run this long.
_HEAD_START_SECONDS = 0.1
PathLike = str | os.PathLike[str]


@define
class Played:
    """A scenario that was played."""

    log: Path
    hooks: HookSet
    """As they were when the session was last opened."""
    records: list[e.Record] = Factory(list)
    step_starts: dict[int, int | None] = Factory(dict)
    """By the seq at which it begins, each step's number. None is the final close."""
    shell_steps: set[int] = Factory(set)
    stopped_early: bool = False
    lacked_answers: bool = False
    """A call was denied only because the scenario held no further answer."""
    overdue_runs: set[int] = Factory(set)
    """With `fixed_async`, the async runs that outlasted `await_async`."""
    wakings_capped: bool = False
    """Async hooks were still starting turns when the cap was reached."""


def run(
    scenario: PathLike | Mapping[str, Any] | Scenario, *, scratch: bool = False, **options: Any
) -> Played:
    """Play a scenario to its end, in a throwaway copy if `scratch`. The options are those of `Player`."""
    if scratch:
        cwd = Path(options.get("cwd", ".")).resolve()
        hooks = chosen_hooks(
            options.get("hooks"), cwd, options.get("bypass_hook_trust", False), options.get("host")
        )
        with closing(Venue(cwd, hooks, in_place=False)) as venue, venue.lend() as workspace:
            return run(scenario, workspace=workspace, **options)
    return run_blocking(Player(scenario, **options).play)


def name_of(scenario: object) -> str:
    """What errors call it."""
    return os.fspath(scenario) if isinstance(scenario, str | os.PathLike) else "scenario"


def chosen_hooks(
    hooks: PathLike | HookSet | None, cwd: Path, bypass_trust: bool = False, host: e.HostName | None = None
) -> HookSet:
    """Those of a file, or else those that the host would run in `cwd`."""
    if hooks is None:
        return discover(cwd, host=host, bypass_trust=bypass_trust)
    return hooks.for_host(host) if isinstance(hooks, HookSet) else load_hooks(Path(hooks), host=host, cwd=cwd)


class Player:
    def __init__(
        self,
        scenario: PathLike | Mapping[str, Any] | Scenario,
        *,
        hooks: PathLike | HookSet | None = None,
        host: e.HostName | None = None,
        cwd: PathLike = ".",
        log: PathLike | None = None,
        execute_tools: bool = False,
        bypass_hook_trust: bool = False,
        on_record: Subscriber | None = None,
        await_async: float = 0,
        fixed_async: bool = False,
        workspace: Workspace | None = None,
        only_hooks_refuse: bool = False,
        name: str | None = None,
        **session_options: Any,
    ) -> None:
        """Without `hooks`, those that the host would run in `cwd` are discovered at each opening.

        A scripted turn outruns a slow async hook; `await_async` gives it that many seconds after the turn.
        With `fixed_async` it gets them before each reply too, and its result counts only at those points.
        The session runs in `workspace`, by default `cwd` itself. `only_hooks_refuse` is for testing guards:
        the host refuses nothing, and the user approves unless the scenario names a policy or answers.
        `session_options` are `Session`'s `state_folder` and `durable`.
        """
        self._name = name or name_of(scenario)
        self._scenario = scenario if isinstance(scenario, Scenario) else load_scenario(scenario)
        for index, step in enumerate(self._scenario.steps):
            if step.shell is not None and not execute_tools:
                raise InputError(
                    f"{self._name}: $.steps[{index}].shell: a shell step runs a real command, "
                    "so it needs --execute-tools. Nothing was run."
                )
        self._real_cwd = Path(cwd).resolve()
        first_hooks = chosen_hooks(hooks, self._real_cwd, bypass_hook_trust, host or self._scenario.host)
        self._host = HOSTS[first_hooks.host]
        for index, problem in unplayable_steps(self._scenario, self._host):
            raise InputError(f"{self._name}: $.steps[{index}]: {problem}. Nothing was run.")
        self._hooks = hooks
        self._only_hooks_refuse = only_hooks_refuse
        self._workspace = workspace or Workspace(cwd=self._real_cwd)
        self._cwd = self._workspace.cwd
        self._execute = execute_tools
        self._bypass_trust = bypass_hook_trust
        self._on_record = on_record
        self._await_async = await_async
        self._fixed_async = fixed_async
        self._session_options = session_options
        self._head_start_ends = 0.0
        self._turns = 0
        self._model = ScriptedModel(
            lambda: [agent for agent in self.session.state.agents if agent],
            self._give_head_start,
            name=self._scenario.settings.model or "scripted",
            tools=self._host.tools,
            executes=execute_tools,
        )
        self._answers: deque[UserAnswer | TimedAnswer] = deque()
        self._has_answers = False
        self._between_turns: asyncio.Future[Any] | None = None
        self.session = self._new_session(first_hooks, log, resume=False)
        self._played = Played(self.session.log, self.session.hooks)

    async def play(self) -> Played:
        played = self._played
        try:
            if not self._scenario.steps:
                await self._unless_stopped(self.session.open())
            for number, step in enumerate(self._scenario.steps, 1):
                if played.stopped_early:
                    break
                played.step_starts[self.session.state.seq + 1] = number
                await self._play_step(number, step)
            played.step_starts[self.session.state.seq + 1] = None
        finally:
            played.overdue_runs |= self.session.overdue_runs
            await self.session.close()
        return played

    def stop(self) -> None:
        """Interrupt the turn, and close the session without playing the steps that are left."""
        self._played.stopped_early = True
        self.session.interrupt()
        if self._between_turns:
            self._between_turns.cancel()

    async def _play_step(self, number: int, step: ScenarioStep) -> None:
        self._answers, self._has_answers = deque(step.approvals), bool(step.approvals)
        turns_before = self._turns
        with self._triggers(step) as in_flight:
            self._model.load(step, in_flight)
            # The session opens within the first step, as its hooks may already start a turn.
            if number == 1:
                await self._unless_stopped(self.session.open())
            if not self._played.stopped_early:
                await self._act_on(number, step)
            await self._unless_stopped(self._wait_for_turns(step, turns_before))
        if self.session.state.runs and step.shell is None:
            await self._unless_stopped(self._settle())

    async def _settle(self) -> None:
        """An async hook may start a turn, whose own hooks are then waited for too, up to the cap."""
        cap = self._scenario.settings.max_stop_continuations
        for _ in count() if cap is None else range(max(cap, 1)):
            turns_before = self._turns
            await self.session.settle(max(self._await_async, self._head_start_left()))
            await self.session.wait_until_idle()
            if self._turns == turns_before or not self._await_async:
                return
        self._played.wakings_capped = True

    async def _act_on(self, number: int, step: ScenarioStep) -> None:
        if step.prompt is not None:
            await self.session.submit(step.prompt)
        elif step.compact:
            await self.session.compact(step.compact if isinstance(step.compact, str) else None)
        elif step.clear:
            await self._unless_stopped(self.session.clear())
        elif step.resume:
            self._played.overdue_runs |= self.session.overdue_runs
            await self.session.close()
            hooks = chosen_hooks(self._hooks, self._real_cwd, self._bypass_trust, self._host.name)
            self.session = self._new_session(hooks, self.session.log, resume=step.resume)
            self._played.hooks = self.session.hooks
            await self._unless_stopped(self.session.open())
        elif step.shell is not None:
            self._played.shell_steps.add(number)
            await self._unless_stopped(self._run_shell(number, step.shell))

    async def _wait_for_turns(self, step: ScenarioStep, turns_before: int) -> None:
        """A step that has replies and no prompt expects a turn from a hook that can wake the model."""
        state = self.session.state
        if self._fixed_async:
            await self.session.wait_until_idle()
            await self.session.wait_for_async(self._await_async)
        elif step.model:
            await self.session.until(
                lambda: (
                    self._turns > turns_before
                    or not any(state.handlers[run.due.hook].wakes for run in state.runs.values())
                )
            )
        await self.session.wait_until_idle()

    def _note(self, record: e.Record) -> None:
        self._played.records.append(record)
        event = record.event
        self._turns += isinstance(event, e.TurnStarted) and event.agent is None
        if isinstance(event, e.HookBackgrounded) or (
            isinstance(event, e.HookStarted) and event.mode == "async"
        ):
            self._head_start_ends = time.monotonic() + _HEAD_START_SECONDS

    def _head_start_left(self) -> float:
        return self._await_async if self._fixed_async else self._head_start_ends - time.monotonic()

    async def _give_head_start(self) -> None:
        if (seconds := self._head_start_left()) > 0:
            await self.session.wait_for_async(seconds)

    async def _unless_stopped(self, work: Any) -> None:
        waiting = self._between_turns = asyncio.ensure_future(work)
        if self._played.stopped_early:
            waiting.cancel()
        try:
            await waiting
        except asyncio.CancelledError:
            if not self._played.stopped_early:
                raise

    async def _run_shell(self, number: int, command: str) -> None:
        finished = await self._workspace.run_shell(command)
        if finished.exit_code:
            said = finished.stdout.strip()[-500:]
            raise InputError(
                f"{self._name}: $.steps[{number - 1}].shell exited {finished.exit_code}. {said}".strip()
            )

    @contextmanager
    def _triggers(self, step: ScenarioStep) -> Iterator[dict[int, Callable[[], None]]]:
        """Watch for the step's files, and give what is to happen during its requests."""
        by_request: defaultdict[int, list[Trigger]] = defaultdict(list)
        watchers = []
        for trigger in filter(None, (step.steer, step.interrupt)):
            if trigger.at_request:
                by_request[trigger.at_request].append(trigger)
            elif trigger.on_file:
                watchers.append(asyncio.ensure_future(self._watch(self._cwd / trigger.on_file, trigger)))
        try:
            yield {number: partial(self._act, *triggers) for number, triggers in by_request.items()}
        finally:
            for watcher in watchers:
                if not watcher.cancel():
                    watcher.result()

    async def _watch(self, path: Path, trigger: Trigger) -> None:
        await _appearance_of(path)
        self._act(trigger)

    def _act(self, *triggers: Trigger) -> None:
        for trigger in triggers:
            if not isinstance(trigger, Steer):
                self.session.interrupt()
                continue
            self.session.steer(trigger.text)
            if trigger.then_touch:
                (self._cwd / trigger.then_touch).touch()

    def _new_session(
        self, hooks: HookSet, log: PathLike | None, *, resume: bool | Literal["fork"]
    ) -> Session:
        hooks = self._workspace.prepared(hooks)
        # Neither the user's rules nor their settings may decide how a guard's test ends.
        setup = hooks.setup.for_testing_guards(hooks.host) if self._only_hooks_refuse else hooks.setup
        session = Session(
            self._model,
            tools=partial(self._new_tools, setup.policy),
            policy=lambda call: self._tools.policy(call),
            hooks=hooks,
            cwd=self._cwd,
            env=self._workspace.env,
            log=log,
            resume=resume,
            user=self._answer,
            settings=self._scenario.settings.over(setup.settings, self._host),
            origin="scenario",
            **self._session_options,
        )
        session.holds_async = self._fixed_async
        session.subscribe(self._note)
        if self._on_record:
            session.subscribe(self._on_record)
        return session

    def _new_tools(self, policy: HostPolicy, toolbox: Toolbox) -> ScriptedTools:
        self._tools = ScriptedTools(
            self._model,
            toolbox,
            self._workspace,
            state=lambda: self.session.state,
            policy=policy,
            execute=self._execute,
            only_hooks_refuse=self._only_hooks_refuse,
        )
        return self._tools

    async def _answer(self, call: Call) -> Answer:
        if self._answers and isinstance(self._answers[0], TimedAnswer):
            await _appearance_of(self._cwd / self._answers[0].on_file)
        else:
            await self.session.wait_for_approval_hooks(call)
        if self._answers:
            given = self._answers.popleft()
            return given.answer if isinstance(given, TimedAnswer) else given
        settings = self._scenario.settings
        names_a_policy = settings.approval_policy or settings.permission_mode
        is_meant = names_a_policy and call.id not in self._tools.precautions
        if self._only_hooks_refuse and not (self._has_answers or is_meant):
            return "approve"
        self._played.lacked_answers = True
        return "deny"


async def _appearance_of(path: Path) -> None:
    while not os.path.exists(path):
        await asyncio.sleep(_POLL_SECONDS)

"""A session for a Python agent: Codex's lifecycle, its hooks, and a log."""

import asyncio
import os
import uuid
from collections.abc import Callable, Mapping
from contextlib import AsyncExitStack, suppress
from datetime import datetime
from pathlib import Path
from typing import Literal, Self

import attrs

from turnflow import places
from turnflow.config.discovery import discover, record_baselines
from turnflow.config.hookset import HookSet
from turnflow.errors import InputError
from turnflow.hooks.moments import Moment
from turnflow.hosts import new_state
from turnflow.lifecycle import events as e
from turnflow.lifecycle.evolve import evolve
from turnflow.lifecycle.history import Item
from turnflow.lifecycle.machines import SessionPhase
from turnflow.lifecycle.step import RULES_VERSION
from turnflow.lifecycle.values import ApprovalPolicy, Call, Settings
from turnflow.log.line import FORMAT_VERSION
from turnflow.log.reader import LogReader
from turnflow.log.writer import LogWriter
from turnflow.runtime.driver import Driver, Subscriber
from turnflow.runtime.parts import Parts
from turnflow.runtime.performer import Performer
from turnflow.runtime.protocols import Approver, Model, Policy, Tools
from turnflow.runtime.runner import HookRunner
from turnflow.runtime.toolbox import Toolbox
from turnflow.runtime.views import Views, spill_folder


class Session:
    """Use it as `async with Session(model) as session:`. docs/embedding.md describes each argument."""

    def __init__(
        self,
        model: Model,
        *,
        tools: Tools | Callable[[Toolbox], Tools] | None = None,
        hooks: HookSet | None = None,
        cwd: str | os.PathLike[str] = ".",
        log: str | os.PathLike[str] | None = None,
        resume: bool = False,
        policy: Policy | None = None,
        approval_policy: ApprovalPolicy = "untrusted",
        user: Approver | None = None,
        reviewer: Approver | None = None,
        strict_review: bool = False,
        max_stop_continuations: int | None = 25,
        auto_compact_token_limit: int | None = None,
        state_folder: str | os.PathLike[str] | None = None,
        env: Mapping[str, str] | None = None,
        durable: bool = True,
        origin: Literal["agent", "scenario"] = "agent",
        settings: Settings | None = None,
    ) -> None:
        if resume and log is None:
            raise InputError("resuming needs the log to resume from")
        if strict_review and reviewer is None:
            raise InputError("strict review needs a reviewer")
        self.id = str(uuid.uuid4())
        self.cwd = Path(cwd).resolve()
        self.hooks = discover(self.cwd) if hooks is None else hooks
        self.state = new_state()
        """Read it; only the session changes it."""
        self.torn_tail: Path | None = None
        """Where resuming put the incomplete batch that a crash left."""
        folder = places.state_folder() if state_folder is None else Path(state_folder).resolve()
        name = f"{datetime.now():%Y-%m-%dT%H-%M-%S}-{self.id}.jsonl"
        self.log = folder / "logs" / name if log is None else Path(log)
        self._resume = resume
        self._origin = origin
        self._runner = HookRunner(self.hooks, self.cwd, env)
        self._servers = self._runner.servers
        settings = settings or Settings(
            approval_policy=approval_policy,
            auto_compact_token_limit=auto_compact_token_limit,
            max_stop_continuations=max_stop_continuations,
        )
        self._settings = attrs.evolve(
            settings,
            parallel_mcp_tools=self._servers.parallel_prefixes(),
            review="strict" if strict_review else "on" if reviewer else "off",
        )
        self._durable = durable
        toolbox = self._toolbox = Toolbox(str(self.cwd), self._servers, self._runner.environment)
        self._parts = Parts(
            model=model,
            tools=tools(toolbox) if callable(tools) else tools or toolbox,
            policy=policy or (_ask_for_all if approval_policy != "never" else lambda call: "allowed"),
            user=user,
            reviewer=reviewer,
        )
        self._transcripts = folder / "transcripts" if self.hooks.handlers else None
        self._spills = spill_folder(folder)
        self._views = Views(self._transcripts, self.log)
        self._subscribers: list[Subscriber] = []
        self._resources = AsyncExitStack()
        self._opened: Driver | None = None

    async def __aenter__(self) -> Self:
        await self.open()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    def subscribe(self, subscriber: Subscriber) -> Callable[[], None]:
        """Call `subscriber` with each record once it is in the log. Returns a function that ends this."""
        self._subscribers.append(subscriber)
        return lambda: self._subscribers.remove(subscriber)

    @property
    def history(self) -> list[Item]:
        """What the main agent's model sees."""
        return list(self._views.histories[None].items)

    @property
    def last_message(self) -> str | None:
        return self.state.main.turn.last_message

    async def open(self) -> None:
        if self.state.seq:
            raise InputError("this session was opened before. To go on, make a new one with resume=True.")
        async with AsyncExitStack() as resources:
            resources.push_async_callback(self._runner.aclose)
            resources.push_async_callback(self._toolbox.close)
            await self._runner.start_servers(self.hooks.handlers)
            await self._servers.start(self._toolbox.needed_servers)
            if self._resume:
                log = LogWriter.reopen(self.log, self._restore)
            else:
                log = LogWriter.create(self.log, durable=self._durable)
            resources.callback(log.close)
            self.torn_tail = log.torn_tail
            record_baselines(self.hooks)
            performer = Performer(self._parts, self._runner, self._views.histories)
            driver = Driver(self.state, log, self._views, performer, self._subscribers)
            resources.push_async_callback(driver.shut_down)
            if not self.state.seq:
                driver.feed(e.LogStarted(format=FORMAT_VERSION, rules=RULES_VERSION, origin=self._origin))
            if self.state.phase in (SessionPhase.OPEN, SessionPhase.CLOSING):
                driver.feed(e.CrashNoticed())
            driver.feed(self._opening())
            self._opened, self._resources = driver, resources.pop_all()

    async def submit(self, prompt: str) -> e.TurnEnded:
        """Run a turn to its end. Cancelling the call interrupts the turn."""
        return await self._run_turn(e.PromptSubmitted(turn_id=str(uuid.uuid4()), text=prompt))

    async def compact(self) -> e.TurnEnded:
        """Replace the history with a summary, in a turn of its own."""
        return await self._run_turn(e.CompactionRequested(turn_id=str(uuid.uuid4())))

    def steer(self, text: str) -> bool:
        """Add input to the running turn. False if no turn could take it: submit it instead."""
        return not isinstance(self._driver.feed(e.InputSteered(text=text))[0].event, e.ArrivedLate)

    def interrupt(self) -> None:
        """End the running turn, if there is one."""
        self._interrupt(self.state.main.turn.id)

    async def settle(self, async_seconds: float = 0) -> None:
        """Wait for the detached hooks that a turn left running, and this long for async ones."""
        state = self.state
        await self._driver.until(lambda: all(run.due.mode != "detached" for run in state.runs.values()))
        await self.wait_for_async(async_seconds)

    async def wait_for_async(self, seconds: float) -> None:
        """Wait until no async hook runs, at most this long."""
        runs = self.state.runs
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._driver.until(lambda: all(run.due.mode != "async" for run in runs.values()))

    async def close(self) -> None:
        """Interrupt any turn, kill async hooks, run SessionEnd and close the log."""
        driver = self._opened
        try:
            if driver and driver.failure is None and self.state.phase is SessionPhase.OPEN:
                self.interrupt()
                await driver.until(self._is_at_rest)
                if self.state.phase is SessionPhase.OPEN:
                    driver.feed(e.CloseRequested())
                await driver.until(lambda: self.state.phase is SessionPhase.CLOSED)
        finally:
            self._opened = None
            await self._resources.aclose()

    @property
    def _driver(self) -> Driver:
        if self._opened is None:
            raise InputError("the session is not open")
        return self._opened

    async def _run_turn(self, input: e.PromptSubmitted | e.CompactionRequested) -> e.TurnEnded:
        driver = self._driver
        if None in self.state.busy:
            raise InputError("a turn is running. Steer it, interrupt it, or wait for its end.")
        driver.feed(input)
        turn = self.state.main.turn
        try:
            await driver.until(lambda: turn.ended and not self._interrupt_hooks_run())
        except asyncio.CancelledError:
            self._interrupt(turn.id)
            raise
        assert turn.ended
        return turn.ended

    def _interrupt(self, turn_id: str) -> None:
        turn, driver = self.state.main.turn, self._opened
        if driver and driver.failure is None and turn.id == turn_id and None in self.state.busy:
            driver.feed(e.InterruptRequested())

    def _is_at_rest(self) -> bool:
        return None not in self.state.busy and not self._interrupt_hooks_run()

    def _interrupt_hooks_run(self) -> bool:
        return any(
            self.state.moment_of(run) is Moment.INTERRUPT and run.due.mode == "detached"
            for run in self.state.runs.values()
        )

    def _restore(self, reader: LogReader) -> None:
        """By `evolve` alone, so that a log opens whichever rules wrote it."""
        for record in reader:
            if isinstance(record.event, e.LogStarted) and record.event.origin == "recording":
                raise InputError(f"{self.log} is a recording of Codex, which only Codex can resume")
            if isinstance(record.event, e.LogStarted) and record.event.redacted:
                raise InputError(f"{self.log} is redacted, so its session cannot go on")
            evolve(self.state, record.event)
            self._views.apply(record)
        self.id = self.state.opening.session_id or self.id

    def _opening(self) -> e.SessionOpened:
        return e.SessionOpened(
            session_id=self.id,
            cwd=str(self.cwd),
            model=str(getattr(self._parts.model, "name", type(self._parts.model).__name__)),
            source="startup" if self.state.phase is SessionPhase.NEW else "resume",
            settings=self._settings,
            handlers=self.hooks.handlers,
            withheld=self.hooks.withheld,
            transcript_folder=str(self._transcripts) if self._transcripts else None,
            spill_folder=str(self._spills),
        )


def _ask_for_all(call: Call) -> Literal["allowed", "needs_approval"]:
    """There is no sandbox, so nothing that a model asks for runs unseen."""
    return "allowed" if call.route == "subagents" else "needs_approval"

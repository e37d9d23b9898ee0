"""A session for a Python agent: a host's lifecycle, its hooks, and a log."""

import asyncio
import os
import uuid
from collections.abc import Callable, Mapping
from contextlib import AsyncExitStack, suppress
from functools import partial
from pathlib import Path
from typing import Literal, Self

import attrs

from turnflow import places
from turnflow.config.discovery import choose_host, discover, record_baselines
from turnflow.config.hookset import HookSet
from turnflow.config.inline import InlineHooks, inline_hooks
from turnflow.errors import InputError, TurnflowError
from turnflow.hooks.moments import Moment
from turnflow.hosts import HOSTS, new_state
from turnflow.lifecycle import events as e
from turnflow.lifecycle.evolve import evolve
from turnflow.lifecycle.history import Item, ProviderItem
from turnflow.lifecycle.machines import SessionPhase
from turnflow.lifecycle.state import TurnState
from turnflow.lifecycle.step import RULES_VERSION
from turnflow.lifecycle.values import Answer, ApprovalPolicy, Call, Settings
from turnflow.log.line import FORMAT_VERSION
from turnflow.log.reader import LogReader
from turnflow.log.writer import LogWriter
from turnflow.runtime.driver import Driver, Subscriber
from turnflow.runtime.parts import Parts
from turnflow.runtime.performer import Performer
from turnflow.runtime.protocols import Approver, Model, Policy, Tools
from turnflow.runtime.runner import HookRunner
from turnflow.runtime.stage import STAGE
from turnflow.runtime.toolbox import TOOLBOXES, Toolbox
from turnflow.runtime.views import Views, new_log_path, spill_folder


class Session:
    """Use it as `async with Session(model) as session:`. See docs/reference/embedding.md."""

    def __init__(
        self,
        model: Model,
        *,
        tools: Tools | Callable[[Toolbox], Tools] | None = None,
        hooks: HookSet | InlineHooks | None = None,
        host: e.HostName | None = None,
        cwd: str | os.PathLike[str] = ".",
        log: str | os.PathLike[str] | None = None,
        resume: bool | Literal["fork"] = False,
        policy: Policy | None = None,
        approval_policy: ApprovalPolicy = "untrusted",
        user: Approver | None = None,
        reviewer: Approver | None = None,
        strict_review: bool = False,
        max_stop_continuations: int | None = 25,
        max_steps: int | None = 500,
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
        if max_steps is not None and (type(max_steps) is not int or max_steps < 1):
            raise InputError(f"max_steps must be a whole number of at least 1, or None, not {max_steps!r}")
        self.cwd = Path(cwd).resolve()
        stage = self._stage = STAGE.get()
        if stage:
            self.cwd, self.hooks, env = stage.relocate(self.cwd, partial(_hook_set, hooks, host), env)
            log, resume, state_folder, durable = stage.log, stage.log.exists(), stage.log.parent, False
        else:
            self.hooks = _hook_set(hooks, host, self.cwd)
        self.id = self._new_id()
        self.host = HOSTS[self.hooks.host]
        if resume == "fork":
            self._require_opening("fork")
        self.state = new_state()
        """Read it; only the session changes it."""
        self.torn_tail: Path | None = None
        """Where resuming put the incomplete batch that a crash left."""
        folder = places.state_folder() if state_folder is None else Path(state_folder).resolve()
        self.log = new_log_path(folder, self.id) if log is None else Path(log)
        self.holds_async = False
        """Set before opening, it lets the results of async hooks in only at `wait_for_async`."""
        self.overdue_runs: set[int] = set()
        """The async runs that outlasted such a wait."""
        self._resume = resume
        self._origin = origin
        self._runner = HookRunner(self.hooks, self.cwd, env)
        self._servers = self._runner.servers
        if settings is None:
            configured = self.hooks.setup.settings
            settings = Settings(
                auto_compact_token_limit=auto_compact_token_limit,
                max_stop_continuations=max_stop_continuations,
                max_steps=max_steps,
                host_stop_cap=configured.host_stop_cap,
                mcp_sources=configured.mcp_sources,
                agent_types=configured.agent_types,
            )
            settings = self.host.chosen_settings(settings, approval_policy, None, None)
        self.settings = attrs.evolve(
            settings,
            parallel_mcp_tools=self._servers.parallel_prefixes(),
            review="strict" if strict_review else "on" if reviewer else "off",
        )
        self._durable = durable
        toolbox = self._toolbox = TOOLBOXES[self.host.name](
            self.state, self._servers, self._runner.environment
        )
        self._parts = Parts(
            model=model,
            tools=tools(toolbox) if callable(tools) else tools or toolbox,
            policy=policy or (_ask_for_all if approval_policy != "never" else lambda call: "allowed"),
            user=user or self._deny,
            reviewer=reviewer,
        )
        if stage:
            self._parts = attrs.evolve(self._parts, on_error=stage.on_error)
            self._runner.on_error, toolbox.before_use = stage.on_error, stage.before_built_in_tool
        self._transcripts = folder / "transcripts" if self.hooks.handlers else None
        self._spills = folder / "spills" if stage else spill_folder(folder)
        self._views = Views(self._transcripts, self.log)
        self._subscribers: list[Subscriber] = []
        self._resources = AsyncExitStack()
        self._opened: Driver | None = None
        self._awaits_a_turn = False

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
    def history(self) -> list[Item | ProviderItem]:
        """What the main agent's model sees."""
        return list(self._views.histories[None].items)

    @property
    def tools(self) -> Tools:
        return self._parts.tools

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
                log = LogWriter.reopen(self.log, self._restore, durable=self._durable)
            else:
                log = LogWriter.create(self.log, durable=self._durable)
            resources.callback(log.close)
            self.torn_tail = log.torn_tail
            if not self._stage:
                record_baselines(self.hooks)
            pace = self._stage.pace if self._stage else None
            performer = Performer(self._parts, self._runner, self._views.histories, pace)
            driver = Driver(self.state, log, self._views, performer, self._subscribers)
            driver.holds_async, driver.overdue_runs = self.holds_async, self.overdue_runs
            resources.push_async_callback(driver.shut_down)
            if not self.state.seq:
                driver.feed(e.LogStarted(format=FORMAT_VERSION, rules=RULES_VERSION, origin=self._origin))
            if self.state.phase in (SessionPhase.OPEN, SessionPhase.CLOSING):
                driver.feed(e.CrashNoticed())
            source: e.SessionSource = "startup" if self.state.phase is SessionPhase.NEW else "resume"
            driver.feed(self._opening("fork" if (source, self._resume) == ("resume", "fork") else source))
            self._opened = driver
            resources.callback(setattr, self, "_opened", None)
            await self._until_announced()
            self._resources = resources.pop_all()

    async def submit(self, prompt: str) -> e.TurnEnded:
        """Run a turn to its end. Cancelling the call interrupts the turn."""
        return await self._run_turn(e.PromptSubmitted(turn_id=self._new_id(), text=prompt))

    async def compact(self, instructions: str | None = None) -> e.TurnEnded:
        """Replace the history with a summary, in a turn of its own."""
        return await self._run_turn(e.CompactionRequested(turn_id=self._new_id(), instructions=instructions))

    async def clear(self) -> None:
        """End this session and begin one with an empty history and a new id, in the same log."""
        self._require_opening("clear")
        await self._end(self._driver, e.CloseRequested(reason="clear"))
        self._driver.feed(self._opening("clear"))
        await self._until_announced()

    async def until(self, condition: Callable[[], object]) -> None:
        """Wait until `condition` holds. It is tried after each batch of events."""
        await self._driver.until(condition)

    async def wait_until_idle(self) -> None:
        """Wait for the turns that start by themselves, and for the subagents whose end starts one."""
        await self.until(
            lambda: all(
                agent.spawned and not agent.spawned.in_background for agent in self.state.busy.values()
            )
        )

    async def wait_for_approval_hooks(self, call: Call) -> None:
        """On Claude Code these race the user. An approver that waits here leaves the decision to them."""
        runs = self.state.runs.values()
        await self.until(lambda: not any(run.mode == "sync" and run.due.call == call.id for run in runs))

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
        """Wait until no async hook runs or one has started a turn, at most this long."""
        if self.holds_async:
            await self._driver.take_in_async(seconds)
            return
        runs, turn = self.state.runs.values(), self.state.main.turn
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self.until(
                    lambda: self.state.main.turn is not turn or all(run.mode != "async" for run in runs)
                )

    async def close(self) -> None:
        """Interrupt any turn, kill async hooks, run SessionEnd and close the log."""
        driver = self._opened
        try:
            if driver and driver.failure is None and self.state.phase is SessionPhase.OPEN:
                await self._end(driver, e.CloseRequested())
        finally:
            self._opened = None
            await self._resources.aclose()

    def abandon(self) -> None:
        """Stop as a crash would: all work is cancelled, and nothing more is logged. Then close it."""
        if self._opened:
            self._opened.stop(TurnflowError("the session was abandoned"))

    def _new_id(self) -> str:
        return str(self._stage.new_id() if self._stage else uuid.uuid4())

    @property
    def _driver(self) -> Driver:
        if self._opened is None:
            raise InputError("the session is not open")
        return self._opened

    async def _end(self, driver: Driver, request: e.CloseRequested) -> None:
        turn = self.state.main.turn
        self.interrupt()
        # Input that was queued may start another turn, which the request then ends.
        await driver.until(lambda: self._has_ended(turn))
        if self.state.phase is SessionPhase.OPEN:
            driver.feed(request)
        await driver.until(lambda: self.state.phase is SessionPhase.CLOSED)

    async def _until_announced(self) -> None:
        runs = self.state.runs.values()
        await self.until(lambda: None in self.state.busy or all(run.mode != "sync" for run in runs))

    async def _deny(self, call: Call) -> Answer:
        await self.wait_for_approval_hooks(call)
        return "deny"

    def _require_opening(self, source: e.SessionSource) -> None:
        if source not in self.host.openings:
            raise InputError(f'turnflow does not model "{source}" for {self.host.title}')

    async def _run_turn(self, input: e.PromptSubmitted | e.CompactionRequested) -> e.TurnEnded:
        """A turn that started by itself comes first."""
        driver = self._driver
        if not self._awaits_a_turn:
            await driver.until(lambda: None not in self.state.busy)
        if None in self.state.busy:
            raise InputError("a turn is running. Steer it, interrupt it, or wait for its end.")
        driver.feed(input)
        turn, self._awaits_a_turn = self.state.main.turn, True
        try:
            await driver.until(lambda: self._has_ended(turn))
        except asyncio.CancelledError:
            self._interrupt(turn.id)
            raise
        finally:
            self._awaits_a_turn = False
        assert turn.ended
        return turn.ended

    def _interrupt(self, turn_id: str) -> None:
        turn, driver = self.state.main.turn, self._opened
        if driver and driver.failure is None and turn.id == turn_id and None in self.state.busy:
            driver.feed(e.InterruptRequested())

    def _has_ended(self, turn: TurnState) -> bool:
        return (turn.ended is not None or not turn.id) and not self._interrupt_hooks_run()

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
        if self.state.opening.session_id and self.state.host is not self.host:
            was = self.state.host
            raise InputError(
                f'{self.log} follows the rules of {was.title}. Resume it with host="{was.name}".'
            )
        self.id = self.state.opening.session_id or self.id

    def _opening(self, source: e.SessionSource) -> e.SessionOpened:
        parent = self.id
        if source in ("clear", "fork"):
            self.id = self._new_id()
        return e.SessionOpened(
            host=self.host.name,
            forked_from=parent if source == "fork" else None,
            session_id=self.id,
            cwd=str(self.cwd),
            model=str(getattr(self._parts.model, "name", type(self._parts.model).__name__)),
            source=source,
            settings=self.settings,
            handlers=self.hooks.handlers,
            withheld=self.hooks.withheld,
            transcript_folder=str(self._transcripts) if self._transcripts else None,
            spill_folder=str(self._spills),
        )


def _hook_set(hooks: HookSet | InlineHooks | None, host: e.HostName | None, cwd: Path) -> HookSet:
    if hooks is None:
        return discover(cwd, host=host)
    if isinstance(hooks, HookSet):
        return hooks.for_host(host)
    return inline_hooks(hooks, HOSTS[choose_host(host, cwd)], cwd)


def _ask_for_all(call: Call) -> Literal["allowed", "needs_approval"]:
    """There is no sandbox, so nothing that a model asks for runs unseen."""
    return "allowed" if call.route == "subagents" else "needs_approval"

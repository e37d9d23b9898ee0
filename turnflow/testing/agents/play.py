"""Plays one plan against an agent, move by move, through any crashes and resumes."""

import asyncio
import inspect
from collections import Counter, deque
from collections.abc import Awaitable, Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from itertools import count
from typing import Any

from attrs import evolve

from turnflow.errors import InputError
from turnflow.lifecycle.machines import SessionPhase
from turnflow.lifecycle.work import AskApprover, AskModel, AskPolicy, RunHook, RunTool, Work
from turnflow.runtime.functions import stop_abandoned_threads
from turnflow.runtime.protocols import Model, ModelError, ModelRequest, Reply
from turnflow.runtime.session import Session
from turnflow.runtime.stage import STAGE
from turnflow.testing.actors import ACTS
from turnflow.testing.agents.pacer import Hold, PacedJob, Pacer
from turnflow.testing.agents.plans import Intrusion, PlannedStep, SessionPlan, Timing
from turnflow.testing.agents.stage import AgentStage
from turnflow.testing.repertoire import MODEL_FAILURES, pick

Factory = Callable[[Model], Session | Awaitable[Session]]
Move = Callable[[], object]

MAX_MOVES = 10_000
_LAST_STEP = PlannedStep(Reply(text="Done."))


class FailedCheckError(Exception):
    """Its arguments are the name of a check, and why it fails."""


class Play:
    """It is also the model that the agent is given."""

    name = "drawn"

    def __init__(
        self,
        factory: Factory,
        stage: AgentStage,
        pacer: Pacer,
        bounds: Mapping[str, int],
        as_after_a_crash: Callable[[], AbstractContextManager[object]],
    ) -> None:
        self.session: Session | None = None
        self.spent: Counter[str] = Counter()
        """How often each thing with a bound has come."""
        self.moves: list[tuple[int, str]] = []
        """What the agent's own code did, and the last line of the log before each."""
        self.errors: list[tuple[int, BaseException]] = []
        """Likewise, what its parts, subscribers and background tasks raised or wrongly returned."""
        self.was_asked = False
        self._factory, self._stage, self._pacer, self._bounds = factory, stage, pacer, bounds
        self._as_after_a_crash = as_after_a_crash
        self._steps: deque[PlannedStep] = deque()
        self._rolls: deque[int] = deque()
        self._intrusions: list[Intrusion] = []
        self._awaited: list[asyncio.Future[Any]] = []
        """The calls that the user has made, and that have not returned."""
        self._is_open = False
        self._call_numbers = count(1)
        stage.on_error = self._on_error
        pacer.loop.set_exception_handler(self._on_stray_error)

    def make_session(self) -> Session:
        def make() -> object:
            STAGE.set(self._stage)
            return self._factory(self)

        session = self.run(make)
        if not isinstance(session, Session):
            raise InputError(f"the factory must return a Session, and it returned {session!r:.80}")
        if session.log != self._stage.log or session.state.seq:
            raise InputError("the factory must make a new Session each time, and must not open it")
        self.session = session
        return session

    def play(self, plan: SessionPlan) -> None:
        """Returns once the last session has closed."""
        self._steps += plan.steps
        self._follow(plan.timing)
        session = self._open()
        for _ in range(MAX_MOVES):
            self._pacer.step()
            for ended in [each for each in self._awaited if each.done()]:
                self._awaited.remove(ended)
                ended.result()
            if self._stage.refusal:
                raise self._stage.refusal
            if not self._awaited and session.state.phase is SessionPhase.CLOSED:
                self.end()
                if not self._has_more_to_do:
                    return
                session = self._open()
            elif (act := self._due_act(session)) == "crashes":
                self._crash()
                session = self._open()
            elif act:
                self._act(session, act)
            else:
                self._choose(session)()
        raise FailedCheckError("every-turn-can-end", f"the session still goes on after {MAX_MOVES:,} moves")

    def end(self, *, is_crash: bool = False) -> None:
        """Stop all that still runs, as the end of the process does."""

        async def stop_all() -> None:
            others = asyncio.all_tasks() - {asyncio.current_task()}
            if self.session:
                self.session.abandon()
            for task in others:
                task.cancel()
            await asyncio.gather(*others, *self._awaited, return_exceptions=True)
            if self.session:
                await Session.close(self.session)

        earlier = len(self.errors)
        self.run(stop_all)
        del self.errors[earlier:]
        self._awaited.clear()
        stop_abandoned_threads()
        # Without the crash, someone might still have awaited them.
        unseen = self._pacer.take_unseen_errors()
        self.errors += [(self._line, error) for error in unseen if not is_crash]

    async def respond(self, request: ModelRequest) -> Reply:
        self.was_asked = True
        await self._pacer.hold("counts")
        step = self._steps[0] if self._steps else _LAST_STEP
        fails = isinstance(step.answer, str) and self._spend("model_errors")
        if request.purpose == "compact" and not fails:
            return Reply(text="<summary>The work so far.</summary>")
        if self._steps:
            self._follow(self._steps.popleft().timing)
        if isinstance(step.answer, str):
            if fails:
                raise ModelError(f"a drawn error ({step.answer})", **MODEL_FAILURES[step.answer])
            return Reply(text="Done.")
        calls = (self._stage.own_copy(call, f"call-{next(self._call_numbers)}") for call in step.answer.calls)
        return evolve(step.answer, calls=list(calls))

    def _open(self) -> Session:
        session = self.make_session()

        async def open_it() -> None:
            await session.open()
            self._is_open = True

        self._is_open = False
        # Once its servers have started and its log has begun, it waits only for hooks.
        self._awaited.append(self._pacer.start(PacedJob(None, lambda: session.state.seq > 0), open_it))
        return session

    def _close(self, session: Session) -> None:
        self._is_open = False
        job = PacedJob(None, lambda: session.state.phase is not SessionPhase.CLOSED)
        self._awaited.append(self._pacer.start(job, session.close))

    def _crash(self) -> None:
        self._note("the process dies, and the agent is made again")
        has_work_to_unwind = len(asyncio.all_tasks(self._pacer.loop)) > len(self._awaited)
        with self._as_after_a_crash() if has_work_to_unwind else nullcontext():
            self.end(is_crash=True)

    def _due_act(self, session: Session) -> str | None:
        for index, each in enumerate(self._intrusions):
            jobs = (job for job in self._pacer.jobs if job.is_mid_way or not each.mid_way)
            if each.during and not any(isinstance(job.work, each.during) for job in jobs):
                continue
            if each.moves:
                self._intrusions[index] = evolve(each, moves=each.moves - 1)
                continue
            is_possible = any(input.agent is None for input in ACTS[each.act](session.state, "", ""))
            if is_possible and (self._is_open or each.act == "crashes"):
                del self._intrusions[index]
                return each.act if self._spend(each.act) else None
        return None

    def _act(self, session: Session, act: str) -> None:
        if act == "closes":
            self._note("the user closes the session")
            self._close(session)
            return
        self._note("the user steers" if act == "steers" else "the user interrupts")
        steer = partial(session.steer, f"steer {self.spent[act]}")
        self._call(steer if act == "steers" else session.interrupt)

    def _choose(self, session: Session) -> Move:
        pacer = self._pacer
        moves: list[Move] = [partial(self._release, hold) for hold in pacer.holds]
        timers = [self._pass_time] if pacer.can_time_pass else []
        if self._awaited or None in session.state.busy:
            moves += timers
        else:
            # A timer that belongs to no work may repeat for ever, so the user does not wait for it.
            user = partial(self._go_on, session)
            moves += [*timers, user] if pacer.jobs else [user, *timers]
        if not moves:
            waiting = ", ".join(filter(None, (_name_of(job.work) for job in pacer.jobs))) or "the session"
            raise FailedCheckError("no-state-is-stuck", f"nothing is left that could wake {waiting}")
        return pick(moves, self._rolls.popleft() if self._rolls and moves[1:] else 0)

    def _release(self, hold: Hold) -> None:
        if hold.point != "counts":
            self._note_move(hold.job, hold.point)
        self._pacer.release(hold)

    def _pass_time(self) -> None:
        self._note_move(self._pacer.pass_time(), "wakes")

    def _note_move(self, job: PacedJob | None, verb: str) -> None:
        if job and isinstance(job.work, RunHook | RunTool):
            self._note(f"{_name_of(job.work)} {verb}")

    def _go_on(self, session: Session) -> None:
        """The user's next move, when no turn runs."""
        step = self._steps[0] if self._steps else _LAST_STEP
        if not self._has_more_to_do:
            self._close(session)
        elif step.compacts and self._spend("compactions"):
            self._steps[0] = evolve(step, compacts=False)
            self._call(session.compact)
        else:
            self._spend("prompts")
            self._call(partial(session.submit, step.prompt))

    @property
    def _has_more_to_do(self) -> bool:
        return not self.spent["prompts"] or (
            bool(self._steps) and self.spent["prompts"] < self._bounds["prompts"]
        )

    def _follow(self, timing: Timing) -> None:
        self._rolls = deque(timing.rolls)
        self._intrusions += timing.intrusions

    def _call(self, method: Callable[[], object]) -> None:
        self._awaited.append(self._pacer.loop.create_task(_result_of(method)))

    def run(self, function: Callable[[], object]) -> object:
        """Call a sync or async function in the loop, and make the plainest moves until it returns."""
        pacer = self._pacer
        future = pacer.start(PacedJob(None), partial(_result_of, function))
        for _ in range(MAX_MOVES):
            pacer.step()
            if future.done():
                return future.result()
            if pacer.holds:
                pacer.release(pacer.holds[0])
            elif pacer.can_time_pass:
                pacer.pass_time()
            else:
                break
        raise InputError("the factory or the check never returns, or a task goes on after it is cancelled")

    def _spend(self, bound: str) -> bool:
        has_room = self.spent[bound] < self._bounds[bound]
        self.spent[bound] += has_room
        return has_room

    @property
    def _line(self) -> int:
        return self.session.state.seq if self.session else 0

    def _note(self, move: str) -> None:
        self.moves.append((self._line, move))

    def _on_error(self, error: BaseException) -> None:
        self.errors.append((self._line, error))

    def _on_stray_error(self, loop: object, context: dict[str, Any]) -> None:
        self._on_error(context.get("exception") or RuntimeError(context["message"]))


async def _result_of(function: Callable[[], object]) -> object:
    result = function()
    return await result if inspect.isawaitable(result) else result


def _name_of(work: Work | None) -> str | None:
    match work:
        case None:
            return None
        case RunHook():
            return f"the {work.handler.event} hook {work.handler.label}"
        case AskModel():
            return "the request to the model"
        case AskPolicy() | AskApprover():
            return f"the {getattr(work, 'approver', 'policy')} for {work.call.id}"
        case RunTool():
            return f"{work.call.name} ({work.call.id})"
    return "the check of a call"

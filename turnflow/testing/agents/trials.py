"""Tries one plan in a fresh scratch copy, and judges the session that comes of it."""

import inspect
import os
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import Self

from attrs import evolve, field, frozen

from turnflow.analysis.replay import Replay
from turnflow.config.hookset import HookSet
from turnflow.errors import InputError, described
from turnflow.lifecycle import events as e
from turnflow.lifecycle.invariants.checker import AnyInvariant
from turnflow.render.replay import verdict_lines
from turnflow.runtime.parts import PartError
from turnflow.runtime.scratch import Venue
from turnflow.runtime.session import Session
from turnflow.runtime.toolbox import Toolbox
from turnflow.testing.agents.crashes import changes_undone
from turnflow.testing.agents.loop import SteppedLoop
from turnflow.testing.agents.pacer import Pacer
from turnflow.testing.agents.plans import SessionPlan
from turnflow.testing.agents.play import Factory, FailedCheckError, Play
from turnflow.testing.agents.stage import AgentStage, refusal_of
from turnflow.testing.breakage import broken_run, complaint
from turnflow.testing.result import HookRun, Result


@frozen
class Flaw:
    check: str
    message: str
    line: int | None = None
    """None is the end of the log."""
    cause: BaseException | None = None


@frozen(kw_only=True)
class AgentTrial:
    records: Sequence[e.Record]
    log: bytes
    moves: Sequence[tuple[int, str]]
    spent: Counter[str]
    flaw: Flaw | None


@frozen(kw_only=True)
class Criteria:
    invariants: Sequence[AnyInvariant]
    check: Callable[[Session], object] | None
    allowed_errors: tuple[type[BaseException], ...]
    allowed_breakage: set[str] = field(factory=set)


class AgentTrials:
    """Entering it calls the factory once, to learn which project and hooks the scratch copy must hold."""

    def __init__(
        self,
        factory: Factory,
        criteria: Criteria,
        bounds: Mapping[str, int],
        *,
        cwd: Path,
        in_place: bool,
        execute_tools: bool,
        max_wait: float,
    ) -> None:
        self._factory, self._criteria, self._bounds = factory, criteria, bounds
        self._cwd, self._in_place, self._execute_tools = cwd, in_place, execute_tools
        self._max_wait = max_wait
        self._real_env = dict(os.environ)

    def __enter__(self) -> Self:
        with ExitStack() as resources:
            self._loop = resources.enter_context(closing(SteppedLoop(self._max_wait)))
            self.venue = resources.enter_context(
                closing(Venue(self._cwd, HookSet(), in_place=self._in_place))
            )
            with self._new_play() as (play, stage):
                self.sample = play.make_session()
                """A session of the agent's that is never opened."""
            if isinstance(self.sample.tools, Toolbox) and not self._execute_tools:
                raise refusal_of("the agent has")
            assert stage.asked_for
            self.venue.refit(*stage.asked_for)
            self._resources = resources.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._resources.close()

    def run(self, plan: SessionPlan) -> AgentTrial:
        with self._new_play() as (play, stage):
            stopped = _flaw_in(partial(play.play, plan), "agent-raises-nothing")
            play.end()
            replay = Replay(stage.log, detail=False, invariants=self._criteria.invariants)
            records = list(replay) if stage.log.exists() else []
            if not play.was_asked and any(
                isinstance(r.event, e.ModelResponded | e.ModelFailed) for r in records
            ):
                raise InputError(
                    "the session must ask the model that the factory is given, and it asked another"
                )
            flaw = next(self._flaws(play, replay, records, stopped), None)
            return AgentTrial(
                records=records,
                log=stage.log.read_bytes() if records else b"",
                moves=play.moves,
                spent=play.spent,
                flaw=flaw and evolve(flaw, message=stage.workspace.restored(flaw.message)),
            )

    @contextmanager
    def _new_play(self) -> Iterator[tuple[Play, AgentStage]]:
        with (
            tempfile.TemporaryDirectory(prefix="turnflow-agent-") as folder,
            self.venue.lend() as workspace,
            workspace.entered(),
        ):
            # The clock of the file system is coarser than the process's.
            began_ns = os.stat(folder).st_ctime_ns
            undo = partial(changes_undone, workspace.root, began_ns) if workspace.root else nullcontext
            self._loop.reset_clock()
            pacer = Pacer(self._loop)
            stage = AgentStage(
                workspace, self._real_env, Path(folder, "log.jsonl"), pacer, self._execute_tools
            )
            play = Play(self._factory, stage, pacer, self._bounds, undo)
            try:
                yield play, stage
            finally:
                play.end()

    def _flaws(
        self, play: Play, replay: Replay, records: Sequence[e.Record], stopped: Flaw | None
    ) -> Iterator[Flaw]:
        """Causes come before what they lead to."""
        criteria = self._criteria
        for line, error in play.errors:
            cause = error.__cause__ if isinstance(error, PartError) else error
            if cause is None:
                yield Flaw("parts-keep-their-protocols", str(error), line)
            elif not isinstance(cause, criteria.allowed_errors):
                yield _raised("agent-raises-nothing", cause, line)
        for violation in replay.violations:
            yield Flaw(violation.name, violation.message, violation.lines[-1])
        if replay.failure:
            yield Flaw("log-replays", "\n".join(verdict_lines(replay)))
        if stopped:
            yield stopped
        for run in (run for run in Result(records).hook_runs if not _has_raised(run)):
            if broken := [each for each in broken_run(run) if each[0] not in criteria.allowed_breakage]:
                lines = (record.line for record in records if getattr(record.event, "run", None) == run.id)
                yield Flaw("no-hook-is-broken", complaint(broken, str), max(lines))
        if (check := criteria.check) and (session := play.session):
            yield from filter(None, [_flaw_in(partial(_apply, check, session, play), "check")])


def _apply(check: Callable[[Session], object], session: Session, play: Play) -> None:
    verdict = play.run(partial(check, session))
    if inspect.isgenerator(verdict) or inspect.isasyncgen(verdict):
        raise InputError("check gave a generator, so none of its code ran. Wrap it in all(), or use assert.")
    if verdict is not None and not verdict:
        raise FailedCheckError("check", f"it returned {verdict!r:.80}")


def _has_raised(run: HookRun) -> bool:
    return bool(run.verdict and run.verdict.fault and run.verdict.fault.code == "function_error")


def _flaw_in(action: Callable[[], object], check: str) -> Flaw | None:
    try:
        action()
    except FailedCheckError as error:
        return Flaw(*error.args)
    except (InputError, KeyboardInterrupt):
        raise
    except BaseException as error:  # What `pytest.fail` raises is no Exception.
        return _raised(check, error)
    return None


def _raised(check: str, error: BaseException, line: int | None = None) -> Flaw:
    return Flaw(check, described(error), line, error)

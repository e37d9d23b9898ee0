"""`check_agent` property-tests an agent that is built on `Session`."""

import asyncio
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext, suppress
from importlib import import_module
from pathlib import Path
from random import Random
from typing import Any
from unittest.mock import patch

import hypothesis
from attrs import define, field
from hypothesis import strategies as st
from hypothesis.errors import Flaky, NoSuchExample

from turnflow.analysis.untested import unmodelled
from turnflow.errors import InputError
from turnflow.lifecycle import events as e
from turnflow.lifecycle.invariants.checker import AnyInvariant
from turnflow.render.hooks import describe_untested
from turnflow.render.text import plural, safe
from turnflow.render.venue import missing_lines
from turnflow.runtime.player import PathLike
from turnflow.runtime.session import Session
from turnflow.testing.agents.plans import SessionPlan, drawn_plans
from turnflow.testing.agents.play import Factory
from turnflow.testing.agents.trials import AgentTrial, AgentTrials, Criteria
from turnflow.testing.breakage import Allowed, allowed_kinds
from turnflow.testing.exploration.orders import BadOrderError, Order, new_log

__all__ = ["AgentCheck", "check_agent"]

_MOVES_SHOWN = 20
_LIMITS = {"cap": "the cap on a Stop hook's blocks", "max_steps": "max_steps"}
_PROVIDERS = "hypothesis.internal.conjecture.providers"


@define(repr=False)
class AgentCheck:
    """What the examples held, all of which have passed."""

    examples: int = 0
    drawn: Counter[str] = field(factory=Counter)
    """How often each thing with a bound came, such as `interrupts`."""
    ran: Counter[str] = field(factory=Counter)
    """How often each tool began to run."""
    caveats: list[str] = field(factory=list)
    """Sentences on what was not tested."""

    def __repr__(self) -> str:
        counts = ", ".join(f"{name}={count:,}" for name, count in sorted(self.drawn.items()) if count)
        calls = plural(self.ran.total(), "call")
        return "\n".join(
            (
                f"Every check holds in {plural(self.examples, 'example')}, with {counts}. {calls} ran.",
                *self.caveats,
            )
        )


def check_agent(
    factory: Factory,
    calls: st.SearchStrategy[Any] | Sequence[Any],
    *,
    check: Callable[[Session], object] | None = None,
    invariants: Iterable[AnyInvariant] = (),
    texts: st.SearchStrategy[str] | Sequence[str] | None = None,
    max_examples: int = 200,
    seed: int = 0,
    prompts: int = 8,
    steers: int = 4,
    interrupts: int = 4,
    closes: int = 2,
    crashes: int = 4,
    compactions: int = 2,
    model_errors: int = 4,
    allow_errors: type[BaseException] | tuple[type[BaseException], ...] = (),
    allow_broken: Allowed = False,
    execute_tools: bool = False,
    cwd: PathLike = ".",
    in_place: bool = False,
    max_wait: float = 30,
    log_folder: PathLike | None = None,
) -> AgentCheck:
    """Plays drawn sessions against the `Session` that `factory(model)` returns, in a scratch copy.

    Raises BadOrderError with the simplest session that fails. docs/reference/check-agent.md explains the
    arguments.
    """
    __tracebackhide__ = True
    bounds = {"prompts": prompts, "steers": steers, "interrupts": interrupts, "closes": closes}
    bounds |= {"crashes": crashes, "compactions": compactions, "model_errors": model_errors}
    _check_arguments(factory, Path(cwd), {**bounds, "max_examples": max_examples})
    if type(seed) is not int:
        raise InputError(f"seed must be a whole number, not {seed!r:.80}")
    if not (isinstance(max_wait, int | float) and max_wait > 0):
        raise InputError(f"max_wait must be a number of seconds above 0, not {max_wait!r:.80}")
    drawn_calls, drawn_texts = _strategy("calls", calls), None if texts is None else _strategy("texts", texts)
    allowed = allow_errors if isinstance(allow_errors, tuple) else (allow_errors,)
    if not all(isinstance(each, type) and issubclass(each, BaseException) for each in allowed):
        raise InputError(
            f"allow_errors takes a class of exceptions or a tuple of them, not {allow_errors!r:.80}"
        )
    if not (check is None or callable(check)):
        raise InputError(f"check must be a function of a Session, not {check!r:.80}")
    criteria = Criteria(
        invariants=list(invariants),
        check=check,
        allowed_errors=allowed,
        allowed_breakage=allowed_kinds(allow_broken),
    )
    trials = AgentTrials(
        factory,
        criteria,
        bounds,
        cwd=Path(cwd).resolve(),
        in_place=in_place,
        execute_tools=execute_tools,
        max_wait=max_wait,
    )
    search = _ExampleSearch(trials)

    def run() -> None:
        with trials:
            sample = trials.sample
            limit = sample.settings.auto_compact_token_limit
            has_hooks = bool(sample.hooks.handlers)
            drawn = drawn_plans(
                drawn_calls, drawn_texts, bounds, sample.host, has_hooks=has_hooks, token_limit=limit
            )
            search.run(drawn, max_examples, seed)

    if asyncio._get_running_loop() is None:
        run()
    else:
        # A notebook or an async test has a loop running in this thread.
        with ThreadPoolExecutor(1) as pool:
            try:
                pool.submit(run).result()
            except KeyboardInterrupt as interrupt:
                search.stopped_by = interrupt
                raise
    if (failed := search.failed) and failed.flaw:
        raise _failure(failed, search.is_flaky, seed, log_folder) from failed.flaw.cause
    search.passed.caveats = list(map(safe, search.caveats()))
    if not search.passed.ran:
        warnings.warn(f"check_agent: {search.passed.caveats[0]}", stacklevel=2)
    return search.passed


class _ExampleSearch:
    def __init__(self, trials: AgentTrials) -> None:
        self.passed = AgentCheck()
        self.failed: AgentTrial | None = None
        """The simplest so far."""
        self.is_flaky = False
        self.stopped_by: BaseException | None = None
        self._trials = trials
        self._hooks_run: set[str] = set()
        self._called: set[str] = set()
        self._limits: Counter[str] = Counter()
        """How many turns each limit has ended."""

    def run(self, drawn: st.SearchStrategy[SessionPlan], max_examples: int, seed: int) -> None:
        settings = hypothesis.settings(
            max_examples=max_examples,
            database=None,
            deadline=None,
            derandomize=False,
            backend="hypothesis",
            phases=(hypothesis.Phase.generate, hypothesis.Phase.shrink),
            verbosity=hypothesis.Verbosity.quiet,
        )
        try:
            with _without_local_constants(), suppress(NoSuchExample, _WrongUsageError):
                hypothesis.find(drawn, self._fails, settings=settings, random=Random(seed))
        except Flaky:
            self.is_flaky = True
            if not (self.failed or self.stopped_by):
                raise
        if self.stopped_by:
            raise self.stopped_by

    def caveats(self) -> Iterator[str]:
        hooks = self._trials.sample.hooks
        if not self.passed.ran:
            yield "No tool ran. Do the tools know these calls, and does the policy or an approver allow them?"
        elif idle := sorted(self._called - self.passed.ran.keys()):
            yield f"No call to {', '.join(idle)} ran."
        for limit, turns in self._limits.items():
            yield f"Only {limit} ended {plural(turns, 'turn')}."
        if never := [hook for hook in hooks.handlers if hook.id not in self._hooks_run]:
            yield f"No example ran {', '.join(f'{hook.label} on {hook.event}' for hook in never)}."
        for withheld in hooks.withheld:
            yield f"The hook {withheld.label} is {withheld.reason}, so it did not run."
        yield from map(describe_untested, unmodelled(hooks))
        yield from missing_lines(self._trials.venue.layout)

    def _fails(self, plan: SessionPlan) -> bool:
        if not self.stopped_by:
            try:
                return self._note(self._trials.run(plan))
            except Exception as error:
                self.stopped_by = error
        # Wrong usage is not worth shrinking, and Hypothesis lets only a BaseException through at once.
        raise _WrongUsageError

    def _note(self, trial: AgentTrial) -> bool:
        if trial.flaw:
            self.failed = trial
            return True
        self.passed.examples += 1
        self.passed.drawn.update(trial.spent)
        names: dict[str, str] = {}
        for event in (record.event for record in trial.records):
            if isinstance(event, e.ToolCalled):
                names[event.call] = event.name
                self._called.add(event.name)
            elif isinstance(event, e.TurnCompleted) and event.reason in _LIMITS:
                self._limits[_LIMITS[event.reason]] += 1
            elif isinstance(event, e.ToolStarted):
                self.passed.ran[names[event.call]] += 1
            elif isinstance(event, e.HookStarted):
                self._hooks_run.add(event.hook)
        return False


class _WrongUsageError(BaseException):
    pass


def _without_local_constants() -> AbstractContextManager[object]:
    """Hypothesis mixes in constants from whichever modules are loaded, and a seed would then not repeat.

    It has no public switch for that. A release that lacks these names costs only the repeating.
    """
    try:
        providers = import_module(_PROVIDERS)
        built_in, cache = providers.GLOBAL_CONSTANTS, type(providers.CONSTANTS_CACHE)(1024)
    except (ImportError, AttributeError, TypeError):
        return nullcontext()
    return patch.multiple(
        providers, create=True, _get_local_constants=lambda: built_in, CONSTANTS_CACHE=cache
    )


def _failure(trial: AgentTrial, is_flaky: bool, seed: int, log_folder: PathLike | None) -> BadOrderError:
    flaw = trial.flaw
    assert flaw
    line = flaw.line or len(trial.records)
    moves = [f"  after line {at}: {safe(move)}" for at, move in trial.moves if at <= line]
    notes = [*map(safe, flaw.message.split("\n"))]
    if moves:
        notes += [f"With seed={seed}, in this order:", *["  ..."] * (len(moves) > _MOVES_SHOWN)]
    notes += moves[-_MOVES_SHOWN:]
    if is_flaky:
        notes.append(
            "The same choices do not fail each time, so this may not be the simplest session. "
            "Does the agent keep state outside the factory and the scratch copy?"
        )
    log = new_log(log_folder)
    log.touch(0o600)
    log.write_bytes(trial.log)
    return BadOrderError(flaw.check, "\n".join(notes), Order(trial.records, log, line))


def _strategy(name: str, given: Any) -> st.SearchStrategy[Any]:
    if isinstance(given, list | tuple) and given:
        return st.sampled_from(given)
    if isinstance(given, st.SearchStrategy) and not given.is_empty:
        return given
    raise InputError(f"{name} must be a strategy or a list that has some {name}, not {given!r:.80}")


def _check_arguments(factory: object, cwd: Path, counts: Mapping[str, int]) -> None:
    if not callable(factory):
        raise InputError(f"the factory must be a function from a model to a Session, not {factory!r:.80}")
    if not cwd.is_dir():
        raise InputError(f"{cwd} is not a folder, so no agent can run in it")
    for name, count in counts.items():
        least = int(name in ("prompts", "max_examples"))
        if type(count) is not int or count < least:
            raise InputError(f"{name} must be a whole number of {least} or more, not {count!r:.80}")

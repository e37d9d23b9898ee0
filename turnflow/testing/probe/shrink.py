"""Makes a plan as simple as it can be while it still shows a fault."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

from attrs import evolve

from turnflow.hooks.moments import Moment
from turnflow.testing.probe.plans import ANSWER, CAP, PLAIN_CALL, PROMPT, Plan, PlannedTurn, is_call_of
from turnflow.testing.probe.trials import Trial, TrialRunner
from turnflow.testing.result import HookRun

_T = TypeVar("_T")
_SHARE = 0.15
_SHORT = 2000


async def shrink(
    runner: TrialRunner,
    seen: Trial,
    shows: Callable[[Trial], object],
    guesses: Sequence[Plan] = (),
    *,
    cut_texts: bool = True,
) -> Trial | None:
    """None if the fault does not come again in a new session. Out of time, it gives the best so far."""
    until = runner.share(_SHARE)
    seen = evolve(seen, plan=evolve(seen.plan, overlap=False))
    tried: list[Plan] = []

    async def attempt(plan: Plan) -> Trial:
        tried.append(plan)
        return await runner.play(plan, runner.everyone, until=until)

    for plan in (*guesses, seen.plan):
        if plan not in tried:
            best = await attempt(plan)
            if shows(best):
                break
            if best.cut:
                return seen
    else:
        return None
    candidates = _simpler(best.plan)
    while simpler := next(candidates, None):
        if simpler not in tried and shows(trial := await attempt(simpler)):
            best, candidates = trial, _simpler(simpler)
    while cut_texts and (shorter := _with_halved_texts(best.plan)) != best.plan:
        # Twice, as near a pipe's size a fault comes and goes.
        if not (shows(await attempt(shorter)) and shows(trial := await attempt(shorter))):
            break
        best = trial
    return best


def guesses_for(plan: Plan, run: HookRun) -> list[Plan]:
    """The plan with nothing but the turn and the call that `run` was for, first with no Stop rounds."""
    turn = plan.turn_of(run)
    if calls := [call for call in turn.calls if is_call_of(run, call)]:
        turn = evolve(turn, calls=(calls[0],))
    barest = evolve(turn, rounds=0, calls=turn.calls if run.call or run.moment is Moment.AFTER_BATCH else ())
    return [
        Plan((barest,), plan.topic, asks=run.moment is Moment.APPROVAL),
        Plan((turn,), plan.topic, asks=plan.asks),
    ]


def _simpler(plan: Plan) -> Iterator[Plan]:
    for turns in _parts(plan.turns):
        yield evolve(plan, turns=turns)
    if plan.asks:
        yield evolve(plan, asks=False)
    for index, turn in enumerate(plan.turns):
        for simpler in _simpler_turns(turn):
            if simpler != turn:
                yield evolve(plan, turns=(*plan.turns[:index], simpler, *plan.turns[index + 1 :]))


def _simpler_turns(turn: PlannedTurn) -> Iterator[PlannedTurn]:
    yield evolve(turn, calls=())
    yield from (evolve(turn, calls=calls) for calls in _parts(turn.calls))
    if len(turn.calls) == 1:
        yield evolve(turn, calls=(PLAIN_CALL,))
    yield evolve(turn, twist=None)
    yield evolve(turn, prompt=PROMPT)
    yield evolve(turn, answer=ANSWER)
    yield evolve(turn, rewords=False)
    yield from (evolve(turn, between=calls) for calls in _parts(turn.between))
    if turn.rounds < CAP:
        yield evolve(turn, rounds=0)


def _parts(items: tuple[_T, ...]) -> Iterator[tuple[_T, ...]]:
    """Each half, and then all but one item."""
    if len(items) > 1:
        yield from (items[: len(items) // 2], items[len(items) // 2 :])
        yield from (items[:index] + items[index + 1 :] for index in range(len(items)))


def _with_halved_texts(plan: Plan) -> Plan:
    turns = (
        evolve(turn, prompt=_halved(turn.prompt), answer=_halved(turn.answer), calls=_halved(turn.calls))
        for turn in plan.turns
    )
    return evolve(plan, turns=tuple(turns))


def _halved(value: Any) -> Any:
    """Long texts lose their middle lines, so that a patch stays a patch."""
    if isinstance(value, dict):
        return {key: _halved(item) for key, item in value.items()}
    if isinstance(value, tuple):
        return tuple(map(_halved, value))
    if not isinstance(value, str) or len(value) < _SHORT:
        return value
    lines = value.split("\n")
    kept = len(lines) // 4
    return "\n".join(lines[:kept] + lines[-kept:]) if kept > 3 else value

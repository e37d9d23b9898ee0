"""What the model, the user and the clock do in one session, as data that Hypothesis draws and shrinks.

Each choice hangs on a reply and not on a position in the session, so removing a reply keeps the others.
"""

from collections.abc import Mapping
from typing import Any, Literal

from attrs import evolve, frozen
from hypothesis import strategies as st

from turnflow.errors import InputError
from turnflow.lifecycle.host import Host
from turnflow.lifecycle.values import Call, Usage
from turnflow.lifecycle.work import AskApprover, AskModel, AskPolicy, CheckCall, RunHook, RunTool
from turnflow.runtime.protocols import Reply
from turnflow.testing.portable import own_uses

Failure = Literal["passing", "lasting", "overflow"]

_MOST_STEPS = 4
_MOST_CALLS = 3
_LATEST_MOVE = 4
_MOST_ROLLS = 16
_WORK_OF_TOOLS_AND_MODEL = ((RunTool,), (AskModel,), (RunTool,), (AskPolicy, AskApprover, CheckCall), ())


@frozen
class Intrusion:
    """One of `ACTS`. It comes once work of some kinds, or of any, has been under way for so many moves."""

    act: str
    during: tuple[type, ...]
    moves: int


@frozen
class Timing:
    rolls: tuple[int, ...] = ()
    """Each picks a move where there are several. 0 is the plainest, and stands for those that are missing."""
    intrusions: tuple[Intrusion, ...] = ()


@frozen
class PlannedStep:
    answer: Reply | Failure
    timing: Timing
    """From this answer on."""


@frozen
class PlannedTurn:
    prompt: str | None
    """None asks for a compaction."""
    timing: Timing
    steps: tuple[PlannedStep, ...]
    """After these the model is done."""


def plans(
    calls: st.SearchStrategy[Any],
    texts: st.SearchStrategy[str] | None,
    bounds: Mapping[str, int],
    host: Host,
    *,
    has_hooks: bool,
    token_limit: int | None,
) -> st.SearchStrategy[list[PlannedTurn]]:
    def words(plain: str) -> st.SearchStrategy[str]:
        return st.just(plain) if texts is None else texts

    acts = [act for act in ("interrupts", "steers", "crashes", "closes") if bounds[act]]
    kinds = [*_WORK_OF_TOOLS_AND_MODEL, *[(RunHook,)] * (2 if has_hooks else 0)]
    intrusions = st.builds(
        Intrusion, st.sampled_from(acts or [""]), st.sampled_from(kinds), st.integers(0, _LATEST_MOVE)
    )
    timings = st.builds(
        Timing,
        st.binary(max_size=_MOST_ROLLS).map(tuple),
        st.lists(intrusions, max_size=1 if acts else 0).map(tuple),
    )
    usages = st.sampled_from([None] if token_limit is None else [None, None, Usage(token_limit + 1)])
    uses = st.lists(calls.map(lambda drawn: _calls_of(drawn, host)), min_size=1, max_size=_MOST_CALLS)
    calling = st.builds(Reply, calls=uses.map(lambda each: sum(each, ())), usage=usages)
    saying = st.builds(Reply, text=words("Done."), done=st.sampled_from((True, False)), usage=usages)
    failing = st.sampled_from(("passing", "lasting", "overflow")) if bounds["model_errors"] else saying
    answers: Any = st.sampled_from((*[calling] * 4, saying, failing)).flatmap(lambda kind: kind)
    steps = st.lists(st.builds(PlannedStep, answers, timings), max_size=_MOST_STEPS).map(tuple)
    turns = st.builds(PlannedTurn, words("Go on."), timings, steps)

    def or_compaction(turn: PlannedTurn, roll: int) -> PlannedTurn:
        return evolve(turn, prompt=None) if bounds["compactions"] and roll == 5 else turn

    most = bounds["prompts"] + bounds["compactions"]
    return st.lists(st.builds(or_compaction, turns, st.integers(0, 5)), min_size=1, max_size=most)


def _calls_of(drawn: Any, host: Host) -> tuple[Call, ...]:
    if isinstance(drawn, Call):
        return (drawn,)
    if isinstance(drawn, dict) and isinstance(drawn.get("calls"), list):
        return tuple(call for each in drawn["calls"] for call in _calls_of(each, host))
    if isinstance(drawn, dict) and isinstance(drawn.get("call"), str):
        uses = own_uses(host, drawn["call"], drawn.get("args", {}))
        return tuple(Call(id="", name=name, args=args) for name, args in uses)
    raise InputError(f"calls must give a Call, or what call() or bash() returns, and it gave {drawn!r:.80}")

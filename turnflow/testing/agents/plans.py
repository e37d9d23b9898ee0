"""What the model, the user and the clock do in one session, as data that Hypothesis draws and shrinks.

Each choice hangs on a reply and not on a position in the session, so removing a reply keeps the others.
"""

from collections.abc import Mapping
from typing import Any

from attrs import frozen
from hypothesis import strategies as st

from turnflow.errors import InputError
from turnflow.lifecycle.host import Host
from turnflow.lifecycle.values import Call, Usage
from turnflow.lifecycle.work import AskApprover, AskModel, AskPolicy, CheckCall, RunHook, RunTool
from turnflow.runtime.protocols import Reply
from turnflow.testing.portable import own_uses
from turnflow.testing.repertoire import MODEL_FAILURES

_MOST_STEPS = 12
_MOST_CALLS = 3
_MOVES = (0, 0, 0, 1, 1, 2, 2, 3, 4, 5, 7)
_MOST_ROLLS = 16
_KINDS_OF_WORK = (*[(RunTool,)] * 4, (AskModel,), (AskPolicy, AskApprover, CheckCall), ())


@frozen
class Intrusion:
    """One of `ACTS`. It comes once work of some kinds, or of any, has been under way for so many moves."""

    act: str
    during: tuple[type, ...]
    moves: int
    mid_way: bool
    """Only moves count at which such work has begun and not ended. Most ordering bugs lie there."""


@frozen
class Timing:
    rolls: tuple[int, ...] = ()
    """Each picks a move where there are several. 0 is the plainest, and stands for those that are missing."""
    intrusions: tuple[Intrusion, ...] = ()


@frozen
class PlannedStep:
    answer: Reply | str
    """A text names one of `MODEL_FAILURES`."""
    timing: Timing = Timing()
    """From this answer on."""
    prompt: str = "Go on."
    """If no turn runs when this step is due, the user types it."""
    compacts: bool = False
    """The user first asks for a compaction."""


@frozen
class SessionPlan:
    timing: Timing
    """Until the first answer."""
    steps: list[PlannedStep]
    """After these the model is done."""


def drawn_plans(
    calls: st.SearchStrategy[Any],
    texts: st.SearchStrategy[str] | None,
    bounds: Mapping[str, int],
    host: Host,
    *,
    has_hooks: bool,
    token_limit: int | None,
) -> st.SearchStrategy[SessionPlan]:
    def words(plain: str) -> st.SearchStrategy[str]:
        return st.just(plain) if texts is None else texts.map(_text_of)

    acts = [act for act in ("interrupts", "crashes") * 2 + ("steers", "closes") if bounds[act]]
    kinds = [*_KINDS_OF_WORK, *[(RunHook,)] * (2 if has_hooks else 0)]
    intrusions = st.builds(
        Intrusion,
        st.sampled_from(acts or [""]),
        st.sampled_from(kinds),
        st.sampled_from(_MOVES),
        st.sampled_from((True, True, False)),
    )
    timings = st.builds(
        Timing,
        st.binary(max_size=_MOST_ROLLS).map(tuple),
        st.lists(intrusions, max_size=2 if acts else 0).map(tuple),
    )
    usages = st.sampled_from([None] if token_limit is None else [None, None, Usage(token_limit + 1)])
    uses = st.lists(calls.map(lambda drawn: _calls_of(drawn, host)), min_size=1, max_size=_MOST_CALLS)
    calling = st.builds(Reply, calls=uses.map(lambda each: sum(each, ())), usage=usages)
    saying = st.builds(Reply, text=words("Done."), done=st.sampled_from((True, False)), usage=usages)
    failing = st.sampled_from([*MODEL_FAILURES]) if bounds["model_errors"] else saying
    answers: Any = st.sampled_from((*[calling] * 4, saying, failing)).flatmap(lambda kind: kind)
    compacts = st.sampled_from((False, False, bounds["compactions"] > 0))
    steps = st.builds(PlannedStep, answers, timings, words("Go on."), compacts)
    return st.builds(SessionPlan, timings, st.lists(steps, max_size=_MOST_STEPS))


def _text_of(drawn: Any) -> str:
    if not isinstance(drawn, str):
        raise InputError(f"texts must give texts, and it gave {drawn!r:.80}")
    return drawn


def _calls_of(drawn: Any, host: Host) -> tuple[Call, ...]:
    if isinstance(drawn, Call):
        return (drawn,)
    if isinstance(drawn, dict) and isinstance(drawn.get("calls"), list):
        return tuple(call for each in drawn["calls"] for call in _calls_of(each, host))
    if isinstance(drawn, dict) and isinstance(drawn.get("call"), str):
        uses = own_uses(host, drawn["call"], drawn.get("args", {}))
        return tuple(Call(id="", name=name, args=args) for name, args in uses)
    raise InputError(f"calls must give a Call, or what call() or bash() returns, and it gave {drawn!r:.80}")

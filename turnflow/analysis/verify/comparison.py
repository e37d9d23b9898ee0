"""Compares what the rules made of a stretch with what its file shows."""

from collections import Counter
from collections.abc import Iterable, Iterator

from turnflow.analysis.verify.feeder import Ruled
from turnflow.analysis.verify.verdicts import TurnDifference
from turnflow.hooks.moments import Moment
from turnflow.hosts import HOSTS
from turnflow.lifecycle import events as e
from turnflow.lifecycle.values import Cause
from turnflow.sources.codex.kept.wording import gist
from turnflow.sources.recorded import Arrival, RecordedAnswer, RecordedCall, RecordedTurn, Stretch
from turnflow.sources.traces import StepCause

_Parting = tuple[int, e.Event, e.Event]
"""A line, what the file shows there, and what the rules give."""


def difference_in(turn: RecordedTurn, stretch: Stretch, ruled: Ruled) -> TurnDifference | None:
    for line, recorded, replayed in _partings(turn, stretch, ruled):
        return TurnDifference(line=line, step=stretch.number, recorded=recorded, replayed=replayed)
    return None


def _partings(turn: RecordedTurn, stretch: Stretch, ruled: Ruled) -> Iterator[_Parting]:
    calls = [each for call in stretch.calls for each in (*call.inner, call)]
    for call in calls:
        fate = ruled.fates.get(call.call.id)
        if call.ending and not (fate and _is_same_fate(call, call.ending, fate)):
            yield call.end_line or call.line, call.ending, fate or e.ToolStarted(call=call.call.id)
    if following := stretch.following:
        if not (ruled.request and _has_same_causes(stretch, following.causes, ruled)):
            yield following.line, _continuation(following.causes), _outcome(stretch, ruled)
    elif turn.ending and not (ruled.ending and _is_same_ending(turn.ending, ruled.ending)):
        yield turn.end_line or turn.line, turn.ending, _outcome(stretch, ruled)
    if ruled.compactions < len(stretch.compactions):
        yield stretch.compactions[ruled.compactions].line, e.HistoryCompacted(), _outcome(stretch, ruled)
    # What a turn does with the input that it holds as it is cut short differs from version to version.
    if following or isinstance(turn.ending, e.TurnCompleted):
        for arrival in stretch.arrivals:
            if not arrival.can_wait and id(arrival) not in ruled.heard:
                yield arrival.line, _delivery(arrival), _outcome(stretch, ruled)
    for holder in (stretch, *stretch.arrivals, *calls):
        assert isinstance(holder, Stretch | Arrival | RecordedCall)
        for answer in holder.answers:
            if id(answer) not in ruled.heard and _must_be_heard(answer):
                yield answer.line, _run(turn, answer), _outcome(stretch, ruled)


def _is_same_fate(call: RecordedCall, recorded: e.ToolEnded, replayed: e.ToolEnded) -> bool:
    if isinstance(recorded, e.ToolFinished):
        if isinstance(replayed, e.ToolRefused):
            # A file shows a call that was turned away as one that returned an error.
            return call.result is not None and call.result.is_error
        return isinstance(replayed, e.ToolFinished) and (recorded.feedback is None) == (
            replayed.feedback is None
        )
    return type(recorded) is type(replayed)


def _is_same_ending(recorded: e.TurnEnded, replayed: e.TurnEnded) -> bool:
    if isinstance(recorded, e.TurnCompleted) and isinstance(replayed, e.TurnCompleted):
        # A block that the cap overrules still enters the history.
        return recorded.reason == replayed.reason and (recorded.reason != "cap" or recorded.text is not None)
    return type(recorded) is type(replayed)


def _has_same_causes(stretch: Stretch, recorded: Iterable[StepCause], ruled: Ruled) -> bool:
    replayed = ruled.continued.causes if ruled.continued else ()
    goals = {answer.line for answer in stretch.answers if answer.is_goal}
    counts: Counter[tuple[str, str | None]] = Counter()
    for cause in recorded:
        counts[_key("stop_hook" if cause.kind == "goal" and cause.line in goals else cause.kind, cause)] += 1
    for each in replayed:
        counts[_key(each.kind, each)] -= 1
    if stretch.calls:
        # Readers do not count all mail as a cause where the results of calls are one.
        del counts["subagent", None]
    return not any(counts.values())


def _key(kind: str, cause: Cause | StepCause) -> tuple[str, str | None]:
    return kind, gist(cause.text or "") if kind == "stop_hook" else cause.tool


def _must_be_heard(answer: RecordedAnswer) -> bool:
    """A hook that only added context can have run at a moment of which the file says nothing."""
    return answer.decides or answer.moment is Moment.BEFORE_STOP


def _outcome(stretch: Stretch, ruled: Ruled) -> e.Event:
    """Where the rules got to."""
    if ruled.ending:
        return ruled.ending
    if ruled.request:
        return ruled.continued or e.TurnContinued(causes=())
    waited_for = [call.call.id for call in stretch.calls if call.call.id not in ruled.fates]
    return e.ToolStarted(call=waited_for[0]) if waited_for else e.SummaryRequested(request=0)


def _continuation(causes: Iterable[StepCause]) -> e.TurnContinued:
    return e.TurnContinued(
        causes=tuple(Cause(kind=each.kind, seq=each.line, text=each.text, tool=each.tool) for each in causes)
    )


def _delivery(arrival: Arrival) -> e.Event:
    if arrival.kind == "user_input":
        return e.PromptAccepted(text=arrival.text)
    return e.MailDelivered(sender=arrival.sender, text=arrival.text)


def _run(turn: RecordedTurn, answer: RecordedAnswer) -> e.HookCompleted:
    event = HOSTS[turn.host].event_at.get(answer.moment, answer.moment.name.lower())
    return e.HookCompleted(run=answer.line, hook=str(answer.hook or ""), event=event, verdict=answer.verdict)

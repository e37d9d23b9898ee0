"""What the runs that the recorder kept add to a stretch."""

from collections.abc import Iterator

from turnflow.hooks.handler import Handler
from turnflow.lifecycle import events as e
from turnflow.sources.codex.kept.wording import gist
from turnflow.sources.recorded.parts import RawAnswer, RecordedAnswer, Stretch
from turnflow.sources.traces import RunTrace


def raw_answer_of(run: RunTrace) -> RawAnswer | None:
    due = run.due
    if not isinstance(due, e.HookStarted) or due.stdin is None:
        return None
    return RawAnswer(
        handler=run.handler or Handler(id=due.hook, event=due.event),
        is_listed=run.handler is not None,
        result=None if run.is_cancelled else run.result,
        firing=due.group or due.run,
        ended=run.ended or "",
        about=due.about,
    )


def answer_lists(stretch: Stretch) -> Iterator[list[RecordedAnswer]]:
    yield stretch.answers
    yield from (arrival.answers for arrival in stretch.arrivals)
    yield from (each.answers for call in stretch.calls for each in (call, *call.inner))


def raw_answers_in(stretch: Stretch) -> list[RawAnswer]:
    lists = answer_lists(stretch) if stretch.roster else ()
    return [answer.raw for answers in lists for answer in answers if answer.raw]


def drop_told_twice(stretch: Stretch) -> None:
    """An answer that was inferred from its effect gives way to the run itself."""
    lists = list(answer_lists(stretch))
    hooks = {answer.raw.handler.id for answers in lists for answer in answers if answer.raw}
    for answers in lists if hooks else ():
        said = {
            (each.moment, gist(each.verdict.reason)) for each in answers if each.raw and each.verdict.reason
        }
        answers[:] = [
            each
            for each in answers
            if each.raw
            or not (str(each.hook) in hooks or (each.moment, gist(each.verdict.reason or "")) in said)
        ]

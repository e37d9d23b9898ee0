"""Turns a scenario's turns back into recorded ones, which the core can be fed."""

from collections.abc import Iterable, Iterator
from itertools import count

import orjson
from attrs import asdict, evolve

from turnflow.analysis.rerun import recording as saved
from turnflow.analysis.rerun.repeats import term, unfolded
from turnflow.hooks.handler import Handler
from turnflow.hooks.moments import Moment
from turnflow.hosts import HOSTS, split_hook_id
from turnflow.lifecycle import events as e
from turnflow.lifecycle.values import Call, Usage
from turnflow.sources.recorded import (
    Arrival,
    RecordedAnswer,
    RecordedCall,
    RecordedCompaction,
    RecordedTurn,
    Stretch,
)
from turnflow.sources.traces import HookIdentity


class TurnRestorer:
    def __init__(self, recording: saved.RecordedScenario) -> None:
        self._recording = recording
        self._host = HOSTS[recording.host]
        self._model: str | None = None
        self._calls = count(1)

    def turns(self) -> Iterator[RecordedTurn]:
        opening = e.SessionOpened(session_id="")
        for number, turn in enumerate(self._recording.steps, 1):
            first = self._stretch(turn, 0)
            if turn.prompt is not None:
                answers = [answer for answer in first.answers if answer.moment is Moment.PROMPT]
                first.answers = [answer for answer in first.answers if answer.moment is not Moment.PROMPT]
                first.arrivals.append(
                    Arrival(line=first.line, kind="user_input", text=turn.prompt, answers=answers)
                )
            stretches = [first]
            for reply, round_number in unfolded(turn.model):
                stretches.append(self._step(reply, round_number, len(stretches)))
                stretches[-2].following = stretches[-1]
            last = stretches[-1]
            if turn.ending and last.reply and not (last.calls or last.answers):
                # Nothing shows that the model had finished when the turn was cut short.
                last.reply = evolve(last.reply, done=False)
            endings: dict[str | None, e.TurnEnded] = {
                "interrupted": e.TurnInterrupted(),
                "failed": e.TurnFailed(error=turn.error),
                "unfinished": e.TurnAbandoned(),
            }
            yield RecordedTurn(
                line=first.line,
                number=turn.turn or number,
                host=self._host.name,
                opening=opening,
                start=e.TurnStarted(
                    turn_id=f"turn-{number}", started_by=turn.started_by, objective=turn.objective
                ),
                stretches=stretches,
                ending=endings.get(turn.ending, e.TurnCompleted()),
            )

    def _step(self, reply: saved.SavedReply, round_number: int, number: int) -> Stretch:
        stretch = self._stretch(reply, round_number)
        self._model = reply.model or self._model
        stretch.number, stretch.calls = number, [self._call(call, stretch.line) for call in reply.calls]
        stretch.reply = e.ModelResponded(
            text=reply.say[round_number] if isinstance(reply.say, tuple) else reply.say,
            calls=tuple(call.call for call in stretch.calls),
            usage=_usage(reply.usage, round_number),
            done=reply.done,
            no_answer=reply.no_answer,
            model=self._model,
        )
        return stretch

    def _stretch(self, after: saved.Aftermath, round_number: int) -> Stretch:
        line = term(after.line, round_number)
        arrivals = [self._arrival(each, line) for each in after.input]
        compactions = [
            RecordedCompaction(line=line, summary=each.summary, usage=_usage(each.usage, 0))
            for each in after.compactions
        ]
        answers = self._answers(after.answers, line)
        return Stretch(line=line, arrivals=arrivals, compactions=compactions, answers=answers)

    def _arrival(self, input: saved.SavedInput, line: int) -> Arrival:
        return Arrival(
            line=line,
            kind=input.kind,
            text=input.text,
            sender=input.sender,
            can_wait=input.can_wait,
            answers=self._answers(input.answers, line),
        )

    def _call(self, call: saved.SavedInnerCall, line: int) -> RecordedCall:
        call_id = f"{self._host.tools.call_prefix(False)}_{next(self._calls)}"
        result = None
        if call.result:
            result = e.ToolReturned(call=call_id, executed=False, **asdict(call.result, recurse=False))
        return RecordedCall(
            line=line,
            call=Call(id=call_id, name=call.call, args=call.args, route=call.route),
            result=result,
            ending=e.ToolDenied(call=call_id, by=call.denied_by) if call.denied_by else None,
            answers=self._answers(call.answers, line),
            inner=[self._call(each, line) for each in getattr(call, "inner", ())],
        )

    def _answers(self, answers: Iterable[saved.SavedAnswer], line: int) -> list[RecordedAnswer]:
        return [self._answer(answer, line) for answer in answers]

    def _answer(self, answer: saved.SavedAnswer, line: int) -> RecordedAnswer:
        event = answer.event
        printed = "" if answer.output is None else orjson.dumps(answer.output).decode()
        verdict = self._host.interpret(
            Handler(id="", event=event), int(answer.failure is not None), printed, answer.failure or ""
        )
        is_id = answer.hook and split_hook_id(answer.hook)
        return RecordedAnswer(
            line=line,
            moment=self._host.events[event].moment,
            verdict=verdict,
            hook=HookIdentity(id=answer.hook) if is_id else HookIdentity(command=answer.hook),
            is_goal=answer.goal,
        )


def _usage(usage: saved.SavedUsage | None, round_number: int) -> Usage | None:
    numbers = usage and asdict(usage, recurse=False)
    return (
        Usage(**{name: term(series, round_number) for name, series in numbers.items()}) if numbers else None
    )

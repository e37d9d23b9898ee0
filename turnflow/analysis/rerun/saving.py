"""Turns a session's recorded turns into a scenario's."""

from collections.abc import Iterable
from typing import Any

import orjson
from attrs import asdict, evolve, fields_dict

from turnflow.analysis.rerun import recording as saved
from turnflow.analysis.rerun.repeats import folded
from turnflow.hosts import HOSTS
from turnflow.lifecycle import events as e
from turnflow.lifecycle.values import Usage
from turnflow.sources.recorded import Arrival, RecordedAnswer, RecordedCall, RecordedTurn, Stretch, stdout_for


class TurnSaver:
    def __init__(self, host: e.HostName, model: str) -> None:
        self._host = HOSTS[host]
        self._model = model

    def turn(self, turn: RecordedTurn) -> saved.SavedTurn:
        (first, *steps), ending, start = turn.stretches, turn.ending, turn.start
        prompt = None
        if start.started_by == "user" and first.arrivals and first.arrivals[-1].kind == "user_input":
            *earlier, prompt = first.arrivals
            first = evolve(first, arrivals=earlier, answers=[*first.answers, *prompt.answers])
        replies = list(map(self._reply, steps))
        if replies and ending and ending.usage:
            # A stream gives tokens only for the whole turn.
            last = steps[-1].reply and steps[-1].reply.usage
            replies[-1] = evolve(replies[-1], usage=_usage((last or Usage()) + ending.usage))
        return saved.SavedTurn(
            turn=turn.number,
            prompt=prompt.text if prompt else None,
            started_by=start.started_by,
            objective=start.objective,
            model=tuple(folded(replies)),
            ending=_CUT_SHORT.get(type(ending)),
            error=ending.error if isinstance(ending, e.TurnFailed) else None,
            **asdict(self._aftermath(first), recurse=False),
        )

    def _reply(self, stretch: Stretch) -> saved.SavedReply:
        reply, following = stretch.reply, stretch.following
        assert reply is not None
        causes = {cause.kind for cause in following.causes} if following else set()
        if following and stretch.calls and "subagent" not in causes:
            # Such mail only repeats the result of a wait.
            stretch = evolve(stretch, arrivals=[each for each in stretch.arrivals if each.kind != "subagent"])
        new_model = None if reply.model in (None, self._model) else reply.model
        self._model = new_model or self._model
        return saved.SavedReply(
            say=reply.text,
            calls=tuple(
                saved.SavedCall(
                    **asdict(self._call(call, following is not None), recurse=False),
                    inner=tuple(map(self._call, call.inner)),
                )
                for call in stretch.calls
            ),
            usage=_usage(reply.usage),
            done=reply.done and "unknown" not in causes,
            no_answer=reply.no_answer,
            model=new_model,
            **asdict(self._aftermath(stretch), recurse=False),
        )

    def _aftermath(self, stretch: Stretch) -> saved.Aftermath:
        return saved.Aftermath(
            line=stretch.line,
            answers=self._answers(stretch.answers),
            input=tuple(map(self._input, stretch.arrivals)),
            compactions=tuple(
                saved.SavedCompaction(summary=each.summary, usage=_usage(each.usage))
                for each in stretch.compactions
            ),
        )

    def _input(self, arrival: Arrival) -> saved.SavedInput:
        return saved.SavedInput(
            kind=arrival.kind,
            text=arrival.text,
            sender=arrival.sender,
            can_wait=arrival.can_wait,
            answers=self._answers(arrival.answers),
        )

    def _call(self, recorded: RecordedCall, goes_on: bool = False) -> saved.SavedInnerCall:
        """A subagent's work is not in the scenario, so a call to one is like any other."""
        call, result, ending = recorded.call, recorded.result, recorded.ending
        if result is None and isinstance(ending, e.ToolRefused):
            told = self._host.tools.result_text(call, ending)
            result = e.ToolReturned(call=call.id, output=told, is_error=True)
        elif result is None and goes_on and not isinstance(ending, e.ToolBlocked | e.ToolDenied):
            # The model got a result that the file has lost, which the scenario lists as missing.
            result = e.ToolReturned(call=call.id)
        kept: dict[str, Any] = {name: getattr(result, name, None) for name in fields_dict(saved.SavedResult)}
        return saved.SavedInnerCall(
            call=call.name,
            args=call.args,
            result=saved.SavedResult(**kept) if result else None,
            denied_by=ending.by if isinstance(ending, e.ToolDenied) else None,
            route="script"
            if call.route == "script"
            else "unknown"
            if call.route in ("unknown", "inexact")
            else "tool",
            answers=self._answers(recorded.answers),
        )

    def _answers(self, answers: Iterable[RecordedAnswer]) -> tuple[saved.SavedAnswer, ...]:
        """Runs that passed in silence are left out."""
        kept = []
        for answer in answers:
            if (event := self._host.event_at.get(answer.moment)) is None:
                continue
            printed, fault = stdout_for(answer, self._host), answer.verdict.fault
            if printed or fault:
                kept.append(
                    saved.SavedAnswer(
                        event=event,
                        hook=str(answer.hook or "") or None,
                        output=orjson.loads(printed) if printed else None,
                        failure=None if printed or not fault else fault.subject or fault.code,
                        goal=answer.is_goal,
                    )
                )
        return tuple(kept)


_CUT_SHORT: dict[type, saved.CutShort] = {
    e.TurnInterrupted: "interrupted",
    e.TurnFailed: "failed",
    e.TurnAbandoned: "unfinished",
    type(None): "unfinished",
}


def _usage(usage: Usage | None) -> saved.SavedUsage | None:
    return saved.SavedUsage(**asdict(usage)) if usage else None

"""Cuts the main agent's turns into stretches, as a file's records come."""

from collections.abc import Callable, Generator
from typing import Any

from attrs import evolve

from turnflow.hooks.moments import CALLS, Moment
from turnflow.hooks.verdict import Verdict
from turnflow.lifecycle import events as e
from turnflow.lifecycle.events import Record
from turnflow.sources.assembler import Assembler, Trace
from turnflow.sources.codex.messages import NOTIFICATION
from turnflow.sources.index import SessionIndex
from turnflow.sources.kinds import SourceKind
from turnflow.sources.recorded.calls import add_inner_calls, answer_of, recorded_call
from turnflow.sources.recorded.kept import drop_told_twice
from turnflow.sources.recorded.parts import (
    Arrival,
    Lack,
    RecordedAnswer,
    RecordedCompaction,
    RecordedTurn,
    Stretch,
)
from turnflow.sources.session import SessionFile
from turnflow.sources.traces import CallTrace, RunTrace, Step, StepCause, Turn

MAX_STRETCH_EVENTS = 20_000

_HALTED_AT: dict[e.CompletionReason, Moment] = {
    "hook_stopped": Moment.BEFORE_STOP,
    "tool_hook_stopped": Moment.AFTER_BATCH,
    "start_stopped": Moment.SESSION_START,
}


def recorded_turns(
    session: SessionFile, *, start: int = 0, cache: bool = False
) -> Generator[RecordedTurn, None, None]:
    """Each of the main agent's turns, whole. Open the file with `detail` to get its longest texts uncut.

    The turns before number `start` may be left out, all but the file's last, and come without stretches.
    """
    collector = StretchCollector(session.kind, Assembler())
    stretches: list[Stretch] = []
    with SessionIndex[StretchCollector, int](session, "turns" if cache and start else None) as index:
        for records in session.parts():
            for record in records:
                stretch = collector.take(record, collector.assembler.take(record))
                if stretch and (turn := collector.turn) and turn.number >= start:
                    stretches.append(stretch)
                    if turn.ending:
                        turn.stretches, stretches = stretches, []
                        yield turn
            index.mark(collector, lambda: collector.turn.number if collector.turn else 0)  # noqa: B023
            collector = index.jump(lambda number: number < start) or collector
    if turn := collector.turn:
        if last := collector.finish():
            turn.stretches = [*stretches, last]
        if last or turn.number < start:
            yield turn


class StretchCollector:
    def __init__(self, kind: SourceKind, assembler: Assembler) -> None:
        self.turn: RecordedTurn | None = None
        """The turn of the stretch that was last returned, until the next turn starts."""
        self._kind = kind
        self.assembler = assembler
        self._stretch: Stretch | None = None
        self._size = 0
        self._calls: list[CallTrace] = []
        self._of_earlier_scripts: list[CallTrace] = []
        self._contexts: list[tuple[int, e.ContextAdded]] = []
        self._early_answers: list[RecordedAnswer] = []
        """Those of the hooks that ran before the prompt, or the turn, that they are about."""
        self._summary: e.SummaryReceived | None = None

    def take(self, record: Record, trace: Trace | None) -> Stretch | None:
        """Give it each record, with what the assembler made of it. Returns the stretch that it ends."""
        event = record.event
        if event.agent is not None or (update := _UPDATES.get(type(event))) is None:
            return None
        if self._stretch is None and not isinstance(event, e.TurnStarted | e.HookCompleted):
            return None
        self._size += 1
        if self._size > MAX_STRETCH_EVENTS and not isinstance(event, _BOUNDARIES):
            self._note("room", record.line)
            return None
        return update(self, record, event, trace)

    def finish(self) -> Stretch | None:
        """The last stretch of a turn that the file leaves open, as a log can."""
        if self._stretch is None:
            return None
        self._note("end", self._stretch.line)
        return self._close(None)

    def _note(self, lack: Lack, line: int) -> None:
        if self.turn and self._stretch:
            self.turn.lacks.setdefault(lack, line)

    @property
    def _open(self) -> Stretch:
        assert self._stretch is not None
        return self._stretch

    # Boundaries

    def _start_turn(self, record: Record, event: e.TurnStarted, turn: Turn) -> None:
        opening = self.assembler.opening
        host = self._kind.host or opening.host
        self.turn = RecordedTurn(
            line=record.line, number=turn.number, host=host, opening=opening, start=event
        )
        self._stretch = Stretch(line=record.line, answers=self._early_answers)
        self._calls, self._early_answers, self._size = turn.calls, [], 0

    def _take_step(self, record: Record, event: e.ModelResponded, step: Step) -> Stretch:
        following = Stretch(line=record.line, number=step.number, reply=event, causes=step.causes)
        if event.usage is None:
            self._note("usage", record.line)
        for cause in step.causes:
            self._take_cause(cause)
        stretch = self._close(following)
        self._calls = step.calls
        return stretch

    def _end_turn(self, record: Record, event: e.TurnEnded, _: object) -> Stretch:
        assert self.turn is not None
        self.turn.ending, self.turn.end_line, self.turn.is_end_inferred = event, record.line, record.inferred
        if isinstance(event, e.TurnAbandoned):
            self._note("end", record.line)
        elif isinstance(event, e.TurnCompleted) and not self._kind.is_log:
            self._take_last_word(record.line, event)
        return self._close(None)

    def _close(self, following: Stretch | None) -> Stretch:
        stretch, turn = self._open, self.turn
        assert turn is not None
        stretch.following = following
        stretch.calls = [recorded_call(trace, turn, self._kind) for trace in self._calls]
        if self._of_earlier_scripts:
            waits = [call for call in stretch.calls if call.call.route == "script"]
            if waits:
                add_inner_calls(waits[-1], self._of_earlier_scripts, turn, self._kind)
            else:
                self._note("inner_call", self._of_earlier_scripts[0].record.line)
        for line, context in self._contexts:
            self._place_context(line, context)
        if self.assembler.roster:
            self._settle_kept_runs(stretch)
        if stretch.reply and stretch.calls:
            stretch.reply = evolve(stretch.reply, calls=tuple(call.call for call in stretch.calls))
        if stretch.reply is None and not stretch.arrivals and turn.start.started_by in ("user", "parent"):
            # A hook's run shows that the turn had begun when it was cut short.
            is_lost = self._kind.holds_prompts and (
                following or not any(each.raw for each in stretch.answers)
            )
            self._note("start" if is_lost else "prompt", stretch.line)
        self._stretch, self._size, self._of_earlier_scripts, self._contexts = following, 0, [], []
        return stretch

    def _settle_kept_runs(self, stretch: Stretch) -> None:
        stretch.roster = self.assembler.roster
        if awaited := self._awaited_prompt():
            prompt = self._add_prompt(*awaited)
            if not prompt.text:
                self._note("prompt", prompt.line)
        drop_told_twice(stretch)

    def _awaited_prompt(self) -> tuple[int, str] | None:
        """The line and the text of a prompt that only the runs of its hooks have shown so far."""
        answers = (each for each in self._open.answers if each.moment is Moment.PROMPT)
        return next(((each.line, each.raw.about) for each in answers if each.raw), None)

    # Input

    def _accept_prompt(self, record: Record, event: e.PromptAccepted, _: object) -> None:
        self._add_prompt(record.line, event.text)

    def _add_prompt(self, line: int, text: str) -> Arrival:
        stretch = self._open
        prompt = Arrival(line=line, kind="user_input", text=text)
        prompt.answers = [answer for answer in stretch.answers if answer.moment is Moment.PROMPT]
        stretch.answers = [answer for answer in stretch.answers if answer.moment is not Moment.PROMPT]
        stretch.arrivals.append(prompt)
        return prompt

    def _reject_prompt(self, record: Record, event: e.PromptRejected, _: object) -> None:
        stretch = self._open
        # Some versions write the prompt before they say that a hook has stopped it.
        if awaited := self._awaited_prompt():
            prompt = self._add_prompt(*awaited)
        elif stretch.reply is None and stretch.arrivals and stretch.arrivals[-1].kind == "user_input":
            prompt = self._add_prompt(record.line, "") if self._kind.is_log else stretch.arrivals[-1]
        else:
            prompt = self._add_prompt(record.line, "")
        if not prompt.text:
            self._note("prompt", record.line)
        if not any(answer.verdict.status in ("blocked", "stopped") for answer in prompt.answers):
            verdict = Verdict(status="blocked", reason=event.reason)
            if event.reason is None:
                verdict = Verdict(status="stopped")
            prompt.answers.append(self._answer(record.line, Moment.PROMPT, verdict, event.hook))

    def _deliver_mail(self, record: Record, event: e.MailDelivered, _: object) -> None:
        can_wait = self._kind.has_mail_that_waits and not event.text.startswith(NOTIFICATION)
        self._open.arrivals.append(
            Arrival(
                line=record.line, kind="subagent", text=event.text, sender=event.sender, can_wait=can_wait
            )
        )

    def _take_cause(self, cause: StepCause) -> None:
        """Some inputs are in the file only as the cause of the next step."""
        stretch = self._open
        if cause.kind == "unknown":
            self._note("cause", cause.line)
        elif cause.kind == "max_tokens" and stretch.reply:
            stretch.reply = evolve(stretch.reply, done=False, no_answer="cut_off")
        elif cause.kind == "goal" and self._kind.checks_goals_at_stop:
            verdict = Verdict(status="blocked", reason=cause.text or "")
            stretch.answers.append(
                RecordedAnswer(line=cause.line, moment=Moment.BEFORE_STOP, verdict=verdict, is_goal=True)
            )
        elif cause.kind == "goal" or cause.kind == "async_hook":
            stretch.arrivals = [
                each for each in stretch.arrivals if each.line != cause.line or not cause.text
            ]
            stretch.arrivals.append(Arrival(line=cause.line, kind=cause.kind, text=cause.text or ""))
            self._contexts = [each for each in self._contexts if each[1].text != cause.text]

    def _summarise(self, record: Record, event: e.SummaryReceived, _: object) -> None:
        self._summary = event

    def _compact(self, record: Record, event: e.HistoryCompacted, _: object) -> None:
        received, self._summary = self._summary, None
        summary = (received and received.text) or event.summary
        if not summary:
            self._note("summary", record.line)
        usage = received.usage if received else None
        self._open.compactions.append(RecordedCompaction(line=record.line, summary=summary, usage=usage))

    def _make_call(self, record: Record, event: e.ToolCalled, call: CallTrace) -> None:
        outer = call.outer
        if event.parent and (outer is None or (outer.ending and not outer.outer)):
            self._of_earlier_scripts.append(call)

    def _lose_lines(self, record: Record, event: e.Gap, _: object) -> None:
        self._note("start" if event.code == "missing_start" else "lines", record.line)

    # Hook answers

    def _answer(self, line: int, moment: Moment, verdict: Verdict, hook: str | None) -> RecordedAnswer:
        if not hook:
            self._note("hook", line)
        return RecordedAnswer(
            line=line, moment=moment, verdict=verdict, hook=self.assembler.identify(hook or None)
        )

    def _complete_run(self, record: Record, event: e.RunEvent, run: RunTrace | None) -> None:
        # A run that the reader inferred is told by the mail that it sent.
        if run is None or run.call or record.inferred or (answer := answer_of(run)) is None:
            return
        stretch = self._stretch
        if stretch is None:
            if answer.moment is Moment.SESSION_START:
                self._early_answers.append(answer)
        elif answer.raw and answer.moment in CALLS:
            if answer.decides:
                self._note("run", record.line)
        elif answer.moment is Moment.PROMPT and stretch.arrivals and not (self._kind.is_log or answer.raw):
            stretch.arrivals[-1].answers.append(answer)
        else:
            stretch.answers.append(answer)

    def _block_stop(self, record: Record, event: e.StopBlocked, _: object) -> None:
        for block in () if self._kind.is_log else event.blocks:
            verdict = Verdict(status="blocked", reason=block.reason)
            self._open.answers.append(self._answer(record.line, Moment.BEFORE_STOP, verdict, block.hook))

    def _add_context(self, record: Record, event: e.ContextAdded, call: CallTrace | None) -> None:
        if call is None and not self._kind.is_log:
            self._contexts.append((record.line, event))

    def _place_context(self, line: int, context: e.ContextAdded) -> None:
        """A context belongs to the prompt or the compaction before it, and else to the stretch's start."""
        stretch = self._open
        prompt = next((each for each in reversed(stretch.arrivals) if each.line < line), None)
        after = max((each.line for each in stretch.compactions if each.line < line), default=0)
        if prompt and prompt.line > after:
            moment, answers = Moment.PROMPT, prompt.answers
        else:
            is_start = stretch.reply is None or after
            moment, answers = Moment.SESSION_START if is_start else Moment.AFTER_BATCH, stretch.answers
        answer = self._answer(line, moment, Verdict(status="completed", context=context.text), context.hook)
        answer.is_placed = False
        answers.append(answer)

    def _take_last_word(self, line: int, ending: e.TurnCompleted) -> None:
        """The answer that ended the turn, or that the cap overruled, is in the file only as its ending."""
        answers = self._open.answers
        hooks: tuple[str | None, ...] = ending.hooks or (None,)
        if ending.reason == "cap" and ending.text is not None:
            verdict = Verdict(status="blocked", reason=ending.text)
            answers += [self._answer(line, Moment.BEFORE_STOP, verdict, hook) for hook in hooks]
        elif moment := _HALTED_AT.get(ending.reason):
            answer = self._answer(line, moment, Verdict(status="stopped", stop_reason=ending.text), hooks[0])
            answer.is_placed = moment is Moment.BEFORE_STOP
            answers.append(answer)


_BOUNDARIES = (e.TurnStarted, e.ModelResponded, e.TurnEnded)
_UPDATES: dict[type[e.Event], Callable[[StretchCollector, Record, Any, Any], Stretch | None]] = e.by_type(
    {
        e.TurnStarted: StretchCollector._start_turn,
        e.ModelResponded: StretchCollector._take_step,
        e.TurnEnded: StretchCollector._end_turn,
        e.PromptAccepted: StretchCollector._accept_prompt,
        e.PromptRejected: StretchCollector._reject_prompt,
        e.MailDelivered: StretchCollector._deliver_mail,
        e.SummaryReceived: StretchCollector._summarise,
        e.HistoryCompacted: StretchCollector._compact,
        e.ToolCalled: StretchCollector._make_call,
        e.Gap: StretchCollector._lose_lines,
        (e.HookCompleted, e.HookCancelled): StretchCollector._complete_run,
        e.StopBlocked: StretchCollector._block_stop,
        e.ContextAdded: StretchCollector._add_context,
    }
)

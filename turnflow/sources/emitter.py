"""Puts what a reader finds into the lifecycle's order.

A file tells of a step piece by piece, and of a turn's origin after its start. So the events that follow an
open step are held until it is whole, and a turn's first events until the turn is settled.
"""

from typing import Any, Literal

from attrs import Factory, evolve

from turnflow.classes import define
from turnflow.lifecycle import events as e
from turnflow.lifecycle.events import Record
from turnflow.lifecycle.values import Block, Cause, CauseKind, StartedBy, Usage, UsagePart
from turnflow.sources.rows import Row

LOOK_AHEAD = 2000
"""The most events that are held back, and the most calls that wait for a result."""

_LONG_HOST_TEXT = 2000

Place = tuple[int, str | None]
"""A line and its time."""


@define
class SeenCall:
    id: str
    name: str
    args: Any
    line: int
    """The line of the call, or of its result once there is one."""


@define
class OpenResponse:
    """A model response that may not be whole yet."""

    place: Place
    causes: list[Cause] | None
    """None if it needs no continuation: it is the turn's first, or that has been told."""
    text: str | None = None
    usage: Usage | None = None
    response_id: str | None = None
    model: str | None = None
    tier: str | None = None
    parts: tuple[UsagePart, ...] = ()
    no_answer: e.NoAnswer | None = None
    has_calls: bool = False
    has_searched: bool = False
    """The provider searched the web for it, and the results count in its input."""
    record: Record | None = None
    """It is set once the step has been told."""


@define
class SeenTurn:
    started_by: StartedBy
    steps: int = 0
    prompted: bool = False
    compacted: bool = False
    causes: list[Cause] = Factory(list)
    """The causes of the next step, apart from tool results."""
    last_calls: list[SeenCall] = Factory(list)
    """Made since the last step began."""
    open_calls: dict[str, SeenCall] = Factory(dict)


class EventEmitter:
    def __init__(self) -> None:
        self.line = 0
        self.row: Row = {}
        self.ready: list[Record] = []
        """The reader takes these away whenever `unsettled` is empty."""
        self.unsettled: list[Record] = []
        """Those among them that may still be amended."""
        self.in_session = False
        self.turn: SeenTurn | None = None
        self.step: OpenResponse | None = None
        self._held: list[Record] = []

    @property
    def place(self) -> Place:
        time = self.row.get("timestamp")
        return self.line, time if type(time) is str else None

    def emit(self, event: e.Event, inferred: bool = False, at: Place | None = None) -> Record:
        line, time = at or self.place
        record = Record(line, line, time, event, None, inferred)
        events = self.ready if self.step is None else self._held
        events.append(record)
        if len(events) > LOOK_AHEAD:
            self.finish_step()
            self.settle()
        return record

    def gap(self, code: Literal["damaged_line", "long_line", "missing_start", "out_of_order"]) -> None:
        self.emit(e.Gap(code=code))

    # Sessions and turns

    def open_session(self, opening: e.SessionOpened, inferred: bool = False) -> None:
        if self.in_session:
            self.emit(e.SessionClosed(), inferred=True)
        self.settle()
        self.in_session = True
        self.unsettled.append(self.emit(opening, inferred))

    def start_turn(self, start: e.TurnStarted, inferred: bool = False, at: Place | None = None) -> SeenTurn:
        self.turn = SeenTurn(start.started_by)
        self.unsettled.append(self.emit(start, inferred, at))
        return self.turn

    def amend(self, kind: type[e.SessionOpened | e.TurnStarted], **changes: Any) -> None:
        """Corrects the opening of the session or the turn, unless that is settled."""
        for record in self.unsettled:
            if type(record.event) is kind:
                record.event = evolve(record.event, **changes)
                if self.turn and isinstance(record.event, e.TurnStarted):
                    self.turn.started_by = record.event.started_by

    def settle(self) -> None:
        self.unsettled.clear()

    def end_turn(self, ending: e.TurnEnded, inferred: bool = False, at: Place | None = None) -> None:
        self.finish_step()
        if self.turn:
            unknown = not isinstance(ending, e.TurnInterrupted)
            for call in self.turn.open_calls:
                self.emit(e.ToolAborted(call=call, outcome_unknown=unknown), True, at)
            self.emit(ending, inferred, at)
            self.settle()
            self.turn = None

    # Input. Each ends the open step, and is a cause if another follows.

    def add_cause(
        self,
        kind: CauseKind,
        line: int,
        text: str | None = None,
        hook: str | None = None,
        inferred: bool = False,
    ) -> None:
        self.finish_step()
        if self.turn and len(self.turn.causes) < LOOK_AHEAD:
            self.turn.causes.append(Cause(kind=kind, seq=line, text=text, hook=hook, inferred=inferred))

    def accept_prompt(self, text: str, inferred: bool = False, at: Place | None = None) -> None:
        self.add_cause("user_input", (at or self.place)[0], inferred=inferred)
        self.emit(e.PromptAccepted(text=text), inferred, at)
        if self.turn:
            self.turn.prompted = True

    def add_host_text(self, label: str, characters: int) -> None:
        if self.turn and characters >= _LONG_HOST_TEXT:
            self.emit(e.HostTextAdded(label=label, characters=characters))

    def block_stop(self, blocks: list[Block], at: Place, inferred: bool = False) -> None:
        for block in blocks:
            self.add_cause("stop_hook", at[0], block.reason, block.hook, inferred)
        self.emit(e.StopBlocked(blocks=tuple(blocks)), inferred, at)

    def compact(self, summary: str) -> Record:
        self.add_cause("compaction", self.line)
        if self.turn:
            self.turn.compacted = True
        return self.emit(e.HistoryCompacted(summary=summary))

    # Steps

    def begin_step(self, turn: SeenTurn) -> OpenResponse:
        if self.step:
            self.finish_step()
        causes = None
        if turn.steps:
            causes = []
            for call in turn.last_calls:
                causes.append(Cause(kind="tool_result", seq=call.line, tool=call.name))
            causes += turn.causes
        turn.steps += 1
        turn.causes, turn.last_calls = [], []
        step = self.step = OpenResponse(self.place, causes)
        return step

    def tell_continuation(self, step: OpenResponse) -> None:
        """Call this only for a step that is sure to count."""
        if step.causes is not None:
            line, time = step.place
            causes = tuple(step.causes) or (Cause(kind="unknown", seq=line),)
            self.ready.append(Record(line, line, time, e.TurnContinued(causes=causes), None, True))
            step.causes = None

    def finish_step(self) -> None:
        if step := self.step:
            self.tell_continuation(step)
            line, time = step.place
            if step.has_searched:
                results = e.HostTextAdded(label="the results of a web search", characters=None)
                self.ready.append(Record(line, line, time, results))
            response = e.ModelResponded(
                text=step.text,
                usage=step.usage,
                response_id=step.response_id,
                model=step.model,
                tier=step.tier,
                parts=step.parts,
                no_answer=step.no_answer,
            )
            step.record = Record(line, line, time, response)
            self.ready.append(step.record)
            self._release()
            self.unsettled.clear()

    def withdraw_step(self) -> None:
        """The open step, which made no call, was none: its causes pass to the next."""
        if self.step and self.turn:
            self.turn.steps -= 1
            self.turn.causes[:0] = self.step.causes or ()
            self._release()

    def _release(self) -> None:
        self.step = None
        self.ready += self._held
        self._held.clear()

    # Calls

    def open_call(self, turn: SeenTurn, call_id: str, name: str, args: Any) -> None:
        if call_id in turn.open_calls:
            return
        if len(turn.open_calls) >= LOOK_AHEAD:
            oldest = turn.open_calls.pop(next(iter(turn.open_calls)))
            self.emit(e.ToolAborted(call=oldest.id, outcome_unknown=True), inferred=True)
        call = turn.open_calls[call_id] = SeenCall(call_id, name, args, self.line)
        if len(turn.last_calls) < LOOK_AHEAD:
            turn.last_calls.append(call)
        if self.step:
            self.step.has_calls = True
        self.emit(e.ToolCalled(call=call_id, name=name, args=args))

    def answer_call(self, call_id: str) -> SeenCall | None:
        """The open call that this row answers. The reader emits its ending."""
        call = self.turn.open_calls.pop(call_id, None) if self.turn else None
        if call:
            call.line = self.line
        return call

    def note_lost_call(self) -> None:
        """A result whose call was on a damaged line still shows why the turn went on."""
        if self.turn and not self.turn.last_calls and not self.turn.causes:
            self.turn.causes.append(Cause(kind="tool_result", seq=self.line, inferred=True))

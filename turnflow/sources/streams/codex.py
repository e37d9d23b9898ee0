"""Reads what `codex exec --json` prints. It states turns and calls, so only the steps are inferred."""

from collections import Counter

from attrs import evolve

from turnflow.lifecycle import events as e
from turnflow.lifecycle.events import Record
from turnflow.lifecycle.values import Settings, Usage
from turnflow.sources.emitter import OpenResponse, SeenTurn
from turnflow.sources.problems import Problems
from turnflow.sources.recent import digest_of
from turnflow.sources.rows import Row, count, mapping, required, string
from turnflow.sources.streams.codex_items import CALL_ITEMS, call_in, ending_of
from turnflow.sources.streams.holding import HoldingReader
from turnflow.sources.streams.tokens import beyond

_COUNTS = ("input_tokens", "cached_input_tokens", "output_tokens", "cache_write_input_tokens")
_DIGESTED_CHARACTERS = 1000
_DIGESTED_LINES = 200


class CodexStreamReader(HoldingReader):
    def __init__(self, problems: Problems, unknown_types: Counter[str], *, keeps_whole_texts: bool) -> None:
        super().__init__(problems, unknown_types, keeps_whole_texts=keeps_whole_texts)
        self._thread = ""
        self._total = Usage()
        """The thread's tokens so far. A resumed thread counts on from there."""
        self._start: Record | None = None
        self._content = ""
        self._has_spoken = False
        """The open step has given its message, and has done nothing since."""

    def take(self, row: Row) -> None:
        match kind := string(row.get("type")):
            case "thread.started":
                self._open_thread(required(row, "thread_id", str))
            case "turn.started":
                self._start_turn()
            case "item.started" | "item.updated" | "item.completed":
                self._take_item(required(row, "item", dict), kind.removeprefix("item."))
            case "turn.completed":
                self._complete_turn(mapping(row.get("usage")))
            case "turn.failed":
                self._current_turn()
                self._end_turn(e.TurnFailed(error=string(mapping(row.get("error")).get("message")) or None))
            case "error":
                pass  # Codex retries, or `turn.failed` repeats the message.
            case _:
                self.count_unknown(kind or "(no type)")

    def finish(self) -> None:
        self._end_turn(e.TurnAbandoned(), inferred=True)

    def release(self, records: list[Record]) -> list[Record]:
        for record in records:
            record.inferred |= type(record.event) is e.ModelResponded
        return super().release(records)

    # Threads and turns

    def _open_thread(self, thread: str) -> None:
        self.finish()
        if thread != self._thread or not self.emitter.in_session:
            self._thread, self._total = thread, Usage()
            settings = Settings(max_stop_continuations=None)
            opening = e.SessionOpened(session_id=thread, program="codex-stream", settings=settings)
            self.emitter.open_session(opening, inferred=not thread)

    def _start_turn(self, *, inferred: bool = False) -> SeenTurn:
        self._open_thread(self._thread)
        turn = self.emitter.start_turn(e.TurnStarted(turn_id=""), inferred)
        self._start = self.emitter.unsettled[-1]
        self.emitter.settle()
        self.hold(self._start)
        self._name_turn(self._thread, self.emitter.line)
        return turn

    def _current_turn(self) -> SeenTurn:
        if self.emitter.turn:
            return self.emitter.turn
        turn = self._start_turn(inferred=True)
        self.emitter.gap("missing_start")
        return turn

    def _name_turn(self, *facts: object) -> None:
        """The stream gives a turn no id or time. Its content tells a copy from another run of the thread."""
        if self._start and self.is_held(self._start):
            self._content = f"{digest_of(self._content + ascii(facts)):016x}"
            self._start.event = e.TurnStarted(turn_id=self._content)
            if self.emitter.line - self._start.line > _DIGESTED_LINES:
                self.let_go(self._start)

    def _complete_turn(self, counts: Row) -> None:
        total = Usage(*(count(counts.get(name)) for name in _COUNTS))
        turn = self._current_turn()
        spent = beyond(total, self._total) if total.input >= self._total.input else total
        self._total = total
        self._name_turn(total)
        if counts and not turn.steps and not spent.input and not self.damaged:
            self.emitter.emit(e.PromptRejected(), inferred=True)
            self._end_turn(e.TurnCompleted(reason="prompt_rejected"), inferred=True)
            return
        for call in list(turn.open_calls):
            # Codex has told the model that the command runs on. The stream never shows its end.
            self.emitter.answer_call(call)
            self.emitter.emit(e.ToolFinished(call=call), inferred=True)
        if not turn.steps or turn.last_calls:
            self._begin_step(turn)  # A reply that says nothing leaves no item.
        self._end_turn(e.TurnCompleted(usage=spent if counts else None))

    def _end_turn(self, ending: e.TurnEnded, *, inferred: bool = False) -> None:
        self.emitter.end_turn(ending, inferred)
        if self._start:
            self.let_go(self._start)
        self._start, self._content = None, ""

    # Steps and calls

    def _take_item(self, item: Row, stage: str) -> None:
        kind = required(item, "type", str)
        if kind in CALL_ITEMS:
            self._take_call(item, stage)
        elif kind in ("agent_message", "reasoning", "web_search"):
            if stage == "completed":
                self._take_output(kind, string(item.get("text")))
        elif kind != "error":  # That is a warning to the user.
            self.count_unknown(f"item/{kind}")

    def _take_output(self, kind: str, text: str) -> None:
        """A reply is reasoning and searches, then a message, then calls. Any other order is a new reply."""
        turn, step = self._current_turn(), self.emitter.step
        if step is None or step.has_calls or (self._has_spoken and kind != "web_search"):
            step = self._begin_step(turn)
        self._has_spoken = kind == "agent_message"
        if self._has_spoken:
            step.text = text
            self._name_turn(text[:_DIGESTED_CHARACTERS])

    def _take_call(self, item: Row, stage: str) -> None:
        call, emitter = required(item, "id", str), self.emitter
        if item["type"] == "todo_list":
            # One item stands for the plan all through a turn. Each change to it was a call.
            if stage == "completed":
                return
            call, stage = f"{call}:{emitter.line}", "completed"
        if emitter.turn is None and stage != "started" and item["type"] == "command_execution":
            return  # The command has outlived its turn.
        turn = self._current_turn()
        if call not in turn.open_calls:
            # Once a result is back, a further call may be an answer to it.
            if emitter.step is None or any(made.id not in turn.open_calls for made in turn.last_calls):
                self._begin_step(turn)
            emitter.open_call(turn, call, *call_in(item))
            self._name_turn(string(item.get("command"))[:_DIGESTED_CHARACTERS])
        if stage == "completed" and emitter.answer_call(call):
            for event in ending_of(item, call):
                emitter.emit(event)

    def _begin_step(self, turn: SeenTurn) -> OpenResponse:
        self._has_spoken = False
        running = {call.line for call in turn.last_calls if call.id in turn.open_calls}
        step = self.emitter.begin_step(turn)
        if step.causes and running:
            # The stream has no row for the result that says that a command runs on.
            step.causes = [evolve(cause, inferred=cause.seq in running) for cause in step.causes]
        self.emitter.tell_continuation(step)
        return step

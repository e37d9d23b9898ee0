"""Where one model step ends and the next begins, and what each cost. Generations differ most in this."""

from turnflow.lifecycle import events as e
from turnflow.lifecycle.values import Usage
from turnflow.sources.emitter import EventEmitter, OpenResponse, SeenTurn
from turnflow.sources.rows import Row, count, required, string


def usage_in(counts: Row) -> Usage:
    return Usage(
        count(counts.get("input_tokens")),
        count(counts.get("cached_input_tokens")),
        count(counts.get("output_tokens")),
        count(counts.get("cache_write_input_tokens")),
    )


class RolloutSteps:
    """One thread's. A step stays open until it is known not to be a compaction's summary."""

    def __init__(self, emitter: EventEmitter, *, inherits_totals: bool) -> None:
        self._emitter = emitter
        self._inherits_totals = inherits_totals
        self._total: Row | None = None
        self._last_response: str | None = None
        self._last_step: OpenResponse | None = None
        self.model: str | None = None
        self.tier: str | None = None
        self.has_usage_records = False
        self.lost_line = False
        """A line has been lost since the last usage."""
        self.sealed = False
        """The next model item belongs to a new step."""
        self.usage_came_first = False
        """As in the oldest files, where the step's calls then alternate with their outputs."""
        self.answered = False
        """The last step's message was more than commentary."""

    def begin(self, turn: SeenTurn) -> OpenResponse:
        step = self._last_step = self._emitter.begin_step(turn)
        step.model, step.tier = self.model, self.tier
        self.sealed = self.usage_came_first = self.answered = False
        return step

    def take_record(self, turn: SeenTurn, record: Row) -> None:
        self.has_usage_records = True
        response = string(record.get("response_id")) or None
        # A record that follows its twin with no item between them was written twice.
        if response is None or response != self._last_response or self._awaits_usage():
            self._last_response = response
            self._charge(turn, usage_in(required(record, "usage", dict)), response)

    def new_usage(self, info: Row | None, *, marks_turns: bool) -> Usage | None:
        """What a `token_count` adds. Many repeat the one before, or estimate the history's size."""
        if info is None:
            self.sealed = self.sealed or (self.answered and not self.usage_came_first)
            self._total = self._total if marks_turns else None  # the oldest totals restart on resume
            return None
        previous, total = self._total, info.get("total_token_usage")
        self._total = total
        if total is not None and total == previous:
            return None
        if not self._awaits_usage():
            inherited = previous is None and (self._inherits_totals or total != info.get("last_token_usage"))
            # If the count of the last step was on a damaged line, this is its repeat.
            belated = self._last_step is not None and self._last_step.usage is None
            if inherited or belated or self.has_usage_records:
                return None
        usage = usage_in(required(info, "last_token_usage", dict))
        return usage if usage.input else None

    def take_count(self, turn: SeenTurn, usage: Usage, *, marks_turns: bool) -> None:
        comes_first = not marks_turns and not self._awaits_usage()
        self._charge(turn, usage, None)
        if comes_first:
            self.sealed, self.usage_came_first = False, True

    def take_summary(self, compacted: Row) -> None:
        """Local compaction logs its request like a step, just before. Server-side compaction logs none."""
        step, summary = self._emitter.step, string(compacted.get("message"))
        if step is None or step.has_calls:
            return
        if named := compacted.get("compaction_response_id"):
            is_summary = step.response_id in (named, None)
        else:
            is_summary = bool(summary) and (step.text or "").strip() in summary
        if is_summary:
            self._emitter.withdraw_step()
            received = e.SummaryReceived(text=step.text or "", usage=step.usage, response_id=step.response_id)
            self._emitter.emit(received, inferred=not named, at=step.place)

    def take_stray_output(self, turn: SeenTurn) -> None:
        """Its call was on a damaged line, which may have been all that the step has shown so far."""
        if self.lost_line and not self.has_usage_records and (self.sealed or not self._emitter.step):
            self.begin(turn)
        self.sealed, self.lost_line = not self.usage_came_first, False
        self._emitter.note_lost_call()

    def cut_off(self) -> None:
        """The request in flight was cancelled. A response that it had only begun is no step."""
        step = self._emitter.step
        if step and not (step.usage or step.has_calls or self.answered):
            self._emitter.withdraw_step()
            self._last_step = None

    def _awaits_usage(self) -> bool:
        step = self._emitter.step
        return step is not None and step.usage is None

    def _charge(self, turn: SeenTurn, usage: Usage, response: str | None) -> None:
        step = self._emitter.step
        if step is None or step.usage is not None:
            step = self.begin(turn)
        step.usage, step.response_id = usage, response
        self.sealed, self.lost_line = True, False
        if step.has_calls:
            self._emitter.finish_step()

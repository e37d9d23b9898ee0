"""Where one model step ends and the next begins, and what each cost. Generations differ most in this."""

from turnflow.lifecycle import events as e
from turnflow.lifecycle.values import Usage
from turnflow.sources.narrator import Narrator, SeenTurn, Step
from turnflow.sources.rows import Row, count, string


def usage_in(counts: Row) -> Usage:
    return Usage(
        count(counts.get("input_tokens")),
        count(counts.get("cached_input_tokens")),
        count(counts.get("output_tokens")),
    )


class Steps:
    """One thread's. A step stays open until it is known not to be a compaction's summary."""

    def __init__(self, narrator: Narrator, *, inherits_totals: bool) -> None:
        self._narrator = narrator
        self._inherits_totals = inherits_totals
        self._total: Row | None = None
        self._last_response: str | None = None
        self._last_step: Step | None = None
        self.has_usage_records = False
        self.lost_line = False
        """Since the last usage."""
        self.sealed = False
        """The next model item belongs to a new step."""
        self.usage_came_first = False
        """As in the oldest files, where the step's calls then alternate with their outputs."""
        self.answered = False
        """The last step's message was more than commentary."""

    def begin(self, turn: SeenTurn) -> Step:
        step = self._last_step = self._narrator.begin_step(turn)
        self.sealed = self.usage_came_first = self.answered = False
        return step

    def take_record(self, turn: SeenTurn, record: Row) -> None:
        self.has_usage_records = True
        response = string(record.get("response_id")) or None
        # A record that follows its twin with no item between them was written twice.
        if response is None or response != self._last_response or self._awaits_usage():
            self._last_response = response
            self._charge(turn, usage_in(record["usage"]), response)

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
            inherited = previous is None and (self._inherits_totals or total != info["last_token_usage"])
            # If the count of the last step was on a damaged line, this is its repeat.
            belated = self._last_step is not None and self._last_step.usage is None
            if inherited or belated or self.has_usage_records:
                return None
        usage = usage_in(info["last_token_usage"])
        return usage if usage.input else None

    def take_count(self, turn: SeenTurn, usage: Usage, *, marks_turns: bool) -> None:
        comes_first = not marks_turns and not self._awaits_usage()
        self._charge(turn, usage, None)
        if comes_first:
            self.sealed, self.usage_came_first = False, True

    def take_summary(self, compacted: Row) -> None:
        """Local compaction logs its request like a step, just before. Server-side compaction logs none."""
        step, summary = self._narrator.step, string(compacted.get("message"))
        if step is None or step.has_calls:
            return
        if named := compacted.get("compaction_response_id"):
            is_summary = step.response_id in (named, None)
        else:
            is_summary = bool(summary) and (step.text or "").strip() in summary
        if is_summary:
            self._narrator.withdraw_step()
            received = e.SummaryReceived(text=step.text or "", usage=step.usage, response_id=step.response_id)
            self._narrator.emit(received, inferred=not named, at=step.place)

    def take_stray_output(self, turn: SeenTurn) -> None:
        """Its call was on a damaged line, which may have been all that the step has shown so far."""
        if self.lost_line and not self.has_usage_records and (self.sealed or not self._narrator.step):
            self.begin(turn)
        self.sealed, self.lost_line = not self.usage_came_first, False
        self._narrator.note_lost_call()

    def cut_off(self) -> None:
        """The request in flight was cancelled. A response that it had only begun is no step."""
        step = self._narrator.step
        if step and not (step.usage or step.has_calls or self.answered):
            self._narrator.withdraw_step()
            self._last_step = None

    def _awaits_usage(self) -> bool:
        step = self._narrator.step
        return step is not None and step.usage is None

    def _charge(self, turn: SeenTurn, usage: Usage, response: str | None) -> None:
        step = self._narrator.step
        if step is None or step.usage is not None:
            step = self.begin(turn)
        step.usage, step.response_id = usage, response
        self.sealed, self.lost_line = True, False
        if step.has_calls:
            self._narrator.finish_step()

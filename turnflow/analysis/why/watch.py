"""Keeps one agent's open loops up to date, in bounded memory."""

from collections.abc import Callable, Hashable, Sequence

from turnflow.analysis.why import calls, masks
from turnflow.analysis.why.batches import CallBatch
from turnflow.analysis.why.costs import cost_of
from turnflow.analysis.why.loops import SENDING_BACK, WAKING, Loop, LoopKind, abridged, keep_few
from turnflow.analysis.why.repeats import CallMemory, Sighting
from turnflow.analysis.why.turn import ExplainedTurn
from turnflow.sources.recent import Recent
from turnflow.sources.traces import CallTrace

_OPEN_LOOPS = 32
_KEPT_IN_A_TURN = 32


class LoopWatch:
    def __init__(self, on_runaway: Callable[[ExplainedTurn, Loop], None]) -> None:
        self.loops: dict[tuple[LoopKind, Hashable], Loop] = {}
        """By kind and identity, the most recently triggered last."""
        self.closings = 0
        """While it stays the same, every loop that can outlast a turn stays open."""
        self._opened = 0
        self._on_runaway = on_runaway
        self.memory = CallMemory()
        self._messages = Recent()

    def trigger(
        self, turn: ExplainedTurn, kind: LoopKind, identity: Hashable, line: int, text: str | None
    ) -> Loop:
        """Begin a round. Fill in the loop that comes back, then call `judge`."""
        loop = self.loops.pop((kind, identity), None)
        if loop is None:
            self._opened += 1
            loop = Loop(
                kind=kind, agent=turn.agent, first_line=line, first_turn=turn.number, serial=self._opened
            )
            if len(self.loops) == _OPEN_LOOPS:
                self.closings += 1
                self._close(min(self.loops, key=self._worth))
        loop.trigger(line, turn.number, text)
        if kind in ("compaction", "blocked_call"):
            for outer in self.loops.values():
                if outer.round and outer.kind in SENDING_BACK:
                    outer.enclose(loop)
        self.loops[kind, identity] = loop
        if kind != "call_loop":
            keep_few(turn.loops, loop, _KEPT_IN_A_TURN)
        return loop

    def block_call(self, turn: ExplainedTurn, line: int, call: str, hook: str | None, reason: str) -> Loop:
        reason = abridged(reason)
        identity = hook, masks.without_digits(reason)
        known = self.loops.get(("blocked_call", identity))
        if known and known.round and not known.round.steps and known.last_turn == turn.number:
            # Calls of one reply are blocked together: the model has had no chance to learn from the first.
            known.count += 1
            return known
        loop = self.trigger(turn, "blocked_call", identity, line, call)
        loop.subject = reason
        return loop

    def judge(self, turn: ExplainedTurn, loop: Loop) -> None:
        if loop.has_just_run_away():
            keep_few(turn.loops, loop, _KEPT_IN_A_TURN)
            self._on_runaway(turn, loop)

    def spend(self, line: int, tokens: int, accounts: Sequence[str], *, steps: int, asked: bool) -> None:
        for loop in self.loops.values():
            if now := loop.round:
                now.steps += steps
                now.tokens += tokens
                now.asked_tokens += tokens * asked
                for account in accounts:
                    cost_of(now.accounts, account, line).charge(line, tokens)

    def ran(self, call: CallTrace, *, is_poll: bool, is_comparable: bool) -> Sighting:
        seen = self.memory.see(call, is_comparable=is_comparable)
        if self.loops:
            is_new = not (seen.repeats or is_poll)
            repeat = None if is_new else calls.label(call.made.name, call.made.args)
            for loop in self.loops.values():
                if now := loop.round:
                    now.calls += 1
                    now.new_calls += is_new
                    # To watch something is a schedule's job, so even a poll's new result is progress.
                    now.has_news |= loop.kind == "schedule" and not seen.repeats
                    if repeat:
                        loop.note_repeat(repeat)
        return seen

    def take_batch(self, turn: ExplainedTurn, batch: CallBatch) -> None:
        if batch.has_news:
            self._close_call_loop()
        elif batch.repeated:
            self._repeat_calls(turn, batch)

    def _repeat_calls(self, turn: ExplainedTurn, batch: CallBatch) -> None:
        """The next step gets no news from its calls."""
        first = batch.calls[0]
        label = calls.label(first.made.name, first.made.args)
        loop = self.trigger(turn, "call_loop", None, first.record.line, label)
        loop.subject = abridged(first.result_text) if label == loop.text else loop.subject
        loop.failed_rounds += batch.has_failed
        loop.polls += batch.is_polling
        loop.weak_rounds += batch.weak_repeats == batch.repeated
        loop.most_repeats = max(loop.most_repeats, batch.most_repeats)
        self.judge(turn, loop)

    def _close_call_loop(self) -> None:
        if ("call_loop", None) in self.loops:
            self._close(("call_loop", None))

    def note_futile_compaction(self, turn: ExplainedTurn, before: int, after: int) -> None:
        if (loop := self.loops.get(("compaction", None))) and loop.round:
            loop.round.is_futile, loop.context_sizes = True, (before, after)
            loop.futile_rounds += 1
            self.judge(turn, loop)

    def is_new_message(self, text: str) -> bool:
        return not self._messages.repeats(masks.without_stamps(text))

    def pause_stop_hooks(self) -> None:
        """The model has tried to stop, so the work that earlier blocks set off is over."""
        for loop in self.loops.values():
            if loop.kind == "stop_hook":
                loop.end_round()

    def pause(self) -> None:
        """The user has spoken, so what follows is no loop's doing until it is triggered again."""
        for loop in self.loops.values():
            loop.end_round(cut_short=True)
        self._close_call_loop()
        self.memory.forget()

    def close_turn(self) -> None:
        for key in [key for key in self.loops if key[0] in ("stop_hook", "call_loop", "asked_again")]:
            self._close(key)

    def close(self) -> None:
        self.pause()
        self.loops.clear()
        self.closings += 1
        self._messages = Recent()

    def detach(self) -> None:
        """Its callback ties it to its owner, so both would keep their calls until a search for garbage."""
        del self._on_runaway

    def _worth(self, key: tuple[LoopKind, Hashable]) -> tuple[bool, bool, int]:
        return key[0] in ("goal", *WAKING), key[0] != "blocked_call", self.loops[key].count

    def _close(self, key: tuple[LoopKind, Hashable]) -> None:
        self.loops.pop(key).end_round(cut_short=True)

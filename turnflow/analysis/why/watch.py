"""Keeps one agent's open loops up to date, in bounded memory."""

import re
from collections.abc import Callable, Hashable, Sequence

from turnflow.analysis.why import calls
from turnflow.analysis.why.loops import SENDING_BACK, Loop, LoopKind, abridged, keep_few
from turnflow.analysis.why.turn import ExplainedTurn
from turnflow.lifecycle.events import ToolCalled

_OPEN_LOOPS = 32
_KEPT_IN_A_TURN = 32
_REMEMBERED_CALLS = 20_000
_DIGITS = re.compile(r"\d+")


class LoopWatch:
    def __init__(self, on_runaway: Callable[[ExplainedTurn, Loop], None]) -> None:
        self.loops: dict[tuple[LoopKind, Hashable], Loop] = {}
        """By kind and identity, the most recently triggered last."""
        self._on_runaway = on_runaway
        self._seen: set[int] = set()

    def trigger(
        self, turn: ExplainedTurn, kind: LoopKind, identity: Hashable, line: int, text: str | None
    ) -> Loop:
        """Begin a round. Fill in the loop that comes back, then call `judge`."""
        loop = self.loops.pop((kind, identity), None)
        if loop is None:
            loop = Loop(kind=kind, agent=turn.agent, first_line=line, first_turn=turn.number)
            if len(self.loops) == _OPEN_LOOPS:
                self._close(min(self.loops, key=self._worth))
        loop.trigger(line, turn.number, text)
        if kind not in SENDING_BACK:
            for outer in self.loops.values():
                if outer.round and outer.kind in SENDING_BACK:
                    outer.enclose(loop)
        self.loops[kind, identity] = loop
        keep_few(turn.loops, loop, _KEPT_IN_A_TURN)
        return loop

    def block_call(self, turn: ExplainedTurn, line: int, call: str, hook: str | None, reason: str) -> Loop:
        reason = abridged(reason)
        identity = hook, _DIGITS.sub("", reason)
        known = self.loops.get(("blocked_call", identity))
        if known and known.round and not known.round.steps and known.last_turn == turn.number:
            # Calls of one reply are blocked together: the model has had no chance to learn from the first.
            known.count += 1
            return known
        loop = self.trigger(turn, "blocked_call", identity, line, call)
        loop.hook, loop.subject = hook, reason
        return loop

    def judge(self, turn: ExplainedTurn, loop: Loop) -> None:
        if loop.has_just_run_away():
            self._on_runaway(turn, loop)

    def spend(self, tokens: int, *, steps: int, asked: bool) -> None:
        for loop in self.loops.values():
            if now := loop.round:
                now.steps += steps
                now.tokens += tokens
                now.asked_tokens += tokens * asked

    def ran(self, called: Sequence[ToolCalled]) -> None:
        if len(self._seen) > _REMEMBERED_CALLS:
            self._seen.clear()
        for call in called:
            mark = calls.fingerprint(call.name, call.args)
            is_new = mark not in self._seen and not calls.is_poll(call.name, call.args)
            self._seen.add(mark)
            repeat = None if is_new else calls.label(call.name, call.args)
            for loop in self.loops.values():
                if now := loop.round:
                    now.calls += 1
                    now.new_calls += is_new
                    if repeat:
                        loop.note_repeat(repeat)

    def pause_stop_hooks(self) -> None:
        """The model has tried to stop, so the work that earlier blocks set off is over."""
        for loop in self.loops.values():
            if loop.kind == "stop_hook":
                loop.end_round()

    def pause(self) -> None:
        """The user has spoken, so what follows is no loop's doing until it is triggered again."""
        for loop in self.loops.values():
            loop.end_round(cut_short=True)
        self._seen.clear()

    def close_stop_hooks(self) -> None:
        for key in [key for key in self.loops if key[0] == "stop_hook"]:
            self._close(key)

    def close(self) -> None:
        self.pause()
        self.loops.clear()

    def _worth(self, key: tuple[LoopKind, Hashable]) -> tuple[bool, bool, int]:
        return key[0] == "goal", key[0] != "blocked_call", self.loops[key].count

    def _close(self, key: tuple[LoopKind, Hashable]) -> None:
        self.loops.pop(key).end_round(cut_short=True)

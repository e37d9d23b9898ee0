"""A response's tokens. Each of its rows repeats them, and the last row counts, even if it comes late."""

from attrs import define, evolve

from turnflow.lifecycle.events import ModelResponded
from turnflow.lifecycle.values import Usage, UsagePart
from turnflow.sources.emitter import EventEmitter, OpenResponse, SeenTurn
from turnflow.sources.rows import Row, count, mapping, objects, string

_INTERLEAVED_RESPONSES = 64
_LATE_ACROSS_TURNS = 4
"""An older response that comes again in another turn is part of a copy of the history."""
BILLED_APART = ("advisor_message", "compaction")
"""The kinds of `iterations` that the response's own counts leave out."""
_NOTHING = Usage()


@define
class _Counted:
    step: OpenResponse
    turn: SeenTurn | None
    usage: Usage = _NOTHING
    counts: Row | None = None


class ResponseTokens:
    def __init__(self, emitter: EventEmitter) -> None:
        self._emitter = emitter
        self._latest: dict[str, _Counted] = {}
        self._owed = _NOTHING
        """Tokens of late rows whose own step had been told. The next step that is open takes them."""
        self._taken_over = _NOTHING

    def __contains__(self, response: str) -> bool:
        return response in self._latest

    def is_late(self, response: str) -> bool:
        """Whether a row of this response adds to a step that has begun."""
        known = self._latest.get(response)
        if known is None or known.turn is self._emitter.turn:
            return known is not None
        if response in list(self._latest)[-_LATE_ACROSS_TURNS:]:
            return True
        self.forget(response)
        return False

    def forget(self, response: str) -> None:
        self._latest.pop(response, None)

    def begin(self, response: str, step: OpenResponse) -> None:
        self._taken_over, self._owed = self._owed, _NOTHING
        if known := self._latest.pop(response, None):
            # A response that is taken up again in a later turn has been charged in part.
            self._taken_over -= known.usage
        self._latest[response] = _Counted(step, self._emitter.turn, known.usage if known else _NOTHING)
        if len(self._latest) > _INTERLEAVED_RESPONSES:
            del self._latest[next(iter(self._latest))]

    def take(self, response: str, counts: Row) -> None:
        known = self._latest[response]
        if counts == known.counts:
            return
        known.counts = counts
        usage, parts = _usage_and_parts(counts, known.step.model)
        step, before, known.usage = known.step, known.usage, usage
        if step is self._emitter.step:
            step.tier = "fast" if counts.get("speed") == "fast" else None
            is_whole = self._taken_over is _NOTHING or self._taken_over == _NOTHING
            step.usage, step.parts = (usage, parts) if is_whole else (usage + self._taken_over, ())
        elif usage != before:
            self._take_late(step, usage - before)

    def _take_late(self, step: OpenResponse, more: Usage) -> None:
        emitter = self._emitter
        held = next((record for record in emitter.unsettled if record is step.record), None)
        if held and isinstance(reply := held.event, ModelResponded):
            held.event = evolve(reply, usage=(reply.usage or _NOTHING) + more, parts=())
        elif open_step := emitter.step:
            self._taken_over += more
            open_step.usage, open_step.parts = (open_step.usage or _NOTHING) + more, ()
        else:
            self._owed += more


def _usage_and_parts(counts: Row, model: str | None) -> tuple[Usage, tuple[UsagePart, ...]]:
    own = total = usage_in(counts)
    parts = []
    for iteration in objects(counts.get("iterations")):
        if iteration.get("type") in BILLED_APART:
            parts.append(UsagePart(string(iteration.get("model")) or model, usage_in(iteration)))
            total += parts[-1].usage
    return total, (UsagePart(model, own), *parts) if parts else ()


def usage_in(counts: Row) -> Usage:
    """Claude Code's `input_tokens` leaves out what was read from the cache or written to it."""
    cached = count(counts.get("cache_read_input_tokens"))
    written, fresh = count(counts.get("cache_creation_input_tokens")), count(counts.get("input_tokens"))
    for_an_hour = count(mapping(counts.get("cache_creation")).get("ephemeral_1h_input_tokens"))
    output = count(counts.get("output_tokens"))
    return Usage(fresh + written + cached, cached, output, written, min(for_an_hour, written))

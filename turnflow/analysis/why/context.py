"""What filled the context, and what it cost to send again.

Each step's growth in input is charged to what entered since the step before. An item is then paid for by
every step until a compaction. Where the input shrinks by itself, all items shrink alike. So the items' costs
add up to the session's input.
"""

from heapq import nlargest
from operator import itemgetter
from typing import Any, Literal

from attrs import Factory

from turnflow.analysis.why import calls
from turnflow.classes import define
from turnflow.sources.traces import CallTrace, Step

ItemKind = Literal["start", "summary", "result", "reply", "prompt", "hook", "message", "host", "unrecorded"]
"""`start` is the first step's input: instructions, tools and prompt. `summary` is that after a compaction."""

KEPT_ITEMS = 20
LARGE_RESULT_TOKENS = 10_000
_LIVE_ITEMS = 2000
_MAX_ENTERING = 2000
_CHARACTERS_A_TOKEN = 4
_CHARACTERS_OF_AN_IMAGE = 6000
_SMALLEST_SHARE = 500
"""An item is listed by itself if it is at least this part of the context."""
_LONGEST_LABEL = 200
_LENGTH = itemgetter(2)


@define
class CarriedItem:
    kind: ItemKind
    line: int
    turn: int
    label: str
    size: int
    """Its tokens when it entered."""
    steps: int = 0
    tokens: int = 0
    """What all the steps that carried it paid for it."""

    @property
    def is_large_result(self) -> bool:
        """Whether it was sent again, and is large enough to be a finding."""
        return self.kind == "result" and self.size >= LARGE_RESULT_TOKENS and self.steps > 1

    def to_json(self) -> dict[str, Any]:
        names = ("kind", "label", "line", "turn", "size", "steps", "tokens")
        return {name: getattr(self, name) for name in names}


@define
class ContextUse:
    by_kind: dict[str, int] = Factory(dict)
    """The input tokens of all steps, by the kind of item that they paid for."""
    carried: list[CarriedItem] = Factory(list)
    """The costliest first."""
    large_results: list[CarriedItem] = Factory(list)


class ContextLedger:
    def __init__(self) -> None:
        self.use = ContextUse()
        self.size = 0
        """The input of the last step."""
        self.is_compacted = False
        self._entering: list[tuple[ItemKind, int, int, CallTrace | str]] = []
        self._unmeasured: tuple[int, str] | None = None
        self._last_step: Step | None = None
        # An item's size is its units times the scale. The exposure is the sum of the scale over the steps.
        self._scale, self._exposure, self._steps = 1.0, 0.0, 0
        self._live: list[tuple[CarriedItem, float, float, int]] = []
        """Each with its units, and the exposure and the steps before it entered."""
        self._units: dict[str, float] = {}
        self._unpaid: dict[str, float] = {}
        """By kind, the units times the exposure before they entered."""

    def enter(
        self, kind: ItemKind, line: int, text: str, call: CallTrace | None = None, *, characters: int = 0
    ) -> None:
        """`characters` is the item's length, if `text` only names it."""
        if len(self._entering) < _MAX_ENTERING:
            media = call.result.media * _CHARACTERS_OF_AN_IMAGE if call and call.result else 0
            length = (characters or len(text)) + media + 1
            self._entering.append((kind, line, length, call or text[:_LONGEST_LABEL]))

    def enter_unmeasured(self, line: int, label: str) -> None:
        """A text that the file does not hold gets the growth that the other items do not explain."""
        self._unmeasured = line, label

    def carry_on(self) -> None:
        """A step does not show the size of its context. The next one will show what has entered."""
        self._exposure += self._scale
        self._steps += 1

    def take_step(self, step: Step, turn: int, size: int) -> None:
        """`size` is the step's input."""
        growth = size - self.size
        if self.is_compacted or size * 2 < self.size or not self.size:
            kind: ItemKind = "summary" if self.size else "start"
            self.settle()
            self._add(kind, size)
        elif growth > 0:
            self._divide(growth, step, turn, smallest=size // _SMALLEST_SHARE)
        else:
            self._scale *= size / self.size
        self._exposure += self._scale
        self._steps += 1
        self.size, self._last_step, self.is_compacted = size, step, False
        self._entering.clear()
        self._unmeasured = None

    def settle(self) -> None:
        """Nothing that is in the context is carried any further."""
        use = self.use
        for kind, units in self._units.items():
            use.by_kind[kind] = use.by_kind.get(kind, 0) + round(units * self._exposure - self._unpaid[kind])
        self._update_costs()
        use.large_results += [item for item, *_ in self._live if item.is_large_result]
        items = [*use.carried, *(item for item, *_ in self._live)]
        use.carried = nlargest(KEPT_ITEMS, items, key=lambda item: item.tokens)
        self._live, self._units, self._unpaid = [], {}, {}
        self._scale, self._exposure = 1.0, 0.0

    def _divide(self, growth: int, step: Step, turn: int, smallest: int) -> None:
        """The last reply's size is known. The rest of the growth is shared out by characters."""
        items: list[tuple[ItemKind, int, float, CallTrace | str]] = []
        entering = self._entering or [("unrecorded", step.record.line, 1, "")]
        characters = sum(map(_LENGTH, entering))
        if last := self._last_step:
            written, longest = _written_in(last)
            if self._entering and growth - characters > written and _hides_reasoning(last, written):
                # Text holds at most a token a character, so the rest is the reply's reasoning.
                written, longest = growth - characters, None
            items.append(("reply", last.record.line, min(growth, written), longest or last.reply.text or ""))
            growth -= min(growth, written)
        if self._unmeasured and (rest := growth - characters // _CHARACTERS_A_TOKEN) > 0:
            line, label = self._unmeasured
            items.append(("host", line, rest, label))
            growth -= rest
        items += [(kind, line, growth * length / characters, what) for kind, line, length, what in entering]
        for kind, line, size, what in items:
            units = self._add(kind, size)
            if size > smallest:
                label = (
                    what[:_LONGEST_LABEL] if isinstance(what, str) else calls.label(what.made.name, what.args)
                )
                item = CarriedItem(kind, line, turn, label, round(size))
                self._live.append((item, units, self._exposure, self._steps))
        if len(self._live) > _LIVE_ITEMS:
            self._drop_small_items()

    def _add(self, kind: ItemKind, size: float) -> float:
        units = size / self._scale
        self._units[kind] = self._units.get(kind, 0) + units
        self._unpaid[kind] = self._unpaid.get(kind, 0) + units * self._exposure
        return units

    def _update_costs(self) -> None:
        for item, units, exposure, steps in self._live:
            item.tokens, item.steps = round(units * (self._exposure - exposure)), self._steps - steps

    def _drop_small_items(self) -> None:
        """Keeps those that have cost the most so far, and those that will from here on."""
        self._update_costs()
        costliest = nlargest(_LIVE_ITEMS // 4, self._live, key=lambda live: live[0].tokens)
        largest = nlargest(_LIVE_ITEMS // 4, self._live, key=lambda live: live[1])
        self._live = list({id(live): live for live in (*costliest, *largest)}.values())


def _hides_reasoning(step: Step, written: int) -> bool:
    """Whether the file counts only the reply's start, and no image or document can account for the growth."""
    is_partial = step.usage is not None and 0 < step.usage.output < written
    return is_partial and not any(call.result and call.result.media for call in step.calls)


def _written_in(step: Step) -> tuple[int, CallTrace | None]:
    """The tokens of a reply, and its call if that is most of it. Some files count only a reply's start."""
    longest, most = None, len(step.reply.text or "")
    characters = most
    for call in step.calls:
        args = call.made.args
        length = 0
        for value in args.values() if type(args) is dict else (args,):
            length += len(value) if type(value) is str else 0
        characters += length
        if length > most:
            longest, most = call, length
    return max(step.usage.output if step.usage else 0, characters // _CHARACTERS_A_TOKEN), longest

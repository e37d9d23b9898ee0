"""What playing a recording again came to."""

from collections import Counter
from typing import Any, Literal

from attrs import Factory, asdict, define, frozen

from turnflow.analysis.untested import Untested
from turnflow.hooks.event_rules import HookEvent
from turnflow.runtime.player import Played

DepartureKind = Literal[
    "ends_earlier",
    "goes_on",  # the model would be asked where the recording has no reply
    "not_started",  # no hook would wake the model for this turn
    "woken",  # a hook would start a turn that the recording lacks
    "call_stopped",
    "call_runs",
    "call_rewritten",
    "user_asked",
    "not_compacted",
    "input_differs",  # a prompt is refused that was taken in, or the other way round
]


@frozen(kw_only=True)
class Departure:
    """The first place at which the session takes another course. What would follow is not known."""

    kind: DepartureKind
    turn: int
    step: int
    """The last model step before it. 0 if there was none."""
    line: int
    """Where that step begins in the session's file."""
    subject: str | None = None
    """The call's command, or else its tool."""
    hook: str | None = None
    """The command of the new hook that brings it about, if one does."""
    reason: str | None = None
    steps_saved: int = 0
    tokens_saved: int = 0


@frozen(kw_only=True)
class ShortTurn:
    """A turn that the rules cannot play to its recorded end, even with the recorded answers."""

    turn: int
    step: int
    line: int


@define
class Rerun(Played):
    as_recorded: bool = False
    missing: tuple[str, ...] = ()
    departure: Departure | None = None
    turns: int = 0
    """How many were begun."""
    turns_left: int = 0
    short_turns: list[ShortTurn] = Factory(list)
    recorded_blocks: Counter[HookEvent] = Factory(Counter)
    """At how many points hooks objected in the recording, as far as it was played."""
    repeated_blocks: Counter[HookEvent] = Factory(Counter)
    """At how many of those the new hooks objected too."""
    reworded_line: int | None = None
    """The first step after which the model would have read other words from hooks than it did."""
    untested: list[Untested] = Factory(list)

    @property
    def unreproduced(self) -> list[HookEvent]:
        """The events at which the recording has blocks, and the new hooks have never repeated one."""
        return [event for event in self.recorded_blocks if not self.repeated_blocks[event]]

    @property
    def reproduced(self) -> bool | None:
        """None if no hook objected in the part that was played."""
        return not self.unreproduced if self.recorded_blocks else None

    @property
    def steps_saved(self) -> int:
        return self.departure.steps_saved if self.departure else 0

    @property
    def tokens_saved(self) -> int:
        return self.departure.tokens_saved if self.departure else 0

    def to_json(self) -> dict[str, Any]:
        names = (
            "as_recorded",
            "missing",
            "reproduced",
            "steps_saved",
            "tokens_saved",
            "turns_left",
            "reworded_line",
        )
        return {name: getattr(self, name) for name in names} | {
            "departure": self.departure and asdict(self.departure),
            "short_turns": list(map(asdict, self.short_turns)),
            "not_tested": [hook.to_json() for hook in self.untested],
        }

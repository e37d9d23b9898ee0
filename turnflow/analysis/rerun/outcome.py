"""What playing a recording again came to."""

from typing import Any, Literal

from attrs import Factory, asdict, define, frozen

from turnflow.analysis.reproduction import Reproduction
from turnflow.analysis.untested import Untested
from turnflow.hooks.event_rules import HookEvent
from turnflow.hooks.handler import Handler
from turnflow.hooks.verdict import Fault
from turnflow.lifecycle.events import HookStarted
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
    "script_differs",  # a hook after an inner call objects, which is an error in its script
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
    steps_left: int = 0
    """What the recording spends from here to the turn's end, or to the user's next input."""
    tokens_left: int = 0


@frozen(kw_only=True)
class ShortTurn:
    """A turn that the rules cannot play to its recorded end, even with the recorded answers."""

    turn: int
    step: int
    line: int


@define(kw_only=True)
class FailedHook:
    """A new hook that failed, or whose launcher did."""

    event: HookEvent
    hook: str
    line: int
    """Of the step at which it first did."""
    fault: Fault
    runs: int = 0


@define
class Rerun(Played):
    as_recorded: bool = False
    missing: tuple[str, ...] = ()
    departure: Departure | None = None
    turns: int = 0
    """How many were begun."""
    turns_left: int = 0
    short_turns: list[ShortTurn] = Factory(list)
    blocks: Reproduction = Factory(Reproduction)
    reworded_line: int | None = None
    """The first step after which the model would have read other words from hooks than it did."""
    untested: list[Untested] = Factory(list)
    failed_hooks: dict[str, FailedHook] = Factory(dict)
    """By id."""

    @property
    def idle_hooks(self) -> list[Handler]:
        """Those that nothing in the played part fired."""
        fired = {record.event.hook for record in self.records if isinstance(record.event, HookStarted)}
        return [hook for hook in self.hooks.handlers if hook.id not in fired]

    @property
    def shows_a_fix(self) -> bool:
        """A hook that never blocked, or that failed open, ends a turn early too."""
        return not (self.blocks.unreproduced or self.failed_hooks)

    @property
    def reproduced(self) -> bool | None:
        return self.blocks.is_reproduced

    @property
    def steps_saved(self) -> int:
        return self.departure.steps_left if self.departure and self.shows_a_fix else 0

    @property
    def tokens_saved(self) -> int:
        return self.departure.tokens_left if self.departure and self.shows_a_fix else 0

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
            "failed_hooks": list(map(asdict, self.failed_hooks.values())),
            "idle_hooks": [{"event": hook.event, "hook": hook.label} for hook in self.idle_hooks],
            "short_turns": list(map(asdict, self.short_turns)),
            "not_tested": [hook.to_json() for hook in self.untested],
        }

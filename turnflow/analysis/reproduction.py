"""Whether new hooks ever object where the recorded ones did. If they never do, that proves no fix."""

from collections import Counter

from attrs import Factory, define

from turnflow.hooks.event_rules import HookEvent


@define
class Reproduction:
    recorded: Counter[HookEvent] = Factory(Counter)
    """At how many points hooks objected in the recording."""
    repeated: Counter[HookEvent] = Factory(Counter)
    """At how many of those the new hooks objected too."""

    def note_recorded_block(self, event: HookEvent, *, is_repeated: bool) -> None:
        self.recorded[event] += 1
        self.repeated[event] += is_repeated

    @property
    def unreproduced(self) -> list[HookEvent]:
        return [event for event in self.recorded if not self.repeated[event]]

    @property
    def is_reproduced(self) -> bool | None:
        """None if no hook objected in the recording."""
        return not self.unreproduced if self.recorded else None

"""What checking a turn against the rules can come to."""

from collections import Counter
from typing import Literal

from attrs import Factory, define, frozen

from turnflow.lifecycle.events import Event

MAX_LISTED_TURNS = 100
"""For each status. The counts go on."""

Unchecked = Literal[
    "lost_lines",
    "no_start",
    "no_end",
    "cut_short",  # an interrupt or an error follows a reply that may or may not have been whole
    "no_cause",  # this kind of file shows no Stop hook's block
    "no_result",
    "arguments",  # the rules cannot read those of a call that ran
    "copied",
    "command",
    "limit",
    "no_history",
    "no_run",
    "hook_settings",  # the recorder kept a run, but no list of the hooks
    "other_version",
    "too_large",
    "until",
    "not_decided",  # a log of ours that holds no inputs, or none that can be trusted
]


@frozen(kw_only=True)
class TurnDifference:
    """The first place at which the rules and the file part."""

    line: int
    step: int
    """The last step before it. 0 if there was none."""
    recorded: Event
    replayed: Event
    """A `ToolStarted` means that the rules still wait for that call."""


@frozen(kw_only=True)
class TurnVerdict:
    turn: int
    """As `why` counts."""
    line: int
    inherited: bool = False
    is_unfinished: bool = False
    """It has no end on record."""
    difference: TurnDifference | None = None
    reason: Unchecked | None = None
    kept_runs: Literal["none", "some", "all"] = "none"
    """Of the hooks that could decide something in it, how many have their raw answers on record."""

    @property
    def status(self) -> Literal["verified", "diverged", "unchecked"]:
        return "unchecked" if self.reason else "diverged" if self.difference else "verified"


@define
class TurnVerdicts:
    """Those of one file."""

    verified: int = 0
    unfinished: int = 0
    """How many of the verified turns have no end on record. The rules were still in them too."""
    from_runs: int = 0
    """How many of the verified turns were decided from the raw answers of all their hooks."""
    partly_from_runs: int = 0
    """In these some hook has no record, so its answer was inferred from its effect."""
    diverged: int = 0
    reasons: Counter[Unchecked] = Factory(Counter)
    """How many turns were not checked for each reason."""
    listed: list[TurnVerdict] = Factory(list)
    """The first turns that diverged or were not checked."""

    @property
    def unchecked(self) -> int:
        return self.reasons.total()

    def add(self, verdict: TurnVerdict) -> None:
        if verdict.reason:
            self.reasons[verdict.reason] += 1
            count = self.unchecked
        elif verdict.difference:
            count = self.diverged = self.diverged + 1
        else:
            self.verified += 1
            self.unfinished += verdict.is_unfinished
            self.from_runs += verdict.kept_runs == "all"
            self.partly_from_runs += verdict.kept_runs == "some"
            return
        if count <= MAX_LISTED_TURNS:
            self.listed.append(verdict)

"""The turns that turnflow's breaker ended. Codex's rollouts do not show that, so it leaves a note."""

import contextlib
import json

from attrs import evolve

from turnflow.analysis.why.times import moment
from turnflow.config.breaker_program import ADVICE, SIGNATURE, ending_path
from turnflow.lifecycle import events as e

_CLOCK_SLACK = 2


def with_noted_ending(end: e.TurnEnded, turn_id: str, time: str | None) -> e.TurnEnded:
    """A note that is younger than the turn's end comes from a hook that ran on the past, as in a backtest."""
    if isinstance(end, e.TurnCompleted) and end.reason == "answered":
        with contextlib.suppress(OSError, ValueError, TypeError, KeyError):
            with open(ending_path(turn_id), "rb") as file:
                note, ended = json.load(file), moment(time)
            if ended and note["time"] <= ended.timestamp() + _CLOCK_SLACK:
                return evolve(end, reason="hook_stopped", text=str(note["reason"]))
    return end


def breakers_cause(end: e.TurnEnded | None) -> str | None:
    """The limit at which the breaker ended the turn, in its own words."""
    if isinstance(end, e.TurnCompleted) and end.reason == "hook_stopped" and end.text:
        opening, _, rest = end.text.partition(": ")
        return rest.partition(ADVICE)[0] if opening.startswith(SIGNATURE) else None
    return None

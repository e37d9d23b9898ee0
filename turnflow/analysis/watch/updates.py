"""What `watch` tells: a session's status, a runaway, or a file that it cannot follow."""

from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Self

from attrs import field, frozen

from turnflow.analysis.why import ExplainedTurn, Explanation, Loop, calls
from turnflow.analysis.why.findings import runaway_finding
from turnflow.lifecycle import events as e
from turnflow.places import path_text
from turnflow.sources.traces import Turn


@frozen(kw_only=True)
class SessionStatus:
    path: Path
    opening: e.SessionOpened
    turn: ExplainedTurn = field(eq=False)
    """The latest."""
    place: tuple[int, int]
    """The number of that turn, and its model steps so far."""
    is_working: bool
    call: str | None
    """The latest tool call that has no result yet."""
    tokens: int
    """Input and output of the whole file."""
    is_running_away: bool
    """A runaway reaches into the latest turn."""
    changed: float = field(eq=False)
    """When the file was last written, in seconds since the epoch."""

    @classmethod
    def of(cls, path: Path, seen: Explanation, traced: Turn | None, changed: float) -> Self | None:
        """None until the session has a turn of its own."""
        if not (seen.opening and seen.turns and traced):
            return None
        turn = seen.turns[-1]
        is_running_away = any(loop.last_turn == turn.number and not loop.agent for loop in seen.runaways)
        is_working = _is_working(turn, traced, is_running_away)
        waiting = [call.made for call in traced.calls if isinstance(call.ending, e.ToolAborted | None)]
        return cls(
            path=path,
            opening=seen.opening,
            turn=turn,
            place=(turn.number, turn.model_steps),
            is_working=is_working,
            call=calls.label(waiting[-1].name, waiting[-1].args) if waiting and is_working else None,
            tokens=seen.tokens,
            is_running_away=is_running_away,
            changed=changed,
        )

    def to_json(self) -> dict[str, Any]:
        return {
            "type": "session",
            **self.identity_json(),
            "status": "working" if self.is_working else "idle",
            "turn": self.turn.number,
            "model_steps": self.turn.model_steps,
            "call": self.call,
            "tokens": self.tokens,
            "turn_tokens": self.turn.costs.tokens,
            "changed": datetime.fromtimestamp(self.changed, UTC).isoformat(timespec="milliseconds"),
        }

    def identity_json(self) -> dict[str, Any]:
        facts = ("session_id", "program", "cwd", "parent")
        return {"file": path_text(self.path), **{name: getattr(self.opening, name) for name in facts}}


def _is_working(turn: ExplainedTurn, traced: Turn, is_running_away: bool) -> bool:
    """A reader takes the end of a file for the end of a turn, so only a last answer makes that certain."""
    if turn.status == "unfinished" or not turn.end_inferred:
        return turn.status == "unfinished"
    runs, causes = (traced.step.runs, traced.step.causes) if traced.step else ((), ())
    # A run is on record only once it has ended, and in a runaway the next block is the likeliest thing.
    if is_running_away and not runs and any(cause.kind == "stop_hook" for cause in causes):
        return True
    is_sent_back = any(run.verdict and run.verdict.status == "blocked" and not run.call for run in runs)
    return is_sent_back or turn.last_reply in ("calls", "empty")


@frozen
class Runaway:
    session: SessionStatus
    loop: Loop

    def to_json(self) -> dict[str, Any]:
        return {
            "type": "runaway",
            **self.session.identity_json(),
            "kind": self.loop.kind,
            "turn": self.loop.last_turn,
            **runaway_finding(self.loop).to_json(),
        }


@frozen
class Unfollowed:
    message: str
    """It names the file and the cause."""


WatchUpdate = SessionStatus | Runaway | Unfollowed

"""The lines of `watch`."""

import time
from collections.abc import Sequence
from pathlib import PurePath
from typing import Any

from turnflow.analysis.watch import Runaway, SessionStatus
from turnflow.render.text import clip, paint, plural, safe
from turnflow.render.why import loops
from turnflow.render.why.ending import how_it_ended
from turnflow.render.why.live import alarm
from turnflow.render.why.words import call_excerpt, table, why_command
from turnflow.sources.kinds import KINDS

_ID_LENGTH = 13
_SHOWN_AS_QUIET_SECONDS = 60


def board(sessions: Sequence[SessionStatus]) -> list[str]:
    """One line for each session. Those that work come first, in an order that holds still."""
    if not sessions:
        return [paint("No session is live. One that starts will show here.", "faint")]
    ordered = sorted(sessions, key=lambda one: (not one.is_working, one.opening.cwd, one.path))
    rows = [
        [_author(one), _id(one), _project(one), f"{one.tokens:,}", _quiet(one) + _doing(one)]
        for one in ordered
    ]
    return table(["agent", "session", "project", "tokens", "doing"], rows, "<<<><")


def status_line(status: SessionStatus) -> str:
    """For a pipe, which gets a line for each change."""
    return f"{_clock(status)} {_name(status)}: {plural(status.tokens, 'token')}; {_doing(status)}"


def warning_line(runaway: Runaway) -> str:
    return paint(f"{_clock(runaway.session)} {_name(runaway.session)}: {alarm(runaway.loop)}", "bad")


def pinned_line(runaway: Runaway) -> str:
    return paint(f"{_name(runaway.session)}: {alarm(runaway.loop)}", "bad")


def warning_lines(runaway: Runaway) -> list[str]:
    advice = *loops.remedy(runaway.loop), f"For the evidence: {_why(runaway)}"
    return [warning_line(runaway), *(f"  {line}" for line in advice)]


def runaway_json(runaway: Runaway) -> dict[str, Any]:
    message = f"{_name(runaway.session)}: {loops.in_brief(runaway.loop)}"
    return {**runaway.to_json(), "message": message, "explain": _why(runaway)}


def _why(runaway: Runaway) -> str:
    return why_command(runaway.session.path, None if runaway.loop.agent else runaway.loop.last_turn)


def _name(status: SessionStatus) -> str:
    return f"{_author(status)} {_id(status)} in {_project(status)}"


def _author(status: SessionStatus) -> str:
    return KINDS[status.opening.program].author + " subagent" * bool(status.opening.parent)


def _id(status: SessionStatus) -> str:
    return safe(status.opening.session_id[:_ID_LENGTH])


def _project(status: SessionStatus) -> str:
    return clip(PurePath(status.opening.cwd.replace("\\", "/")).name or "/", 20)


def _doing(status: SessionStatus) -> str:
    turn = status.turn
    if not status.is_working:
        return f"idle after turn {turn.number}" + (
            "" if turn.reason == "answered" else f": {how_it_ended(turn)}"
        )
    doing = call_excerpt(status.call, status.opening.cwd, 100) if status.call else "working"
    return f"turn {turn.number}, {plural(turn.model_steps, 'step')}: {doing}"


def _quiet(status: SessionStatus) -> str:
    """A killed agent leaves its turn open, and only its silence tells."""
    seconds = time.time() - status.changed
    return (
        f"(silent {seconds // 60:.0f} min) "
        if status.is_working and seconds > _SHOWN_AS_QUIET_SECONDS
        else ""
    )


def _clock(status: SessionStatus) -> str:
    return time.strftime("%H:%M:%S", time.localtime(status.changed))

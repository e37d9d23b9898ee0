"""Ids and paths that follow from logged ones, so that a replay arrives at the same."""

from turnflow.lifecycle.events import SessionOpened


def derived_id(opening: SessionOpened, *parts: object) -> str:
    """It looks like the UUIDs that hosts use."""
    from hashlib import sha256  # It is slow to load, and reading a session derives no id.

    digits = sha256(repr((opening.session_id, *parts)).encode()).hexdigest()
    return f"{digits[:8]}-{digits[8:12]}-4{digits[13:16]}-8{digits[17:20]}-{digits[20:32]}"


def thread_id(opening: SessionOpened, agent: str | None) -> str:
    return agent or opening.session_id

"""The times of records."""

from datetime import datetime


def moment(time: str | None) -> datetime | None:
    """A record's time in the local zone, if it has a usable one."""
    try:
        return datetime.fromisoformat(time or "").astimezone()
    except (ValueError, OverflowError, OSError):
        return None

"""Hook text spills to the system's temporary folder, where a test should leave nothing behind."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from turnflow.lifecycle import events as e


def remove_spills(records: Iterable[e.Record]) -> None:
    for record in records:
        if isinstance(record.event, e.OutputSpilled):
            path = Path(record.event.path)
            path.unlink(missing_ok=True)
            with suppress(OSError):  # the session's other spills are still there
                path.parent.rmdir()

"""A progress bar on stderr."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.progress import Progress

_REDRAW_SECONDS = 0.1
_QUIET_SECONDS = 0.3


@contextmanager
def progress_bar(description: str) -> Iterator[Callable[[float, float], None]]:
    """Yields a function of `done` and `total`.

    It draws only on a terminal, only once the work has proved slow, and leaves nothing behind.
    """
    bar: Progress | None = None
    due = time.monotonic() + _QUIET_SECONDS

    def report(done: float, total: float) -> None:
        nonlocal bar, due
        if time.monotonic() < due or not sys.stderr.isatty():
            return
        due = time.monotonic() + _REDRAW_SECONDS
        bar = bar or _start(description)
        bar.update(bar.task_ids[0], completed=done, total=total, refresh=True)

    try:
        yield report
    finally:
        if bar is not None:
            bar.stop()


def _start(description: str) -> "Progress":
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    # With no thread of its own to redraw it, the bar is safe beside a fork.
    bar = Progress(console=Console(stderr=True), transient=True, auto_refresh=False, redirect_stdout=False)
    bar.add_task(escape(description), total=None)
    bar.start()
    return bar

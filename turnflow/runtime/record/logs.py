"""The files of a recording. A log that cannot be written is given up, and the others go on."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from itertools import count
from pathlib import Path

from attrs import define

from turnflow.errors import TurnflowError
from turnflow.lifecycle import events as e
from turnflow.log.writer import LogWriter


@define
class RecordedThread:
    path: Path
    thread: str
    parent: str | None
    turns: int = 0
    hook_runs: int = 0
    capped_turns: int = 0
    """Those that the recorder interrupted at `max_stop_continuations`."""


class LogFolder:
    def __init__(self, folder: Path, problems: list[str]) -> None:
        self.threads: list[RecordedThread] = []
        self._folder = folder
        self._problems = problems

    def open(self, opening: e.SessionOpened) -> "ThreadLog":
        # The name ends in the thread's id, which is how a subagent's log is found from its parent's.
        now, name = f"{datetime.now():%Y-%m-%dT%H-%M-%S}", re.sub(r"[^\w-]", "_", opening.session_id)[:100]
        paths = (self._folder / f"{now}{f'.{n}' if n else ''}-{name}.jsonl" for n in count())
        path = next(path for path in paths if not os.path.lexists(path))
        log = ThreadLog(RecordedThread(path, opening.session_id, opening.parent), self._problems)
        if log.create():
            self.threads.append(log.summary)
        return log


class ThreadLog:
    def __init__(self, summary: RecordedThread, problems: list[str]) -> None:
        self.summary = summary
        self._problems = problems
        self._writer: LogWriter | None = None

    def create(self) -> bool:
        with self._giving_up():
            self._writer = LogWriter.create(self.summary.path)
        return self._writer is not None

    def write(self, event: e.Event, time: float) -> None:
        if self._writer is None:
            return
        with self._giving_up():
            self._writer.append([event], at=datetime.fromtimestamp(time, UTC))
            self.summary.turns += type(event) is e.TurnStarted
            self.summary.hook_runs += type(event) is e.HookStarted
            self.summary.capped_turns += isinstance(event, e.TurnInterrupted) and event.by == "cap"
            if isinstance(event, e.TurnEnded | e.SessionClosed):
                self._writer.sync()

    def close(self) -> None:
        if self._writer:
            self._writer.close()

    @contextmanager
    def _giving_up(self) -> Iterator[None]:
        try:
            yield
        except TurnflowError as error:
            self._writer = None
            self._problems.append(str(error))

"""The files behind `transcript_path`, which grow with the points so that no hook sees the future."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import count, islice
from pathlib import Path
from typing import Any

import orjson
from attrs import evolve, frozen

from turnflow.hosts import CODEX
from turnflow.lifecycle import events as e
from turnflow.lifecycle.history import History, Item, output_of
from turnflow.lifecycle.host import TranscriptWriter
from turnflow.lifecycle.ids import thread_id
from turnflow.lifecycle.points import HookPoint
from turnflow.lifecycle.values import Call
from turnflow.places import open_private
from turnflow.sources.assembler import Assembler, Trace
from turnflow.sources.traces import CallTrace

_BUFFER_BYTES = 2**20


@frozen
class TranscriptLines:
    thread: str
    """The id of the session or the subagent."""
    begins: bool
    """Whether these start a new file. A thread may be in several session files."""
    data: bytes


class TranscriptFolder:
    """One session's transcripts."""

    def __init__(self, path: Path, cwd: str | None) -> None:
        self.cwd = cwd
        """What they name in place of the recorded folder, if hooks must not be led there."""
        self._latest: dict[str, str] = {}
        """Each thread's transcript."""
        self._path = path
        self._numbers = count(1)
        self._unwritten: defaultdict[str, bytearray] = defaultdict(bytearray)

    def append(self, lines: TranscriptLines) -> None:
        unwritten = self._unwritten[self._begin(lines.thread) if lines.begins else self._latest[lines.thread]]
        unwritten += lines.data
        if len(unwritten) > _BUFFER_BYTES:
            self._write()

    def named_in(self, stdin: dict[str, Any], point: HookPoint) -> dict[str, Any]:
        """`stdin` with the paths of these files, which are brought up to date."""
        own, parent = (thread_id(point.opening, agent) for agent in (point.agent, point.parent_agent))
        threads = {"transcript_path": own}
        if "agent_transcript_path" in stdin:
            threads = {"transcript_path": parent, "agent_transcript_path": own}
        paths = {name: self._latest.get(thread) or self._begin(thread) for name, thread in threads.items()}
        self._write()
        return stdin | paths

    def _begin(self, thread: str) -> str:
        # A thread's id is whatever its file says.
        name = CODEX.transcript_name(
            f"{next(self._numbers)}-{re.sub(r'[^-0-9A-Za-z]', '_', thread[:80])}", None
        )
        path = self._latest[thread] = str(self._path / name)
        self._unwritten[path] += b""
        return path

    def _write(self) -> None:
        while self._unwritten:
            path, data = self._unwritten.popitem()
            with open(path, "ab", buffering=0, opener=open_private) as file:
                file.write(data)


class OwnTranscript:
    """Passes on the lines of a file that is itself what the host gave its hooks."""

    def __init__(self, folder: TranscriptFolder, lines: Iterator[bytes]) -> None:
        self.opening = e.SessionOpened(session_id="")
        self._folder = folder
        self._lines = lines
        self._passed = 0
        self._thread = ""

    def lines(self, record: e.Record) -> TranscriptLines | None:
        if isinstance(record.event, e.SessionOpened):
            self.opening = record.event
            self._thread = self._thread or record.event.session_id
        # A subagent's hooks read this file too, so it must not lag behind where no point of its own falls.
        is_due = isinstance(record.event, e.ToolCalled | e.TurnEnded) and not record.inferred
        return self.lines_up_to(record.line) if is_due and not getattr(record.event, "parent", None) else None

    def lines_up_to(self, line: int) -> TranscriptLines | None:
        if line <= self._passed:
            return None
        data = b"".join(
            row.strip() + b"\n" for row in islice(self._lines, line - self._passed) if row.strip()
        )
        begins, self._passed = not self._passed, line
        # A hook must not be led into a real folder. One that is not on this machine can stay.
        if self._folder.cwd and len(self.opening.cwd) > 1 and os.path.isdir(self.opening.cwd):
            recorded, copy = (orjson.dumps(path)[1:-1] for path in (self.opening.cwd, self._folder.cwd))
            data = re.sub(re.escape(recorded) + rb"(?![\w.-])", lambda _: copy, data)
        return TranscriptLines(self._thread, begins, data)


class Transcripts:
    """Turns the records of any other file into lines in the host's format."""

    def __init__(self, folder: TranscriptFolder) -> None:
        self._folder = folder
        self.opening = e.SessionOpened(session_id="")
        self._assembler = Assembler()
        self._writers: dict[str, TranscriptWriter] = {}

    def lines(self, record: e.Record) -> TranscriptLines | None:
        event, trace = record.event, self._assembler.take(record)
        if isinstance(event, e.SessionOpened):
            self.opening = evolve(event, cwd=self._folder.cwd or event.cwd)
            record = evolve(record, event=self.opening)
        thread = thread_id(self.opening, event.agent)
        if begins := thread not in self._writers:
            if not isinstance(event, e.SessionOpened | e.TurnStarted):
                return None
            parent = self.opening.session_id if event.agent else self.opening.parent
            spawned = e.SubagentSpawned(child=thread) if parent else None
            self._writers[thread] = CODEX.transcript(
                evolve(self.opening, session_id=parent or thread), spawned
            )
        data = b"".join(self._writers[thread].lines(record, _items_of(event, trace)))
        return TranscriptLines(thread, begins, data) if data else None


def _items_of(event: e.Event, trace: Trace | None) -> Sequence[Item]:
    """What an event adds to the model's history. Only our logs list a step's calls with the step."""
    if not isinstance(event, e.CallEvent):
        return History(CODEX).apply(evolve(event, calls=()) if isinstance(event, e.ModelResponded) else event)
    if not isinstance(trace, CallTrace) or trace.made.parent is not None:
        return ()
    call = Call(id=event.call, name=trace.made.name, args=trace.made.args)
    if isinstance(event, e.ToolCalled):
        return (call,)
    # A shell call that held a patch has its inner call's result.
    answered = trace.inner[0] if trace.is_delegated and trace.inner else trace
    return (
        (output_of(CODEX, call, answered.result, answered.ending or event),)
        if isinstance(event, e.ToolEnded)
        else ()
    )

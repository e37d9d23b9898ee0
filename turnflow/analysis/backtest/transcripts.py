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

from turnflow.hooks.moments import STOPS
from turnflow.lifecycle import events as e
from turnflow.lifecycle.history import History, Item, output_of
from turnflow.lifecycle.host import Host, TranscriptWriter
from turnflow.lifecycle.ids import thread_id
from turnflow.lifecycle.points import HookPoint
from turnflow.lifecycle.values import Call
from turnflow.places import open_private
from turnflow.sources.assembler import Assembler, Trace
from turnflow.sources.points import SeenPoint
from turnflow.sources.traces import CallTrace

_BUFFER_BYTES = 2**20
_REPLY_ROW = re.compile(rb'"type": ?"assistant"')


@frozen
class TranscriptLines:
    thread: str
    """The id of the session or the subagent."""
    begins: bool
    """Whether these start a new file. A thread may be in several session files."""
    data: bytes


class TranscriptFolder:
    """One session's transcripts."""

    def __init__(self, host: Host, path: Path, cwd: str | None) -> None:
        self.host = host
        self.aliases: dict[str, str] = {}
        """A session may go on under a new id in the same file. This gives the id with which it began."""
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

    def stdin_at(self, point: HookPoint) -> dict[str, Any]:
        """The point's stdin, with the paths of these files, which are brought up to date."""
        opening = evolve(point.opening, transcript_folder="/")
        stdin = self.host.stdin(evolve(point, opening=opening))
        threads = {
            f"//{self.host.transcript_name(opening.session_id, agent)}": thread_id(opening, agent)
            for agent in (point.agent, point.parent_agent, None)
        }
        for name in ("transcript_path", "agent_transcript_path") & stdin.keys():
            thread = threads.get(stdin[name], stdin[name])
            known = self._latest.get(thread) or self._latest.get(self.aliases.get(thread, thread))
            stdin[name] = known or self._begin(thread)
        self._write()
        return stdin

    def _begin(self, thread: str) -> str:
        folder = self._path / str(next(self._numbers))
        folder.mkdir(mode=0o700)
        # A thread's id is whatever its file says.
        name = self.host.transcript_name(re.sub(r"[^-0-9A-Za-z]", "_", thread[:80]), None)
        path = self._latest[thread] = str(folder / name)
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
        self._held: list[bytes] = []
        """Lines that have been read, and that no hook could see yet."""
        self._has_begun = False
        self._thread = ""

    def lines(self, record: e.Record) -> TranscriptLines | None:
        if isinstance(record.event, e.SessionOpened):
            self.opening = record.event
            self._thread = self._thread or record.event.session_id
            self._folder.aliases[record.event.session_id] = self._thread
        # A subagent's hooks read this file too, so it must not lag behind where no point of its own falls.
        is_due = isinstance(record.event, e.ToolCalled | e.TurnEnded) and not record.inferred
        return (
            self._lines_up_to(record.line) if is_due and not getattr(record.event, "parent", None) else None
        )

    def lines_before(self, seen: SeenPoint) -> TranscriptLines | None:
        return self._lines_up_to(seen.lines_seen, ends_with_reply=seen.point.moment in STOPS)

    def _lines_up_to(self, line: int, *, ends_with_reply: bool = False) -> TranscriptLines | None:
        rows = [*self._held, *islice(self._lines, max(line - self._passed, 0))]
        self._passed, end = max(line, self._passed), len(rows)
        if ends_with_reply:
            # Claude Code marks no end of a turn, so what the hooks said and the next prompt may come first.
            end = next((at for at in range(end, 0, -1) if _REPLY_ROW.search(rows[at - 1])), end)
        self._held = rows[end:]
        if not end:
            return None
        data = b"".join(row.strip() + b"\n" for row in rows[:end] if row.strip())
        begins, self._has_begun = not self._has_begun, True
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
            self._writers[thread] = self._folder.host.transcript(
                evolve(self.opening, session_id=parent or thread), spawned
            )
        data = b"".join(self._writers[thread].lines(record, _items_of(self._folder.host, event, trace)))
        return TranscriptLines(thread, begins, data) if data or begins else None


def _items_of(host: Host, event: e.Event, trace: Trace | None) -> Sequence[Item]:
    """What an event adds to the model's history. Only our logs list a step's calls with the step."""
    if not isinstance(event, e.CallEvent):
        return History(host).apply(evolve(event, calls=()) if isinstance(event, e.ModelResponded) else event)
    if not isinstance(trace, CallTrace) or trace.made.parent is not None:
        return ()
    call = Call(id=event.call, name=trace.made.name, args=trace.made.args)
    if isinstance(event, e.ToolCalled):
        return (call,)
    # A shell call that held a patch has its inner call's result.
    answered = trace.inner[0] if trace.is_delegated and trace.inner else trace
    return (
        (output_of(host, call, answered.result, answered.ending or event),)
        if isinstance(event, e.ToolEnded)
        else ()
    )

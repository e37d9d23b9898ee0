"""The files behind `transcript_path`, which grow with the points so that no hook sees the future."""

import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import count
from pathlib import Path

from attrs import evolve, frozen

from turnflow.hooks.protocol import HookEvent
from turnflow.lifecycle import events as e
from turnflow.lifecycle.history import History, Item
from turnflow.lifecycle.ids import transcript_name
from turnflow.lifecycle.values import Call
from turnflow.places import open_private
from turnflow.runtime.transcript import Transcript

_BUFFER_BYTES = 2**20


@frozen
class Lines:
    path: str
    data: bytes
    time: str
    line: int
    """Of the session file."""
    awaits: int = 0


class Folder:
    """One session's transcripts."""

    def __init__(self, path: Path, cwd: str | None) -> None:
        self.cwd = cwd
        """What they name in place of the recorded folder, if hooks must not be led there."""
        self.latest: dict[str, str] = {}
        """Each thread's transcript."""
        self._path = path
        self._numbers = count(1)
        self._unwritten: defaultdict[str, bytearray] = defaultdict(bytearray)

    def begin(self, thread: str) -> str:
        # A thread may be in several files, and its id is whatever they say.
        name = transcript_name(f"{next(self._numbers)}-{re.sub(r'[^-0-9A-Za-z]', '_', thread[:80])}")
        path = self.latest[thread] = str(self._path / name)
        self._unwritten[path] += b""
        return path

    def append(self, lines: Lines) -> None:
        unwritten = self._unwritten[lines.path]
        unwritten += lines.data
        if len(unwritten) > _BUFFER_BYTES:
            self.write()

    def write(self) -> None:
        while self._unwritten:
            path, data = self._unwritten.popitem()
            with open(path, "ab", buffering=0, opener=open_private) as file:
                file.write(data)


class Transcripts:
    """Turns the records of one file into lines."""

    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self._opening = e.SessionOpened(session_id="")
        self._threads: dict[str, tuple[str, Transcript]] = {}
        self._calls: dict[tuple[str | None, str], History] = {}
        self._delegating: History | None = None
        """Of the shell call whose patch comes next. The model does not see other inner calls."""

    def facts(self, event: HookEvent, thread: str, parent: str) -> dict[str, str | None]:
        """The paths on a hook's stdin."""
        own = self._threads[thread][0] if thread in self._threads else None
        if event != "SubagentStop":
            return {"transcript_path": own}
        parents = self._folder.latest.get(parent) or self._folder.begin(parent)
        return {"transcript_path": parents, "agent_transcript_path": own}

    def lines(self, record: e.Record, time: str) -> Lines | None:
        event = record.event
        if isinstance(event, e.SessionOpened):
            event = self._opening = evolve(event, cwd=self._folder.cwd or event.cwd)
            record = evolve(record, event=event)
            spawned = e.SubagentSpawned(child=event.session_id) if event.parent else None
            self._begin(event.session_id, evolve(event, session_id=event.parent or event.session_id), spawned)
        elif isinstance(event, e.TurnStarted) and event.agent:
            self._begin(event.agent, self._opening, e.SubagentSpawned(child=event.agent))
        thread = self._threads.get(event.agent or self._opening.session_id)
        data = thread and b"".join(thread[1].lines(record, self._items(event)))
        return Lines(thread[0], data, time, record.line) if thread and data else None

    def _begin(self, thread: str, opening: e.SessionOpened, spawned: e.SubagentSpawned | None) -> None:
        if thread not in self._threads:
            self._threads[thread] = self._folder.begin(thread), Transcript(opening, spawned)

    def _items(self, event: e.Event) -> Sequence[Item]:
        """What an event adds to the model's history. Nothing is kept beyond the end of a call."""
        if isinstance(event, e.CallEvent):
            return self._call_items(event)
        if isinstance(event, e.ModelResponded) and event.calls:
            event = evolve(event, calls=())
        elif isinstance(event, e.ContextAdded):
            event = evolve(event, call=None)
        return History().apply(event)

    def _call_items(self, event: e.CallEvent) -> Sequence[Item]:
        """Only our logs list a step's calls with the step, so each call gets a history of its own."""
        key = event.agent, event.call
        if isinstance(event, e.ToolCalled) and event.parent is None:
            self._calls[key] = History()
            call = Call(id=event.call, name=event.name, args=event.args)
            return self._calls[key].apply(e.ModelResponded(calls=(call,)))
        if isinstance(event, e.ToolCalled) and self._delegating:
            self._calls[key] = self._delegating
        history = self._calls.pop(key, None) if isinstance(event, e.ToolEnded) else self._calls.get(key)
        self._delegating = history if isinstance(event, e.ToolDelegated) else None
        return history.apply(event) if history else ()

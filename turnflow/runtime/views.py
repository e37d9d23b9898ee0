"""What a running session keeps beside its log: each agent's history, and the files that hooks open."""

import os
import tempfile
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from turnflow.errors import LogWriteError
from turnflow.hosts import HOSTS
from turnflow.lifecycle import events as e
from turnflow.lifecycle.history import Histories
from turnflow.lifecycle.host import TranscriptWriter
from turnflow.lifecycle.ids import transcript_name
from turnflow.log.reader import read_log
from turnflow.places import open_private


class Views:
    def __init__(self, transcript_folder: Path | None, log: Path) -> None:
        self.histories = Histories(HOSTS)
        self._folder = transcript_folder
        self._opening: e.SessionOpened | None = None
        self._transcripts: dict[str | None, TranscriptWriter] = {}
        self._unwritten: defaultdict[str | None, list[bytes]] = defaultdict(list)
        self._sizes: dict[str | None, int] = {}
        """The size of each transcript when it was last written."""
        self._log = log.absolute()

    def apply(self, record: e.Record) -> None:
        event = record.event
        added = self.histories.apply(event)
        if self._folder is None:
            return
        if isinstance(event, e.SessionOpened):
            self._opening = event
            self._transcripts.setdefault(None, HOSTS[event.host].transcript(event, None))
        elif isinstance(event, e.SubagentSpawned) and self._opening:
            self._transcripts[event.child] = HOSTS[self._opening.host].transcript(self._opening, event)
        if transcript := self._transcripts.get(event.agent):
            self._unwritten[event.agent] += transcript.lines(record, added)

    def write_transcripts(self, needed: Iterable[str | None]) -> None:
        """Bring the files up to date. Those of the `needed` agents are there afterwards, come what may.

        A reopened session writes them anew from its log, which a crash may have left ahead of them.
        """
        if self._folder is None or self._opening is None:
            return
        for agent in {*needed, *self._unwritten}:
            path = self._folder / transcript_name(agent or self._opening.session_id)
            if agent in self._sizes and _size_of(path) != self._sizes[agent]:
                del self._sizes[agent]
                self._unwritten[agent] = self._derive_again(agent)
            if data := b"".join(self._unwritten.pop(agent, ())):
                _write(path, data, "ab" if agent in self._sizes else "wb")
                self._sizes[agent] = self._sizes.get(agent, 0) + len(data)

    def _derive_again(self, agent: str | None) -> list[bytes]:
        """The lines of a transcript that a hook, or someone who cleared the state folder, has removed."""
        views = Views(self._folder, self._log)
        with read_log(self._log) as records:
            for record in records:
                views.apply(record)
        return views._unwritten[agent]


def _size_of(path: Path) -> int | None:
    try:
        return path.stat().st_size
    except OSError:
        return None


def spill_folder(state_folder: Path) -> Path:
    """Codex's, unless another user of the machine has made it first."""
    folder = Path(tempfile.gettempdir(), "hook_outputs")
    is_foreign = os.path.lexists(folder) and folder.lstat().st_uid != os.geteuid()
    return state_folder / folder.name if is_foreign else folder


def spill(event: e.OutputSpilled) -> None:
    _write(Path(event.path), event.text.encode(), "xb")


def _write(path: Path, data: bytes, mode: str) -> None:
    try:
        if mode != "ab":
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with open(path, mode, opener=open_private) as file:
            file.write(data)
    except OSError as error:
        raise LogWriteError(f"{path}: cannot write this file, which hooks need: {error.strerror}") from None

"""What a running session keeps beside its log: each agent's history, and the files that hooks open."""

import os
import tempfile
from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime
from pathlib import Path

from turnflow.errors import LogWriteError
from turnflow.hosts import HOSTS
from turnflow.lifecycle import events as e
from turnflow.lifecycle.history import Histories
from turnflow.lifecycle.host import TranscriptWriter
from turnflow.log.reader import read_log
from turnflow.places import open_private


class Views:
    def __init__(self, transcript_folder: Path | None, log: Path) -> None:
        self.histories = Histories(HOSTS)
        self._folder = transcript_folder
        self._opening: e.SessionOpened | None = None
        self._transcripts: dict[str | None, TranscriptWriter] = {}
        self._unwritten: defaultdict[str, list[bytes]] = defaultdict(list)
        """By the name of the file, as is `_sizes`."""
        self._sizes: dict[str, int] = {}
        """The size of each transcript when it was last written."""
        self._log = log.absolute()

    def apply(self, record: e.Record) -> None:
        event = record.event
        added = self.histories.apply(event)
        if self._folder is None:
            return
        if isinstance(event, e.SessionOpened):
            self._open(event)
        elif isinstance(event, e.SubagentSpawned) and self._opening:
            self._transcripts[event.child] = HOSTS[self._opening.host].transcript(self._opening, event)
        if transcript := self._transcripts.get(event.agent):
            self._unwritten[self._name_of(event.agent)] += transcript.lines(record, added)

    def write_transcripts(self, needed: Iterable[str | None]) -> None:
        """Bring the files up to date. Those of the `needed` agents are there afterwards, come what may.

        A reopened session writes them anew from its log, which a crash may have left ahead of them.
        """
        if self._folder is None or self._opening is None:
            return
        for name in {*map(self._name_of, needed), *self._unwritten}:
            path = self._folder / name
            if name in self._sizes and _size_of(path) != self._sizes[name]:
                del self._sizes[name]
                self._unwritten[name] = self._derive_again(name)
            if data := b"".join(self._unwritten.pop(name, ())):
                _write(path, data, "ab" if name in self._sizes else "wb")
                self._sizes[name] = self._sizes.get(name, 0) + len(data)

    def _open(self, opening: e.SessionOpened) -> None:
        """A fork's file begins with its parent's lines. They were just read from the log, and are at hand."""
        inherited = list(self._unwritten[self._name_of(None)]) if opening.source == "fork" else None
        self._opening = opening
        if inherited:
            self._unwritten[self._name_of(None)] = inherited
        if opening.source == "clear" or None not in self._transcripts:
            self._transcripts = {None: HOSTS[opening.host].transcript(opening, None)}

    def _name_of(self, agent: str | None) -> str:
        assert self._opening
        return HOSTS[self._opening.host].transcript_name(self._opening.session_id, agent)

    def _derive_again(self, name: str) -> list[bytes]:
        """The lines of a transcript that a hook, or someone who cleared the state folder, has removed."""
        views = Views(self._folder, self._log)
        with read_log(self._log) as records:
            for record in records:
                views.apply(record)
        return views._unwritten[name]


def _size_of(path: Path) -> int | None:
    try:
        return path.stat().st_size
    except OSError:
        return None


def new_log_path(state_folder: Path, session: str) -> Path:
    return state_folder / "logs" / f"{datetime.now():%Y-%m-%dT%H-%M-%S}-{session}.jsonl"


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

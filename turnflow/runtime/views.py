"""What a running session keeps beside its log: each agent's history, and the files that hooks open."""

import os
import tempfile
from collections import defaultdict
from pathlib import Path

from turnflow.errors import LogWriteError
from turnflow.lifecycle import events as e
from turnflow.lifecycle.history import History
from turnflow.lifecycle.ids import transcript_name
from turnflow.places import open_private
from turnflow.runtime.transcript import Transcript


class Views:
    def __init__(self, transcript_folder: Path | None) -> None:
        self.histories: defaultdict[str | None, History] = defaultdict(History)
        self._folder = transcript_folder
        self._opening: e.SessionOpened | None = None
        self._transcripts: dict[str | None, Transcript] = {}
        self._unwritten: defaultdict[str | None, list[bytes]] = defaultdict(list)
        self._begun: set[str | None] = set()

    def apply(self, record: e.Record) -> None:
        event = record.event
        added = self.histories[event.agent].apply(event)
        if self._folder is None:
            return
        if isinstance(event, e.SessionOpened):
            self._opening = event
            self._transcripts.setdefault(None, Transcript(event))
        elif isinstance(event, e.SubagentSpawned) and self._opening:
            self._transcripts[event.child] = Transcript(self._opening, event)
        if transcript := self._transcripts.get(event.agent):
            self._unwritten[event.agent] += transcript.lines(record, added)

    def write_transcripts(self) -> None:
        """A reopened session writes them anew from its log, which a crash may have left ahead of them."""
        if self._folder is None or self._opening is None:
            return
        while self._unwritten:
            agent, lines = self._unwritten.popitem()
            if lines:
                path = self._folder / transcript_name(agent or self._opening.session_id)
                _write(path, b"".join(lines), "ab" if agent in self._begun else "wb")
                self._begun.add(agent)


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

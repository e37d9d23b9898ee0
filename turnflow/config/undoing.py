"""Changes that can be taken back byte for byte.

Undoing goes by meaning, so it keeps whatever else has changed in a file. But meaning does not say how a
string was quoted, or whether an empty list or the file itself was there. A private note for each file holds
the few pieces in which the undone text would differ from the original. Without it, only the spelling is lost.
"""

import contextlib
import hashlib
import json
import re
from collections.abc import Callable, Iterator, Sequence
from difflib import SequenceMatcher
from pathlib import Path

from attrs import frozen

from turnflow.config.documents import Document
from turnflow.config.editing import ConfigChange, Draft, locked, write_changes
from turnflow.config.hashes import name_for
from turnflow.config.splicing import essence, with_text
from turnflow.config.writing import replace_file
from turnflow.places import state_folder


@frozen
class Reversible:
    name: str
    home: Path
    """The host's config folder, which is locked while files are written."""
    undo: Callable[[Draft], object]

    def write(self, draft: Draft, first: Sequence[ConfigChange] = ()) -> None:
        """Write the draft's changes, after those in `first`, and note how to take the draft's back."""
        changes = draft.changes()
        undone, original = draft.copy(), self.undone(draft.afresh())
        self.undo(undone)
        with locked(self.home):
            for path in (change.path for change in changes):
                note = _note(undone.read(path), original.find(path))
                replace_file(self._note_path(path), json.dumps({"path": str(path), **note}).encode())
            write_changes([*first, *changes])

    def undone(self, draft: Draft) -> Draft:
        self.undo(draft)
        for path in (change.path for change in draft.changes()):
            # A note that is missing or damaged is no reason to keep the change.
            with contextlib.suppress(OSError, ValueError, TypeError, KeyError):
                note = json.loads(self._note_path(path).read_bytes())
                document = _respelled(draft.read(path), note["digest"], note["lines"])
                is_empty = document.text.strip() in ("", "{}")
                draft.replace(path, None if is_empty and not note["existed"] else document)
        return draft

    def write_undone(self, changes: Sequence[ConfigChange]) -> None:
        with locked(self.home):
            write_changes(changes)
            for change in changes:
                with contextlib.suppress(OSError):
                    self._note_path(change.path).unlink()

    def changed_files(self) -> Iterator[Path]:
        """Those that have a note, in any project."""
        for note in sorted(self._note_path(self.home).parent.glob("*.json")):
            with contextlib.suppress(OSError, ValueError, TypeError, KeyError):
                yield Path(json.loads(note.read_bytes())["path"])

    def _note_path(self, path: Path) -> Path:
        return state_folder() / "undo" / self.name / f"{name_for(path)}.json"


def _note(undone: Document, original: Document | None) -> dict[str, object]:
    plain, spelled = _pieces(undone.text), _pieces((original or undone).text)
    lines = [
        (len("".join(plain[:start])), "".join(plain[start:end]), "".join(spelled[first:last]))
        for kind, start, end, first, last in SequenceMatcher(None, plain, spelled).get_opcodes()
        if kind != "equal"
    ]
    return {"existed": original is not None, "digest": _digest(undone.text), "lines": lines}


def _pieces(text: str) -> list[str]:
    """Smaller than lines, so that they still fit after another change to a file of one line."""
    return re.split(r"(?<=[\n}])", text)


def _respelled(document: Document, digest: str, lines: Sequence[tuple[int, str, str]]) -> Document:
    text = document.text
    if _digest(text) == digest:
        for start, plain, spelled in reversed(lines):
            text = text[:start] + spelled + text[start + len(plain) :]
        return with_text(document, text) or document
    # A line that had others after it may now be the last, and lack its line break.
    for plain, spelled in ((plain.rstrip("\r\n"), spelled.rstrip("\r\n")) for _, plain, spelled in lines):
        other = with_text(document, document.text.replace(plain, spelled, 1)) if plain.strip() else None
        if other and essence(other.data) == essence(document.data):
            document = other
    return document


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()

"""Parses `apply_patch`'s format. Codex shows hooks only the patches that parse."""

from typing import Literal

from attrs import Factory

from turnflow.classes import define

_ACTIONS: dict[str, Literal["add", "delete", "update"]] = {
    "*** Add File": "add",
    "*** Delete File": "delete",
    "*** Update File": "update",
}


class PatchError(Exception):
    """The patch is malformed, or does not fit the files."""


@define
class Hunk:
    anchor: str | None = None
    """The line named after `@@`, which comes somewhere before the hunk."""
    lines: list[tuple[str, str]] = Factory(list)
    """Each line's mark (a space, `-` or `+`) and its text."""
    at_end: bool = False

    @property
    def old(self) -> list[str]:
        return [text for mark, text in self.lines if mark != "+"]

    @property
    def new(self) -> list[str]:
        return [text for mark, text in self.lines if mark != "-"]

    def without_final_blank(self) -> "Hunk | None":
        """Models write a blank line for a file's last line feed, and before the next header."""
        if self.old[-1:] != [""]:
            return None
        lines = self.lines[::-1]
        last_old = next(at for at, (mark, _) in enumerate(lines) if mark != "+")
        lines[last_old : last_old + 1] = [("+", "")] if lines[last_old][0] == " " else []
        if lines[:1] == [("+", "")]:
            del lines[0]
        return Hunk(self.anchor, lines[::-1], self.at_end)


@define
class FileEdit:
    action: Literal["add", "delete", "update"]
    path: str
    move_to: str | None = None
    hunks: list[Hunk] = Factory(list)


def parse_patch(patch: str) -> list[FileEdit]:
    lines = patch.strip().replace("\r\n", "\n").split("\n")
    if lines[0].startswith("<<") and lines[-1].endswith("EOF"):
        lines = lines[1:-1]
    if len(lines) < 2 or (lines[0].strip(), lines[-1].strip()) != ("*** Begin Patch", "*** End Patch"):
        raise PatchError("a patch starts with '*** Begin Patch' and ends with '*** End Patch'")
    edits: list[FileEdit] = []
    for number, line in enumerate(lines[1:-1], 2):
        # Within an update, an indented header is a line of context.
        updating = edits and edits[-1].action == "update"
        header, _, path = (line.rstrip() if updating else line.strip()).partition(": ")
        if header in _ACTIONS:
            edits.append(FileEdit(_ACTIONS[header], path))
        elif number == 2 and header == "*** Environment ID":
            continue
        elif not (edits and _extend(edits[-1], line)):
            raise PatchError(f"line {number} of the patch cannot stand there")
    for edit in edits:
        if edit.action == "update" and not (edit.hunks and all(hunk.lines for hunk in edit.hunks)):
            raise PatchError(f"the update of {edit.path} is empty")
    return edits


def is_patch(text: str) -> bool:
    try:
        parse_patch(text)
    except PatchError:
        return False
    return True


def _extend(edit: FileEdit, line: str) -> bool:
    if edit.action == "update" and line.startswith("*** Move to: ") and not edit.hunks:
        edit.move_to = line.removeprefix("*** Move to: ").strip()
    elif edit.action == "update" and line.startswith("@@"):
        edit.hunks.append(Hunk(line[3:] or None))
    elif edit.action == "update" and line.strip() == "*** End of File" and edit.hunks:
        edit.hunks[-1].at_end = True
    elif line[:1] in {"add": ("+",), "delete": (), "update": ("+", "-", " ", "")}[edit.action]:
        if not edit.hunks:
            edit.hunks.append(Hunk())
        edit.hunks[-1].lines.append((line[:1] or " ", line[1:]))
    else:
        return False
    return True

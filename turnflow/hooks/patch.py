"""Parses `apply_patch`'s format. Codex shows hooks only the patches that parse."""

from typing import Literal

from attrs import Factory, define

_ACTIONS: dict[str, Literal["add", "delete", "update"]] = {
    "*** Add File": "add",
    "*** Delete File": "delete",
    "*** Update File": "update",
}


class PatchError(Exception):
    """The patch is malformed, or does not fit the files."""


@define
class Chunk:
    anchor: str | None = None
    """The line named after `@@`, which comes somewhere before `old`."""
    old: list[str] = Factory(list)
    new: list[str] = Factory(list)
    at_end: bool = False


@define
class FileEdit:
    action: Literal["add", "delete", "update"]
    path: str
    move_to: str | None = None
    chunks: list[Chunk] = Factory(list)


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
        elif not (edits and _extend(edits[-1], line)):
            raise PatchError(f"line {number} of the patch cannot stand there")
    for edit in edits:
        if edit.action == "update" and not (edit.chunks and all(c.old or c.new for c in edit.chunks)):
            raise PatchError(f"the update of {edit.path} is empty")
    return edits


def _extend(edit: FileEdit, line: str) -> bool:
    if edit.action == "update" and line.startswith("*** Move to: ") and not edit.chunks:
        edit.move_to = line.removeprefix("*** Move to: ").strip()
    elif edit.action == "update" and line.startswith("@@"):
        edit.chunks.append(Chunk(line[3:] or None))
    elif edit.action == "update" and line.strip() == "*** End of File" and edit.chunks:
        edit.chunks[-1].at_end = True
    elif line[:1] in {"add": ("+",), "delete": (), "update": ("+", "-", " ", "")}[edit.action]:
        if not edit.chunks:
            edit.chunks.append(Chunk())
        if line[:1] != "+":
            edit.chunks[-1].old.append(line[1:])
        if line[:1] != "-":
            edit.chunks[-1].new.append(line[1:])
    else:
        return False
    return True

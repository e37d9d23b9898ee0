"""Applies a patch to files. Nothing is written unless all of it fits."""

import os
import shutil
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from attrs import frozen

from turnflow.config.writing import replace_file
from turnflow.hosts.codex.answers import trim
from turnflow.hosts.codex.patch import FileEdit, Hunk, PatchError, parse_patch

_LETTERS = {"add": "A", "update": "M", "delete": "D"}
_PLAIN_PUNCTUATION = {
    **dict.fromkeys((*range(0x2010, 0x2016), 0x2212), "-"),
    **dict.fromkeys(range(0x2018, 0x201C), "'"),
    **dict.fromkeys(range(0x201C, 0x2020), '"'),
    **dict.fromkeys((0xA0, *range(0x2002, 0x200B), 0x202F, 0x205F, 0x3000), " "),
}
# A line is looked for as it stands, and then with ever more of its form overlooked.
_LOOSER_READINGS: Sequence[Callable[[str], str]] = (
    str,
    str.rstrip,
    trim,
    lambda line: trim(line).translate(_PLAIN_PUNCTUATION),
)


@frozen
class FileChange:
    path: Path
    content: bytes | None
    """None removes the file."""
    moved_from: Path | None = None


def plan_patch(patch: str, folder: Path) -> list[FileChange]:
    """Raises PatchError unless the whole patch fits the files in `folder`."""
    edits = parse_patch(patch)
    if not edits:
        raise PatchError("the patch changes no file")
    changes: dict[str, FileChange] = {}
    for edit in edits:
        for change in _changes_of(edit, folder):
            # Each section is fitted to the file as it is now, so a second one would undo the first.
            if changes.setdefault(_identity(change), change) is not change:
                raise PatchError(f"more than one section of the patch changes {change.path}")
    return list(changes.values())


def apply_patch(patch: str, folder: Path) -> str:
    """Returns the report that the model gets."""
    # Removals come last, so that a move that fails half way loses nothing.
    for change in sorted(plan_patch(patch, folder), key=lambda change: change.content is None):
        try:
            _make(change)
        except OSError as error:
            raise PatchError(f"cannot write {change.path}: {error.strerror}") from None
    edits = sorted(parse_patch(patch), key=lambda edit: list(_LETTERS).index(edit.action))
    listing = "".join(f"{_LETTERS[edit.action]} {edit.move_to or edit.path}\n" for edit in edits)
    return f"Success. Updated the following files:\n{listing}"


def _changes_of(edit: FileEdit, folder: Path) -> Iterator[FileChange]:
    path, target = folder / edit.path, folder / (edit.move_to or edit.path)
    _check_writable(target)
    if edit.action == "add":
        yield FileChange(path, "".join(f"{line}\n" for hunk in edit.hunks for line in hunk.new).encode())
        return
    old = _read(path)
    if edit.action == "delete":
        yield FileChange(path, None)
    elif os.path.realpath(target) == os.path.realpath(path):
        yield FileChange(path, _updated(old, edit))
    else:
        yield FileChange(target, _updated(old, edit), moved_from=path)
        yield FileChange(path, None)


def _identity(change: FileChange) -> str:
    """A write goes through a symbolic link, and a removal takes only the link."""
    if change.content is None:
        return os.path.join(os.path.realpath(change.path.parent), change.path.name)
    return os.path.realpath(change.path)


def _check_writable(path: Path) -> None:
    if "\0" in str(path):
        raise PatchError("a path in the patch holds a NUL character")
    if os.path.exists(path) and not os.path.isfile(path):
        raise PatchError(f"{path} is not a file")
    if blocker := next((above for above in path.parents if os.path.isfile(above)), None):
        raise PatchError(f"cannot write {path}: {blocker} is not a folder")


def _read(path: Path) -> str:
    try:
        return path.read_bytes().decode()
    except OSError as error:
        raise PatchError(f"cannot read {path}: {error.strerror}") from None
    except ValueError:
        raise PatchError(f"cannot read {path}: it is not UTF-8 text") from None


def _make(change: FileChange) -> None:
    path = change.path
    if change.content is None:
        path.unlink(missing_ok=True)
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    # Opening it creates a new file with the usual mode, and fails on one that is read-only.
    path.open("ab").close()
    replace_file(path, change.content)
    if change.moved_from:
        shutil.copymode(change.moved_from, path)


def _updated(text: str, edit: FileEdit) -> bytes:
    """Every line that the patch does not remove keeps its bytes. New lines end as the first line does."""
    *ended, unended = text.split("\n")
    newline = "\r\n" if ended and ended[0].endswith("\r") else "\n"
    lines = [f"{line}\n" for line in ended] + ([unended + newline] if unended else [])
    bare = [line[:-1].removesuffix("\r") for line in lines]
    result: list[str] = []
    appended: list[str] = []
    copied = position = 0
    for hunk in edit.hunks:
        if hunk.anchor:
            position = _place(Hunk(lines=[(" ", hunk.anchor)]), bare, position, edit.path)[0] + 1
        if not hunk.old:
            appended += (line + newline for line in hunk.new)
            continue
        position, fitted = _place(hunk, bare, position, edit.path)
        result += lines[copied:position]
        for mark, line in fitted.lines:
            if mark != "-":
                result.append(lines[position] if mark == " " else line + newline)
            position += mark != "+"
        copied = position
    return "".join([*result, *lines[copied:], *appended]).encode()


def _place(hunk: Hunk, lines: list[str], position: int, path: str) -> tuple[int, Hunk]:
    """Where the hunk fits, from `position` on, and the hunk as it fits there."""
    for candidate in filter(None, (hunk, hunk.without_final_blank())):
        last = len(lines) - len(candidate.old)
        starts = range(max(position, last) if hunk.at_end else position, last + 1)
        for read in _LOOSER_READINGS:
            wanted = [read(line) for line in candidate.old]
            for start in starts:
                if all(read(lines[start + offset]) == line for offset, line in enumerate(wanted)):
                    return start, candidate
    raise PatchError(f"cannot find these lines in {path}:\n" + "\n".join(hunk.old))

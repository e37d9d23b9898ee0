"""Applies a patch to files. Nothing is written unless all of it fits."""

from pathlib import Path

from turnflow.hooks.patch import Chunk, FileEdit, PatchError, parse_patch

_LETTERS = {"add": "A", "update": "M", "delete": "D"}


def plan_patch(patch: str, folder: Path) -> dict[Path, str | None]:
    """The new content of each file that the patch touches; None for one that it removes."""
    contents: dict[Path, str | None] = {}
    edits = parse_patch(patch)
    if not edits:
        raise PatchError("the patch changes no file")
    for edit in edits:
        path = folder / edit.path
        if edit.action == "add":
            contents[path] = "".join(f"{line}\n" for chunk in edit.chunks for line in chunk.new)
            continue
        old = contents[path] if path in contents else _read(path)
        if old is None:
            raise PatchError(f"{edit.path} was removed earlier in the patch")
        contents[path] = None
        if edit.action == "update":
            contents[folder / (edit.move_to or edit.path)] = _updated(old, edit)
    return contents


def apply_patch(patch: str, folder: Path) -> str:
    """Returns the report that the model gets."""
    # Removals come last, so that a move that fails half way loses nothing.
    for path, content in sorted(plan_patch(patch, folder).items(), key=lambda change: change[1] is None):
        try:
            if content is None:
                path.unlink(missing_ok=True)
            else:
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(content.encode(errors="surrogateescape"))
        except OSError as error:
            raise PatchError(f"cannot write {path}: {error.strerror}") from None
    changes = sorted(parse_patch(patch), key=lambda edit: list(_LETTERS).index(edit.action))
    listing = "".join(f"{_LETTERS[edit.action]} {edit.move_to or edit.path}\n" for edit in changes)
    return f"Success. Updated the following files:\n{listing}"


def _read(path: Path) -> str:
    try:
        return path.read_bytes().decode(errors="surrogateescape")
    except OSError as error:
        raise PatchError(f"cannot read {path}: {error.strerror}") from None


def _updated(text: str, edit: FileEdit) -> str:
    newline = "\r\n" if "\r\n" in text and text.count("\r\n") == text.count("\n") else "\n"
    lines = text.removesuffix(newline).split(newline) if text else []
    position = 0
    for chunk in edit.chunks:
        if chunk.anchor:
            position = _find(lines, Chunk(old=[chunk.anchor]), position, edit.path) + 1
        if chunk.old[-1:] == [""] and chunk.new[-1:] == [""]:  # a blank line before the next header
            del chunk.old[-1], chunk.new[-1]
        if chunk.old:
            start = _find(lines, chunk, position, edit.path)
            lines[start : start + len(chunk.old)] = chunk.new
            position = start + len(chunk.new)
        else:
            lines += chunk.new
    return "".join(line + newline for line in lines)


def _find(lines: list[str], chunk: Chunk, position: int, path: str) -> int:
    """An exact match if there is one, else one that differs in the white space around lines."""
    last = len(lines) - len(chunk.old)
    for tidy in (str, str.rstrip, str.strip):
        wanted = [tidy(line) for line in chunk.old]
        for start in range(max(position, last) if chunk.at_end else position, last + 1):
            if all(tidy(lines[start + offset]) == line for offset, line in enumerate(wanted)):
                return start
    raise PatchError(f"cannot find these lines in {path}:\n" + "\n".join(chunk.old))

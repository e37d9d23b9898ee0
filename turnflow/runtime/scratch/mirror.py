"""Makes a folder hold exactly what a tree describes, and touches only what differs since the last time."""

import os
import shutil
import stat
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from attrs import Factory, define

from turnflow.stamps import Version, stamp_of, version_of


class File(NamedTuple):
    source: str
    stamp: Version


class Symlink(NamedTuple):
    target: str
    into_mirror: bool = False
    """The target is an absolute path, and stands for its place in the mirror."""


Tree = dict[str, "Entry"]
Entry = Tree | File | Symlink | bytes


def file_entry(path: str, status: os.stat_result) -> File:
    """A file that has only just changed is equal to no earlier entry."""
    return File(path, stamp_of(status) or (time.time_ns(),))


@define
class _Folder:
    """What was last put into one folder of the mirror."""

    files: dict[str, tuple[Entry, Version]] = Factory(dict)
    folders: dict[str, "_Folder"] = Factory(dict)


class Mirror:
    def __init__(self, root: str) -> None:
        self.root = root
        self._made = _Folder()

    def match(self, tree: Tree) -> None:
        """No link is followed, so a hook that left one here cannot lead this into the user's files."""
        self._match(self.root, tree, self._made)

    def _match(self, folder: str, tree: Tree, made: _Folder) -> None:
        _make_folder(folder)
        intact = self._remove_strays(folder, tree, made)
        for name, entry in tree.items():
            if isinstance(entry, dict):
                inner = made.folders.get(name) or made.folders.setdefault(name, _Folder())
                self._match(f"{folder}/{name}", entry, inner)
            elif name not in intact:
                # The user may have removed a file since it was listed, or may be unable to read it.
                with suppress(FileNotFoundError, PermissionError):
                    made.files[name] = entry, self._write(f"{folder}/{name}", entry)

    def _remove_strays(self, folder: str, tree: Tree, made: _Folder) -> set[str]:
        """Returns the names of the files that can stay."""
        intact = set()
        with listing(folder) as entries:
            for found in entries:
                name = found.name
                entry = tree.get(name)
                if isinstance(entry, dict):
                    continue
                try:
                    if made.files.get(name) == (entry, version_of(found.stat(follow_symlinks=False))):
                        intact.add(name)
                    else:
                        remove(f"{folder}/{name}")
                except FileNotFoundError:
                    continue  # A process that a hook detached may still be at work.
        return intact

    def _write(self, path: str, entry: File | Symlink | bytes) -> Version:
        if isinstance(entry, Symlink):
            os.symlink(self.root * entry.into_mirror + entry.target, path)
        elif isinstance(entry, File):
            shutil.copy2(entry.source, path)
        else:
            with open(path, "xb") as file:
                file.write(entry)
            # An old time makes a hook's write stand out, however soon it comes.
            os.utime(path, (0, 0))
        return version_of(os.lstat(path))


@contextmanager
def listing(folder: str) -> Iterator[list["os.DirEntry[str]"]]:
    """A folder's entries. Through a descriptor, each `stat` is spared the walk down its whole path."""
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        yield list(os.scandir(descriptor))
    finally:
        os.close(descriptor)


def _make_folder(path: str) -> None:
    with suppress(FileNotFoundError):
        mode = os.lstat(path).st_mode
        if stat.S_ISDIR(mode):
            if stat.S_IMODE(mode) != stat.S_IRWXU:
                os.chmod(path, stat.S_IRWXU)
            return
        os.unlink(path)
    os.mkdir(path, stat.S_IRWXU)


def remove(path: str) -> None:
    """Whatever is there, and however a hook has locked it."""
    if not stat.S_ISDIR(os.lstat(path).st_mode):
        os.unlink(path)
        return
    os.chmod(path, stat.S_IRWXU)
    for above, folders, _ in os.walk(path):
        for name in folders:
            if not os.path.islink(f"{above}/{name}"):
                os.chmod(f"{above}/{name}", stat.S_IRWXU)
    shutil.rmtree(path)

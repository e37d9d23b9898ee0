"""Keeps files as a crash leaves them. A task that is cancelled tidies up, where a dead process does not."""

import os
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_Stamp = tuple[int, int, int]


@contextmanager
def changes_undone(root: str, since_ns: int) -> Iterator[None]:
    """Whatever is written in the scratch copy at `root` meanwhile is put back.

    Only the files that have changed since `since_ns` are held in memory. The others have a real original.
    """
    folders, before = _survey(root)
    kept = {path: _read(path) for path, (changed, *_) in before.items() if changed >= since_ns}
    yield
    new_folders, after = _survey(root)
    for path in after.keys() - before.keys():
        os.unlink(path)
    for folder in new_folders - folders:
        shutil.rmtree(folder, ignore_errors=True)
    for folder in folders - new_folders:
        os.makedirs(folder, exist_ok=True)
    for path in (path for path, stamp in before.items() if after.get(path) != stamp or path in kept):
        data = kept[path] if path in kept else _read(path.removeprefix(root))
        if data is not None and data != _read(path):
            Path(path).write_bytes(data)


def _survey(root: str) -> tuple[set[str], dict[str, _Stamp]]:
    """Links are passed over, as they may lead out of the copy."""
    folders, files = set(), {}
    for folder, _, names in os.walk(root):
        folders.add(folder)
        for path in (os.path.join(folder, name) for name in names):
            with suppress(FileNotFoundError):
                if stat.S_ISREG((found := os.lstat(path)).st_mode):
                    files[path] = found.st_ctime_ns, found.st_size, found.st_ino
    return folders, files


def _read(path: str) -> bytes | None:
    with suppress(OSError):
        return None if os.path.islink(path) else Path(path).read_bytes()
    return None

"""The cache on disk. Whatever goes wrong with it only costs time.

Each entry is a folder for one file and one view of it. It holds a table, which is sealed with a digest of
its content and of the code that wrote it, and parts, which are named by their digests. Files are replaced
whole, so commands that run side by side need no lock: at worst one of them finds a part missing.
"""

import os
import stat
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from typing import Any

import attrs
from xxhash import xxh3_128_hexdigest

import turnflow
from turnflow import places
from turnflow.sources.index import snapshots

MAX_BYTES = 512 * 2**20
_TABLE = "table"
_DISK_BLOCK = 4096
_DAY_SECONDS = 24 * 3600
_NO_SURPRISES = getattr(os, "O_NOFOLLOW", 0) | getattr(os, "O_NONBLOCK", 0)


def cache_root() -> str | None:
    try:
        return str(places.cache_folder() / "index")
    except RuntimeError:  # The account has no home.
        return None


class CacheEntry:
    def __init__(self, root: str, source: str | os.PathLike[str], view: object) -> None:
        self._root = root
        self._source = os.fsencode(os.path.abspath(source))
        self._key = self._source + ascii(view).encode()
        self._folder = os.path.join(root, xxh3_128_hexdigest(self._key))

    def load_table(self) -> Any:
        """None unless the very code that runs now has saved one."""
        lines = _read(os.path.join(self._folder, _TABLE)).split(b"\n", 2)
        return _loaded(lines[2:]) if len(lines) == 3 and lines[1] == self._seal(lines[2]) else None

    def save_table(self, table: object, parts: Iterable[str] = ()) -> None:
        """All other parts are dropped."""
        with suppress(OSError):
            [body] = snapshots.dump(table)
            self._write(_TABLE, b"\n".join((self._source.hex().encode(), self._seal(body), body)))
            for name in set(os.listdir(self._folder)) - {_TABLE, *parts}:
                os.unlink(os.path.join(self._folder, name))

    def load_snapshot(self, names: Iterable[str]) -> Any:
        """None if a part is missing or damaged."""
        parts = {name: _read(os.path.join(self._folder, name)) for name in names}
        is_whole = all(name == xxh3_128_hexdigest(part) for name, part in parts.items())
        return _loaded([parts[name] for name in names]) if is_whole else None

    def save_snapshot(self, value: object, stored: set[str]) -> tuple[list[str], int]:
        """The names of its parts, and the size of the first."""
        parts = snapshots.dump(value)
        names = [xxh3_128_hexdigest(part) for part in parts]
        for name, part in zip(names, parts, strict=True):
            if name not in stored:
                self._write(name, part)
                stored.add(name)
        return names, len(parts[0])

    def _seal(self, body: bytes) -> bytes:
        # A step's day depends on the time zone.
        zone = ascii((os.environ.get("TZ"), time.tzname, time.timezone, time.altzone)).encode()
        return xxh3_128_hexdigest(b"".join((_code(), zone, self._key, body))).encode()

    def _write(self, name: str, data: bytes) -> None:
        if not os.path.isdir(self._folder):
            for folder in (os.path.dirname(self._root), self._root, self._folder):
                os.makedirs(folder, 0o700, exist_ok=True)
        if not _is_private(os.lstat(self._folder)):
            raise PermissionError(self._folder)
        draft = os.path.join(self._folder, os.urandom(8).hex())
        try:
            with open(draft, "xb", opener=places.open_private) as file:
                file.write(data)
            os.replace(draft, os.path.join(self._folder, name))
        except BaseException:
            os.unlink(draft)
            raise
        _note_growth(self._root, len(data))


def _loaded(parts: list[bytes]) -> Any:
    try:
        return snapshots.load(parts)
    except Exception:
        return None


def _read(path: str) -> bytes:
    """Empty if it cannot be read, or if another account could have written it."""
    with suppress(OSError), open(path, "rb", 0, opener=_open_plainly) as file:
        found = os.fstat(file.fileno())
        if stat.S_ISREG(found.st_mode) and _is_private(found):
            return file.read()
    return b""


def _open_plainly(path: str, flags: int) -> int:
    return places.open_private(path, flags | _NO_SURPRISES)


def _is_private(found: os.stat_result) -> bool:
    return os.name != "posix" or (found.st_uid == os.geteuid() and not found.st_mode & 0o022)


@cache
def _code() -> bytes:
    """Changes with turnflow's source, with Python, and whenever a library is installed."""
    libraries = os.stat(os.path.dirname(attrs.__path__[0]))
    facts = sys.version, libraries.st_mtime_ns, sorted(_source_files(turnflow.__path__[0]))
    return xxh3_128_hexdigest(ascii(facts).encode()).encode()


def _source_files(folder: str) -> Iterator[tuple[str, int, int]]:
    for each in os.scandir(folder):
        if each.name.endswith(".py"):
            found = each.stat()
            yield each.path, found.st_size, found.st_ctime_ns
        elif each.is_dir() and each.name != "__pycache__":
            yield from _source_files(each.path)


def _note_growth(root: str, size: int) -> None:
    """A day's tally has a byte for each block written, so that the cache need not be measured each time."""
    tally = os.path.join(root, f"written-{int(time.time() // _DAY_SECONDS)}")
    is_new_day = not os.path.lexists(tally)
    with open(tally, "ab", 0, opener=_open_plainly) as file:
        file.write(bytes(size // _DISK_BLOCK + 1))
        if is_new_day or file.tell() * _DISK_BLOCK > MAX_BYTES // 4:
            file.truncate(0)
            _tidy(root, tally)


def _tidy(root: str, tally: str) -> None:
    """Drops the entries of files that are gone, and then the oldest, until the next tally has room."""
    from shutil import rmtree

    entries = []
    for each in os.scandir(root):
        with suppress(OSError):
            if not each.is_dir(follow_symlinks=False):
                if each.path != tally:
                    os.unlink(each.path)
            elif _is_orphan(each.path):
                rmtree(each.path)
            else:
                size = sum(part.stat().st_size + _DISK_BLOCK for part in os.scandir(each.path))
                entries.append((each.stat().st_mtime_ns, size, each.path))
    room = MAX_BYTES * 3 // 4
    for _, size, folder in sorted(entries, reverse=True):
        if (room := room - size) < 0:
            rmtree(folder, ignore_errors=True)


def _is_orphan(folder: str) -> bool:
    """An entry without a table may be one that is still being written."""
    try:
        source = bytes.fromhex(_read(os.path.join(folder, _TABLE)).partition(b"\n")[0].decode())
    except ValueError:
        return True
    return not os.path.exists(source) if source else time.time() - os.stat(folder).st_mtime > _DAY_SECONDS

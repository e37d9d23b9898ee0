"""Keeps each file's summary until the file, or the code that read it, changes.

An entry is sealed with a digest of all that it depends on and of its own content. One that is stale or
damaged fails the seal, and the file is simply read again. An entry has three lines: the file's path in
hex, the seal and the summary.
"""

import hashlib
import os
import time
from contextlib import suppress
from pathlib import Path

import cattrs
import orjson

import turnflow
from turnflow import places
from turnflow.analysis.scan.summary import Job, SessionSummary

_CODE = ("analysis/scan", "analysis/why", "sources", "lifecycle", "log", "hooks")
SETTLED_NS = 20_000_000
"""A file that changed so recently could change again within the same tick of its clock."""


class Cache:
    def __init__(self) -> None:
        self._folder = places.cache_folder() / "scan"
        self._began = time.time_ns()
        self._asked_for: set[str] = set()
        self._has_written = False
        root = Path(turnflow.__file__).parent
        sources = sorted(file for part in _CODE for file in (root / part).rglob("*.py"))
        self._code = hashlib.sha256(b"".join(file.read_bytes() for file in sources)).hexdigest()
        self._converter = cattrs.Converter(detailed_validation=False)
        self._converter.register_unstructure_hook(Path, lambda _: "")

    def get(self, job: Job, stat: os.stat_result) -> SessionSummary | None:
        name = _name(job)
        self._asked_for.add(name)
        try:
            with open(os.path.join(self._folder, name), "rb") as entry:
                _, seal, body = entry.read().split(b"\n")
        except (OSError, ValueError):
            return None
        if seal != self._seal(job, stat, body):
            return None
        session = self._converter.structure(orjson.loads(body), SessionSummary)
        session.path = job.path
        return session

    def put(self, job: Job, stat: os.stat_result, session: SessionSummary) -> None:
        """`stat` is from before the file was read. A cache that cannot be written only costs time."""
        if self._began - stat.st_ctime_ns < SETTLED_NS:
            return
        with suppress(OSError, orjson.JSONEncodeError):
            body = orjson.dumps(self._converter.unstructure(session))
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            with open(self._folder / _name(job), "wb", opener=places.open_private) as entry:
                entry.write(b"\n".join((_source(job).hex().encode(), self._seal(job, stat, body), body)))
            self._has_written = True

    def prune(self) -> None:
        """Drop the entries of files that are gone. Only a scan that adds to the cache spends time on it."""
        if not self._has_written:
            return
        with suppress(OSError):
            for name in set(os.listdir(self._folder)) - self._asked_for:
                if _is_orphan(self._folder / name):
                    (self._folder / name).unlink(missing_ok=True)

    def _seal(self, job: Job, stat: os.stat_result, body: bytes) -> bytes:
        facts = (
            self._code,
            stat.st_ino,
            stat.st_size,
            stat.st_mtime_ns,
            stat.st_ctime_ns,
            sorted(job.left_out),
            # A step's day depends on the time zone.
            (time.tzname, time.timezone, time.altzone),
        )
        return hashlib.sha256(ascii(facts).encode() + body).hexdigest().encode()


def _source(job: Job) -> bytes:
    return os.fsencode(os.path.abspath(job.path))


def _name(job: Job) -> str:
    return hashlib.sha256(_source(job)).hexdigest()[:32] + ("-part" if job.left_out else "")


def _is_orphan(entry: Path) -> bool:
    try:
        with entry.open("rb") as lines:
            return not os.path.exists(bytes.fromhex(lines.readline().decode()))
    except ValueError:
        return True
    except OSError:
        return False

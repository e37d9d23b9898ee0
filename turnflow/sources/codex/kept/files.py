"""Reads the recorder's files of one thread."""

import os
from base64 import b64decode
from collections.abc import Iterator
from pathlib import Path

from attrs import define, evolve

from turnflow.config.recorder import ABOUT, FORMAT, SUFFIXES, is_thread_id
from turnflow.hooks.event_rules import HookEvent
from turnflow.hosts.codex.events import EVENTS
from turnflow.lifecycle.events import HooksListed
from turnflow.places import hook_run_folder, path_text
from turnflow.sources.rows import MalformedRowError, Row, mapping, required, salvage, string
from turnflow.stamps import Stamp, stamp_at

_LAST_TIME = 2**33
_UNLISTED = HooksListed(is_whole=False)


@define(kw_only=True)
class KeptRun:
    event: HookEvent
    command: str
    start: float
    end: float
    exit_code: int | None
    """None if Codex killed it."""
    stdin: str
    stdout: str
    stderr: str
    cut: frozenset[str]
    """The streams of which only the two ends were kept."""
    about: Row
    """The fields of stdin that place it."""
    roster: HooksListed


class RunFiles:
    """It holds a thread's runs in memory, which the recorder's limit on a thread's files bounds."""

    def __init__(self, paths: list[Path]) -> None:
        self.by_turn: dict[str, list[KeptRun]] = {}
        """In the order in which they ended. Those of the session itself are under the empty id."""
        self.roster_stamps: dict[str, Stamp] = {}
        """None for a list that was not saved, as it then depends on Codex's config."""
        self._rosters: dict[Path, HooksListed] = {}
        self._paths = paths
        self._places: dict[int, tuple[int, int]] = {}
        """The bytes and the lines read so far. By inode, as a file is renamed when it is set aside."""
        self._loaded: dict[str, HooksListed] = {}

    def read_on(self) -> Iterator[str]:
        """Reads what is new, and yields what is wrong with it."""
        for path in self._paths:
            try:
                for number, line in self._new_lines(path):
                    if problem := self._take(line, path.parent):
                        yield f"in the hook runs, {path_text(path)}:{number}: {problem}"
            except (FileNotFoundError, NotADirectoryError):
                continue
            except OSError as error:
                yield f"the hook runs in {path_text(path)} cannot be read: {error.strerror}"
                self._paths = [other for other in self._paths if other != path]

    def _new_lines(self, path: Path) -> Iterator[tuple[int, bytes]]:
        with open(path, "rb", opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK)) as file:
            inode = os.fstat(file.fileno()).st_ino
            size, number = self._places.get(inode, (0, 0))
            file.seek(size)
            for line in file:
                if not line.endswith((b"\n", b"}")):
                    return  # It is still being written, or the disk was full.
                size, number = size + len(line), number + 1
                self._places[inode] = size, number
                yield number, line

    def _take(self, line: bytes, folder: Path) -> str | None:
        rows, problem = salvage(line)
        try:
            for row in rows:
                run = self._run_in(row, folder)
                self.by_turn.setdefault(string(run.about.get("turn_id")), []).append(run)
        except MalformedRowError as error:
            problem = f"the record was passed over, as {error}"
        return problem

    def _run_in(self, row: Row, folder: Path) -> KeptRun:
        if row.get("format") != FORMAT:
            raise MalformedRowError(f"its format is not {FORMAT}")
        event, command = required(row, "hook_event_name", str), required(row, "command", str)
        if event not in EVENTS:
            raise MalformedRowError(f"turnflow does not know the event {event!r:.60}")
        exit_code = None if row.get("killed") is True else _number(row, "exit_code", -(2**8), 2**8)
        return KeptRun(
            event=event,
            command=command,
            start=(start := _number(row, "start", 0, _LAST_TIME)),
            end=max(start, _number(row, "end", 0, _LAST_TIME)),
            exit_code=None if exit_code is None else int(exit_code),
            stdin=_text(row, "stdin"),
            stdout=_text(row, "stdout"),
            stderr=_text(row, "stderr"),
            cut=frozenset(mapping(row.get("cut"))),
            about={name: row[name] for name in ABOUT if type(row.get(name)) is str},
            roster=self._roster_of(row, folder, command),
        )

    def _roster_of(self, row: Row, folder: Path, command: str) -> HooksListed:
        """A thread goes on with the hooks that its process loaded, even if the config is edited."""
        name = string(row.get("hooks"))
        process = name.partition("-")[0]
        roster = self._loaded.get(process, _UNLISTED)
        if not _hooks_with(command, roster) and is_thread_id(name):
            roster = self._roster(folder / f"{name}.hooks.json", string(row.get("cwd")))
        if not (hooks := _hooks_with(command, roster)):
            return _UNLISTED
        if hooks.issubset(roster.untrusted):
            roster = evolve(roster, untrusted=())  # Codex was told to bypass trust.
        self._loaded[process] = roster
        return roster

    def _roster(self, path: Path, cwd: str) -> HooksListed:
        from turnflow.config.roster import current_roster, saved_roster

        if path not in self._rosters:
            stamp, saved = stamp_at(str(path)), saved_roster(path)
            self.roster_stamps[str(path)] = stamp if saved else None
            self._rosters[path] = saved or current_roster(cwd, path) or _UNLISTED
        return self._rosters[path]


def run_paths(thread: str) -> list[Path]:
    """Where a thread's runs would be, the older file first."""
    try:
        return [hook_run_folder() / f"{thread}{suffix}" for suffix in SUFFIXES if is_thread_id(thread)]
    except RuntimeError:  # The account has no home.
        return []


def _hooks_with(command: str, roster: HooksListed) -> set[str]:
    return {each.id for each in roster.handlers if each.command == command}.difference(roster.unwrapped)


def _number(row: Row, name: str, least: int, most: int) -> float:
    value = row.get(name)
    if not (isinstance(value, int | float) and least <= value <= most):
        raise MalformedRowError(f"{name} is missing or no number in its range")
    return value


def _text(row: Row, name: str) -> str:
    """Codex too replaces the bytes that are not UTF-8."""
    if type(row.get(name)) is not dict:
        return required(row, name, str)
    try:
        return b64decode(required(row[name], "base64", str), validate=True).decode(errors="replace")
    except ValueError:
        raise MalformedRowError(f"{name} is not Base64") from None

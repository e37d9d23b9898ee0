"""Opens a session file of any program."""

import io
import os
import stat
from collections import Counter
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, suppress
from itertools import chain
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Self

import attrs

from turnflow.errors import IllegalMoveError, InputError, LogDamagedError
from turnflow.hooks.values import MAX_NESTING, nesting
from turnflow.hosts import new_state
from turnflow.lifecycle.events import Program, Record
from turnflow.lifecycle.evolve import evolve
from turnflow.lifecycle.machines import DECIDED, OBSERVED
from turnflow.lifecycle.points import HookPoint
from turnflow.log.blocks import Follow, read_blocks
from turnflow.sources.following import FileRewrittenError, FollowedFile, FollowedPipe
from turnflow.sources.kinds import KINDS
from turnflow.sources.names import STDIN, file_named, is_stdin, open_stdin
from turnflow.sources.problems import Problem, Problems
from turnflow.sources.recognise import Head, recognise
from turnflow.sources.rows import string

if TYPE_CHECKING:
    from turnflow.log.reader import LogReader
    from turnflow.sources.reader import Reader

Advance = Callable[[int], None]


class SessionFile:
    """Iterate it once for its records. `state` keeps step; `problems` and `unknown_types` may be ahead."""

    def __init__(
        self,
        path: Path,
        file: io.FileIO,
        *,
        detail: bool,
        follow: Follow | None,
        advance: Advance | None = None,
    ) -> None:
        self.path = path
        self.unknown_types: Counter[str] = Counter()
        self.origin: str | None = None
        """What made the file, if it is one of our logs."""
        self.is_redacted = False
        """It is one of our logs, and `redact` wrote it."""
        self.log: LogReader | None = None
        self._follow = follow
        self._problems = Problems()
        blocks = self._blocks_of(file, follow)
        head, blocks = _look_ahead(path, _metered(blocks, file, advance) if advance else blocks)
        self.program: Program = head.program
        self.kind = KINDS[head.program]
        if self.program == "turnflow":
            from turnflow.log import reader

            self.origin = string(head.row.get("origin")) or None
            self.is_redacted = head.row.get("redacted") is True
            self.log = reader.LogReader(path, chain.from_iterable(blocks))
            self.state = new_state(OBSERVED if self.origin == "recording" else DECIDED)
            self._records = self._ahead = self._read_log(self.log)
        else:
            self.state = new_state(OBSERVED)
            foreign = _reader_of(self.program)(self._problems, self.unknown_types, keeps_whole_texts=detail)
            foreign.is_following = follow is not None
            stretches = foreign.read(blocks, self.state)
            if detail:
                stretches = (map(self._within_limits, stretch) for stretch in stretches)
            self._records = chain.from_iterable(stretches)
            self._ahead = chain.from_iterable(map(list, stretches))

    @property
    def problems(self) -> list[Problem]:
        """The first hundred."""
        return self._problems.listed

    @property
    def problem_count(self) -> int:
        return self._problems.count

    @property
    def holds_inputs(self) -> bool:
        """Whether the file has the raw inputs, so that they can be decided again."""
        return self.log is not None and self.origin != "recording" and not self.is_redacted

    def with_points(self) -> Iterator[Record | HookPoint]:
        """Another way to iterate a file that `holds_inputs`: with the hook points between its records."""
        from turnflow.log.replay import DivergenceError, with_points

        assert self.log is not None
        for item in with_points(self.log.batches(), self.state):
            if isinstance(item, DivergenceError):
                self._problems.add(
                    item.line, "today's rules give another event here, so hook points may be missing"
                )
            else:
                yield item
        self._note_oddities(self.log)

    def __iter__(self) -> Iterator[Record]:
        return self._records

    def read_ahead(self) -> Iterator[Record]:
        """A faster way to iterate, if `state` may run ahead of the records."""
        return self._ahead

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._file.close()

    def _blocks_of(self, file: io.FileIO, follow: Follow | None) -> Iterator[list[bytes]]:
        raw: io.RawIOBase = file
        if follow and (file.name == STDIN or not stat.S_ISREG(os.fstat(file.fileno()).st_mode)):
            raw, follow = FollowedPipe(file, follow), None
        elif follow:
            raw = FollowedFile(self.path, file)
        self._file: io.BufferedReader = io.BufferedReader(raw)
        return read_blocks(self._file, follow, or_array=True)

    def _within_limits(self, record: Record) -> Record:
        """Views that show a call write its values out again, which cannot be done at any depth."""
        for name in ("args", "response"):
            if (value := getattr(record.event, name, None)) and nesting(value) > MAX_NESTING:
                self._problems.add(record.line, f"a value nested more than {MAX_NESTING} deep was left out")
                record.event = attrs.evolve(record.event, **{name: None})
        return record

    def _read_log(self, log: "LogReader") -> Iterator[Record]:
        for record in self._across_rewrites(log):
            try:
                evolve(self.state, record.event)
            except IllegalMoveError as error:
                raise LogDamagedError(self.path, record.line, str(error)) from None
            yield record
        self._note_oddities(self.log or log)

    def _across_rewrites(self, log: "LogReader") -> Iterator[Record]:
        """Resuming a log cuts off its unfinished batch, of which a follower has already read the start."""
        batches = log.batches()
        while True:
            try:
                yield from chain.from_iterable(batches)
                return
            except FileRewrittenError as rewritten:
                log, batches = self._reopen_log(log, rewritten)

    def _reopen_log(
        self, old: "LogReader", rewritten: FileRewrittenError
    ) -> tuple["LogReader", Iterator[list[Record]]]:
        """The log as it is now, and its batches after those that `old` gave, if it still holds them."""
        from turnflow.log.reader import LogReader

        def follow() -> bool:
            return log.seq >= old.seq and self._follow is not None and self._follow()

        self._file.close()
        log = LogReader(self.path, chain.from_iterable(self._blocks_of(_open(self.path), follow)))
        batches = log.batches()
        with suppress(LogDamagedError):
            while log.seq < old.seq and next(batches, None):
                pass
        if (log.seq, log.checksum) != (old.seq, old.checksum):
            raise rewritten
        self.log = log
        return log, batches

    def _note_oddities(self, log: "LogReader") -> None:
        if log.resaved_line:
            self._problems.add(log.resaved_line, "another program saved the log again; its content is intact")
        if log.torn_tail:
            self._problems.add(log.torn_tail.line, "the log ends in an unfinished write, which was left out")


def open_session(
    path: str | PathLike[str],
    *,
    detail: bool = False,
    follow: Follow | None = None,
    advance: Advance | None = None,
) -> SessionFile:
    """Opens a session file of any kind, whatever its name. `path` may also be a session id, or `-`.

    `detail` keeps even the longest texts whole, and leaves out values too deep to print. `follow` is called
    at the end of the file: it waits, and returns whether to read on. `advance` is told how many more of the
    file's bytes have been read. Raises InputError, or its subclass NotASessionError.
    """
    return session_in(*open_named(path), detail=detail, follow=follow, advance=advance)


def session_in(
    path: Path,
    file: io.FileIO,
    *,
    detail: bool = False,
    follow: Follow | None = None,
    advance: Advance | None = None,
) -> SessionFile:
    """Takes over an open file, and closes it if it holds no session. `path` names it in errors."""
    with ExitStack() as cleanup:
        cleanup.enter_context(file)
        session = SessionFile(path, file, detail=detail, follow=follow, advance=advance)
        cleanup.pop_all()
        return session


def open_named(name: str | PathLike[str]) -> tuple[Path, io.FileIO]:
    """The file that a path, a session id or `-` stands for."""
    found = file_named(name)
    return found, _open(name if os.path.lexists(name) else found)


def _open(path: str | PathLike[str]) -> io.FileIO:
    try:
        return open_stdin() if is_stdin(path) else io.FileIO(path)
    except FileNotFoundError:
        raise InputError(f"{path}: no such file") from None
    except OSError as error:
        cause = "it is a folder" if os.path.isdir(path) else error.strerror
        raise InputError(f"{path}: cannot be read: {cause}") from None


def _metered(blocks: Iterator[list[bytes]], file: io.FileIO, advance: Advance) -> Iterator[list[bytes]]:
    told = 0
    for block in blocks:
        # A pipe has no position, and a followed file may have been opened again.
        reached = file.tell() if not file.closed and file.seekable() else told + sum(map(len, block))
        advance(reached - told)
        told = reached
        yield block


def _look_ahead(path: Path, blocks: Iterator[list[bytes]]) -> tuple[Head, Iterator[list[bytes]]]:
    """What kind of file it is, and its blocks from the start again."""
    taken = []

    def lines() -> Iterator[bytes]:
        for block in blocks:
            taken.append(block)
            yield from block

    return recognise(path, lines()), chain(taken, blocks)


def _reader_of(program: Program) -> "type[Reader]":
    if program == "codex":
        from turnflow.sources.codex.rollout import RolloutReader

        return RolloutReader
    if program == "codex-stream":
        from turnflow.sources.streams.codex import CodexStreamReader

        return CodexStreamReader
    if program == "claude-code-stream":
        from turnflow.sources.streams.claude import ClaudeStreamReader

        return ClaudeStreamReader
    from turnflow.sources.claude.transcript import TranscriptReader

    return TranscriptReader


def raw_lines(path: str | PathLike[str]) -> Generator[bytes, None, None]:
    """The lines that records' `line` counts."""
    file: io.BufferedReader = io.BufferedReader(_open(path))
    with file:
        yield from chain.from_iterable(read_blocks(file, None, or_array=True))

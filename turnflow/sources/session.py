"""Opens a session file of any program."""

import io
import os
import stat
from collections import Counter
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import ExitStack, suppress
from functools import partial
from itertools import chain
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import attrs

from turnflow.errors import IllegalMoveError, InputError, LogDamagedError
from turnflow.hooks.values import MAX_NESTING, nesting
from turnflow.hosts import new_state
from turnflow.lifecycle.events import Program, Record
from turnflow.lifecycle.evolve import evolve
from turnflow.lifecycle.machines import DECIDED, OBSERVED
from turnflow.lifecycle.points import HookPoint
from turnflow.log import blocks
from turnflow.log.arrays import starts_array
from turnflow.log.blocks import Follow, Unreadable, read_blocks
from turnflow.log.packing import is_compressed
from turnflow.sources.following import FileRewrittenError, FollowedFile, FollowedPipe
from turnflow.sources.kinds import KINDS
from turnflow.sources.names import STDIN, file_named, is_stdin, open_stdin
from turnflow.sources.problems import Problem, Problems
from turnflow.sources.recognise import Head, recognise
from turnflow.sources.rows import mapping, string
from turnflow.stamps import Stamp, stamp_at

if TYPE_CHECKING:
    from turnflow.log.reader import LogReader
    from turnflow.sources.codex.kept.files import RunFiles
    from turnflow.sources.codex.kept.join import RunJoiner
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
        hook_runs: bool = False,
    ) -> None:
        self.path = path
        self.unknown_types: Counter[str] = Counter()
        self.origin: str | None = None
        """What made the file, if it is one of our logs."""
        self.is_redacted = False
        """It is one of our logs, and `redact` wrote it."""
        self.log: LogReader | None = None
        self.offset: int | None = 0
        """Where the next part begins. None once that is no place from which a reading could resume."""
        self.side_files: dict[str, Stamp] = {}
        """See `depend_on`."""
        self._follow = follow
        self._detail = detail
        self._advance = advance
        self._problems = Problems()
        self._reader: Reader | None = None
        self._run_files: RunFiles | None = None
        self._joiner: RunJoiner | None = None
        self._take_over(file, follow)
        self.plain_stat = self._stat_if_plain(file)
        """The file's as it was opened, if its lines can be read from any one of them on."""
        head, self._blocks = _look_ahead(path, self._blocks_from_here(is_plain=False))
        self.program: Program = head.program
        self.kind = KINDS[head.program]
        if self.program == "turnflow":
            from turnflow.log import reader

            self.origin = string(head.row.get("origin")) or None
            self.is_redacted = head.row.get("redacted") is True
            self.log = reader.LogReader(path, chain.from_iterable(self._blocks))
            self.state = new_state(OBSERVED if self.origin == "recording" else DECIDED)
        else:
            self.state = new_state(OBSERVED)
            self._reader = _reader_of(self.program)(
                self._problems, self.unknown_types, keeps_whole_texts=detail
            )
            self._reader.is_following = follow is not None
            if hook_runs and self.program == "codex":
                self._open_runs(string(mapping(head.row.get("payload")).get("id")))
                self._reader.has_hook_runs = self._joiner is not None
        self._parts = self._log_parts() if self.log else self._foreign_parts()
        self._records = chain.from_iterable(self._parts)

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
        return chain.from_iterable(self.parts(ahead=True))

    def parts(self, *, ahead: bool = False) -> Iterator[Iterable[Record]]:
        """The records, about a block at a time. The first part is empty. Use each up before the next."""
        return map(list, self._parts) if ahead and not self.log else self._parts

    def batch_parts(self) -> Iterator[Iterator[list[Record]]]:
        """As `parts`, for one of our logs: in batches, which are not applied to `state`."""
        yield iter(())
        while self.log and not self.log.has_ended:
            yield self._batches_of_part(self.log)

    # Resuming

    def depend_on(self, path: str | PathLike[str]) -> None:
        """Another file, or its absence, decides the records too. No cached answer outlives a change to it.

        Call it while the session is opened, before that file is read.
        """
        self.side_files[os.path.abspath(path)] = stamp_at(os.fspath(path))

    @property
    def way_of_reading(self) -> tuple[object, ...]:
        """All but the file's bytes that decides what its records are."""
        return self.program, bool(self._joiner), self._detail, self._follow is not None, blocks.BLOCK_BYTES

    @property
    def is_in_last_block(self) -> bool:
        return self.offset is not None and not self._has_block_at(self.offset)

    @property
    def progress(self) -> tuple[Any, ...]:
        """All that the reading has come to, between two parts."""
        return self._reader, self._joiner, self.log, self.state, self._problems, self.unknown_types

    def resume(self, offset: int, progress: tuple[Any, ...]) -> None:
        """Between two parts, goes on from where an earlier reading of the same bytes stood."""
        self._reader, self._joiner, self.log, self.state, self._problems, self.unknown_types = progress
        self.offset = self._file.seek(offset)
        self._blocks = self._blocks_from_here(is_plain=True)
        if self.log:
            self.log.path, self.log.lines = self.path, chain.from_iterable(self._blocks)

    @property
    def lines_read(self) -> int:
        return self._reader.emitter.line if self._reader else self.log.line if self.log else 0

    def held_back(self) -> Iterable[Record]:
        """The records that would follow if the file ended here. A copy of the reader gives them."""
        from turnflow.sources.index.snapshots import copied

        if self._reader is None:
            return ()
        reader, state = copied((self._reader, self.state))
        records: Iterable[Record] = reader.read(None, state)
        return records

    def bytes_at(self, start: int, size: int) -> bytes:
        """It leaves the reading where it is."""
        position = self._raw.tell()
        self._raw.seek(start)
        data = self._raw.read(size)
        self._raw.seek(position)
        return data

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._file.close()

    def _take_over(self, file: io.FileIO, follow: Follow | None) -> None:
        raw: io.RawIOBase = file
        if follow and not _is_on_disk(file):
            raw, follow = FollowedPipe(file, follow), None
        elif follow:
            raw = FollowedFile(self.path, file)
        self._raw, self._wait, self._told = file, follow, 0
        self._file: io.BufferedReader = io.BufferedReader(raw)

    def _stat_if_plain(self, file: io.FileIO) -> os.stat_result | None:
        if not (_is_on_disk(file) and self._file.seekable() and file.tell() == 0):
            return None
        found, start = os.fstat(file.fileno()), self.bytes_at(0, io.DEFAULT_BUFFER_SIZE)
        return None if is_compressed(start) or starts_array(start) else found

    def _has_block_at(self, offset: int) -> bool:
        return self.plain_stat is not None and offset + blocks.BLOCK_BYTES <= self.plain_stat.st_size

    def _blocks_from_here(self, *, is_plain: bool) -> Iterator[list[bytes]]:
        file = self._raw
        for block in read_blocks(self._file, self._wait, or_array=True, is_plain=is_plain):
            if self._advance:
                # A pipe has no position, and a followed file may have been opened again.
                is_known = not file.closed and file.seekable()
                reached = file.tell() if is_known else self._told + sum(map(len, block))
                self._advance(reached - self._told)
                self._told = reached
            yield block

    def _move_on(self, size: int) -> None:
        """A part that reaches the end of the file might have been longer, had it been read later."""
        start, end = self.offset, self.plain_stat.st_size if self.plain_stat else 0
        is_whole = start is not None and size > 0 and self._has_block_at(start) and start + size < end
        self.offset = (start or 0) + size if is_whole else None

    def _foreign_parts(self) -> Iterator[Iterable[Record]]:
        yield ()
        while self._reader:
            lines = next(self._blocks, None)
            self._move_on(sum(map(len, lines)) if lines and not isinstance(lines[0], Unreadable) else 0)
            records = self._reader.read(lines, self.state, partial(self._with_runs, is_last=lines is None))
            yield map(self._within_limits, records) if self._detail else records
            if lines is None:
                return

    def _open_runs(self, thread: str) -> None:
        from turnflow.sources.codex.kept.files import RunFiles, run_paths

        paths = run_paths(thread)
        for path in paths:
            self.depend_on(path)
        if self._follow or any(map(os.path.exists, paths)):
            from turnflow.sources.codex.kept.join import RunJoiner

            self._run_files = RunFiles(paths)
            self._joiner = RunJoiner(thread, is_following=self._follow is not None)
            self._read_runs(self._run_files)
            self.side_files |= self._run_files.roster_stamps

    def _read_runs(self, files: "RunFiles") -> None:
        for problem in files.read_on():
            self._problems.add(1, problem)

    def _with_runs(self, records: list[Record], *, is_last: bool) -> list[Record]:
        if not (self._joiner and self._run_files):
            return records
        # The rollout may have grown since it was opened. No mark is made from here on.
        if self.offset is None:
            self._read_runs(self._run_files)
        return self._joiner.join(self._run_files, records, is_last=is_last)

    def _within_limits(self, record: Record) -> Record:
        """Views that show a call write its values out again, which cannot be done at any depth."""
        for name in ("args", "response"):
            if (value := getattr(record.event, name, None)) and nesting(value) > MAX_NESTING:
                self._problems.add(record.line, f"a value nested more than {MAX_NESTING} deep was left out")
                record.event = attrs.evolve(record.event, **{name: None})
        return record

    def _log_parts(self) -> Iterator[Iterable[Record]]:
        return map(self._applied, self.batch_parts())

    def _applied(self, batches: Iterator[list[Record]]) -> Iterator[Record]:
        for record in chain.from_iterable(batches):
            try:
                evolve(self.state, record.event)
            except IllegalMoveError as error:
                raise LogDamagedError(self.path, record.line, str(error)) from None
            yield record

    def _batches_of_part(self, log: "LogReader") -> Iterator[list[Record]]:
        start = log.size
        try:
            yield from log.batches(start + blocks.BLOCK_BYTES)
        except FileRewrittenError as rewritten:
            # Resuming a log cuts off its unfinished batch, of which a follower has already read the start.
            self._reopen_log(log, rewritten)
        else:
            if log.has_ended:
                self._note_oddities(log)
        self._move_on(0 if log.has_ended else log.size - start)

    def _reopen_log(self, old: "LogReader", rewritten: FileRewrittenError) -> None:
        """Goes on in the log as it is now, if that still holds the batches that `old` gave."""
        from turnflow.log.reader import LogReader

        def follow() -> bool:
            return log.seq >= old.seq and self._follow is not None and self._follow()

        self._file.close()
        self._take_over(_open(self.path), follow)
        log = LogReader(self.path, chain.from_iterable(self._blocks_from_here(is_plain=False)))
        batches = log.batches()
        with suppress(LogDamagedError):
            while log.seq < old.seq and next(batches, None):
                pass
        if (log.seq, log.checksum) != (old.seq, old.checksum):
            raise rewritten
        self.log, log.has_ended = log, False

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
    hook_runs: bool = False,
) -> SessionFile:
    """Opens a session file of any kind, whatever its name. `path` may also be a session id, or `-`.

    `detail` keeps even the longest texts whole, and leaves out values too deep to print. `follow` is called
    at the end of the file: it waits, and returns whether to read on. `advance` is told how many more of the
    file's bytes have been read. With `hook_runs`, the runs that `hooks wrap` has kept join a rollout's
    records. Raises InputError, or its subclass NotASessionError.
    """
    return session_in(*open_named(path), detail=detail, follow=follow, advance=advance, hook_runs=hook_runs)


def session_in(
    path: Path,
    file: io.FileIO,
    *,
    detail: bool = False,
    follow: Follow | None = None,
    advance: Advance | None = None,
    hook_runs: bool = False,
) -> SessionFile:
    """Takes over an open file, and closes it if it holds no session. `path` names it in errors."""
    with ExitStack() as cleanup:
        cleanup.enter_context(file)
        session = SessionFile(path, file, detail=detail, follow=follow, advance=advance, hook_runs=hook_runs)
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


def _is_on_disk(file: io.FileIO) -> bool:
    return file.name != STDIN and stat.S_ISREG(os.fstat(file.fileno()).st_mode)


def _look_ahead(path: Path, unread: Iterator[list[bytes]]) -> tuple[Head, Iterator[list[bytes]]]:
    """What kind of file it is, and its blocks from the start again."""
    taken = []

    def lines() -> Iterator[bytes]:
        for block in unread:
            taken.append(block)
            yield from block

    return recognise(path, lines()), chain(taken, unread)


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

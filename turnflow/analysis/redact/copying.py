"""Makes the copy in a private folder, and lets it out only once `why` finds in it what it found before."""

import io
import os
import shutil
import stat
from contextlib import suppress
from itertools import chain, product
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import BinaryIO

from attrs import frozen

from turnflow.analysis.redact.excerpt import Excerpt
from turnflow.analysis.redact.placeholders import Placeholders
from turnflow.analysis.redact.rows import redacted_lines
from turnflow.analysis.redact.shapes import ShapedPlaceholders
from turnflow.analysis.redact.survey import Findings, OriginalSurvey
from turnflow.analysis.redact.values import ValueRedactor
from turnflow.analysis.replay import replay
from turnflow.errors import InputError, LogDamagedError
from turnflow.log.blocks import read_blocks
from turnflow.places import open_private
from turnflow.sources.kinds import SourceKind
from turnflow.sources.problems import NotASessionError, Problem
from turnflow.sources.session import SessionFile, open_named, session_in


class RedactionError(InputError):
    """No copy could be made that tells the same story, so nothing was written."""


@frozen(kw_only=True)
class Redaction:
    path: Path
    output: Path | None
    """None if the copy went to an open file."""
    kind: SourceKind
    size: int
    """The copy's bytes."""
    turns: int
    """The main agent's turns in the copy."""
    turn: int | None
    """The turn that was asked for. If it cannot be read alone, the copy also has those before it."""
    keeps_hooks: bool
    keeps_shapes: bool
    """The copy shows where texts had line breaks and numbers, as a runaway would be lost without that."""
    problems: list[Problem]
    """The first damaged lines of the original."""
    problem_count: int


def redact(
    path: str | PathLike[str],
    output: str | PathLike[str] | BinaryIO,
    *,
    turn: int | None = None,
    keep_hooks: bool = False,
) -> Redaction:
    """Write a redacted copy of a session to a new file, or to an open binary one.

    `turn` keeps to one turn, as `why` numbers them. `keep_hooks` leaves the commands and reasons of hooks.
    Raises InputError, or its subclass RedactionError.
    """
    target = Path(output) if isinstance(output, str | PathLike) else None
    if target and os.path.lexists(target):
        raise InputError(f"{target}: it exists already, and redact replaces no file. Choose another name.")
    with TemporaryDirectory(prefix="turnflow-redact-") as folder:
        draft = _Draft(path, Path(folder))
        survey = OriginalSurvey(turn, keep_hooks=keep_hooks)
        with draft.original() as original:
            survey.read(original)
        if turn is not None and not 1 <= turn <= survey.turn_count:
            raise InputError(f"{draft.name}: there is no turn {turn}; it has {survey.turn_count}")
        turns, keeps_shapes = _write_faithfully(draft, survey, turn)
        draft.deliver(output)
        return Redaction(
            path=draft.name,
            output=target,
            kind=original.kind,
            size=draft.copy.stat().st_size,
            turns=turns,
            turn=turn,
            keeps_hooks=keep_hooks,
            keeps_shapes=keeps_shapes,
            problems=original.problems,
            problem_count=original.problem_count,
        )


def _write_faithfully(draft: "_Draft", survey: OriginalSurvey, turn: int | None) -> tuple[int, bool]:
    """Tries what reveals least first. Returns the copy's turns, and whether it keeps the shapes of texts."""
    # Each excerpt comes with the number that the chosen turn has in it.
    excerpts = [(survey.excerpt, turn and 1)]
    if turn and survey.excerpt.first > 1:
        excerpts.append((Excerpt(last=survey.excerpt.last), turn))
    for (excerpt, number), placeholders in product(excerpts, (Placeholders, ShapedPlaceholders)):
        is_log = draft.write(ValueRedactor(placeholders(), survey.hook_texts), excerpt)
        findings = Findings(number)
        # A copy that cannot be read has no findings, and so differs.
        with suppress(LogDamagedError, NotASessionError), draft.open(draft.copy) as copy:
            findings.read(copy)
            # An excerpt of a log may lack the start of something that it ends, such as an async hook's run.
            may_be_unsound = is_log and excerpt.first > 1
            if not survey.differences(findings) and (not may_be_unsound or replay(draft.copy).ok):
                return findings.turn_count, placeholders is ShapedPlaceholders
    differences = " and ".join(survey.differences(findings)) or "events"
    advice = "Try a single turn with --turn." if turn is None else "Try it without --turn."
    raise RedactionError(
        f"{draft.name}: `why` would find other {differences} in a redacted copy, "
        f"so nothing was written. {advice}"
    )


class _Draft:
    """The original is read several times, and may be a pipe or still growing, so it is saved first."""

    def __init__(self, name: str | PathLike[str], folder: Path) -> None:
        self._saved, self.copy = folder / "original", folder / "copy"
        self.name, file = open_named(name)
        with file, self._saved.open("wb") as saved:
            if stat.S_ISCHR(os.fstat(file.fileno()).st_mode):
                raise InputError(f"{self.name}: it is a device, not a session file")
            shutil.copyfileobj(file, saved)

    def original(self) -> SessionFile:
        return self.open(self._saved)

    def open(self, file: Path) -> SessionFile:
        """Errors name the user's file."""
        return session_in(self.name, io.FileIO(file))

    def write(self, redactor: ValueRedactor, excerpt: Excerpt) -> bool:
        """Returns whether it is one of our logs."""
        with self.original() as original, self._saved.open("rb") as saved, self.copy.open("wb") as copy:
            if original.log is None:
                lines = chain.from_iterable(read_blocks(saved, or_array=True))
                copy.writelines(redacted_lines(lines, redactor, excerpt))
                return False
            from turnflow.analysis.redact.logs import redacted_log

            copy.writelines(redacted_log(original.log.batches(), redactor, excerpt))
            return True

    def deliver(self, output: str | PathLike[str] | BinaryIO) -> None:
        with self.copy.open("rb") as copy:
            if not isinstance(output, str | PathLike):
                shutil.copyfileobj(copy, output)
                return
            try:
                file = open(output, "xb", opener=open_private)  # noqa: SIM115
            except OSError as error:
                raise InputError(f"{output}: cannot be written: {error.strerror}") from None
            try:
                with file:
                    shutil.copyfileobj(copy, file)
            except BaseException:
                os.unlink(output)
                raise

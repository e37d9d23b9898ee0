"""Every error that turnflow raises on purpose. The class says which side went wrong."""

import os
from os import PathLike


class TurnflowError(Exception):
    """The base of our errors. Its message is fit to show to a user."""


class InputError(TurnflowError):
    """A file or an argument cannot be used."""


class LogWriteError(TurnflowError):
    """The log, or a file that hooks rely on, cannot be written. The session has stopped."""


class LogDamagedError(TurnflowError):
    """A line of one of our logs was changed, removed or moved."""

    def __init__(self, path: str | PathLike[str], line: int, problem: str) -> None:
        super().__init__(path, line, problem)
        self.path = path
        self.line = line
        self.problem = problem

    def __str__(self) -> str:
        return f"{self.path}:{self.line}: the log is damaged: {self.problem}"


class IllegalMoveError(TurnflowError):
    """An event came in a phase that has no move for it."""


def described(error: BaseException) -> str:
    """An exception from a user's code, in one phrase."""
    return f"{type(error).__name__}{f': {error}' if str(error) else ''}{place_of(error)}"


def place_of(error: BaseException | None) -> str:
    """The last line of the user's own code that it came through, in brackets after a space."""
    not_theirs = (*(os.path.dirname(file) + os.sep for file in (os.__file__, __file__)), "<frozen")
    place, entry = "", error.__traceback__ if error else None
    while entry:
        file = entry.tb_frame.f_code.co_filename
        if not (file.startswith(not_theirs) or "-packages" in file):
            place = f" ({os.path.basename(file)}:{entry.tb_lineno})"
        entry = entry.tb_next
    return place

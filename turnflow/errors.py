"""Every error that turnflow raises on purpose. The class says which side went wrong."""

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

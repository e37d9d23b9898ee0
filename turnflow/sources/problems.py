"""What can be wrong with a session file."""

from typing import NamedTuple

from attrs import Factory

from turnflow.classes import define
from turnflow.errors import InputError

MAX_LISTED = 100


class NotASessionError(InputError):
    """The file is empty, or holds something other than a session."""


class Problem(NamedTuple):
    line: int
    message: str


@define
class Problems:
    """All are counted; the first are kept."""

    listed: list[Problem] = Factory(list)
    count: int = 0

    def add(self, line: int, message: str) -> None:
        self.count += 1
        if len(self.listed) < MAX_LISTED:
            self.listed.append(Problem(line, message))

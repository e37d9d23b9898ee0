"""Lets a test take over where a session runs and when its work ends, though an agent's own code makes it."""

from collections.abc import Awaitable, Callable, Mapping
from contextvars import ContextVar
from pathlib import Path
from typing import Protocol
from uuid import UUID

from turnflow.config.hookset import HookSet
from turnflow.lifecycle.events import Input
from turnflow.lifecycle.values import Call
from turnflow.lifecycle.work import Work
from turnflow.runtime.parts import PartError

Variables = Mapping[str, str]


class Stage(Protocol):
    log: Path
    """The session resumes it if it exists, and keeps its other files beside it."""
    on_error: Callable[[PartError], object]

    def relocate(
        self, cwd: Path, load_hooks: Callable[[Path], HookSet], env: Variables | None
    ) -> tuple[Path, HookSet, Variables | None]:
        """What the session is to use in place of these."""

    def new_id(self) -> UUID: ...

    def pace(self, work: Work, begin: Callable[[], Awaitable[Input]]) -> Awaitable[Input]: ...

    def before_built_in_tool(self, call: Call) -> object: ...


STAGE: ContextVar[Stage | None] = ContextVar("stage", default=None)
"""A session that is made while it is set runs on that stage."""

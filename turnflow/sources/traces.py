"""Turns, steps, calls and hook runs as a file shows them, with all that belongs to each in one place."""

from typing import Any, NewType

from attrs import Factory

from turnflow.classes import define, frozen
from turnflow.hooks.handler import Handler
from turnflow.hooks.verdict import Verdict
from turnflow.lifecycle import events as e
from turnflow.lifecycle.events import Record
from turnflow.lifecycle.values import Call, CauseKind, Ruling, Usage

Line = NewType("Line", int)
"""Of the file as it is. An event names another by its `seq`, which is not always its line."""


@frozen
class HookIdentity:
    """Which hook. A file may give its id, its command or both."""

    id: str | None = None
    command: str | None = None

    def __str__(self) -> str:
        """The hook as the file names it."""
        return self.id or self.command or ""


class NamesHook:
    """The two strings under which JSON and text show the hook in `identity`."""

    __slots__ = ()
    identity: HookIdentity | None

    @property
    def hook(self) -> str | None:
        """The hook's id, or else its command. None if the file does not name it."""
        return str(self.identity or "") or None

    @property
    def command(self) -> str | None:
        """The hook's command, if the file holds that as well as its id."""
        return self.identity.command if self.identity and self.identity.id else None


@define(eq=False)
class RunTrace:
    record: Record
    due: e.HookDue
    hook: HookIdentity
    call: "CallTrace | None"
    handler: Handler | None = None
    """None if the file does not list its hooks."""
    result: e.HookExited | e.HookErrored | None = None
    """None if the file does not hold the raw result."""
    finished: int = 0
    """Its place in the order in which runs ended."""
    ended: str | None = None
    """The time of its result."""
    verdict: Verdict | None = None
    is_cancelled: bool = False

    @property
    def has_ended(self) -> bool:
        return self.verdict is not None or self.is_cancelled

    @property
    def duration_ms(self) -> int | None:
        return self.result.duration_ms if self.result else None


@define(eq=False)
class CallTrace:
    record: Record
    made: e.ToolCalled
    """The call as the model made it."""
    outer: "CallTrace | None" = None
    """The script or the shell call that made this one."""
    inner: tuple["CallTrace", ...] = ()
    rewrite: e.ToolRewritten | None = None
    is_delegated: bool = False
    """It is a shell call that held a patch, and it ends as that inner call does."""
    ruling: Ruling | None = None
    has_started: bool = False
    result: e.ToolReturned | None = None
    ending: e.ToolEnded | None = None
    end_record: Record | None = None
    runs: tuple[RunTrace, ...] = ()
    contexts: tuple[e.ContextAdded, ...] = ()

    @property
    def args(self) -> Any:
        """The arguments after any rewrite."""
        return self.rewrite.args if self.rewrite else self.made.args

    def as_call(self) -> Call:
        return Call(id=self.made.call, name=self.made.name, args=self.args)

    @property
    def has_run(self) -> bool:
        """Whether the tool got to work, however the call then ended."""
        return self.has_started or self.result is not None or isinstance(self.ending, e.ToolFinished)

    @property
    def was_stopped_by_hook(self) -> bool:
        """Whether a hook blocked or denied this call, or a call within it."""
        ending = self.ending
        if isinstance(ending, e.ToolBlocked) or (isinstance(ending, e.ToolDenied) and ending.by == "hook"):
            return True
        return bool(self.inner) and any(call.was_stopped_by_hook for call in self.inner)

    @property
    def has_failed(self) -> bool:
        """Whether the tool reported an error or a non-zero exit, or all the calls within it did."""
        if self.result and (self.result.is_error or self.result.exit_code):
            return True
        if self.inner:
            return all(call.has_failed for call in self.inner)
        return isinstance(self.ending, e.ToolRefused)

    @property
    def result_text(self) -> str:
        """What the model got back."""
        said: str | None = getattr(self.ending, "feedback", None) or getattr(self.ending, "reason", None)
        return said or (self.result.output if self.result else "")


@define
class StepCause:
    kind: CauseKind
    line: Line
    text: str | None = None
    hook: HookIdentity | None = None
    tool: str | None = None
    inferred: bool = False


@define(eq=False)
class Step:
    """One reply of the model, and what followed it until the next."""

    number: int
    """Counts from 1 in its turn."""
    record: Record
    reply: e.ModelResponded
    model: str
    causes: tuple[StepCause, ...]
    """Empty for a turn's first step."""
    answered: list[CallTrace]
    """The calls of the step before, whose results this one was given."""
    calls: list[CallTrace] = Factory(list)
    """Those that the model made itself. Inner calls hang from them."""
    runs: list[RunTrace] = Factory(list)

    @property
    def usage(self) -> Usage | None:
        return self.reply.usage


@define(eq=False)
class Turn:
    """It keeps only its latest step, so that memory does not grow with its length."""

    record: Record
    start: e.TurnStarted
    number: int
    """Counts an agent's own turns from 1. A turn that was inherited has the number before it."""
    step: Step | None = None
    calls: list[CallTrace] = Factory(list)
    """Those made since the latest step began."""
    end: e.TurnEnded | None = None

"""What an invariant is made of."""

from collections.abc import Callable, Mapping
from enum import IntEnum, auto
from typing import Any, ClassVar, TypeVar, get_args

from attrs import Factory, define, frozen

from turnflow.hooks.event_rules import HookEvent
from turnflow.hooks.moments import Moment
from turnflow.lifecycle import events as e
from turnflow.lifecycle.events import Record

_Method = TypeVar("_Method", bound=Callable[[Any, Any, Record], None])


class Evidence(IntEnum):
    """How much a stream shows. Each level includes those before it."""

    TURNS = auto()  # another program's file: turns, steps and calls
    HOOK_RUNS = auto()  # a recording of Codex, or an agent's bare events
    INPUTS = auto()  # a log that can be decided again, so nothing is left out


@frozen
class Violation:
    name: str
    lines: tuple[int, ...]
    """In rising order. Bare events count from 1."""
    message: str

    def __str__(self) -> str:
        lines = ", ".join(map(str, self.lines))
        return f"{self.name} (line{'s' if len(self.lines) > 1 else ''} {lines}): {self.message}"


@define
class Scene:
    """What is open just before the event at hand. All invariants share it, and only read it."""

    moments: Mapping[HookEvent, Moment]
    """What each host's name for a hook event means."""
    evidence: Evidence = Evidence.HOOK_RUNS
    opening: e.SessionOpened = Factory(lambda: e.SessionOpened(session_id=""))
    turns: dict[str | None, Record] = Factory(dict)
    """The `TurnStarted` of each agent that is in a turn."""
    runs: dict[int, Record] = Factory(dict)
    """The latest `HookQueued` or `HookStarted` of each run that has not ended."""
    let_go: set[int] = Factory(set)
    """Those of them that began as sync runs, and that nothing waits for any more."""

    def is_awaited(self, run: int) -> bool:
        due = self.due(run)
        return due is not None and due.mode == "sync" and run not in self.let_go

    def due(self, run: int) -> e.HookDue | None:
        begun = self.runs.get(run)
        return begun and begun.event  # type: ignore[return-value]

    def moment_of(self, run: e.HookDue | e.HookCompleted) -> Moment | None:
        return self.moments.get(run.event)


def on(*kinds: type[e.Event]) -> Callable[[_Method], _Method]:
    """Call this method with `(event, record)` for each such event. A base class stands for its subclasses."""

    def mark(method: _Method) -> _Method:
        method.kinds = (*getattr(method, "kinds", ()), *kinds)  # type: ignore[attr-defined]
        return method

    return mark


class Watcher:
    watches: ClassVar[dict[str, tuple[type[e.Event], ...]]] = {}
    """The methods marked with `on`, and their events."""

    def __init_subclass__(cls) -> None:
        members = {name: member for base in reversed(cls.__mro__) for name, member in vars(base).items()}
        cls.watches = {name: member.kinds for name, member in members.items() if hasattr(member, "kinds")}


class Invariant(Watcher):
    """A named check over one stream. Mark methods with `on`, and call `fail` from them."""

    # These are the checker's, and so stand apart from what the invariant remembers.
    __slots__ = ("report", "scene")

    name: str
    needs = Evidence.TURNS
    hosts: tuple[e.HostName, ...] = get_args(e.HostName)
    """Those on which it holds."""
    scene: Scene
    report: Callable[[Violation, Record], None]

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        cls.name = vars(cls).get("name", cls.__name__)

    def fail(self, message: str, record: Record, *earlier: Record) -> None:
        """`record` breaks the invariant, given the `earlier` ones."""
        lines = tuple(sorted({each.line for each in (record, *earlier)}))
        self.report(Violation(self.name, lines, message), record)

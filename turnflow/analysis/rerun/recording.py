"""The format of an extracted scenario. It reads like a written one, and also holds what hooks answered."""

from collections.abc import Iterator
from typing import Any, Literal

from attrs import frozen

from turnflow.hosts import HOSTS
from turnflow.lifecycle import events as e
from turnflow.lifecycle.values import StartedBy
from turnflow.runtime.scenario_files import require

MAX_REPLIES = 10**6

CutShort = Literal["interrupted", "failed", "unfinished"]


@frozen(kw_only=True)
class Progression:
    """A number that grows alike in each round."""

    first: int
    plus: int


Series = int | Progression | tuple[int, ...]
"""A number in a reply that repeats. A list has one for each round."""


@frozen(kw_only=True)
class SavedUsage:
    input: Series = 0
    cached: Series = 0
    output: Series = 0
    cache_written: Series = 0
    cache_written_1h: Series = 0


@frozen(kw_only=True)
class SavedAnswer:
    event: str
    hook: str | None = None
    """Its id, or else its command."""
    output: dict[str, Any] | None = None
    """What a hook prints to have the recorded effect."""
    failure: str | None = None
    goal: bool = False
    """It is the host's own check of a goal."""


@frozen(kw_only=True)
class SavedInput:
    kind: e.InputKind
    text: str
    sender: str | None = None
    can_wait: bool = False
    answers: tuple[SavedAnswer, ...] = ()


@frozen(kw_only=True)
class SavedResult:
    output: str = ""
    exit_code: int | None = None
    is_error: bool = False
    response: Any = None
    process: int | None = None


@frozen(kw_only=True)
class SavedInnerCall:
    call: str
    args: Any = None
    result: SavedResult | None = None
    """None if the call never returned."""
    denied_by: e.Authority | None = None
    route: Literal["tool", "script", "unknown"] = "tool"
    answers: tuple[SavedAnswer, ...] = ()


@frozen(kw_only=True)
class SavedCall(SavedInnerCall):
    inner: tuple[SavedInnerCall, ...] = ()
    """The calls that its script made."""


@frozen(kw_only=True)
class SavedCompaction:
    summary: str = ""
    usage: SavedUsage | None = None


@frozen(kw_only=True)
class Aftermath:
    """What came before the model's next reply."""

    line: Series = 0
    """Where it begins in the session's file."""
    answers: tuple[SavedAnswer, ...] = ()
    input: tuple[SavedInput, ...] = ()
    compactions: tuple[SavedCompaction, ...] = ()


@frozen(kw_only=True)
class SavedReply(Aftermath):
    say: str | tuple[str, ...] | None = None
    """A list has one text for each round."""
    calls: tuple[SavedCall, ...] = ()
    usage: SavedUsage | None = None
    done: bool = True
    no_answer: e.NoAnswer | None = None
    model: str | None = None
    """It is named only where it changes."""


@frozen(kw_only=True)
class SavedReplies(SavedReply):
    """One reply, or a `cycle` of them, `repeat` times."""

    cycle: tuple[SavedReply, ...] = ()
    repeat: int = 1

    def __attrs_post_init__(self) -> None:
        require(self.repeat >= 1, '"repeat" is at least 1')
        require(
            not self.cycle or not (self.say or self.calls), 'a "cycle" has no "say" or "calls" of its own'
        )
        for reply in self.cycle or (self,):
            usage = reply.usage or SavedUsage()
            numbers = (usage.input, usage.cached, usage.output, usage.cache_written, usage.cache_written_1h)
            lists = (each for each in (reply.say, reply.line, *numbers) if isinstance(each, tuple))
            require(all(len(each) >= self.repeat for each in lists), 'a list has fewer items than "repeat"')


@frozen(kw_only=True)
class SavedTurn(Aftermath):
    turn: int | None = None
    """Its number in the session's file."""
    prompt: str | None = None
    started_by: StartedBy = "user"
    objective: str | None = None
    model: tuple[SavedReplies, ...] = ()
    ending: CutShort | None = None
    """How it was cut short. Any other ending follows from the rules."""
    error: str | None = None


@frozen(kw_only=True)
class Origin:
    """Of an extracted scenario."""

    file: str = ""
    program: e.Program = "turnflow"
    version: str | None = None
    cwd: str = ""
    model: str = ""
    is_subagent: bool = False
    max_stop_continuations: int | None = None
    host_stop_cap: int | None = None


@frozen(kw_only=True)
class RecordedScenario:
    description: str = ""
    host: e.HostName
    recorded: Origin
    """This key tells it from a written scenario."""
    missing: tuple[str, ...] = ()
    """What the file could not supply, for people to read."""
    steps: tuple[SavedTurn, ...]

    def __attrs_post_init__(self) -> None:
        entries = (entry for turn in self.steps for entry in turn.model)
        replies = sum(entry.repeat * max(len(entry.cycle), 1) for entry in entries)
        host = HOSTS[self.host]
        for index, turn in enumerate(self.steps):
            for event in (answer.event for answer in _answers_in(turn)):
                require(
                    event in host.events, f"in steps[{index}], {event!r} is no hook event of {host.title}"
                )
        require(replies <= MAX_REPLIES, f"it has more than {MAX_REPLIES:,} replies")


def _answers_in(part: Any) -> Iterator[SavedAnswer]:
    yield from part.answers
    for name in ("input", "calls", "inner", "cycle", "model"):
        if isinstance(parts := getattr(part, name, None), tuple):
            yield from (answer for each in parts for answer in _answers_in(each))

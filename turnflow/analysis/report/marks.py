"""What a timeline is made of."""

from collections import Counter
from collections.abc import Iterable
from typing import Literal, NamedTuple

from attrs import define, field

from turnflow.analysis.report.texts import Text
from turnflow.analysis.why import ExplainedTurn
from turnflow.analysis.why.costs import Costs
from turnflow.analysis.why.hook_records import HookRecord
from turnflow.lifecycle.values import Usage

Kind = Literal[
    "start", "input", "ending", "notice", "step", "compaction", "call", "hook", "subagent", "mail", "cut"
]
Status = Literal["ok", "changed", "overruled", "blocked", "failed", "cancelled", "skipped", "unknown"]


class Link(NamedTuple):
    """What brought a mark about."""

    mark: int | None
    line: int
    kind: str | None = None
    """For a model step, the kind of cause."""
    inferred: bool = False


@define(eq=False)
class Mark:
    """One thing that happened. Starts and ends are ticks of one counter, so overlap is concurrency."""

    id: int
    """The tick of its start."""
    kind: Kind
    agent: str | None
    line: int
    time: str | None
    inferred: bool = False
    name: str = ""
    """A tool, a hook's event, what started a turn, or how it ended."""
    subject: str = ""
    """The first words of a prompt, a reply or a command."""
    number: int = 0
    """A step and a turn each have a number."""
    status: Status = "unknown"
    end: int | None = None
    """None while it has no end on record."""
    end_line: int = 0
    end_time: str | None = None
    duration_ms: int | None = None
    """A hook's duration is the one that its runner measured."""
    mode: str = "sync"
    causes: tuple[Link, ...] = ()
    usage: Usage | None = None
    charged_to: str | None = None
    accounts: tuple[str, ...] = ()
    """Those that `why` counted the step in."""
    missed_tokens: int = 0
    """The input that a cache miss made the step pay for in full."""
    turn: ExplainedTurn | None = None
    """The turn that it starts or ends."""
    hook: HookRecord | None = None
    """Which hook ran. The record counts nothing."""
    lost_to: "Mark | None" = None
    """The run that overruled this one's rewrite."""
    child: str | None = None
    """The subagent that it is or started."""
    texts: list[Text] | None = field(factory=list)
    """None once the budget has taken them."""
    fingerprint: int = 0
    """Equal for marks whose whole texts are."""
    left_out: "Tally | None" = None
    """What a cut stands for."""

    @property
    def tokens(self) -> int:
        return self.usage.input + self.usage.output if self.usage else 0

    @property
    def triggers(self) -> set[str | None]:
        """The kinds of loop of which this would begin a round."""
        if self.kind == "start":
            return {self.name}
        return {link.kind for link in self.causes} if self.kind == "step" and self.number > 1 else set()


@define
class Tally:
    steps: int = 0
    calls: int = 0
    """Those that the model made itself."""
    tokens: int = 0
    blocked: int = 0
    """Hook runs that blocked."""
    failed: int = 0
    rounds: Counter[tuple[str | None, str | None]] = field(factory=Counter)
    """The rounds are counted by agent and trigger."""

    def add(self, marks: Iterable[Mark]) -> "Tally":
        for mark in marks:
            if inner := mark.left_out:
                self.steps += inner.steps
                self.calls += inner.calls
                self.tokens += inner.tokens
                self.blocked += inner.blocked
                self.failed += inner.failed
                self.rounds.update(inner.rounds)
                continue
            self.steps += mark.kind == "step" and mark.number > 0
            self.calls += mark.kind == "call" and mark.mode != "inner"
            self.tokens += mark.tokens
            self.blocked += mark.kind == "hook" and mark.status == "blocked"
            self.failed += mark.status == "failed"
            for trigger in mark.triggers:
                self.rounds[mark.agent, trigger] += 1
        return self


@define(eq=False)
class Section:
    """A turn of the file's agent, or the turns that one goal started, with all that began before the next."""

    first: ExplainedTurn
    last: ExplainedTurn
    file: int
    """0 for the session's own file. The subagents' files count from 1."""
    marks: list[Mark] = field(factory=list)
    """Empty if the budget has taken them."""
    runaways: set[str] = field(factory=set)
    """The kinds of loop that ran away in it."""
    spared: bool = False
    """The budget takes from it last."""

    @property
    def costs(self) -> Costs:
        chain = self.last.chain
        return chain.costs if chain and chain.loop.kind == "goal" else self.last.costs

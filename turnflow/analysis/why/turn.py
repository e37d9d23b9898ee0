"""What is known of one turn."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any, Literal, NamedTuple

from attrs import asdict, define, field

from turnflow.analysis.why.loops import Loop
from turnflow.hooks.event_rules import HookEvent
from turnflow.hooks.verdict import Fault
from turnflow.lifecycle import events as e
from turnflow.lifecycle.values import StartedBy, Usage
from turnflow.sources.traces import StepCause

Status = Literal["completed", "interrupted", "failed", "unfinished", "blocked"]

PROMPT = "prompt"
"""Stands in for the cause of a turn's first step."""
CHARGE_ORDER = (
    "user_input",
    "tool_result",
    "stop_hook",
    "goal",
    "subagent",
    "async_hook",
    "max_tokens",
    "model_not_done",
    "compaction",
    "unknown",
)
"""A step with several causes is charged to the first of these, so that costs add up."""
UNASKED = frozenset({"stop_hook", "goal", "subagent", "async_hook", "max_tokens", "model_not_done"})
"""The causes of steps that no person or tool asked for. A compaction only comes along with another cause."""
_TOLD_OF_A_CHAIN = 5
_BLOCKING_REASONS = frozenset({"prompt_rejected", "start_stopped", "tool_hook_stopped"})


@define
class Cost:
    """The model steps that are charged to one cause or one tool."""

    line: int
    """Where the first came about."""
    steps: int = 0
    tokens: int = 0
    """Input and output. A compaction's include its summary requests."""
    times: int = 0
    """How often the cause applied, or the tool was called."""
    inferred: bool = False

    def to_json(self) -> dict[str, Any]:
        return {"steps": self.steps, "tokens": self.tokens, "times": self.times, "line": self.line}


@define
class Costs:
    by_cause: dict[str, Cost] = field(factory=dict)
    by_tool: dict[str, Cost] = field(factory=dict)
    """The steps that tool results caused, apart from `polling`."""
    polling: dict[str, Cost] = field(factory=dict)
    """By tool, the steps that followed nothing but waiting."""

    @property
    def tokens(self) -> int:
        return sum(cost.tokens for cost in self.by_cause.values())

    @property
    def unasked_tokens(self) -> int:
        return sum(cost.tokens for kind, cost in self.by_cause.items() if kind in UNASKED)

    def add(self, other: "Costs") -> None:
        add_costs(self.by_cause, other.by_cause)
        add_costs(self.by_tool, other.by_tool)
        add_costs(self.polling, other.polling)

    def to_json(self) -> dict[str, Any]:
        tables = {"by_cause": self.by_cause, "by_tool": self.by_tool, "polling": self.polling}
        return {name: {key: cost.to_json() for key, cost in table.items()} for name, table in tables.items()}


def add_costs(totals: dict[str, Cost], more: Mapping[str, Cost]) -> None:
    for key, cost in more.items():
        total = cost_of(totals, key, cost.line)
        total.steps += cost.steps
        total.tokens += cost.tokens
        total.times += cost.times
        total.inferred |= cost.inferred


def cost_of(costs: dict[str, Cost], key: str, line: int) -> Cost:
    return costs.get(key) or costs.setdefault(key, Cost(line))


@define
class Tokens:
    input: int = 0
    """Includes `cached`."""
    cached: int = 0
    output: int = 0

    @property
    def total(self) -> int:
        return self.input + self.output

    def add(self, usage: "Usage | Tokens") -> None:
        self.input += usage.input
        self.cached += usage.cached
        self.output += usage.output


def tokens_json(tokens: Usage | Tokens | None) -> dict[str, int] | None:
    return (
        None if tokens is None else {"input": tokens.input, "cached": tokens.cached, "output": tokens.output}
    )


@define
class Continuation:
    """A model step after the first."""

    step: int
    line: int
    causes: tuple[StepCause, ...]
    charged_to: str
    polling: bool
    usage: Usage | None

    def to_json(self) -> dict[str, Any]:
        causes = [_cause_json(cause) for cause in self.causes]
        return {
            "causes": causes,
            "line": self.line,
            "polling": self.polling,
            "tokens": tokens_json(self.usage),
        }


def _cause_json(cause: StepCause) -> dict[str, Any]:
    found: dict[str, Any] = {"kind": cause.kind, "text": cause.text, "line": cause.line}
    if cause.hook:
        found["hook"] = str(cause.hook)
    if cause.tool:
        found["tool"] = cause.tool
    if cause.inferred:
        found["inferred"] = True
    return found


@define(eq=False)
class Chain:
    """Turns in a row that a goal started."""

    loop: Loop
    last: "ExplainedTurn"
    turns: int = 0
    costs: Costs = field(factory=Costs)


class Subagent(NamedTuple):
    id: str
    type: str
    task: str
    line: int


class Mail(NamedTuple):
    """A subagent's message that alone made the model answer again."""

    line: int
    sender: str | None
    text: str


@define
class HookTrouble:
    """Runs of one hook that failed open, or, with no fault, that were skipped."""

    hook: str
    event: HookEvent
    fault: Fault | None
    line: int
    count: int = 0

    def to_json(self) -> dict[str, Any]:
        fault = self.fault and asdict(self.fault)
        return {
            "hook": self.hook,
            "event": self.event,
            "fault": fault,
            "line": self.line,
            "count": self.count,
        }


@define(kw_only=True, eq=False)
class ExplainedTurn:
    number: int
    """Counts an agent's own turns from 1."""
    id: str
    agent: str | None = None
    line: int
    time: str | None = None
    started_by: StartedBy = "user"
    prompt: str | None = None
    """Only the beginning of the prompt is kept."""
    model_steps: int = 0
    tool_calls: int = 0
    blocked_tools: int = 0
    tokens: Tokens | None = None
    continuations: list[Continuation] = field(factory=list)
    costs: Costs = field(factory=Costs)
    loops: list[Loop] = field(factory=list)
    """Those that were triggered in this turn. In a chain they may reach beyond it."""
    chain: Chain | None = None
    subagents: tuple[Subagent, ...] = ()
    late_mail: Mail | None = None
    troubles: tuple[HookTrouble, ...] = ()
    gap_line: int | None = None
    """The first place where evidence is missing or damaged."""
    end: e.TurnEnded | None = None
    end_line: int | None = None
    end_time: str | None = None
    end_inferred: bool = False

    @property
    def status(self) -> Status:
        if isinstance(self.end, e.TurnCompleted):
            return "blocked" if self.end.reason in _BLOCKING_REASONS else "completed"
        if isinstance(self.end, e.TurnFailed):
            return "failed"
        return "interrupted" if isinstance(self.end, e.TurnInterrupted) else "unfinished"

    @property
    def own_runaway(self) -> Loop | None:
        """The worst of the runaways that lie within this turn."""
        own = [loop for loop in self.loops if loop.is_runaway and loop.first_turn == loop.last_turn]
        # A blocked call within a Stop loop is part of that loop's story.
        return max(own, key=lambda loop: (loop.kind != "blocked_call", loop.tokens, loop.count), default=None)

    @property
    def stands_out(self) -> bool:
        """Of a long chain, only the first turns and those with a runaway of their own are told one by one."""
        if self.chain is None:
            return True
        return self.number - self.chain.loop.first_turn < _TOLD_OF_A_CHAIN or self.own_runaway is not None

    @property
    def seconds(self) -> float | None:
        start, end = moment(self.time), moment(self.end_time)
        return (end - start).total_seconds() if start and end else None

    def row(self) -> dict[str, Any]:
        """Flat, for a data frame."""
        tokens = tokens_json(self.tokens) or dict.fromkeys(("input", "cached", "output"))
        return {
            **self._plain_fields(),
            **{f"{name}_tokens": count for name, count in tokens.items()},
            "unasked_tokens": self.costs.unasked_tokens,
            "runaway": any(loop.is_runaway for loop in self.loops),
        }

    def to_json(self) -> dict[str, Any]:
        return {"continuations": [each.to_json() for each in self.continuations], **self.summary_json()}

    def summary_json(self) -> dict[str, Any]:
        """All but the continuations."""
        end = self.end
        ending = {
            name: getattr(end, name, None) for name in ("reason", "hooks", "text", "cap", "error", "by")
        }
        return {
            **self._plain_fields(),
            "inherited": False,
            "tokens": tokens_json(self.tokens),
            "ending": {
                "line": self.end_line,
                "inferred": self.end_inferred,
                **{name: list(fact) if name == "hooks" else fact for name, fact in ending.items() if fact},
            },
            "cost": self.costs.to_json(),
            "stop_hooks": [_hook_json(loop) for loop in self.loops if loop.kind == "stop_hook"],
            "hook_troubles": [trouble.to_json() for trouble in self.troubles],
            "subagents": [{"id": child.id, "line": child.line} for child in self.subagents],
        }

    def _plain_fields(self) -> dict[str, Any]:
        return {
            "turn": self.number,
            "id": self.id,
            "agent": self.agent,
            "line": self.line,
            "time": self.time,
            "prompt": self.prompt,
            "started_by": self.started_by,
            "status": self.status,
            "model_steps": self.model_steps,
            "tool_calls": self.tool_calls,
            "blocked_tools": self.blocked_tools,
        }


def moment(time: str | None) -> datetime | None:
    """A record's time, if it has a usable one."""
    try:
        return datetime.fromisoformat(time or "").astimezone()
    except (ValueError, OverflowError, OSError):
        return None


def _hook_json(loop: Loop) -> dict[str, Any]:
    """Without the loops inside, which may still be growing when the turn ends."""
    return {name: value for name, value in loop.to_json().items() if name != "inside"}

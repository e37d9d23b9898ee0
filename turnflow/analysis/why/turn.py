"""What is known of one turn."""

from typing import Any, Literal, NamedTuple

from attrs import field

from turnflow.analysis.why.costs import Costs, Tokens, tokens_json
from turnflow.analysis.why.hook_records import HookRecord, HookRecords
from turnflow.analysis.why.loops import Loop
from turnflow.analysis.why.times import moment
from turnflow.classes import define
from turnflow.lifecycle import events as e
from turnflow.lifecycle.values import StartedBy, Usage
from turnflow.sources.traces import StepCause

Status = Literal["completed", "interrupted", "failed", "unfinished", "blocked"]

LastReply = Literal["answer", "calls", "empty", e.NoAnswer]

_TOLD_OF_A_CHAIN = 5
_BLOCKING_REASONS = frozenset({"prompt_rejected", "start_stopped", "tool_hook_stopped", "tool_deferred"})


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
    """Turns in a row that a goal started, or a schedule, teammates, a hook or background tasks."""

    loop: Loop
    last: "ExplainedTurn"
    turns: int = 0
    costs: Costs = field(factory=Costs)

    @property
    def is_one_story(self) -> bool:
        """A goal's turns pursue one thing. Other turns have little in common, unless they ran away."""
        return self.loop.kind == "goal" or self.loop.is_runaway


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
    nudge: StepCause | None = None
    """The first note with which the host asked the model again."""
    hooks: HookRecords = field(factory=dict)
    last_reply: LastReply | None = None
    sender: str | None = None
    """The teammate or the agent whose message started the turn."""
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
    def reason(self) -> str | None:
        """Why a turn that completed did. It is `no_answer` if the model stopped without giving one."""
        if not isinstance(self.end, e.TurnCompleted):
            return None
        lacks_answer = self.last_reply not in ("answer", None) and not self.gap_line
        return "no_answer" if self.end.reason == "answered" and lacks_answer else self.end.reason

    @property
    def troubles(self) -> list[HookRecord]:
        """The hooks that failed open or were skipped."""
        return [hook for hook in self.hooks.values() if hook.failures or hook.skips]

    @property
    def own_runaway(self) -> Loop | None:
        """The worst of the runaways that lie within this turn."""
        own = [loop for loop in self.loops if loop.is_runaway and loop.first_turn == loop.last_turn]
        # A blocked call within a Stop loop is part of that loop's story.
        return max(own, key=lambda loop: (loop.kind != "blocked_call", loop.weight, loop.count), default=None)

    @property
    def stands_out(self) -> bool:
        """Of a long chain, only the first turns and those with a runaway of their own are told one by one."""
        if self.chain is None or not self.chain.is_one_story:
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
        ending = {name: getattr(end, name, None) for name in ("hooks", "text", "cap", "error", "by")}
        ending["reason"] = self.reason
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
            "hook_troubles": [hook.trouble_json() for hook in self.troubles],
            "hooks": [hook.to_json() for hook in self.hooks.values()],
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


def _hook_json(loop: Loop) -> dict[str, Any]:
    """Without the loops inside, which may still be growing when the turn ends."""
    return {name: value for name, value in loop.to_json().items() if name != "inside"}

"""One file in a few numbers. This is the part of a scan that runs on a worker."""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any, Literal

from attrs import define, evolve, field, frozen

from turnflow.analysis.why.bill import BillLine
from turnflow.analysis.why.costs import Cost, Costs, Tokens, cost_of, tokens_json
from turnflow.analysis.why.explanation import explain_file
from turnflow.analysis.why.findings import Finding
from turnflow.analysis.why.hook_records import UNNAMED_HOOK
from turnflow.analysis.why.listener import Listener
from turnflow.analysis.why.loops import Loop
from turnflow.analysis.why.turn import ExplainedTurn
from turnflow.errors import TurnflowError
from turnflow.lifecycle.events import Program, SessionOpened
from turnflow.places import path_text
from turnflow.sources import open_session
from turnflow.sources.session import Advance
from turnflow.stamps import Stamp

SkipCode = Literal["unreadable", "scripted", "older", "newer", "copy", "other"]
_KEPT_RUNAWAYS = 10
_KEPT_FINDINGS = 3


@frozen
class Skipped:
    path: Path
    code: SkipCode
    reason: str

    def to_json(self) -> dict[str, Any]:
        return {"file": path_text(self.path), "code": self.code, "reason": self.reason}


@define(kw_only=True)
class SessionSummary:
    """The turns of one file that are not counted in another."""

    path: Path
    id: str = ""
    program: Program = "turnflow"
    scripted: bool = False
    cwd: str = ""
    parent: str | None = None
    forked_from: str | None = None
    started: str | None = None
    ended: str | None = None
    """The time of its last record."""
    turns: int = 0
    copied_turns: int = 0
    model_steps: int = 0
    tool_calls: int = 0
    blocked_tools: int = 0
    tokens: Tokens = field(factory=Tokens)
    unasked_tokens: int = 0
    """Those of steps that no person or tool asked for, and all else that its runaways spent."""
    costs: Costs = field(factory=Costs)
    by_hook: dict[str, Cost] = field(factory=dict)
    """Each Stop hook's blocks, and the work that they set off."""
    hook_commands: dict[str, str] = field(factory=dict)
    """By id, where the file holds them."""
    children: list[str] = field(factory=list)
    """The ids of the subagents that have files of their own."""
    runaways: list[Loop] = field(factory=list)
    """The costliest few."""
    runaway_count: int = 0
    findings: list[Finding] = field(factory=list)
    """The costliest few."""
    finding_tokens: int = 0
    """The cost of all its findings."""
    bill: list[BillLine] = field(factory=list, repr=False)
    worst_turn: int | None = None
    """The one to look at first."""
    problems: list[tuple[int, str]] = field(factory=list)
    problem_count: int = 0
    steps_by_turn: dict[str, int] = field(factory=dict, repr=False)
    """By the turn's id, which tells copies."""
    side_files: dict[str, Stamp] = field(factory=dict, repr=False)
    """The other files that went into it."""

    @property
    def runaway(self) -> bool:
        return bool(self.runaways)

    def row(self) -> dict[str, Any]:
        """Flat, for a data frame."""
        tokens = tokens_json(self.tokens) or {}
        return {**self._plain_fields(), **{f"{name}_tokens": count for name, count in tokens.items()}}

    def to_json(self) -> dict[str, Any]:
        return {
            **self._plain_fields(),
            "tokens": tokens_json(self.tokens),
            "runaways": [loop.to_json() for loop in self.runaways],
            "findings": [finding.to_json() for finding in self.findings],
            **self.costs.to_json(),
            "by_hook": {hook: cost.to_json() for hook, cost in self.by_hook.items()},
            "problems": [{"line": line, "message": message} for line, message in self.problems],
        }

    def _plain_fields(self) -> dict[str, Any]:
        names = (
            *("program", "cwd", "parent", "forked_from", "started", "ended", "turns", "copied_turns"),
            *("model_steps", "tool_calls", "blocked_tools", "unasked_tokens", "runaway", "runaway_count"),
            *("finding_tokens", "worst_turn", "problem_count"),
        )
        return {"file": path_text(self.path), "session_id": self.id, **{n: getattr(self, n) for n in names}}


@define
class _TurnSums:
    started: str | None = None
    steps_by_turn: dict[str, int] = field(factory=dict)
    blocked_tools: int = 0
    by_hook: dict[str, Cost] = field(factory=dict)
    worst_weight: tuple[int, int] = (0, 0)
    worst_turn: int | None = None


class _Adder(Listener):
    wants_continuations = seeks_turns = False
    view = "scan"

    def __init__(self, left_out: Collection[str]) -> None:
        self.left_out = left_out
        self.memory: _TurnSums = _TurnSums()

    def ended(self, turn: ExplainedTurn) -> bool:
        sums = self.memory
        sums.started = sums.started or turn.time
        sums.steps_by_turn[turn.id] = turn.model_steps
        sums.blocked_tools += turn.blocked_tools
        for loop in turn.loops:
            if loop.kind == "stop_hook":
                cost = cost_of(sums.by_hook, loop.hook or UNNAMED_HOOK, loop.first_line)
                cost.times += loop.count
                cost.steps += loop.spent.steps
                cost.tokens += loop.tokens
        weight = turn.costs.unasked_tokens, turn.costs.tokens
        if turn.agent is None and weight >= sums.worst_weight:
            sums.worst_weight, sums.worst_turn = weight, turn.number
        return False


@frozen
class Job:
    path: Path
    with_scripted: bool
    left_out: frozenset[str] = frozenset()
    """Turns that are counted in other files."""
    resumes: bool = False
    """It may use the index in the cache."""


def scripted_run(path: Path) -> Skipped:
    return Skipped(path, "scripted", "it is a scripted run, which counts only if it is named")


def summarize_all(jobs: Sequence[Job], advance: Advance | None = None) -> list[SessionSummary | Skipped]:
    return [_summarize(job, advance) for job in jobs]


def _summarize(job: Job, advance: Advance | None) -> SessionSummary | Skipped:
    session, adder = SessionSummary(path=job.path), _Adder(job.left_out)
    try:
        with open_session(job.path, advance=advance) as file:
            session.scripted = file.origin == "scenario"
            if session.scripted and not job.with_scripted:
                return scripted_run(job.path)
            found = explain_file(file, adder, cache=job.resumes)
    except TurnflowError as error:
        reason = str(error).removeprefix(f"{job.path}: ").replace(f"{job.path}:", "line ", 1)
        return Skipped(job.path, "unreadable", path_text(reason))
    except OSError as error:
        return Skipped(job.path, "unreadable", f"cannot be read: {error.strerror}")
    sums = adder.memory
    session.started, session.steps_by_turn, session.by_hook = sums.started, sums.steps_by_turn, sums.by_hook
    session.blocked_tools, session.worst_turn = sums.blocked_tools, sums.worst_turn
    opening = found.opening or SessionOpened(session_id="")
    session.id, session.program, session.cwd = opening.session_id, file.program, opening.cwd
    session.parent, session.forked_from = opening.parent, opening.forked_from
    session.side_files = file.side_files
    session.ended, session.copied_turns = found.last_time, found.copied_turns
    session.problems, session.problem_count = found.problems, found.problem_count
    session.runaways, session.runaway_count = found.runaways[:_KEPT_RUNAWAYS], len(found.runaways)
    whole = found.session
    session.turns, session.tokens, session.costs = whole.main.turns, whole.family_tokens, whole.costs
    for agent in whole.agents:
        session.model_steps += agent.model_steps
        session.tool_calls += agent.tool_calls
        session.bill += agent.bill
    session.findings = [evolve(finding, path=None) for finding in whole.findings[:_KEPT_FINDINGS]]
    session.hook_commands = {h.hook: h.command for h in whole.hooks.values() if h.hook and h.command}
    session.children = sorted(set(whole.main.children) - {agent.agent for agent in whole.agents})
    session.finding_tokens = whole.finding_tokens
    session.unasked_tokens = session.costs.unasked_tokens + sum(r.spent.asked_tokens for r in found.runaways)
    if found.runaways:
        worst = found.runaways[0]
        session.worst_turn = worst.last_turn if worst.agent is None else session.worst_turn
    return session

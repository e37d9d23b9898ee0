"""What a session needs to know to go on. Only `evolve` changes it.

It stays small: finished calls and runs leave it, and the model's history is a separate view.
"""

from collections import deque
from typing import TYPE_CHECKING, Any, Literal

from attrs import Factory, field

from turnflow.classes import define, frozen
from turnflow.hooks.handler import Handler, Withheld
from turnflow.hooks.moments import Moment
from turnflow.hooks.verdict import Grant
from turnflow.lifecycle import events as e
from turnflow.lifecycle.machines import DECIDED, CallPhase, Machines, RunPhase, SessionPhase, TurnPhase
from turnflow.lifecycle.points import HookPoint
from turnflow.lifecycle.values import Call, Cause, Route, Ruling, StartedBy

if TYPE_CHECKING:
    from turnflow.lifecycle.host import Host, Hosts

RequestOutcome = e.ModelResponded | e.SummaryReceived | e.ModelFailed | e.RequestCancelled


@define
class Queued:
    """Input that the model has not seen yet."""

    kind: e.InputKind
    seq: int
    text: str
    sender: str | None = None
    """The hook or the subagent."""
    can_wait: bool = False


@define
class OpenCall:
    id: str
    name: str
    args: Any
    """The arguments after any rewrite."""
    route: Route
    parent: str | None
    phase: CallPhase = CallPhase.NEW
    made: Call | None = None
    """The call as the model made it, once it has been rewritten."""
    is_checked: bool = False
    """The tool looked at it before any hook did."""
    stopper: e.HookCompleted | None = None
    """The last of its guards that wants the turn to end."""
    ruling: Ruling | None = None
    hooks_say: e.HooksSay | None = None
    approver: e.ApproverRole | None = None
    child: str | None = None
    """The subagent that it waits for."""
    result: e.ToolReturned | None = None
    fed_command: Call | None = None
    """The call that started the running command to which this one writes."""
    since: int = 0
    """The seq of its last move."""

    def as_call(self) -> Call:
        return Call(id=self.id, name=self.name, args=self.args, route=self.route)


@define
class OpenRun:
    due: e.HookDue
    mode: e.RunMode | Literal["released"]
    """It can change while the hook runs."""
    phase: RunPhase = RunPhase.NEW
    result: e.HookExited | e.HookErrored | None = None
    since: int = 0
    """The seq of its last move, which orders the results of a group."""
    point: HookPoint | None = None
    """The facts as they were when the run became due. Another program's file does not hold them."""


@frozen
class EndedCall:
    call: Call
    """As the model made it."""
    result: e.ToolReturned | None
    ending: e.ToolEnded


@define
class Compaction:
    """One that has begun, and that the turn has not yet gone on from."""

    overflow: e.ModelFailed | None
    """The failure that forced it."""
    notes: tuple[str, ...] = ()
    results: list[e.HookCompleted] = Factory(list)
    """Those of the hooks before and after it."""
    summary: str = ""


@define
class TurnState:
    id: str = ""
    started_by: StartedBy = "user"
    started_at: int = 0
    """The seq of its start."""
    phase: TurnPhase = TurnPhase.IDLE
    steps: int = 0
    causes: list[Cause] = Factory(list)
    """The causes of the next step."""
    intake: deque[Queued] = Factory(deque)
    """Taken from the inbox, and on its way through the prompt hooks."""
    put_off: list[Queued] = Factory(list)
    accepted: bool = False
    rejection: e.PromptRejected | None = None
    attempt: int = 1
    requested_at: int = 0
    """The seq of the last request."""
    outcome: RequestOutcome | None = None
    """How the last request ended."""
    model_continues: bool = False
    """The last reply called a tool, or said that it was not done."""
    last_message: str | None = None
    """The text of the last reply."""
    last_said: str | None = None
    """The text of the last reply that had any."""
    waiting_calls: deque[Call] = Factory(deque)
    calls: dict[str, OpenCall] = Factory(dict)
    batch: list[EndedCall] = Factory(list)
    """The calls of the last reply that have ended, if the host has hooks for a whole batch."""
    was_nudged: bool = False
    """Since the last reply that made a call, as is `stops_in_a_row`."""
    stops_in_a_row: int = 0
    stop_hook_active: bool = False
    stop_continuations: int = 0
    compaction: Compaction | None = None
    halt: e.TurnHalted | None = None
    ending: e.TurnEnding | None = None
    ending_at: int = 0
    ended: e.TurnEnded | None = None

    @property
    def next_attempt(self) -> int:
        return self.attempt + 1 if isinstance(self.outcome, e.ModelFailed) else 1

    @property
    def compaction_trigger(self) -> e.CompactionTrigger:
        return "manual" if self.started_by == "command" else "auto"


@define
class Agent:
    id: str | None = None
    type: str = "default"
    parent: str | None = None
    spawned: e.SubagentSpawned | None = None
    depth: int = 0
    turn: TurnState = Factory(TurnState)
    inbox: deque[Queued] = Factory(deque)
    start_sources: deque[str] = Factory(deque)
    """What the start hooks have yet to announce."""
    start_texts: set[str] = Factory(set)
    """The contexts from start hooks that the history holds."""
    deferred: list[Call] = Factory(list)
    asked_to_compact: bool = False
    """The user's last command was for a compaction."""
    compaction_instructions: str | None = None
    """The user's instructions for the compaction that they last asked for."""
    async_queue: deque[int] = Factory(deque)
    async_running: int = 0
    async_results: deque[e.HookCompleted] = Factory(deque)
    commands: dict[int, Call] = Factory(dict)
    """By process, the calls whose commands still run."""
    files_seen: set[str] = Factory(set)
    """The files whose text the history holds."""
    files_forgotten: set[str] = Factory(set)
    """The files whose text a compaction has taken out of the history."""
    files_just_seen: set[str] = Factory(set)
    """The files that the calls of the last reply have read or written."""
    files_kept: set[str] = Factory(set)
    """The files of the reply that the last compaction kept. After a resume they count as seen again."""
    turns: int = 0
    requests: int = 0
    replies: int = 0
    """How many of the model's replies the history holds. The error that fails a turn counts as one."""
    last_reply_failed: bool = False
    tokens: int = 0
    """The last reported usage, plus an estimate of what the history has gained since."""
    prompt_tokens: int = 0
    """An estimate of what compaction keeps."""
    is_history_full: bool = False
    """The host has said so, whatever `tokens` holds."""
    closed: bool = False

    @property
    def instructions_for_summary(self) -> str | None:
        """An automatic compaction has none, whatever the user asked for at an earlier one."""
        return self.compaction_instructions if self.turn.compaction_trigger == "manual" else None

    @property
    def can_make_room(self) -> bool:
        """Whether a compaction may help a request that overflowed. A second in a row would not."""
        return all(cause.kind != "compaction" for cause in self.turn.causes)


@define
class State:
    hosts: "Hosts" = field(eq=False, repr=False)
    """Those that a session may name as it opens."""
    machines: Machines = field(default=DECIDED, eq=False, repr=False)
    seq: int = 0
    phase: SessionPhase = SessionPhase.NEW
    opening: e.SessionOpened = Factory(lambda: e.SessionOpened(session_id=""))
    closing: e.CloseRequested | None = None
    cwd: str = ""
    """A command can change it, in some hosts."""
    title: str | None = None
    grants: tuple[Grant, ...] = ()
    handlers: dict[str, Handler] = Factory(dict)
    declared: dict[Moment, list[Handler | Withheld]] = Factory(dict)
    agents: dict[str | None, Agent] = Factory(lambda: {None: Agent()})
    busy: dict[str | None, Agent] = field(factory=dict, repr=False)
    """The agents that are in a turn."""
    runs: dict[int, OpenRun] = Factory(dict)
    groups: dict[int, list[OpenRun]] = field(factory=dict, repr=False)
    """The open runs that fold together, by the first of them."""

    @property
    def host(self) -> "Host":
        return self.hosts[self.opening.host]

    @property
    def main(self) -> Agent:
        return self.agents[None]

    def caller_of(self, call: str) -> Agent:
        return next((agent for agent in self.busy.values() if call in agent.turn.calls), self.main)

    def needs_compaction(self, agent: Agent) -> bool:
        limit = self.opening.settings.auto_compact_token_limit
        return agent.is_history_full or (limit is not None and agent.tokens >= limit)

    def is_out_of_steps(self, agent: Agent) -> bool:
        limit = self.opening.settings.max_steps
        return limit is not None and agent.turn.steps >= limit

    def moment_of(self, run: OpenRun) -> Moment:
        return self.host.events[run.due.event].moment

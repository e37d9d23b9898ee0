"""Everything that can happen in a session.

Inputs come from outside and are kept raw. All other events follow from them through `decide`, and hold
codes and data, never our own wording. The names and fields of these classes are the log format.
"""

from collections.abc import Mapping
from typing import Any, Literal, TypeVar

from attrs import field

from turnflow.classes import define, frozen
from turnflow.hooks.event_rules import HookEvent
from turnflow.hooks.handler import Handler, Withheld
from turnflow.hooks.verdict import Grant, RunErrorCode, Verdict
from turnflow.lifecycle.values import (
    Answer,
    Block,
    Call,
    Cause,
    Route,
    Ruling,
    Settings,
    StartedBy,
    Trigger,
    Usage,
    UsagePart,
)


@frozen(kw_only=True)
class Event:
    agent: str | None = None
    """A subagent's thread id; None for the main agent."""


@define
class Record:
    """An event and where it stands in its file."""

    seq: int
    """Counts from 1 in our logs. In another program's file it is the line, which events may share."""
    line: int
    time: str | None
    """ISO 8601."""
    event: Event
    cause: int | None = None
    inferred: bool = False
    """The file does not state this event; its reader concluded it."""


# The session

InputKind = Literal["user_input", "async_hook", "subagent", "goal"]
SessionSource = Literal["startup", "resume", "clear", "fork"]
HostName = Literal["codex", "claude"]
Program = Literal["turnflow", "codex", "claude-code", "codex-stream", "claude-code-stream"]


@frozen(kw_only=True)
class LogStarted(Event):
    """The first line of a log."""

    format: int
    rules: int
    origin: Literal["scenario", "agent", "recording"]
    """A recording of real Codex holds no raw inputs, so it cannot be decided again."""
    redacted: bool = False
    """Its texts are placeholders, so it cannot be decided again either."""


@frozen(kw_only=True)
class SessionOpened(Event):
    """Input."""

    session_id: str
    cwd: str = ""
    model: str = ""
    source: SessionSource = "startup"
    settings: Settings = field(factory=Settings)
    handlers: tuple[Handler, ...] = ()
    withheld: tuple[Withheld, ...] = ()
    transcript_folder: str | None = None
    spill_folder: str = ""
    host: HostName = "codex"
    """Whose hook rules the session follows."""
    program: Program = "turnflow"
    """Which program ran the session."""
    version: str | None = None
    parent: str | None = None
    """In a subagent's own file, the thread that spawned it."""
    forked_from: str | None = None


@frozen(kw_only=True)
class CloseRequested(Event):
    """Input."""

    reason: Literal["clear", "other"] = "other"


@frozen(kw_only=True)
class CrashNoticed(Event):
    """Input. The log was reopened, and its last session had never closed."""


@frozen(kw_only=True)
class SessionClosed(Event):
    crashed: bool = False


@frozen(kw_only=True)
class ArrivedLate(Event):
    """An input that nothing was waiting for any more. It changes nothing."""

    input: Event


@frozen(kw_only=True)
class Gap(Event):
    """Evidence is missing or damaged here."""

    code: Literal["damaged_line", "long_line", "missing_start", "out_of_order"]


@frozen(kw_only=True)
class HostTextAdded(Event):
    """Another program put a long text of its own into the history, such as a skill or a changed file."""

    label: str
    characters: int | None
    """None if the file does not hold the text, as for the results of a web search."""


@frozen(kw_only=True)
class HooksListed(Event):
    """The hooks of another program's session from here on. The runs that follow were kept by the recorder."""

    handlers: tuple[Handler, ...] = ()
    unwrapped: tuple[str, ...] = ()
    """The ids of those whose runs leave no record."""
    untrusted: tuple[str, ...] = ()
    """The ids of those that run only if the host was told to bypass trust, of which there is no sign."""
    is_whole: bool = True
    """If not, there may be other hooks, and these are known only by their commands."""


@frozen(kw_only=True)
class OutputSpilled(Event):
    """A hook's text is too long for the model, and is to be saved whole."""

    path: str
    text: str


@frozen(kw_only=True)
class SubagentSpawned(Event):
    """`agent` started `child`."""

    child: str
    agent_type: str = "default"
    task: str = ""
    call: str | None = None
    """The call that did it, where that need not be the call of the event before."""
    description: str = ""
    in_background: bool = False
    """Its call returns at once, in a host whose calls otherwise wait for their subagents."""


@frozen(kw_only=True)
class SubagentClosed(Event):
    child: str


@frozen(kw_only=True)
class MailQueued(Event):
    """Input, unless the lifecycle itself sends it. A message from another agent or a hook awaits `agent`."""

    sender: str
    text: str
    kind: InputKind = "subagent"
    """A hook can also speak as the user."""
    can_wait: bool = False
    """It neither starts a turn, nor makes the model go on after a final answer."""


@frozen(kw_only=True)
class HistoryFilled(Event):
    """Input. By the host's own count, `agent`'s history must be compacted before the next step."""


@frozen(kw_only=True)
class PermissionsGranted(Event):
    hook: str
    grants: tuple[Grant, ...]


# The turn


@frozen(kw_only=True)
class TurnEvent(Event):
    """A move of `agent`'s turn."""


@frozen(kw_only=True)
class PromptSubmitted(TurnEvent):
    """Input."""

    turn_id: str
    text: str


@frozen(kw_only=True)
class TurnTriggered(TurnEvent):
    """Input. A turn starts with no prompt of its own, and takes in whatever is queued."""

    turn_id: str
    started_by: Trigger
    objective: str | None = None


@frozen(kw_only=True)
class CompactionRequested(TurnEvent):
    """Input."""

    turn_id: str
    instructions: str | None = None


@frozen(kw_only=True)
class CommandGiven(TurnEvent):
    """Input. The host carries it out itself, as with `/exit`, in a turn without hooks or steps."""

    turn_id: str


@frozen(kw_only=True)
class InputSteered(TurnEvent):
    """Input. The user typed while the turn ran."""

    text: str


@frozen(kw_only=True)
class InterruptRequested(TurnEvent):
    """Input."""

    grace_of: int | None = None
    """If the time given to an ending turn has run out, the seq of its `TurnEnding`. None for a person."""


@frozen(kw_only=True)
class TurnStarted(TurnEvent):
    turn_id: str
    started_by: StartedBy = "user"
    inherited: bool = False
    """A fork copied this turn from its parent."""
    objective: str | None = None
    """The objective of the goal that started the turn."""


@frozen(kw_only=True)
class StartAnnounced(TurnEvent):
    """SessionStart or SubagentStart is done for one queued source."""

    source: str


@frozen(kw_only=True)
class AsyncDrained(TurnEvent):
    """The oldest finished async run was taken in."""

    run: int
    warning: str | None = None
    queued_context: str | None = None
    """Context that joins the input queue, and so forces another step."""


@frozen(kw_only=True)
class InputTaken(TurnEvent):
    """The turn takes in all that is queued."""


@frozen(kw_only=True)
class PromptAccepted(TurnEvent):
    input: int | None = None
    """Here and below: the seq of the event that queued it."""
    text: str


@frozen(kw_only=True)
class PromptRejected(TurnEvent):
    input: int | None = None
    hook: str | None = None
    reason: str | None = None
    is_put_off: bool = False
    """It is queued again once the turn has ended."""


@frozen(kw_only=True)
class ContextAdded(TurnEvent):
    """A hook's text goes to the model. A tool hook's lands just before its call's result."""

    input: int | None = None
    hook: str | None = None
    call: str | None = None
    text: str


@frozen(kw_only=True)
class MailDelivered(TurnEvent):
    input: int | None = None
    sender: str | None = None
    text: str


@frozen(kw_only=True)
class InputDropped(TurnEvent):
    """The turn ended before it could take this in."""

    input: int


@frozen(kw_only=True)
class TurnContinued(TurnEvent):
    """The model is to be asked again. If that request is cancelled, the next one repeats these causes."""

    causes: tuple[Cause, ...]


@frozen(kw_only=True)
class ModelRequested(TurnEvent):
    request: int
    """Counts an agent's requests, retries and summary requests included."""
    attempt: int = 1


@frozen(kw_only=True)
class SummaryRequested(TurnEvent):
    request: int
    attempt: int = 1
    notes: tuple[str, ...] = ()
    """What hooks add to the request."""


NoAnswer = Literal["commentary", "cut_off", "refusal"]


@frozen(kw_only=True)
class ModelResponded(TurnEvent):
    """Input. One model step."""

    request: int = 0
    text: str | None = None
    calls: tuple[Call, ...] = ()
    """Raw. Views read the `ToolCalled` events that follow, which every source has."""
    usage: Usage | None = None
    done: bool = True
    response_id: str | None = None
    model: str | None = None
    """The model that answered, where a file names it for each step."""
    tier: str | None = None
    """The level of service, such as `priority` or `fast`, if it was not the standard one."""
    parts: tuple[UsagePart, ...] = ()
    """If the step took several requests, how `usage` divides among them."""
    no_answer: NoAnswer | None = None
    """Why `text` is no answer, if the file says so. Commentary is the model's note on its progress."""
    provider_items: tuple[Any, ...] = ()
    """JSON that the provider wants back in later requests. No rule reads it."""


@frozen(kw_only=True)
class SummaryReceived(TurnEvent):
    """Input. It is no model step."""

    request: int = 0
    text: str = ""
    usage: Usage | None = None
    response_id: str | None = None


@frozen(kw_only=True)
class ModelFailed(TurnEvent):
    """Input."""

    request: int
    error: str
    retryable: bool = False
    status: int | None = None
    """Of HTTP."""
    retry_after: float = 0.0
    """The seconds that the provider asks to be left alone for."""
    overflow: bool = False
    """The history does not fit the model's context."""


@frozen(kw_only=True)
class RequestCancelled(TurnEvent):
    request: int
    attempt: int = 1


CompactionTrigger = Literal["manual", "auto"]


@frozen(kw_only=True)
class CompactionStarted(TurnEvent):
    trigger: CompactionTrigger


@frozen(kw_only=True)
class CompactionSkipped(TurnEvent):
    code: Literal["blocked", "too_little", "failed"]
    hook: str | None = None
    reason: str | None = None


@frozen(kw_only=True)
class HistoryCompacted(TurnEvent):
    summary: str = ""


@frozen(kw_only=True)
class ModelNudged(TurnEvent):
    """The reply was empty, so the host asks once more."""


@frozen(kw_only=True)
class StopRequested(TurnEvent):
    """The model has finished and nothing is queued, so the Stop hooks have their say."""

    stop_hook_active: bool


@frozen(kw_only=True)
class StopBlocked(TurnEvent):
    blocks: tuple[Block, ...]


@frozen(kw_only=True)
class StopOverruled(TurnEvent):
    """These blocks enter the history, but a cap or another hook ends the turn."""

    blocks: tuple[Block, ...]


@frozen(kw_only=True)
class TurnHalted(TurnEvent):
    """A hook wants the turn to end, which it does once its calls have. The model reads `text` in the next."""

    hook: str
    text: str | None = None
    call: str | None = None


@frozen(kw_only=True)
class TurnReopened(TurnEvent):
    """Input arrived as the turn was ending. It starts over under the same id."""


InterruptedBy = Literal[
    "user", "approval", "approval_hook", "compaction_hook", "parent", "close", "new_task", "cap", "unknown"
]
"""`unknown` is an abort that lacks the marks of a user's interrupt. A compaction hook's stop looks so."""


@frozen(kw_only=True)
class TurnEnding(TurnEvent):
    """The turn is to fail or be interrupted, once it has recorded the input that it holds."""

    error: str | None = None
    by: InterruptedBy | None = None
    hook: str | None = None


@frozen(kw_only=True)
class TurnEnded(TurnEvent):
    """The base of the four endings."""

    usage: Usage | None = None
    """Tokens that a stream gives only for the whole turn. They are in none of its steps."""


CompletionReason = Literal[
    "answered",
    "compacted",  # a manual compaction
    "hook_stopped",  # a Stop hook said `continue: false`
    "cap",  # Stop hooks still blocked, and the cap overruled them
    "prompt_rejected",
    "start_stopped",  # by SessionStart or SubagentStart
    "tool_hook_stopped",  # in Claude Code, by a hook after a tool
    "tool_deferred",  # a hook put a call off until the session is resumed
    "max_steps",  # the model was to be asked again, and had taken `Settings.max_steps` steps
    "turn_limit",  # the host's limit on model steps, such as Claude Code's `--max-turns`
    "budget",  # the host's limit on spending
]


@frozen(kw_only=True)
class TurnCompleted(TurnEnded):
    reason: CompletionReason = "answered"
    hooks: tuple[str, ...] = ()
    """The hooks that ended the turn, or that the cap overruled."""
    text: str | None = None
    """What the first of them said."""
    cap: int | None = None


@frozen(kw_only=True)
class TurnFailed(TurnEnded):
    error: str | None = None
    status: int | None = None
    """Of HTTP."""


@frozen(kw_only=True)
class TurnInterrupted(TurnEnded):
    by: InterruptedBy = "user"
    hook: str | None = None


@frozen(kw_only=True)
class TurnAbandoned(TurnEnded):
    """The turn has no end on record."""


# A tool call


@frozen(kw_only=True)
class CallEvent(Event):
    call: str


@frozen(kw_only=True)
class ToolCalled(CallEvent):
    """Input, if a running script makes it."""

    name: str
    args: Any = None
    route: Route = "tool"
    parent: str | None = None
    """The call that made this one: a code-mode script, or a shell call that held a patch."""


@frozen(kw_only=True)
class ToolRewritten(CallEvent):
    args: Any
    hook: str | None = None


@frozen(kw_only=True)
class ToolDelegated(CallEvent):
    """The call turned out to be a patch, and ends as its inner call does."""


@frozen(kw_only=True)
class CheckAsked(CallEvent):
    """The tool looks at the call before any hook does."""


@frozen(kw_only=True)
class CheckAnswered(CallEvent):
    """Input."""

    problem: str | None = None


HooksSay = Literal["allow", "ask", "approve"]
"""What a guard said of a call, or that an approval hook approved it with a rewrite."""


@frozen(kw_only=True)
class PolicyAsked(CallEvent):
    hooks_say: HooksSay | None = None


@frozen(kw_only=True)
class PolicyAnswered(CallEvent):
    """Input."""

    ruling: Ruling
    reason: str | None = None


ApproverRole = Literal["reviewer", "user"]


@frozen(kw_only=True)
class ApprovalAsked(CallEvent):
    approver: ApproverRole


@frozen(kw_only=True)
class ApprovalAnswered(CallEvent):
    """Input."""

    approver: ApproverRole
    answer: Answer
    reason: str | None = None
    """What went wrong with the approver, if that is why it denies."""


@frozen(kw_only=True)
class ApprovalWithdrawn(CallEvent):
    """A hook answered first."""


Authority = Literal["policy", "hook", "reviewer", "user"]


@frozen(kw_only=True)
class ToolStarted(CallEvent):
    allowed_by: Authority = "policy"


@frozen(kw_only=True)
class ToolReturned(CallEvent):
    """Input, unless the lifecycle answers the call itself."""

    output: str = ""
    exit_code: int | None = None
    is_error: bool = False
    """The tool itself failed, so PostToolUse does not fire. A non-zero exit is no such failure."""
    response: Any = None
    """PostToolUse's `tool_response`, where that is not `output`."""
    executed: bool = True
    """False for a scripted result."""
    media: int = 0
    """How many images or documents came with `output`."""
    process: int | None = None
    """The command still runs under this id. Its hooks wait for the call that sees it exit."""
    cwd: str | None = None
    """The folder that the command has made the session's."""
    duration_ms: int = 0
    file_seen: str | None = None
    """The file that the model has now read or written, in a host that lets it change no other."""


@frozen(kw_only=True)
class ToolEnded(CallEvent):
    """The base of a call's endings. Each gives the model a result."""


@frozen(kw_only=True)
class ToolFinished(ToolEnded):
    feedback: str | None = None
    """What PostToolUse hooks put in place of the output."""
    comment: str | None = None
    """What the user typed in approving the call."""


@frozen(kw_only=True)
class ToolBlocked(ToolEnded):
    reason: str
    hook: str | None = None


@frozen(kw_only=True)
class ToolDenied(ToolEnded):
    by: Authority
    reason: str | None = None
    hook: str | None = None
    comment: str | None = None
    """What the user typed in rejecting the call."""


@frozen(kw_only=True)
class ToolRefused(ToolEnded):
    code: Literal[
        "unknown_tool", "bad_arguments", "inexact_arguments", "bad_patch", "bad_rewrite", "bad_call"
    ]
    problem: str | None = None
    """What the tool's own check found."""


@frozen(kw_only=True)
class ToolDeferred(ToolEnded):
    """The one ending without a result. A resumed session makes the call again, and a new prompt fails it."""

    hook: str


@frozen(kw_only=True)
class ToolAborted(ToolEnded):
    outcome_unknown: bool = False
    """It had started when the session crashed. It is never run again."""


# A hook run

RunMode = Literal["sync", "async", "detached"]


@frozen(kw_only=True)
class HookSkipped(Event):
    """A withheld hook would have run here."""

    hook: str
    event: HookEvent


@frozen(kw_only=True)
class RunEvent(Event):
    run: int
    """The seq of the run's first event. Runs that the recorder kept share lines, and count down from -1."""


@frozen(kw_only=True)
class HookDue(RunEvent):
    """The base of the two events that begin a run."""

    hook: str
    event: HookEvent
    mode: RunMode = "sync"
    """A turn waits for sync runs alone. Detached ones are notifications."""
    group: int | None = None
    """The first of the runs that fold together with this one, if it is not itself the first."""
    call: str | None = None


@frozen(kw_only=True)
class HookQueued(HookDue):
    """An async run waits for a free slot."""


@frozen(kw_only=True)
class HookStarted(HookDue):
    stdin: str | None = None
    """Only in a run that the recorder kept. Our own logs can give it again."""
    about: str = ""
    """In such a run, the tool's name or the prompt."""


@frozen(kw_only=True)
class HookBackgrounded(RunEvent):
    """Input. A running hook has declared itself async."""


@frozen(kw_only=True)
class HookReleased(RunEvent):
    """What it was asked has been decided without it. It runs on, and its answer changes nothing."""


@frozen(kw_only=True)
class HookExited(RunEvent):
    """Input. A hook's process ended, or its MCP tool answered."""

    exit_code: int
    """Negative for a signal."""
    stdout: str = ""
    stderr: str = ""
    duration_ms: int = 0


@frozen(kw_only=True)
class HookErrored(RunEvent):
    """Input. A hook was killed, or could not be started."""

    code: RunErrorCode
    subject: str | None = None
    duration_ms: int = 0
    stdout: str = ""
    stderr: str = ""
    """What it had printed by then, if the recorder kept the run."""


@frozen(kw_only=True)
class HookCompleted(RunEvent):
    hook: str
    event: HookEvent
    verdict: Verdict


@frozen(kw_only=True)
class HookCancelled(RunEvent):
    hook: str
    event: HookEvent


Input = (
    LogStarted | SessionOpened | CloseRequested | CrashNoticed
    | PromptSubmitted | TurnTriggered | CompactionRequested | InputSteered | InterruptRequested
    | CommandGiven | MailQueued | HistoryFilled
    | ModelResponded | SummaryReceived | ModelFailed
    | ToolCalled | CheckAnswered | PolicyAnswered | ApprovalAnswered | ToolReturned
    | HookBackgrounded | HookExited | HookErrored
)  # fmt: skip
"""The events that come from outside."""

_BASES = (Event, TurnEvent, TurnEnded, CallEvent, ToolEnded, RunEvent, HookDue)
EVENT_TYPES: dict[str, type[Event]] = {
    name: kind
    for name, kind in list(globals().items())
    if isinstance(kind, type) and issubclass(kind, Event) and kind not in _BASES
}
"""Every event, by the `type` that it has in a log."""

_Entry = TypeVar("_Entry")


def by_type(table: Mapping[Any, _Entry]) -> dict[type[Event], _Entry]:
    """An entry for each type of event. A base class stands for its subclasses, and later keys win."""
    return {
        kind: entry
        for bases, entry in table.items()
        for kind in EVENT_TYPES.values()
        if issubclass(kind, bases)
    }

"""The lifecycle: which event may come in which phase of a session, a turn, a tool call and a hook run.

A subagent is the same turn machine in its own scope. The `DECIDED` tables are what `decide` may do. The
`OBSERVED` tables add short cuts for other programs' files, which leave most events out.
"""

from enum import StrEnum, auto
from typing import NamedTuple

from turnflow.lifecycle import events as e
from turnflow.lifecycle.machine import Machine, Move, moves


class SessionPhase(StrEnum):
    NEW = auto()
    OPEN = auto()
    CLOSING = auto()
    CLOSED = auto()


class TurnPhase(StrEnum):
    IDLE = auto()
    PREPARING = auto()  # start and prompt hooks, queued input, PreModelRequest
    SAMPLING = auto()
    RESPONDED = auto()  # PostModelRequest
    TOOLS = auto()
    COMPACTING = auto()
    SUMMARIZING = auto()
    STOP_HOOKS = auto()
    COMPLETED = auto()
    FAILED = auto()
    DETACHED = auto()
    ABANDONED = auto()
    UNKNOWN = auto()  # after a gap


class CallPhase(StrEnum):
    NEW = auto()
    PROPOSED = auto()  # PreToolUse
    CHECKING = auto()
    DELEGATED = auto()
    CLASSIFYING = auto()
    UNAPPROVED = auto()  # PermissionRequest
    ASKING = auto()
    RUNNING = auto()
    RETURNED = auto()  # PostToolUse
    ENDED = auto()


class RunPhase(StrEnum):
    NEW = auto()
    QUEUED = auto()
    RUNNING = auto()
    EXITED = auto()  # waits for the rest of its group
    COMPLETED = auto()
    CANCELLED = auto()


S, T, C, R = SessionPhase, TurnPhase, CallPhase, RunPhase

SESSION = (
    Move(S.NEW, on=e.LogStarted, to=S.NEW),
    *moves((S.NEW, S.CLOSED), e.SessionOpened, to=S.OPEN),
    *moves((S.OPEN,), e.PromptSubmitted, e.CompactionRequested, e.TurnStarted, e.OutputSpilled, e.HookQueued),
    *moves((S.OPEN,), e.SubagentSpawned, e.SubagentClosed, e.MailQueued, e.PermissionsGranted),
    *moves((S.OPEN,), e.TurnTriggered, e.CommandGiven, e.HistoryFilled),
    *moves((S.OPEN, S.CLOSING), e.HookStarted, e.HookSkipped),
    *moves((S.OPEN, S.CLOSING, S.CLOSED), e.ArrivedLate),
    Move(S.OPEN, on=e.CloseRequested, to=S.CLOSING),
    *moves((S.OPEN, S.CLOSING), e.CrashNoticed, to=S.CLOSING),
    Move(S.CLOSING, on=e.SessionClosed, to=S.CLOSED),
)

AT_REST = (T.IDLE, T.COMPLETED, T.FAILED, T.DETACHED)
"""A turn is abandoned only as its session closes, and the next opening starts idle."""
IN_FLIGHT = (T.SAMPLING, T.SUMMARIZING)
AFTER_STEP = (T.RESPONDED, T.TOOLS)
WAITING = (T.PREPARING, *AFTER_STEP, T.COMPACTING, T.STOP_HOOKS)
ACTIVE = (*WAITING, *IN_FLIGHT)

TURN = (
    # A new turn. No other move leaves an ended one.
    *moves(AT_REST, e.PromptSubmitted, e.TurnTriggered, e.CompactionRequested, e.CommandGiven),
    *moves(AT_REST, e.TurnStarted, to=T.PREPARING),
    *moves(ACTIVE, e.InputSteered, e.InterruptRequested),
    # Before a step
    *moves((T.IDLE,), e.StartAnnounced, e.ContextAdded),
    *moves((T.PREPARING,), e.StartAnnounced, e.PromptAccepted, e.PromptRejected, e.MailDelivered),
    *moves((T.PREPARING, T.TOOLS), e.ContextAdded),
    *moves((T.PREPARING, *AFTER_STEP), e.AsyncDrained),
    *moves((T.PREPARING, *AFTER_STEP), e.InputTaken, e.TurnContinued, to=T.PREPARING),
    # A step
    Move(T.PREPARING, on=e.ModelRequested, to=T.SAMPLING),
    Move(T.SAMPLING, on=e.ModelResponded, to=T.RESPONDED),
    Move(T.SAMPLING, on=e.ModelFailed, to=T.PREPARING),
    *moves((T.PREPARING, T.SAMPLING), e.RequestCancelled, to=T.PREPARING),
    Move(T.RESPONDED, on=e.ModelNudged, to=T.PREPARING),
    *moves((T.PREPARING, *AFTER_STEP), e.ToolCalled, to=T.TOOLS),
    # Compaction
    *moves((T.PREPARING, *AFTER_STEP), e.CompactionStarted, to=T.COMPACTING),
    Move(T.COMPACTING, on=e.SummaryRequested, to=T.SUMMARIZING),
    *moves((T.SUMMARIZING,), e.SummaryReceived, e.ModelFailed, to=T.COMPACTING),
    *moves((T.COMPACTING, T.SUMMARIZING), e.RequestCancelled, to=T.COMPACTING),
    *moves((T.COMPACTING,), e.HistoryCompacted, e.CompactionSkipped, to=T.PREPARING),
    # The Stop loop
    Move(T.RESPONDED, on=e.StopRequested, to=T.STOP_HOOKS),
    Move(T.STOP_HOOKS, on=e.StopBlocked, to=T.PREPARING),
    *moves((T.PREPARING, T.STOP_HOOKS), e.TurnReopened, to=T.PREPARING),
    Move(T.STOP_HOOKS, on=e.StopOverruled, to=T.STOP_HOOKS),
    # Endings
    *moves((T.PREPARING, T.TOOLS, T.STOP_HOOKS), e.TurnHalted),
    *moves((T.PREPARING, T.COMPACTING), e.TurnEnding, to=T.PREPARING),
    *moves(WAITING, e.InputDropped),
    *moves((T.PREPARING, T.TOOLS, T.STOP_HOOKS), e.TurnCompleted, to=T.COMPLETED),
    *moves((T.PREPARING, T.COMPACTING), e.TurnFailed, to=T.FAILED),
    *moves(WAITING, e.TurnInterrupted, to=T.DETACHED),
    *moves(WAITING, e.TurnAbandoned, to=T.ABANDONED),
)

OPEN_CALL = (
    C.PROPOSED,
    C.CHECKING,
    C.DELEGATED,
    C.CLASSIFYING,
    C.UNAPPROVED,
    C.ASKING,
    C.RUNNING,
    C.RETURNED,
)

CALL = (
    Move(C.NEW, on=e.ToolCalled, to=C.PROPOSED),
    Move(C.PROPOSED, on=e.CheckAsked, to=C.CHECKING),
    Move(C.CHECKING, on=e.CheckAnswered, to=C.PROPOSED),
    *moves((C.PROPOSED, C.UNAPPROVED), e.ToolRewritten),
    Move(C.PROPOSED, on=e.ToolDelegated, to=C.DELEGATED),
    *moves((C.PROPOSED, C.UNAPPROVED), e.PolicyAsked, to=C.CLASSIFYING),
    Move(C.CLASSIFYING, on=e.PolicyAnswered, to=C.UNAPPROVED),
    Move(C.UNAPPROVED, on=e.ApprovalAsked, to=C.ASKING),
    *moves((C.ASKING,), e.ApprovalAnswered, e.ApprovalWithdrawn, to=C.UNAPPROVED),
    Move(C.UNAPPROVED, on=e.ToolStarted, to=C.RUNNING),
    Move(C.RUNNING, on=e.ToolReturned, to=C.RETURNED),
    *moves((C.PROPOSED,), e.ToolBlocked, e.ToolRefused, e.ToolDeferred, to=C.ENDED),
    *moves((C.UNAPPROVED,), e.ToolDenied, e.ToolRefused, to=C.ENDED),
    *moves((C.RETURNED, C.DELEGATED), e.ToolFinished, to=C.ENDED),
    *moves(OPEN_CALL, e.ToolAborted, to=C.ENDED),
)

RUN = (
    Move(R.NEW, on=e.HookQueued, to=R.QUEUED),
    *moves((R.NEW, R.QUEUED), e.HookStarted, to=R.RUNNING),
    *moves((R.RUNNING,), e.HookBackgrounded, e.HookReleased),
    *moves((R.RUNNING,), e.HookExited, e.HookErrored, to=R.EXITED),
    Move(R.EXITED, on=e.HookCompleted, to=R.COMPLETED),
    *moves((R.QUEUED, R.RUNNING, R.EXITED), e.HookCancelled, to=R.CANCELLED),
)

# Short cuts for other programs' files

SEEN_SESSION = (
    *moves(S, e.Gap),
    *moves((S.OPEN,), e.HostTextAdded, e.HooksListed),
    Move(S.OPEN, on=e.SessionClosed, to=S.CLOSED),
)

_SEEN = (T.PREPARING, *AFTER_STEP, T.UNKNOWN)

SEEN_TURN = (
    *moves(T, e.Gap, to=T.UNKNOWN),
    *moves((T.UNKNOWN, T.ABANDONED), e.TurnStarted, to=T.PREPARING),
    *moves((*AFTER_STEP, T.UNKNOWN), e.PromptAccepted, e.PromptRejected, e.MailDelivered),
    *moves((T.RESPONDED, T.UNKNOWN), e.ContextAdded),
    Move(T.UNKNOWN, on=e.TurnContinued, to=T.PREPARING),
    *moves((T.PREPARING, T.UNKNOWN), e.ModelResponded, to=T.RESPONDED),
    Move(T.UNKNOWN, on=e.ToolCalled, to=T.TOOLS),
    *moves(_SEEN, e.SummaryReceived, e.HistoryCompacted, e.StopBlocked),
    *moves((T.RESPONDED, T.UNKNOWN), e.TurnCompleted, to=T.COMPLETED),
    *moves((*AFTER_STEP, T.UNKNOWN), e.TurnFailed, to=T.FAILED),
    Move(T.UNKNOWN, on=e.TurnInterrupted, to=T.DETACHED),
    Move(T.UNKNOWN, on=e.TurnAbandoned, to=T.ABANDONED),
)

SEEN_CALL = (
    Move(C.PROPOSED, on=e.ToolReturned, to=C.RETURNED),
    *moves((C.PROPOSED,), e.ToolFinished, e.ToolDenied, to=C.ENDED),
)

SEEN_RUN = (Move(R.RUNNING, on=e.HookCompleted, to=R.COMPLETED),)


class Machines(NamedTuple):
    session: Machine[SessionPhase]
    turn: Machine[TurnPhase]
    call: Machine[CallPhase]
    run: Machine[RunPhase]


DECIDED = Machines(
    Machine("session", SESSION), Machine("turn", TURN), Machine("tool call", CALL), Machine("hook run", RUN)
)
OBSERVED = Machines(
    Machine("session", SESSION + SEEN_SESSION),
    Machine("turn", TURN + SEEN_TURN),
    Machine("tool call", CALL + SEEN_CALL),
    Machine("hook run", RUN + SEEN_RUN),
)

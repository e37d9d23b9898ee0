"""The moments of a session at which hooks can run. Each host has its own name for some of them."""

from enum import Enum, auto


class Moment(Enum):
    SESSION_START = auto()
    SUBAGENT_START = auto()
    PROMPT = auto()
    BEFORE_REQUEST = auto()
    AFTER_REQUEST = auto()
    BEFORE_TOOL = auto()
    APPROVAL = auto()
    AFTER_TOOL = auto()
    TOOL_FAILED = auto()
    AFTER_BATCH = auto()
    BEFORE_COMPACTION = auto()
    AFTER_COMPACTION = auto()
    BEFORE_STOP = auto()
    BEFORE_SUBAGENT_STOP = auto()
    TURN_FAILED = auto()
    INTERRUPT = auto()
    SESSION_END = auto()

    # A member is its own identity, and Enum's hash of its name is slow.
    __hash__ = object.__hash__


STARTS = frozenset({Moment.SESSION_START, Moment.SUBAGENT_START})
OF_SUBAGENTS = frozenset({Moment.SUBAGENT_START, Moment.BEFORE_SUBAGENT_STOP})
REQUESTS = frozenset({Moment.BEFORE_REQUEST, Moment.AFTER_REQUEST})
CALL_GUARDS = frozenset({Moment.BEFORE_TOOL, Moment.APPROVAL})
CALLS = CALL_GUARDS | {Moment.AFTER_TOOL, Moment.TOOL_FAILED}
CALLS_AND_BATCH = CALLS | {Moment.AFTER_BATCH}
COMPACTIONS = frozenset({Moment.BEFORE_COMPACTION, Moment.AFTER_COMPACTION})
STOPS = frozenset({Moment.BEFORE_STOP, Moment.BEFORE_SUBAGENT_STOP})
NOTIFICATIONS = frozenset({Moment.TURN_FAILED, Moment.INTERRUPT, Moment.SESSION_END})
"""No turn waits for their hooks, and no answer of theirs changes anything."""

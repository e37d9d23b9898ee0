"""What one hook run came to."""

from typing import Any, Literal

from turnflow.classes import frozen

RunErrorCode = Literal[
    "timeout",
    "killed",  # by the host, as it ended the turn or the session
    "not_started",  # subject: the system's message
    "too_much_output",  # subject: stdout or stderr
    "changed",  # subject: the script or plugin that differs from what was trusted
    "mcp_error",  # subject: the server's message
    "http_error",  # subject: what went wrong
    "function_error",  # subject: what it raised, or what is wrong with its answer
    "missing_template_field",  # subject: the placeholder's path
]
FaultCode = Literal[
    RunErrorCode,
    "exit_code",  # subject: the last line of stderr
    "silent_exit_2",
    "missing_script",  # an exit 2 that the host takes for a script that is not there; subject as above
    "reported",  # in a recording; subject: Codex's own words, where they fit no other code
    "invalid_json",
    "plain_text",
    "unknown_field",  # from here on, subject: the field's path
    "missing_field",
    "wrong_value",
    "unsupported",  # subject: the field, with its value if only that is refused
    "block_without_reason",
    "reason_without_decision",
    "allow_without_rewrite",
    "rewrite_without_allow",
]


@frozen
class Fault:
    """Why the host counts a run as failed."""

    code: FaultCode
    subject: str | None = None
    exit_code: int | None = None
    """Negative for a signal."""


PermissionMode = Literal["default", "acceptEdits", "plan", "dontAsk", "auto", "bypassPermissions"]


@frozen(kw_only=True)
class Grant:
    """A change that a hook makes to the session's permissions: a new mode, or one more rule."""

    mode: PermissionMode | None = None
    behavior: Literal["allow", "ask", "deny"] = "allow"
    rule: str | None = None


@frozen(kw_only=True)
class Verdict:
    status: Literal["completed", "failed", "blocked", "stopped"]
    warning: str | None = None
    """`systemMessage`, or what the report of a compaction quotes of a run that failed."""
    context: str | None = None
    reason: str | None = None
    """Why it blocked. A run that also said `continue: false` has a reason and the status `stopped`."""
    stop_reason: str | None = None
    rewrite: Any = None
    """The call's new arguments, or after the tool its new response."""
    allows: bool = False
    asks: bool = False
    """The user is to be asked about the call."""
    defers: bool = False
    interrupts: bool = False
    """Its denial also interrupts the turn."""
    grants: tuple[Grant, ...] = ()
    hides_prompt: bool = False
    """The user is not shown the prompt that it blocked."""
    title: str | None = None
    """A new name for the session."""
    first_prompt: str | None = None
    """It starts a turn, as if the user had typed it."""
    wake_text: str | None = None
    """What an async hook has to say that cannot wait for the next prompt."""
    fault: Fault | None = None
    ignored_output: bool = False
    """It printed something that the host passes over in silence."""
    is_unknown: bool = False
    """The recorder kept only part of a very long answer, so the other fields say nothing."""

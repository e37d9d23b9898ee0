"""What one hook run came to."""

from typing import Any, Literal

from attrs import frozen

RunErrorCode = Literal[
    "timeout",
    "not_started",  # subject: the system's message
    "too_much_output",  # subject: stdout or stderr
    "changed",  # subject: the script or plugin that differs from what was trusted
    "mcp_error",  # subject: the server's message
    "missing_template_field",  # subject: the placeholder's path
]
FaultCode = Literal[
    RunErrorCode,
    "exit_code",  # subject: the last line of stderr
    "silent_exit_2",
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
    """Why Codex counts a run as failed."""

    code: FaultCode
    subject: str | None = None
    exit_code: int | None = None
    """Negative for a signal."""


@frozen(kw_only=True)
class Verdict:
    status: Literal["completed", "failed", "blocked", "stopped"]
    warning: str | None = None
    """`systemMessage`."""
    context: str | None = None
    reason: str | None = None
    """Why it blocked; for PostToolUse, the text that replaces the tool's output."""
    stop_reason: str | None = None
    rewrite: Any = None
    allows: bool = False
    fault: Fault | None = None
    ignored_output: bool = False
    """It printed something that Codex passes over in silence."""

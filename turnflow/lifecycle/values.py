"""The values that events carry."""

from operator import add, sub
from typing import Any, Literal

import attrs
from attrs import astuple, field

from turnflow.classes import frozen
from turnflow.hooks.verdict import PermissionMode

ApprovalPolicy = Literal["never", "on-request", "untrusted"]
Sandbox = Literal["read-only", "workspace-write", "danger-full-access"]
Ruling = Literal[
    "allowed",
    "needs_approval",
    "needs_hook_approval",  # an approval hook can allow the call, and nobody else is asked
    "insists_on_approval",  # not even a guard's allow spares the call the question
    "insists_and_suggests",  # the same, and approval hooks are told how the user could allow such calls
    "forbidden",
]
Answer = Literal["approve", "deny", "cancel", "pass"]
"""`cancel` ends the turn. With `pass` a reviewer leaves the question to the user."""
Route = Literal["tool", "subagents", "unknown", "inexact", "script"]
"""Who answers a call: the agent's tools, the lifecycle itself, or nobody, as the tool is unknown or the
arguments cannot be passed on exactly. The arguments are then kept as text. A script is run by the agent's
tools too, but hooks see only the calls that it makes."""
Trigger = Literal["user", "goal", "task_notification", "parent", "schedule", "teammate", "hook"]
"""What can start a turn that begins by asking the model."""
StartedBy = Literal[Trigger, "command", "deferred_call"]
CauseKind = Literal[
    "tool_result",
    "stop_hook",
    "user_input",
    "compaction",
    "goal",
    "max_tokens",
    "async_hook",
    "subagent",
    "model_not_done",
    "nudge",  # the host asked again with a note of its own, as after a reply with no visible output
    "unknown",
]


@frozen
class McpSource:
    """Which config declares an MCP server, for a host that tells its hooks."""

    server: str
    source: str


@frozen(kw_only=True)
class Settings:
    approval_policy: ApprovalPolicy = "never"
    sandbox: Sandbox = "danger-full-access"
    """None is enforced. It decides when the host asks or refuses."""
    refused_prompts: tuple[Literal["sandbox", "rules"], ...] = ()
    """The reasons for which a granular policy refuses a call, where it would otherwise ask."""
    permission_mode: PermissionMode = "default"
    """Claude Code has this in place of a policy and a sandbox."""
    context_window: int | None = None
    auto_compact_token_limit: int | None = None
    max_stop_continuations: int | None = 25
    """Per agent and turn. None is no cap, as in Codex."""
    max_steps: int | None = None
    """Model steps per agent and turn, whatever causes them. None is no limit, as in the hosts."""
    host_stop_cap: int | None = None
    """How many Stop continuations in a row the host itself honours. A tool call restarts that count."""
    max_retries: int = 4
    """How often a model request is sent again after a retryable error."""
    parallel_mcp_tools: tuple[str, ...] = ()
    """How the names of the MCP tools begin whose calls may overlap with others."""
    mcp_sources: tuple[McpSource, ...] = ()
    agent_types: tuple[str, ...] | None = None
    """The types of subagent that there are, if the host checks that."""
    home: str | None = None
    """The folder that `~` stands for, in a host whose tools and rules take that."""
    review: Literal["off", "on", "strict"] = "off"
    """Whether a reviewer is asked before the user. In strict mode it sees allowed calls too."""


@attrs.frozen
class Usage:
    input: int = 0
    """Includes `cached` and `cache_written`."""
    cached: int = 0
    output: int = 0
    cache_written: int = 0
    cache_written_1h: int = 0
    """The part of `cache_written` that is kept for an hour, which costs more."""

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(*map(add, astuple(self), astuple(other)))

    def __sub__(self, other: "Usage") -> "Usage":
        return Usage(*map(sub, astuple(self), astuple(other)))


@frozen
class UsagePart:
    """One of several requests that made up a step, such as that to an advisor."""

    model: str | None
    usage: Usage


@attrs.frozen(kw_only=True)
class Call:
    """A tool call as the model made it."""

    id: str
    name: str
    args: Any = field(factory=dict)
    route: Route = "tool"


@attrs.frozen(kw_only=True)
class Cause:
    """One reason why the model was asked again."""

    kind: CauseKind
    seq: int
    """The event behind it. In another program's file, its line."""
    text: str | None = None
    hook: str | None = None
    """The hook's id, or its command where the file names nothing else."""
    tool: str | None = None
    inferred: bool = False


@frozen(kw_only=True)
class Block:
    """One Stop hook's demand that the turn go on."""

    hook: str | None
    reason: str
    is_context: bool = False
    """The hook gave context and no block, which some hosts also take as a reason to go on."""

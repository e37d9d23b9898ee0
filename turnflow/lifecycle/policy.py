"""What a host's own policy is asked about a call, and what it answers."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from attrs import field, frozen

from turnflow.hooks.verdict import Grant
from turnflow.lifecycle.events import HooksSay
from turnflow.lifecycle.values import Call, Ruling, Settings

if TYPE_CHECKING:
    from turnflow.lifecycle.state import State


@frozen
class McpTool:
    """A tool as its server lists it and the config qualifies it."""

    server: str
    name: str
    approval_mode: str = "auto"
    annotations: Mapping[str, Any] = field(factory=dict)


@frozen(kw_only=True)
class PolicyQuestion:
    call: Call
    settings: Settings
    cwd: str
    mcp_tool: McpTool | None = None
    fed_command: Call | None = None
    """The call that started the running command to which this one writes."""
    project: str = ""
    """The folder in which the session began."""
    hooks_say: HooksSay | None = None
    grants: tuple[Grant, ...] = ()
    """What hooks have added to the session's permissions so far."""

    @classmethod
    def about(cls, call: Call, state: "State", mcp_tool: McpTool | None = None) -> "PolicyQuestion":
        open_call = state.caller_of(call.id).turn.calls.get(call.id)
        return cls(
            call=call,
            settings=state.opening.settings,
            cwd=state.cwd,
            project=state.opening.cwd,
            mcp_tool=mcp_tool,
            fed_command=open_call.fed_command if open_call else None,
            hooks_say=open_call.hooks_say if open_call else None,
            grants=state.grants,
        )


class Decision(NamedTuple):
    ruling: Ruling
    reason: str | None = None
    is_precaution: bool = False
    """The host asks only because the call looks dangerous, and not because the settings say so."""
    is_early: bool = False
    """The host forbids the call before any hook sees it."""


class HostPolicy(Protocol):
    """A host's policy, with the rules that the user's config adds to it."""

    def decide(self, question: PolicyQuestion, /) -> Decision: ...

    def removes(self, tool: str, /) -> bool:
        """Whether the model is not even offered this tool."""

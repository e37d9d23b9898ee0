"""What an agent brings to a session: a model, tools, a policy and approvers."""

from collections.abc import Awaitable, Sequence
from typing import Any, Literal, Protocol

from attrs import field, fields_dict, frozen

from turnflow.errors import TurnflowError
from turnflow.lifecycle.events import NoAnswer, ToolReturned
from turnflow.lifecycle.history import Item, ProviderItem
from turnflow.lifecycle.values import Answer, Call, Usage


@frozen(kw_only=True)
class ModelRequest:
    purpose: Literal["turn", "compact"]
    """For `compact`, reply with a summary of the history."""
    agent: str | None
    """A subagent's id; None for the main agent."""
    instructions: tuple[str, ...] = ()
    """What the user and hooks want of a summary."""
    _items: list[Item | ProviderItem] = field(repr=False)
    _length: int

    @property
    def history(self) -> list[Item | ProviderItem]:
        return self._items[: self._length]


@frozen(kw_only=True)
class Reply:
    text: str | None = None
    calls: Sequence[Call] = ()
    usage: Usage | None = None
    done: bool = True
    """False asks for another step even without a call."""
    response_id: str | None = None
    no_answer: NoAnswer | None = None
    """Why `text` is no answer, if it is none."""
    provider_items: Sequence[Any] = ()
    """JSON values that are logged, and come back in the history as `ProviderItem`s."""


class ModelError(TurnflowError):
    """Raise it from `respond` to fail the turn, or to have the request sent again."""

    def __init__(
        self,
        message: str,
        *,
        retryable: bool = False,
        status: int | None = None,
        retry_after: float = 0,
        overflow: bool = False,
    ) -> None:
        super().__init__(message)
        self.status = status
        """Of HTTP. Claude Code's rules go by it."""
        self.retryable = retryable
        self.retry_after = retry_after
        """A retry waits at least this many seconds."""
        self.overflow = overflow
        """The history does not fit the model's context. It is compacted, and the request is sent again."""


class Model(Protocol):
    def respond(self, request: ModelRequest, /) -> Awaitable[Reply]:
        """A steer or an interrupt cancels it."""


@frozen
class ToolResult:
    output: str = ""
    exit_code: int | None = None
    is_error: bool = False
    """The tool itself failed, so PostToolUse does not fire. A non-zero exit is no such failure."""
    response: Any = None
    """What PostToolUse sees as `tool_response`, if not `output`."""
    executed: bool = True
    process: int | None = None
    """The id under which the command still runs."""
    cwd: str | None = None
    """The folder that the command has made the session's."""
    duration_ms: int = 0
    file_seen: str | None = None
    """The file that the model has now read or written."""

    @classmethod
    def of(cls, returned: ToolReturned, **changes: Any) -> "ToolResult":
        return cls(**{name: getattr(returned, name) for name in fields_dict(cls)} | changes)


class Tools(Protocol):
    """It may also have `check(call)`, which says what is wrong with a change before hooks see it, and
    `removes(tool)`, which withholds a tool for subagents."""

    async def knows(self, call: Call, /) -> bool:
        """A call to an unknown tool fires no hook."""

    async def run(self, call: Call, /) -> ToolResult:
        """`call` has the arguments that hooks left it with. An interrupt cancels it."""


@frozen
class Forbidden:
    reason: str


PolicyRuling = (
    Literal["allowed", "needs_approval", "needs_hook_approval", "insists_on_approval", "insists_and_suggests"]
    | Forbidden
)


class Policy(Protocol):
    def __call__(self, call: Call, /) -> PolicyRuling | Awaitable[PolicyRuling]: ...


class Approver(Protocol):
    """The user, or a reviewer."""

    def __call__(self, call: Call, /) -> Awaitable[Answer]: ...

"""Hooks as the lifecycle knows them: those that may run, and those that are held back."""

from collections.abc import Mapping
from ipaddress import ip_address
from typing import Any, Literal
from urllib.parse import urlsplit

from turnflow.classes import frozen
from turnflow.hooks.event_rules import HookEvent, spelled

DEFAULT_TEXT_LIMIT = 2500
"""Tokens of hook text that the model sees before the rest spills to a file."""
GOAL_CHECK = "goal"
"""The source of a handler that stands in for the host's own check of a goal."""


@frozen(kw_only=True)
class Pin:
    """A script or a plugin's folder, and the hash that it must have when its hook starts."""

    path: str
    digest: str
    kind: Literal["script", "bundle"] = "script"


@frozen(kw_only=True)
class McpTarget:
    server: str
    tool: str
    input: dict[str, Any]


@frozen(kw_only=True)
class HttpTarget:
    """Its headers may hold secrets, so they are kept apart from it and never logged."""

    url: str
    is_allowed: bool = True
    """False if the host's config lists the URLs that hooks may call, and not this one."""

    @property
    def is_loopback(self) -> bool:
        return is_loopback(self.url)


def is_loopback(url: str) -> bool:
    try:
        host = urlsplit(url).hostname or ""
        return host == "localhost" or ip_address(host).is_loopback
    except ValueError:
        return False


@frozen(kw_only=True)
class Handler:
    """A hook that may run. It has a `command`, an `mcp` target, an `http` target or a `function`."""

    id: str
    """See `hook_id`."""
    event: HookEvent
    matcher: str | None = None
    condition: str | None = None
    """`if`: a permission rule that the call must fit."""
    agent_type: str | None = None
    """It runs only within subagents of this type, whose definition declares it."""
    command: str | None = None
    args: tuple[str, ...] | None = None
    """With these, `command` is a program that is started without a shell."""
    mcp: McpTarget | None = None
    http: HttpTarget | None = None
    function: str | None = None
    """The name of a Python function, which only the session that runs it holds."""
    timeout: float = 600
    is_async: bool = False
    wakes: bool = False
    """`asyncRewake`: it is async, and its exit 2 can start a turn."""
    fails_closed: bool = False
    """`onFailure: "block"`."""
    context_limit: int = DEFAULT_TEXT_LIMIT
    """0 is no limit."""
    status_message: str | None = None
    """What the user is shown while it runs."""
    source: str = "user"
    plugin_root: str | None = None
    plugin_data: str | None = None
    pins: tuple[Pin, ...] = ()
    modified: bool = False
    """It is known to have changed since it was trusted, so each run fails without starting."""

    @property
    def label(self) -> str:
        if self.function:
            return self.function
        if self.mcp:
            return f"{self.mcp.server}/{self.mcp.tool}"
        return self.http.url if self.http else " ".join((self.command or "", *(self.args or ())))

    @property
    def type(self) -> Literal["command", "mcp_tool", "http", "function"]:
        if self.function:
            return "function"
        return "mcp_tool" if self.mcp else "http" if self.http else "command"

    @property
    def plugin_variables(self) -> dict[str, str]:
        if self.plugin_root is None or self.plugin_data is None:
            return {}
        variables = {"PLUGIN_ROOT": self.plugin_root, "PLUGIN_DATA": self.plugin_data}
        return variables | {f"CLAUDE_{name}": value for name, value in variables.items()}

    @property
    def shell_line(self) -> str:
        """The command as the shell gets it."""
        return with_placeholders(self.command or "", self.plugin_variables)


def with_placeholders(text: str, variables: Mapping[str, str]) -> str:
    for name, value in variables.items():
        text = text.replace(f"${{{name}}}", value)
    return text


@frozen(kw_only=True)
class Withheld:
    """A declared hook that never runs. It is kept so that the log can say when it would have."""

    id: str
    event: HookEvent
    matcher: str | None = None
    label: str
    reason: Literal["untrusted", "modified", "disabled"]


def hook_id(event: HookEvent, order: int, path: str) -> str:
    """Codex's name for a hook, which serves for any host, as in `stop:0:/home/user/.codex/hooks.json`."""
    return f"{spelled(event, '-')}:{order}:{path}"

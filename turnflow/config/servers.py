"""The MCP servers in Codex's config."""

from collections.abc import Mapping
from typing import Any

from attrs import field, frozen

from turnflow.config.documents import ShapeError
from turnflow.config.lines import Place
from turnflow.config.shapes import COUNT, FLAG, LIST, TABLE, TEXT, TEXT_TABLE, TEXTS, Kind, record
from turnflow.hosts.codex.matcher import matches

_SECONDS = Kind(
    "a number of seconds",
    lambda value: isinstance(value, int | float) and not isinstance(value, bool) and 0 <= value < 2**63,
)
_STDIO = {"command": TEXT, "args": TEXTS, "env": TEXT_TABLE, "env_vars": LIST, "cwd": TEXT}
_HTTP = {
    "url": TEXT,
    "http_headers": TEXT_TABLE,
    "env_http_headers": TEXT_TABLE,
    "bearer_token_env_var": TEXT,
}
_FIELDS = {
    **_STDIO,
    **_HTTP,
    **dict.fromkeys(("enabled", "required", "supports_parallel_tool_calls"), FLAG),
    **dict.fromkeys(("startup_timeout_sec", "tool_timeout_sec"), _SECONDS),
    **dict.fromkeys(("enabled_tools", "disabled_tools"), TEXTS),
    "startup_timeout_ms": COUNT,
    "default_tools_approval_mode": TEXT,
    "tools": TABLE,
}


@frozen(kw_only=True)
class McpServer:
    """A server that is started as `command`, or reached at `url`."""

    name: str
    command: str | None = None
    args: tuple[str, ...] = ()
    env: Mapping[str, str] = field(factory=dict, repr=False)
    env_vars: tuple[str, ...] = ()
    """Names of variables to pass on from our own environment."""
    cwd: str | None = None
    url: str | None = None
    http_headers: Mapping[str, str] = field(factory=dict, repr=False)
    env_http_headers: Mapping[str, str] = field(factory=dict, repr=False)
    """Each header, and the variable that holds its value."""
    bearer_token_env_var: str | None = None
    startup_timeout: float = 30
    tool_timeout: float = 300
    inherits_environment: bool = False
    """Whether it gets all of our variables, and not only a few."""
    required: bool = False
    supports_parallel_tool_calls: bool = False
    enabled_tools: tuple[str, ...] | None = None
    disabled_tools: tuple[str, ...] = ()
    default_approval_mode: str = "auto"
    approval_modes: Mapping[str, str] = field(factory=dict)

    def offers(self, tool: str) -> bool:
        return (self.enabled_tools is None or tool in self.enabled_tools) and tool not in self.disabled_tools

    def approval_mode(self, tool: str) -> str:
        return self.approval_modes.get(tool, self.default_approval_mode)


def read_servers(table: Mapping[str, Any]) -> dict[str, McpServer]:
    """The enabled servers under `mcp_servers`. Raises ShapeError."""
    servers = {name: _read_server(name, entry, ("mcp_servers", name)) for name, entry in table.items()}
    return {name: server for name, server in servers.items() if table[name].get("enabled", True)}


def admitted(servers: dict[str, McpServer], allowed: Mapping[str, Any] | None) -> dict[str, McpServer]:
    """Requirements that list servers admit only those, and only with the identity that they give."""
    return {name: one for name, one in servers.items() if allowed is None or _is(one, allowed.get(name))}


def _is(server: McpServer, requirement: Any) -> bool:
    match requirement:
        case {"identity": {"command": {"executable": program, "args": list(rules)}}}:
            is_alike = program == server.command and len(rules) == len(server.args)
            return is_alike and all(map(_fits, server.args, rules))
        case {"identity": {"command": program}}:
            return bool(program == server.command)
        case {"identity": {"url": rule}}:
            return server.url is not None and _fits(server.url, rule)
    return False


def _fits(text: str, rule: Any) -> bool:
    match rule:
        case {"match": "prefix", "value": str(start)}:
            return text.startswith(start)
        case {"match": "regex", "expression": str(pattern)}:
            return matches(f"^(?:{pattern})$", (text,))
    return rule in (text, {"match": "exact", "value": text})


def _read_server(name: str, value: Any, place: Place) -> McpServer:
    entry = record(value, place, _FIELDS)
    if "command" not in entry and "url" not in entry:
        raise ShapeError(place, f"the MCP server {name} has no command and no url", "Give it one of them.")
    transport, foreign = ("command", _HTTP) if "command" in entry else ("url", _STDIO)
    if key := next((key for key in foreign if key in entry), None):
        raise ShapeError((*place, key), f"an MCP server with a {transport} takes no {key}", "Remove it.")
    same_name = (
        *_STDIO,
        *_HTTP,
        "required",
        "supports_parallel_tool_calls",
        "enabled_tools",
        "disabled_tools",
    )
    renamed = {
        "startup_timeout_sec": "startup_timeout",
        "tool_timeout_sec": "tool_timeout",
        "default_tools_approval_mode": "default_approval_mode",
    }
    given: dict[str, Any] = {
        renamed.get(key, key): tuple(item) if isinstance(item, list) else item
        for key, item in entry.items()
        if key in same_name or key in renamed
    }
    if "startup_timeout_ms" in entry:
        given.setdefault("startup_timeout", entry["startup_timeout_ms"] / 1000)
    given["env_vars"] = tuple(
        item
        if isinstance(item, str)
        else record(item, (*place, "env_vars", at), {"name": TEXT}, "name")["name"]
        for at, item in enumerate(entry.get("env_vars", ()))
    )
    given["approval_modes"] = {
        tool: mode
        for tool, settings in entry.get("tools", {}).items()
        if (mode := record(settings, (*place, "tools", tool), {"approval_mode": TEXT}).get("approval_mode"))
    }
    return McpServer(name=name, **given)

"""The MCP servers of a Claude Code session."""

import contextlib
import re
from collections.abc import Iterator, Mapping
from typing import Any

from turnflow.config.claude.files import table_at, table_in
from turnflow.config.claude.layers import ClaudeConfig
from turnflow.config.claude.plugins import ClaudePlugin
from turnflow.config.claude.trust import project_key
from turnflow.config.documents import ShapeError
from turnflow.config.servers import McpServer
from turnflow.config.shapes import TEXT, TEXT_TABLE, TEXTS, fields

_VARIABLE = re.compile(r"\$\{(\w+)(?::-([^}]*))?\}")
_STDIO = {"command": TEXT, "args": TEXTS, "env": TEXT_TABLE}
_HTTP = {"url": TEXT, "headers": TEXT_TABLE}


def read_servers(config: ClaudeConfig, plugins: list[ClaudePlugin]) -> dict[str, tuple[str, McpServer]]:
    """Each server by name, with its source. Claude Code passes over a faulty one and keeps the rest."""
    project = table_at(config.state, "projects", str(project_key(config.cwd)))
    servers = {}
    for source, entries, variables in _declared(config, plugins, project):
        environment = {**config.environment, "CLAUDE_PROJECT_DIR": str(config.cwd), **variables}
        for name, entry in entries.items():
            with contextlib.suppress(ShapeError):
                servers[name] = (source, _server(name, entry, environment, variables))
    return {name: each for name, each in servers.items() if name not in _names(project, "disabledMcpServers")}


def _declared(
    config: ClaudeConfig, plugins: list[ClaudePlugin], project: Mapping[str, Any]
) -> Iterator[tuple[str, Mapping[str, Any], dict[str, str]]]:
    """From the lowest precedence to the highest."""
    for plugin in plugins:
        variables = {"CLAUDE_PLUGIN_ROOT": str(plugin.root), "CLAUDE_PLUGIN_DATA": str(plugin.data)}
        for item in ("./.mcp.json", *plugin.listed("mcpServers")):
            table = table_in(path) if (path := plugin.path_of(item)) else table_at(item)
            entries = table_at(table.get("mcpServers", table))
            yield "dynamic", {f"plugin:{plugin.name}:{name}": entries[name] for name in entries}, variables
    yield "user", table_at(config.state, "mcpServers"), {}
    if config.trusted:
        refused = [
            *_names(project, "disabledMcpjsonServers"),
            *(config.texts("disabledMcpjsonServers") or ()),
        ]
        for folder in reversed((config.cwd, *config.cwd.parents)):
            entries = table_at(table_in(folder / ".mcp.json"), "mcpServers")
            yield "project", {name: entry for name, entry in entries.items() if name not in refused}, {}
    yield "local", table_at(project, "mcpServers"), {}


def _names(project: Mapping[str, Any], key: str) -> list[str]:
    return project[key] if TEXTS.accepts(project.get(key)) else []


def _server(name: str, value: Any, environment: Mapping[str, str], variables: dict[str, str]) -> McpServer:
    def expanded(text: str) -> str:
        """An unset variable without a default stays as it is written."""
        return _VARIABLE.sub(lambda v: environment.get(v[1], v[0] if v[2] is None else v[2]), text)

    def table(key: str) -> dict[str, str]:
        return {each: expanded(text) for each, text in value.get(key, {}).items()}

    if fields(value, (), {"type": TEXT}).get("type", "stdio") != "stdio":
        url = expanded(fields(value, (), _HTTP, "url")["url"])
        return McpServer(name=name, url=url, http_headers=table("headers"))
    return McpServer(
        name=name,
        command=expanded(fields(value, (), _STDIO, "command")["command"]),
        args=tuple(map(expanded, value.get("args", ()))),
        env=variables | table("env"),
        inherits_environment=True,
    )

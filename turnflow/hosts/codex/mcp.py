"""MCP tools in Codex: the names that the model and hooks get, which need approval, and what they return."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from typing import TYPE_CHECKING, Any

import orjson

from turnflow.hosts.codex.truncation import truncate_tokens

if TYPE_CHECKING:
    from turnflow.lifecycle.policy import McpTool

_PREFIX = "mcp__"
_MAX_NAME = 128
_RESULT_TOKENS = 12_000
_ODD_CHARACTER = re.compile(r"[^A-Za-z0-9_]")
_SERVER_NAME = re.compile(r"[A-Za-z0-9_:@/.-]+")


def plain_name(name: str) -> str:
    """Codex keeps only letters, digits and `_` in the name of a server or a tool."""
    return _ODD_CHARACTER.sub("_", name)


def joined_name(server: str, tool: str) -> str:
    """The name that hooks see, for a server's name or its namespace. It is right unless names collide."""
    return f"{_namespace(server).rstrip('_')}__{plain_name(tool).lstrip('_')}"


def split_name(name: str) -> tuple[str, str]:
    """The namespace, and the tool within it."""
    namespace, _, tool = name.rpartition("__")
    return namespace, tool


def may_offer(server: str, name: str) -> bool:
    """Whether `name` can be one of this server's tools, so that no other server need be started."""
    kept = _MAX_NAME - len(_suffix("")) - len("__")
    return _SERVER_NAME.fullmatch(server) is not None and name.startswith(
        _namespace(server).rstrip("_")[:kept]
    )


def tool_names(server: str, tools: Iterable[str], servers: Collection[str]) -> dict[str, str]:
    """By the name that hooks see, each tool's own. A name that collides or is too long gets a hash."""
    identity, namespace = f"{server}\0{server}\0", _namespace(server)
    if sum(_namespace(other) == namespace for other in servers) > 1:
        namespace += _suffix(identity)
    plain = {tool: plain_name(tool) for tool in tools}
    uses, names = Counter(plain.values()), {}
    for tool, name in plain.items():
        suffix = _suffix(f"{identity}\0{tool}\0{tool}")
        names[_fitted(namespace, name + suffix if uses[name] > 1 else name, suffix)] = tool
    return names


def is_for_the_model(listed: Mapping[str, Any]) -> bool:
    """A server may keep a tool for its own user interface."""
    match listed:
        case {"_meta": {"ui": {"visibility": list(audiences)}}}:
            return "model" in audiences
    return True


def needs_approval(tool: "McpTool") -> bool:
    hints = tool.annotations
    if tool.approval_mode in ("approve", "prompt"):
        return tool.approval_mode == "prompt"
    is_harmless = hints.get("destructiveHint") is False and hints.get("openWorldHint") is False
    return not (hints.get("readOnlyHint") is True or (tool.approval_mode == "auto" and is_harmless))


def for_model(result: Mapping[str, Any]) -> str:
    """A structured result stands in for the content, and a block that is not text is shown as JSON."""
    if (structured := result.get("structuredContent")) is not None:
        return truncate_tokens(orjson.dumps(structured).decode(), _RESULT_TOKENS)
    blocks = (block for block in result.get("content", ()) if block.get("type") not in ("image", "audio"))
    texts = (
        block["text"] if block.get("type") == "text" else orjson.dumps(block).decode() for block in blocks
    )
    return truncate_tokens("\n".join(texts), _RESULT_TOKENS)


def _namespace(server: str) -> str:
    return _PREFIX + plain_name(server).removeprefix(_PREFIX)


def _suffix(identity: str) -> str:
    from hashlib import sha1

    return "_" + sha1(identity.encode(), usedforsecurity=False).hexdigest()[:12]


def _fitted(namespace: str, name: str, suffix: str) -> str:
    room = _MAX_NAME - len(namespace) - len("__")
    if len(name) <= room:
        return joined_name(namespace, name)
    if room >= len(suffix):
        return joined_name(namespace, name[: room - len(suffix)] + suffix)
    return joined_name(namespace[: len(namespace) + room - len(suffix)], suffix)

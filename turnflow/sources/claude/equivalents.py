"""The call that Codex's model would have made in place of one of Claude Code's."""

from typing import Any

from turnflow.hosts.codex.mcp import plain_name
from turnflow.hosts.codex.tools import is_mcp
from turnflow.sources.rows import Row, mapping, string


def codex_call(name: str, args: Any) -> tuple[str, Any] | None:
    """None if Codex has no such tool. The arguments are None if the tool would have refused them."""
    fields = mapping(args)
    if name == "Bash":
        return "exec_command", {"cmd": fields.get("command")}
    if name in ("Write", "Edit", "MultiEdit"):
        body = _patch_body(string(fields.get("file_path")), _edits(name, fields))
        return "apply_patch", body and {"patch": "\n".join(["*** Begin Patch", *body, "*** End Patch"])}
    return (plain_name(name), args) if is_mcp(name) else None


def _edits(name: str, fields: Row) -> list[tuple[str, str]]:
    """Each old text and its replacement."""
    if name == "Write":
        return [("", string(fields.get("content")))]
    edits = fields.get("edits") if name == "MultiEdit" else [fields]
    listed = map(mapping, edits) if isinstance(edits, list) else ()
    return [(string(edit.get("old_string")), string(edit.get("new_string"))) for edit in listed]


def _patch_body(path: str, edits: list[tuple[str, str]]) -> list[str] | None:
    if not path or not edits:
        return None
    if len(edits) == 1 and not edits[0][0]:
        return [f"*** Add File: {path}", *_marked("+", edits[0][1])]
    chunks = (line for old, new in edits for line in ("@@", *_marked("-", old), *_marked("+", new)))
    return [f"*** Update File: {path}", *chunks]


def _marked(mark: str, text: str) -> list[str]:
    return [mark + line for line in text.removesuffix("\n").split("\n")] if text else []

"""The calls that one host's model would make in place of a call to the other's tools."""

import posixpath
import shlex
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from turnflow.hosts.claude import tools as claude
from turnflow.hosts.codex import tools as codex
from turnflow.hosts.codex.mcp import plain_name
from turnflow.hosts.codex.patch import FileEdit, PatchError, parse_patch
from turnflow.lifecycle.events import HostName

ToolUse = tuple[str, Any]
"""A tool's name and its arguments. Those are None if the tool would have refused the original's."""


def equivalent_calls(host: HostName, name: str, args: Any) -> list[ToolUse]:
    """`name` is a tool of the other host. The list is empty if `host` has nothing like it."""
    if codex.is_mcp(name):
        return [(plain_name(name) if host == "codex" else name, args)]
    return _TRANSLATORS[host](name, args if isinstance(args, dict) else {})


def _for_codex(name: str, args: Mapping[str, Any]) -> list[ToolUse]:
    if name == claude.SHELL:
        return [("exec_command", {"cmd": args.get("command")})]
    if name in ("Write", "Edit", "MultiEdit"):
        body = _patch_body(_text(args, "file_path"), _edits(name, args))
        return [("apply_patch", body and {"patch": "\n".join(["*** Begin Patch", *body, "*** End Patch"])})]
    return []


def _for_claude(name: str, args: Mapping[str, Any]) -> list[ToolUse]:
    if name == "apply_patch":
        try:
            edits = parse_patch(_text(args, "patch"))
        except PatchError:
            return [("Edit", None)]
        return [use for edit in edits for use in _file_calls(edit, _text(args, "workdir"))]
    if codex.hook_names(name) == (claude.SHELL,):
        return [(claude.SHELL, {"command": codex.command_of(name, args)})]
    if name.endswith("spawn_agent"):
        task, role = _text(args, "message"), _text(args, "agent_type")
        chosen = {"subagent_type": role} if role not in ("", "default") else {}
        return [(claude.SUBAGENT, {"description": task[:40], "prompt": task, **chosen})]
    return []


_TRANSLATORS: Mapping[HostName, Callable[[str, Mapping[str, Any]], list[ToolUse]]] = {
    "codex": _for_codex,
    "claude": _for_claude,
}


def _file_calls(edit: FileEdit, folder: str) -> Iterator[ToolUse]:
    """Claude Code has no tool that deletes or moves a file, so its model uses the shell."""
    path = posixpath.join(folder, edit.path)
    if edit.action == "add":
        lines = (line for hunk in edit.hunks for line in hunk.new)
        yield "Write", {"file_path": path, "content": "".join(f"{line}\n" for line in lines)}
    elif edit.action == "delete":
        yield claude.SHELL, {"command": shlex.join(["rm", path])}
    else:
        for hunk in edit.hunks:
            old, new = "\n".join(hunk.old), "\n".join(hunk.new)
            yield "Edit", {"file_path": path, "old_string": old, "new_string": new}
    if edit.move_to:
        yield claude.SHELL, {"command": shlex.join(["mv", path, posixpath.join(folder, edit.move_to)])}


def _text(fields: Any, name: str) -> str:
    value = fields.get(name) if isinstance(fields, Mapping) else None
    return value if isinstance(value, str) else ""


def _edits(name: str, args: Mapping[str, Any]) -> list[tuple[str, str]]:
    """Each old text and its replacement."""
    if name == "Write":
        return [("", _text(args, "content"))]
    edits = args.get("edits") if name == "MultiEdit" else [args]
    listed = edits if isinstance(edits, list) else ()
    return [(_text(edit, "old_string"), _text(edit, "new_string")) for edit in listed]


def _patch_body(path: str, edits: list[tuple[str, str]]) -> list[str] | None:
    if not path or not edits:
        return None
    if len(edits) == 1 and not edits[0][0]:
        return [f"*** Add File: {path}", *_marked("+", edits[0][1])]
    chunks = (line for old, new in edits for line in ("@@", *_marked("-", old), *_marked("+", new)))
    return [f"*** Update File: {path}", *chunks]


def _marked(mark: str, text: str) -> list[str]:
    return [mark + line for line in text.removesuffix("\n").split("\n")] if text else []

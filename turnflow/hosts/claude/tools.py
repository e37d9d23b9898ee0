"""Claude Code's tools as hooks see them."""

import posixpath
import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from turnflow.hosts.claude.commands import read_line
from turnflow.lifecycle.events import SessionOpened
from turnflow.lifecycle.values import Call, Settings

SHELL, SUBAGENT = "Bash", "Agent"
WRITERS = ("Write", "Edit", "NotebookEdit")
READERS = ("Read", "Grep", "Glob")
FILE_TOOLS = ("Read", "Write", "Edit")
WORKSPACE_TOOLS = (SHELL, *FILE_TOOLS)
UNEXECUTED_TOOLS = frozenset(
    {"NotebookEdit", "WebFetch", "WebSearch", "Skill", "AskUserQuestion", "EnterPlanMode", "ExitPlanMode"}
    | {"TaskCreate", "TaskGet", "TaskList", "TaskUpdate", "TaskStop", "CronCreate", "CronDelete", "CronList"}
    | {"EnterWorktree", "ExitWorktree", "ListAgents", "Monitor", "ScheduleWakeup"}
)
UNMODELLED_TOOLS = dict.fromkeys(("SendMessage", "Workflow"), "it starts the turns of subagents. Call Agent")

_NUMBER = (int, float)
_Fields = Mapping[str, type | tuple[type, ...]]
# The arguments that a tool requires, and then those that it allows.
_ARGUMENTS: Mapping[str, tuple[_Fields, _Fields]] = {
    SHELL: (
        {"command": str},
        {
            "description": str,
            "timeout": _NUMBER,
            "run_in_background": bool,
            "dangerouslyDisableSandbox": bool,
        },
    ),
    "Read": ({"file_path": str}, {"offset": int, "limit": int, "pages": str}),
    "Write": ({"file_path": str, "content": str}, {}),
    "Edit": ({"file_path": str, "old_string": str, "new_string": str}, {"replace_all": bool}),
    SUBAGENT: (
        {"description": str, "prompt": str},
        {"subagent_type": str, "model": str, "run_in_background": bool, "isolation": str, "name": str},
    ),
}
_PATH_ARGUMENTS = ("file_path", "notebook_path", "path")
_BINARY_ENDINGS = frozenset(
    {"bin", "exe", "dll", "so", "o", "a", "pyc", "class", "jar", "wasm", "db", "sqlite"}
    | {"zip", "tar", "gz", "mp3", "mp4", "ico", "ttf", "woff", "docx", "xlsx"}
)
_PATH_FIELDS = frozenset({*_PATH_ARGUMENTS, "filePath", "filenames"})
_WHOLE_NUMBER = re.compile(r"-?[0-9]{1,15}")
_ODD_CHARACTER = re.compile(r"[^A-Za-z0-9_-]")


class Folders(NamedTuple):
    """Those from which a path or a file pattern can start."""

    cwd: str
    project: str
    home: str | None = None

    @classmethod
    def of(cls, opening: SessionOpened, cwd: str) -> "Folders":
        return cls(cwd, opening.cwd, opening.settings.home)

    def resolved(self, path: str) -> str:
        if path == "~" or path.startswith("~/"):
            path = (self.home or "/nonexistent") + path[1:]
        return posixpath.normpath(posixpath.join(self.cwd, path))


def hook_names(tool: str) -> tuple[str, ...]:
    """The names that matchers are tried on. The first is `tool_name`."""
    return (SUBAGENT, "Task") if tool in (SUBAGENT, "Task") else (tool,)


def plain_name(name: str) -> str:
    """Claude Code keeps letters, digits, `_` and `-` in the name of an MCP server or tool."""
    return _ODD_CHARACTER.sub("_", name)


def mcp_prefix(server: str) -> str:
    return f"mcp__{plain_name(server)}__"


def command_of(tool: str, args: Any) -> str | None:
    command = args.get("command") if tool == SHELL and isinstance(args, dict) else None
    return command if isinstance(command, str) else None


def path_of(call: Call, folders: Folders) -> str | None:
    """The file or folder that a file tool works on."""
    if call.name not in (*READERS, *WRITERS) or not isinstance(call.args, dict):
        return None
    path = next((call.args[name] for name in _PATH_ARGUMENTS if name in call.args), ".")
    return folders.resolved(path) if isinstance(path, str) else None


def is_well_formed(tool: str, args: Any) -> bool:
    if not isinstance(args, dict):
        return False
    required, kinds = _ARGUMENTS.get(hook_names(tool)[0], ({}, {}))[0], _kinds_of(tool)
    takes_any = not required or tool in hook_names(SUBAGENT)
    return (
        required.keys() <= args.keys()
        and (takes_any or args.keys() <= kinds.keys())
        and all(isinstance(value, kinds[name]) for name, value in args.items() if name in kinds)
    )


def rewritten(tool: str, args: Any, updated_input: Any) -> Any:
    """`updatedInput` replaces the whole input. Arguments that the tool lacks are left out of it."""
    if tool in WORKSPACE_TOOLS and isinstance(updated_input, dict):
        updated_input = {name: value for name, value in updated_input.items() if name in _kinds_of(tool)}
    return updated_input if is_well_formed(tool, updated_input) else None


def tidied(tool: str, args: Any, cwd: str) -> Any:
    """What Claude Code makes of the model's arguments, before anything else sees them."""
    if tool not in WORKSPACE_TOOLS or not isinstance(args, dict):
        return args
    args = {name: _untexted(value, _kinds_of(tool).get(name, str)) for name, value in args.items()}
    if not is_well_formed(tool, args):
        return args
    if tool == SHELL:
        return args | {"command": args["command"].removeprefix(f"cd {cwd} && ")}
    text = {"Write": "content", "Edit": "new_string"}.get(tool)
    if text and not args["file_path"].lower().endswith((".md", ".mdx")):
        return args | {text: "\n".join(map(_without_trailing_blanks, args[text].split("\n")))}
    return args


def _kinds_of(tool: str) -> _Fields:
    required, optional = _ARGUMENTS.get(hook_names(tool)[0], ({}, {}))
    return {**required, **optional}


def _untexted(value: Any, kind: type | tuple[type, ...]) -> Any:
    """Models often send a number or a truth value as text."""
    if not isinstance(value, str) or kind is str:
        return value
    if kind is bool:
        return {"true": True, "false": False}.get(value, value)
    return int(value) if _WHOLE_NUMBER.fullmatch(value) else value


def _without_trailing_blanks(line: str) -> str:
    return line.rstrip() + ("\r" if line.endswith("\r") else "")


def with_defaults(call: Call) -> Any:
    is_edit = call.name == "Edit" and is_well_formed(call.name, call.args)
    return {**call.args, "replace_all": call.args.get("replace_all", False)} if is_edit else call.args


def tool_input(call: Call, folders: Folders) -> Any:
    """The arguments as the hooks of one call get them, with an absolute path."""
    if call.name not in FILE_TOOLS or not is_well_formed(call.name, call.args):
        return call.args
    return {**with_defaults(call), "file_path": path_of(call, folders)}


def is_binary_name(path: str) -> bool:
    return posixpath.splitext(path)[1].removeprefix(".").lower() in _BINARY_ENDINGS


def with_paths(tool: str, value: Any, change: Callable[[str], str]) -> Any:
    """A file's text may start with a slash too, so only an MCP tool's paths are told by their looks."""

    def changed(item: Any, holds_paths: bool) -> Any:
        if isinstance(item, dict):
            return {key: changed(each, holds_paths or key in _PATH_FIELDS) for key, each in item.items()}
        if isinstance(item, list):
            return [changed(each, holds_paths) for each in item]
        is_path = holds_paths and isinstance(item, str) and item.startswith("/") and "\n" not in item
        return change(item) if is_path else item

    return changed(value, tool.startswith("mcp__"))


def runs_alone(call: Call, settings: Settings) -> bool:
    """Only calls that change nothing overlap."""
    if (command := command_of(call.name, call.args)) is not None:
        return not read_line(command).only_reads
    return not (
        call.name in (*READERS, *hook_names(SUBAGENT)) or call.name.startswith(settings.parallel_mcp_tools)
    )

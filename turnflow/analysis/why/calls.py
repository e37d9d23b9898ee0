"""What a tool call amounts to: work or waiting, new or a repeat."""

import re
from functools import lru_cache
from typing import Any

import orjson

from turnflow.hooks.values import MAX_NESTING, nesting
from turnflow.hosts.codex.tools import command_of
from turnflow.sources.codex.javascript import tool_calls
from turnflow.sources.codex.tools import command_line

WAITING_TOOLS = frozenset({"wait", "sleep", "BashOutput", "TaskOutput", "AgentOutputTool"})
# These may come with a namespace in front.
WAITING_FOR_AGENTS = ("wait_agent", "list_agents")
EDITING_TOOLS = frozenset({"apply_patch", "Edit", "MultiEdit", "NotebookEdit", "Write"})
PLANNING_TOOLS = frozenset({"TodoWrite", "TaskCreate", "TaskUpdate", "update_plan"})
SHELL_ARGUMENTS = frozenset(
    {
        *("cmd", "command", "workdir", "description", "justification", "shell", "login", "tty"),
        *("timeout", "timeout_ms", "yield_time_ms", "max_output_tokens", "run_in_background"),
        *("sandbox_permissions", "prefix_rule", "dangerouslyDisableSandbox"),
    }
)
READING_TOOLS = frozenset({"Read", "Grep", "Glob", "LS", "WebFetch", "WebSearch", "read_file", "view_image"})
TELLING_ARGUMENTS = (
    "cmd",
    "command",
    "file_path",
    "pattern",
    "query",
    "url",
    "patch",
    "input",
    "skill",
    "description",
)
SLEEP = re.compile(r"\s*sleep +[\d.]+[smh]?\s*(?:$|;|&&)")
_GLUED_NAMESPACE = re.compile(r"(^| > )(collaboration|codex_app|image_gen|web(?=run$))(?=[a-z])")
PATCH_START = "*** Begin Patch"
_LONGEST_LABEL = 200


def is_poll(tool: str, args: Any) -> bool:
    """Whether the call only waits for something that is already running."""
    if tool in WAITING_TOOLS or tool.endswith(WAITING_FOR_AGENTS):
        return True
    if isinstance(args, dict):
        if tool == "write_stdin":
            return not args.get("chars")
        command = shell_command(args)
        return "sleep" in command and SLEEP.match(command) is not None
    called = _calls_in(tool, args)
    return bool(called) and all(is_poll(*inner) for inner in called)


def shell_command(args: Any) -> str:
    """Empty for a call that runs no command."""
    command = (args.get("cmd") or args.get("command")) if isinstance(args, dict) else None
    if isinstance(command, list):
        return command_line(command) or ""
    return command if isinstance(command, str) else ""


def _calls_in(tool: str, args: Any) -> list[tuple[str, Any]]:
    """The calls that a code-mode script spells out."""
    return tool_calls(args) if tool == "exec" and isinstance(args, str) else []


def subject_of(args: Any) -> str:
    """Equal for calls of one tool that do the same. A shell call's description and timeout change nothing."""
    subject = args
    if isinstance(args, dict) and args.keys() <= SHELL_ARGUMENTS and (command := shell_command(args)):
        return f"{command}\0{args['workdir']}" if args.get("workdir") else command
    if isinstance(subject, str):
        return subject
    try:
        return orjson.dumps(subject, option=orjson.OPT_SORT_KEYS).decode()
    except orjson.JSONEncodeError:
        return ""


def is_edit(tool: str, subject: str) -> bool:
    return tool in EDITING_TOOLS or PATCH_START in subject


def only_plans(tool: str) -> bool:
    return tool in PLANNING_TOOLS


def only_reads(tool: str) -> bool:
    return tool in READING_TOOLS


@lru_cache(maxsize=256)
def shown_name(tool: str) -> str:
    """Hooks, and so our events, know a tool with its namespace glued on: `collaborationspawn_agent`."""
    return _GLUED_NAMESPACE.sub(r"\1\2.", tool)


def _plain(args: dict[str, Any]) -> str:
    if nesting(args) > MAX_NESTING:
        return ""
    return ", ".join(f"{name}={value}" for name, value in sorted(args.items()))


def label(tool: str, args: Any) -> str:
    """The call in a few words, such as `exec_command: git commit`."""
    if isinstance(args, dict):
        args = next(filter(None, map(args.get, TELLING_ARGUMENTS)), None) or _plain(args)
    if isinstance(args, list):
        args = " ".join(word for word in args if isinstance(word, str))
    if not isinstance(args, str) or not args:
        return shown_name(tool)
    if len(called := _calls_in(tool, args)) == 1:
        command = command_of(*called[0])
        return f"{called[0][0]}: {command}"[:_LONGEST_LABEL] if command else called[0][0]
    return f"{shown_name(tool)}: {args[:_LONGEST_LABEL]}"

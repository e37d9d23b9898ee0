"""A call's name and arguments as `turnflow.hosts.codex.tools` knows them, whichever Codex made it."""

import shlex
from typing import Any

from turnflow.hosts.codex.mcp import joined_name
from turnflow.hosts.codex.tools import is_mcp

UNNAMED_NAMESPACES = ("functions", "goals", "multi_agent_v1")
ARGV_SHELLS = ("shell", "local_shell", "container.exec")
SCRIPT_FLAGS = ("-c", "-lc", "-Command", "/c")


def tool_name(namespace: str, name: str) -> str:
    if not namespace or namespace in UNNAMED_NAMESPACES:
        return name
    if is_mcp(namespace):
        return joined_name(namespace, name)
    return namespace + name


def scripted_tool_name(identifier: str) -> str:
    """A script writes `tools.namespace__name`."""
    namespace, _, name = identifier.rpartition("__")
    return tool_name(namespace, name)


def modernise(name: str, args: Any) -> tuple[str, Any]:
    if name == "apply_patch":
        patch = args.get("input", args.get("patch")) if type(args) is dict else args
        return name, {"patch": patch} if type(patch) is str else None
    if name in ARGV_SHELLS and type(args) is dict:
        argv, args = args.get("command"), {key: args[key] for key in args if key != "command"}
        if type(argv) is list and len(argv) == 2 and argv[0] in ("apply_patch", "applypatch"):
            return "apply_patch", {**args, "patch": argv[1]}
        return "exec_command", {**args, "cmd": command_line(argv)}
    return name, args


def command_line(argv: Any) -> str | None:
    """The script that a shell was given, or else the words as one would type them."""
    if type(argv) is not list:
        return argv if type(argv) is str else None
    words = list(map(str, argv))
    return words[-1] if 3 <= len(words) <= 4 and words[-2] in SCRIPT_FLAGS else shlex.join(words)

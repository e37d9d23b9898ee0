"""What a tool call amounts to: work or waiting, new or a repeat."""

import re
from typing import Any

import orjson

from turnflow.hooks.values import MAX_NESTING, nesting

_WAITING_TOOLS = frozenset({"wait", "sleep", "BashOutput", "TaskOutput", "AgentOutputTool"})
# These may come with a namespace in front.
_WAITING_FOR_AGENTS = ("wait_agent", "list_agents")
_TELLING_ARGUMENTS = ("cmd", "command", "file_path", "pattern", "query", "url", "patch", "input")
_SLEEP = re.compile(r"\s*sleep +[\d.]+[smh]?\s*(?:$|;|&&)")
# A pattern that opens with \b is searched for several times more slowly than one that opens with a word.
_SCRIPT_CALL = re.compile(r"tools\.(?<!\wtools\.)(\w+)\(")
_SCRIPT_COMMAND = re.compile(r"""cmd(?<!\wcmd)["']?\s*:\s*"((?:[^"\\]|\\.)*)\"""")
_TYPED_CHARACTERS = re.compile(r"""chars(?<!\wchars)["']?\s*:(?!\s*(?:""|''|``))""")
_GLUED_NAMESPACE = re.compile(r"(^| > )(collaboration|codex_app|image_gen|web(?=run$))(?=[a-z])")
_LONGEST_POLL_SCRIPT = 1000
_LONGEST_LABEL = 200


def is_poll(tool: str, args: Any) -> bool:
    """Whether the call only waits for something that is already running."""
    if tool in _WAITING_TOOLS or tool.endswith(_WAITING_FOR_AGENTS):
        return True
    if isinstance(args, dict):
        if tool == "write_stdin":
            return not args.get("chars")
        command = args.get("cmd") or args.get("command")
        if isinstance(command, list) and command:
            command = command[-1]
        return isinstance(command, str) and "sleep" in command and _SLEEP.match(command) is not None
    if tool != "exec" or not isinstance(args, str) or len(args) > _LONGEST_POLL_SCRIPT:
        return False
    if "tools.exec_command(" in args and "sleep" not in args:
        return False  # as most scripts are
    called = _SCRIPT_CALL.findall(args)
    command = _SCRIPT_COMMAND.search(args) if len(called) == 1 else None
    if not called or _TYPED_CHARACTERS.search(args):
        return False
    return all(is_poll(inner, {"cmd": command and command[1]}) for inner in called)


def fingerprint(tool: str, args: Any) -> int:
    """Equal for calls that do the same. A shell call's description and timeout change nothing."""
    subject = (args.get("cmd") or args.get("command") or args) if isinstance(args, dict) else args
    if isinstance(subject, str):
        return hash((tool, subject))
    try:
        return hash((tool, orjson.dumps(subject, option=orjson.OPT_SORT_KEYS)))
    except orjson.JSONEncodeError:
        return hash(tool)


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
        args = next((args[name] for name in _TELLING_ARGUMENTS if args.get(name)), None) or _plain(args)
    if isinstance(args, list):
        args = " ".join(word for word in args if isinstance(word, str))
    if not isinstance(args, str) or not args:
        return shown_name(tool)
    if tool == "exec" and len(called := _SCRIPT_CALL.findall(args)) == 1:
        command = _SCRIPT_COMMAND.search(args)
        return f"{called[0]}: {command[1]}"[:_LONGEST_LABEL] if command else called[0]
    return f"{shown_name(tool)}: {args[:_LONGEST_LABEL]}"

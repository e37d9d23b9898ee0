"""How hooks see a tool call, which is not how the model made it."""

import posixpath
import re
from collections.abc import Callable, Mapping
from typing import Any
from urllib.parse import quote

from turnflow.hooks.values import map_texts
from turnflow.hosts.codex.patch import is_patch
from turnflow.lifecycle.events import ToolReturned
from turnflow.lifecycle.values import Call, Settings

# Tools whose `tool_input` is {"command": ...}, and the argument that holds it.
_COMMAND_ARGUMENT = {"exec_command": "cmd", "shell_command": "command", "apply_patch": "patch"}
# The name that hooks see, then aliases that only matchers see.
_HOOK_NAMES = {
    "exec_command": ("Bash",),
    "shell_command": ("Bash",),
    "apply_patch": ("apply_patch", "Edit", "Write"),
    "spawn_agent": ("spawn_agent", "Agent"),
    **{
        name: (f"multi_agent_v1{name}",)
        for name in ("wait_agent", "close_agent", "send_input", "resume_agent")
    },
}
WORKSPACE_TOOLS = ("exec_command", "write_stdin", "apply_patch")
PATCH_PROGRAMS = ("apply_patch", "applypatch")
PROVIDED_PROGRAMS = (*PATCH_PROGRAMS, "rg")
"""Codex puts these on the path of each hook and command."""
UNMODELLED_TOOLS = {
    **dict.fromkeys(
        ("exec", "wait"), "it runs a script, whose inner calls fire the hooks. Script those calls"
    ),
    **dict.fromkeys(("tool_search", "web_search"), "it fires no tool hook. Leave it out"),
    **dict.fromkeys(("send_input", "resume_agent"), "it starts a subagent's turn. Spawn another subagent"),
}
UNEXECUTED_TOOLS = frozenset(
    {"view_image", "request_user_input", "list_agent_models", "get_goal", "create_goal", "update_goal"}
    | {"list_mcp_resources", "list_mcp_resource_templates", "read_mcp_resource"}
)
_ESCALATIONS = ("use_default", "require_escalated", "with_additional_permissions")


def _is_count(value: Any) -> bool:
    return type(value) is int and value >= 0


def _optional(fits: Callable[[Any], bool]) -> Callable[[Any], bool]:
    return lambda value: value is None or fits(value)


def _is_a(kind: type) -> Callable[[Any], bool]:
    return lambda value: type(value) is kind


_WAITING = {"yield_time_ms": _is_count, "max_output_tokens": _optional(_is_count)}
_ARGUMENTS: Mapping[str, Mapping[str, Callable[[Any], bool]]] = {
    "exec_command": {
        **_WAITING,
        **dict.fromkeys(("workdir", "shell", "justification"), _optional(_is_a(str))),
        "tty": _is_a(bool),
        "login": _optional(_is_a(bool)),
        "timeout_ms": _optional(_is_count),
        "sandbox_permissions": _optional(_ESCALATIONS.__contains__),
        "additional_permissions": _optional(_is_a(dict)),
        "prefix_rule": _optional(lambda value: type(value) is list and all(map(_is_a(str), value))),
    },
    "write_stdin": {**_WAITING, "chars": _is_a(str)},
}
PATCH_IN_SHELL = (
    r"(?s)\s*(?:cd +(?P<quote>['\"]?)(?P<folder>[^'\"\n&;|$]+?)(?P=quote) *&& *)?apply_?patch *"
    r"<<-? *(?P<mark_quote>['\"]?)(?P<mark>\w+)(?P=mark_quote) *\n"
    # The first line that holds only the mark ends the document, and nothing may follow it.
    r"(?>(?P<patch>.*?)\n(?P=mark)(?=\n|\s*\Z))\s*"
)
_PATH_IN_PATCH = re.compile(r"^(\*\*\* (?:\w+ File|Move to): )(/.*)", re.MULTILINE)


def hook_names(tool: str) -> tuple[str, ...]:
    """The names that matchers are tried on. The first is `tool_name`."""
    return _HOOK_NAMES.get(tool) or (tool,)


def command_of(tool: str, args: Any) -> str | None:
    """The command or patch of a shell or patch call."""
    command = args.get(_COMMAND_ARGUMENT.get(tool)) if isinstance(args, dict) else None
    return command if isinstance(command, str) else None


def is_well_formed(tool: str, args: Any) -> bool:
    """Codex turns any other call away before hooks see it."""
    command = command_of(tool, args)
    if tool == "apply_patch" and command is not None:
        return is_patch(command)
    if tool not in _ARGUMENTS or (command is None and fed_process(tool, args) is None):
        return command is not None or not (tool in _COMMAND_ARGUMENT or tool in _ARGUMENTS)
    checks = _ARGUMENTS[tool]
    return all(checks[name](value) for name, value in args.items() if name in checks)


def fed_process(tool: str, args: Any) -> int | None:
    process = args.get("session_id") if tool == "write_stdin" and isinstance(args, dict) else None
    return process if type(process) is int and abs(process) < 2**31 else None


def is_mcp(tool: str) -> bool:
    return tool.startswith("mcp__")


def call_facts(tool: str, args: Any, *, call_id: str, cwd: str, parent: str | None = None) -> dict[str, Any]:
    """The stdin fields of PreToolUse that describe a call. `parent` is a shell call that sent a patch."""
    facts = {"tool_name": hook_names(tool)[0], "tool_input": args, "tool_use_id": call_id, "cwd": cwd}
    if tool in _COMMAND_ARGUMENT:
        facts["tool_input"] = {"command": command_of(tool, args)}
        facts["cwd"] = working_folder(args, cwd)
    if tool == "apply_patch":
        facts["tool_target_is_remote"] = False
    if parent is not None:
        facts |= {"parent_tool_use_id": parent, "workspace_cwd": cwd}
    return facts


def tool_response(tool: str, output: str, exit_code: int | None) -> Any:
    """PostToolUse's `tool_response` for a result that is only text."""
    if is_mcp(tool):
        return {"content": [{"type": "text", "text": output}], "isError": False}
    if tool == "apply_patch":
        return f"Exit code: {exit_code or 0}\nWall time: 0 seconds\nOutput:\n{output}"
    return output


def approval_input(tool: str, args: Any, tool_input: Any) -> Any:
    """PermissionRequest's `tool_input`: a shell call's also has the model's justification."""
    justification = args.get("justification") if hook_names(tool) == ("Bash",) else None
    return tool_input if justification is None else {**tool_input, "description": justification}


def typing_input(call: Call, command: Call, cwd: str) -> dict[str, Any]:
    """PermissionRequest's `tool_input` for what `call` types into a command that has left the sandbox."""
    return {
        "session_id": call.args["session_id"],
        "chars": call.args.get("chars", ""),
        "parent_call_id": command.id,
        "approval_id": call.id,
        "environment_id": "local",
        "cwd": file_url(working_folder(command.args, cwd)),
        "tty": command.args.get("tty", False),
        "sandbox_permissions": command.args.get("sandbox_permissions"),
        "additional_permissions": None,
    }


def file_url(path: str) -> str:
    return f"file://{quote(path, errors='surrogateescape')}"


def working_folder(args: Any, cwd: str) -> str:
    workdir = args.get("workdir") if isinstance(args, dict) else None
    return posixpath.normpath(posixpath.join(cwd, workdir)) if workdir and isinstance(workdir, str) else cwd


def with_paths(tool: str, args: Any, change: Callable[[str], str]) -> Any:
    """A call's arguments, with `change` applied to each absolute path that a hook might open.

    Of a shell command, only a patch within it changes. `tool` and `args` may be those that hooks see.
    """

    def changed(text: str) -> str:
        if hook_names(tool)[0] in ("Bash", "apply_patch"):
            return _PATH_IN_PATCH.sub(lambda found: found[1] + change(found[2]), text)
        return change(text) if text.startswith("/") and "\n" not in text else text

    moved = map_texts(args, changed)
    if tool in _COMMAND_ARGUMENT and isinstance(args, dict) and str(args.get("workdir")).startswith("/"):
        moved["workdir"] = change(args["workdir"])
    return moved


def rewritten(tool: str, args: Any, updated_input: Any) -> Any:
    """The call's arguments after a hook's `updatedInput`; None if that does not fit the tool."""
    if tool not in _COMMAND_ARGUMENT:
        return None if isinstance(updated_input, str) else updated_input
    command = updated_input.get("command") if isinstance(updated_input, Mapping) else None
    return {**args, _COMMAND_ARGUMENT[tool]: command} if isinstance(command, str) else None


def misuses_patch(tool: str, args: Any) -> bool:
    """Whether a shell call is a bare patch, or sends one that does not parse. Codex runs neither."""
    if patch := patch_in_shell(tool, args):
        return not is_patch(patch["patch"])
    return hook_names(tool) == ("Bash",) and is_patch(command_of(tool, args) or "")


def patch_in_shell(tool: str, args: Any) -> dict[str, Any] | None:
    """The arguments of the `apply_patch` call that Codex makes of `apply_patch <<EOF` in a shell call."""
    command = command_of(tool, args) or ""
    could_hold_one = "patch" in command and hook_names(tool) == ("Bash",)
    found = re.fullmatch(PATCH_IN_SHELL, command) if could_hold_one else None
    if found is None:
        return None
    workdir = posixpath.join(str(args.get("workdir") or ""), found["folder"] or "")
    return {"patch": found["patch"], **({"workdir": workdir} if workdir else {})}


def inner_call(tool: str, args: Any) -> tuple[str, Any] | None:
    patch = patch_in_shell(tool, args)
    return ("apply_patch", patch) if patch else None


def runs_alone(call: Call, settings: Settings) -> bool:
    """Hooks included. The other calls of one reply overlap."""
    if is_mcp(call.name):
        return not call.name.startswith(settings.parallel_mcp_tools)
    return call.name == "apply_patch" or call.route == "subagents"


def made_up(call: Call, output: str, exit_code: int | None, cwd: str) -> ToolReturned:
    if is_mcp(call.name):
        return ToolReturned(call=call.id, output=output, is_error=bool(exit_code))
    return ToolReturned(
        call=call.id, output=output, exit_code=exit_code or 0 if call.name in WORKSPACE_TOOLS else exit_code
    )

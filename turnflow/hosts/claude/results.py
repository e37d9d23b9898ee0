"""What Claude Code's tools return to hooks, and what the model is told of a call."""

import difflib
import re
from typing import Any

import orjson
from attrs import evolve

from turnflow.hosts.claude.commands import read_line
from turnflow.hosts.claude.tools import SHELL, SUBAGENT, hook_names
from turnflow.hosts.claude.wording import spill_preview, without_middle
from turnflow.lifecycle import events as e
from turnflow.lifecycle.values import Call

Json = dict[str, Any]

_NO_MATCH = ("No matches found", "no_match")
_NOT_TRUE = ("Condition is false", "condition_false")
# For these programs, exit 1 is an answer and no failure.
_EXIT_1_MEANS = {
    **dict.fromkeys(("grep", "rg", "egrep", "fgrep"), _NO_MATCH),
    **dict.fromkeys(("test", "["), _NOT_TRUE),
    "diff": ("Files differ", "files_differ"),
    "find": ("Some directories were inaccessible", "partial"),
}
_SILENT_PROGRAMS = frozenset({"cd", "chmod", "cp", "export", "ln", "mkdir", "mv", "rm", "rmdir", "touch"})
MAX_OUTPUT = 30_000
_REFUSALS = {
    "unknown_tool": "No such tool available",
    "bad_arguments": "InputValidationError: the arguments do not fit the tool",
    "bad_rewrite": "a hook's updatedInput does not fit the tool",
    "inexact_arguments": "an argument cannot be passed on exactly. Send that value as a string",
}


def command_result(call: Call, printed: str, exit_code: int, reset_to: str | None = None) -> e.ToolReturned:
    """`reset_to` is the project, if the command ended outside it."""
    output = re.sub(r"\A(?:[^\S\n]*\n)+", "", printed).rstrip()
    output = output[:MAX_OUTPUT]
    programs = [each.words[0] for each in read_line(call.args["command"]).subcommands]
    meaning = _EXIT_1_MEANS.get(programs[-1]) if exit_code == 1 and programs else None
    if exit_code and not meaning:
        error = without_middle(f"Exit code {exit_code}\n{output}".rstrip())
        return e.ToolReturned(call=call.id, output=error, exit_code=exit_code, is_error=True)
    notice = f"\nShell cwd was reset to {reset_to}" if reset_to else ""
    response: Json = {"stdout": output, "stderr": notice, "interrupted": False, "isImage": False}
    if meaning:
        response |= {"returnCodeInterpretation": meaning[0], "exitMeaning": meaning[1]}
    response["noOutputExpected"] = _SILENT_PROGRAMS.issuperset(programs)
    told = _or_nothing((output + notice).lstrip("\n"))
    return e.ToolReturned(call=call.id, output=told, exit_code=exit_code, response=response)


def with_saved_output(returned: e.ToolReturned, printed: str, path: str) -> e.ToolReturned:
    """For a command whose output is too long for the model, and was saved whole."""
    saved = {"persistedOutputPath": path, "persistedOutputSize": len(printed.encode())}
    return evolve(returned, output=spill_preview(printed, 0, path), response=returned.response | saved)


def background_result(
    call: Call, task: str, printed: str = "", timeout_ms: float | None = None
) -> e.ToolReturned:
    response = {**command_result(call, printed, 0).response, "backgroundTaskId": task}
    response |= {"timedOutAfterMs": timeout_ms} if timeout_ms else {}
    output = f"{response['stdout']}\nThe command runs in the background: {task}".lstrip()
    return e.ToolReturned(call=call.id, output=output, response=response)


def read_result(call: Call, content: str, is_utf8: bool = True) -> e.ToolReturned:
    lines, start = (
        content.removeprefix("\ufeff").replace("\r\n", "\n").split("\n"),
        max(call.args.get("offset", 1), 1),
    )
    shown = lines[start - 1 :][: call.args.get("limit")]
    file = {"filePath": call.args["file_path"], "content": "\n".join(shown), "numLines": len(shown)}
    file |= {"startLine": start, "totalLines": len(lines)} | ({} if is_utf8 else {"notText": "not_utf8"})
    output = "\n".join(f"{number}\t{line}" for number, line in enumerate(shown, start))
    return e.ToolReturned(call=call.id, output=output, response={"type": "text", "file": file})


def write_result(call: Call, before: str | None, after: str, was_unread: bool = False) -> e.ToolReturned:
    """For Write and Edit. `before` is None for a new file."""
    args = call.args
    before = before and before.replace("\r\n", "\n")
    is_created = before is None and call.name == "Write"
    change = {"structuredPatch": [] if is_created else _hunks(before or "", after), "userModified": False}
    if call.name == "Write":
        response = {"type": "create" if before is None else "update", "filePath": args["file_path"]}
        response |= {"content": after, "originalFile": before, **change}
    else:
        response = {
            "filePath": args["file_path"],
            "oldString": args["old_string"],
            "newString": args["new_string"],
        }
        response |= {"originalFile": before or "", **change, "replaceAll": args.get("replace_all", False)}
        response |= {"contentNotInModelContext": True} if was_unread else {}
    output = f"The file {args['file_path']} has been {'created' if before is None else 'updated'}."
    return e.ToolReturned(call=call.id, output=output, response=response)


def mcp_result(call: Call, result: Json) -> e.ToolReturned:
    structured, is_error = result.get("structuredContent"), bool(result.get("isError"))
    response = (
        result.get("content", []) if structured is None or is_error else orjson.dumps(structured).decode()
    )
    return e.ToolReturned(call=call.id, output=_text_of(response) or "", is_error=is_error, response=response)


def made_up(call: Call, output: str, exit_code: int | None, cwd: str) -> e.ToolReturned:
    if call.name == SHELL:
        return command_result(call, output, exit_code or 0)
    if exit_code:
        return e.ToolReturned(call=call.id, output=output, is_error=True)
    if call.name == "Read":
        return read_result(call, output)
    if call.name == "Write":
        return write_result(call, None, call.args["content"])
    if call.name == "Edit":
        return write_result(call, call.args["old_string"], call.args["new_string"])
    if call.name.startswith("mcp__"):
        return mcp_result(call, {"content": [{"type": "text", "text": output}]})
    return e.ToolReturned(call=call.id, output=output)


def is_interrupted(result: e.ToolReturned) -> bool:
    """Whether it is the result of a subagent that was interrupted."""
    return bool(result.response == {"interrupted": True})


def replaced_text(tool: str, response: Any) -> str | None:
    """What the model gets of a hook's new response. None if that does not have the tool's own shape."""
    if tool.startswith("mcp__"):
        return orjson.dumps(response).decode() if isinstance(response, dict) else _text_of(response)
    match tool, response:
        case "Bash", {"stdout": str(stdout), "stderr": str(stderr), "interrupted": bool()}:
            return _or_nothing("\n".join(filter(None, (stdout.strip("\n"), stderr.strip()))))
        case "Read", {
            "type": "text",
            "file": {"content": str(content), "filePath": str(), "numLines": int()},
        }:
            return content
    return None


def content_of(call: Call, returned: e.ToolReturned | None, end: e.ToolEnded) -> str | list[Any]:
    """What the model gets. An MCP tool and a subagent give it blocks."""
    if not returned or not isinstance(end, e.ToolFinished) or end.feedback is not None:
        return result_text(call, end)
    if returned.is_error:
        return returned.output
    if SUBAGENT in hook_names(call.name):
        return [{"type": "text", "text": returned.output}]
    return returned.response if isinstance(returned.response, list) else returned.output


def result_text(call: Call, end: e.ToolEnded) -> str:
    match end:
        case e.ToolFinished():
            return end.feedback or ""
        case e.ToolBlocked():
            reason = end.reason or "blocked without a reason"
            return f"PreToolUse:{hook_names(call.name)[0]} hook error: {reason}"
        case e.ToolDenied():
            return end.reason or f"The call was denied by the {end.by}."
        case e.ToolRefused():
            return (
                f"<tool_use_error>{end.problem or f'{call.name}: {_REFUSALS.get(end.code)}'}</tool_use_error>"
            )
        case e.ToolDeferred():
            return "The call was put off, and a new prompt came before it was made."
        case e.ToolAborted(outcome_unknown=True):
            return (
                "The session crashed while this call ran. Its outcome is unknown, and it was not run again."
            )
    return "The user interrupted the turn, so the call did not finish."


def _or_nothing(output: str) -> str:
    return output or "(Bash completed with no output)"


def _text_of(content: Any) -> str | None:
    if not isinstance(content, list):
        return content if isinstance(content, str) else None
    blocks = [block.get("resource", block) for block in content if isinstance(block, dict)]
    return "\n".join(
        block["text"] for block in blocks if isinstance(block, dict) and isinstance(block.get("text"), str)
    )


def _hunks(before: str, after: str) -> list[Json]:
    old, new = before.splitlines(), after.splitlines()
    hunks = []
    for group in difflib.SequenceMatcher(None, old, new).get_grouped_opcodes():
        lines: list[str] = []
        for kind, old_from, old_to, new_from, new_to in group:
            lines += ((" " if kind == "equal" else "-") + line for line in old[old_from:old_to])
            lines += ("+" + line for line in new[new_from:new_to] if kind != "equal")
        hunk: Json = {"oldStart": group[0][1] + 1, "oldLines": group[-1][2] - group[0][1]}
        hunks.append(
            hunk | {"newStart": group[0][3] + 1, "newLines": group[-1][4] - group[0][3], "lines": lines}
        )
    return hunks

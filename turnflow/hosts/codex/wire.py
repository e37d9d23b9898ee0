"""History items in the Responses API's form, which Codex's rollouts use too."""

from typing import Any

import orjson

from turnflow.hosts.codex.tools import command_of
from turnflow.lifecycle.history import HookPrompt, Item, Message, ToolOutput
from turnflow.lifecycle.values import Block, Call

Json = dict[str, Any]

_WRAPPERS = {
    "summary": "What follows is a summary of the conversation so far.\n{}",
    "subagent": "<subagent_notification>\n{}\n</subagent_notification>",
    "interrupted": "<turn_aborted>\nThe turn was interrupted. Calls may have run in part.\n</turn_aborted>",
}


def response_item(item: Item, *, freeform_patches: bool) -> Json:
    """Codex offers `apply_patch` as a freeform tool, whose input is the bare patch."""
    if isinstance(item, HookPrompt):
        return _message("user", [_hook_prompt(block) for block in item.blocks])
    if isinstance(item, Message):
        role = {"assistant": "assistant", "context": "developer"}.get(item.kind, "user")
        return _message(role, [_WRAPPERS.get(item.kind, "{}").format(item.text)])
    call = item if isinstance(item, Call) else item.call
    freeform = freeform_patches and call.name == "apply_patch"
    kind = "custom_tool_call" if freeform else "function_call"
    if isinstance(item, ToolOutput):
        return {"type": f"{kind}_output", "call_id": call.id, "output": _header(item) + item.text}
    if freeform:
        return {
            "type": kind,
            "name": call.name,
            "input": command_of(call.name, call.args) or "",
            "call_id": call.id,
        }
    return {
        "type": kind,
        "name": call.name,
        # Arguments that did not parse were kept as the text that the model wrote.
        "arguments": call.args if isinstance(call.args, str) else orjson.dumps(call.args).decode(),
        "call_id": call.id,
    }


def _message(role: str, texts: list[str]) -> Json:
    kind = "output_text" if role == "assistant" else "input_text"
    return {"type": "message", "role": role, "content": [{"type": kind, "text": text} for text in texts]}


def _hook_prompt(block: Block) -> str:
    from html import escape

    hook, reason = escape(block.hook or ""), escape(block.reason, quote=False)
    return f'<hook_prompt hook_run_id="{hook}">{reason}</hook_prompt>'


def _header(output: ToolOutput) -> str:
    if output.process is not None:
        return f"Chunk ID: {output.call.id}\nProcess running with session ID {output.process}\nOutput:\n"
    if output.exit_code is None:
        return ""
    if output.call.name in ("exec_command", "write_stdin"):
        return f"Chunk ID: {output.call.id}\nProcess exited with code {output.exit_code}\nOutput:\n"
    return f"Exit code: {output.exit_code}\nOutput:\n"

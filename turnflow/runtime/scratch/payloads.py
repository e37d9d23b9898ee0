"""The places on a hook's stdin that hold a call's paths."""

from collections.abc import Callable, Mapping
from typing import Any

from turnflow.hooks.values import map_texts
from turnflow.lifecycle.host import Host

Change = Callable[[str], str]


def with_calls_moved(
    host: Host, stdin: Mapping[str, Any], *, before: Change, after: Change, in_text: Change | None = None
) -> dict[str, Any]:
    """`before` changes the paths of a call that has yet to run, and `after` those of one that has.

    `in_text` changes every text of a call's input, such as a command.
    """

    def moved(call: Mapping[str, Any], has_run: bool) -> dict[str, Any]:
        tool, changed = call["tool_name"], dict(call)
        tool_input = host.tools.with_paths(tool, call["tool_input"], after if has_run else before)
        changed["tool_input"] = map_texts(tool_input, in_text) if in_text else tool_input
        # What an MCP server returned is its own data, and no file of this call.
        if isinstance(response := call.get("tool_response"), dict) and not tool.startswith("mcp__"):
            changed["tool_response"] = host.tools.with_paths(tool, response, after)
        return changed

    if "tool_calls" in stdin:
        return {**stdin, "tool_calls": [moved(call, True) for call in stdin["tool_calls"]]}
    return (
        moved(stdin, "tool_response" in stdin or "error" in stdin) if "tool_input" in stdin else dict(stdin)
    )

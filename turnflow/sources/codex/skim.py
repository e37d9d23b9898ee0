"""Reads a long line by its two ends where no event needs its body. Half of a rollout's bytes are such."""

import re

import orjson

from turnflow.sources.codex.outputs import NOTABLE
from turnflow.sources.codex.vocabulary import PASSED_OVER
from turnflow.sources.rows import Row

_ROW_START = b'{"timestamp":"'
_HEAD_BYTES = 400
_TAIL_BYTES = 1000  # which holds a usage record
# Only what Codex itself writes. A line with other spacing or key order is parsed, to the same effect.
_HEAD = re.compile(
    r'\{"timestamp":"([-+:.0-9TZ]*+)",(?:"ordinal":([0-9]{1,18}),)?'
    r'"type":"([^"]++)","payload":\{(?:"type":"([^"]++)",'
    r'(?:(?:"id":"[^"]*+",)?"call_id":"([-_0-9A-Za-z]++)","output":(?:\[\{"type":"input_text","text":)?'
    r'"([ !#-\[\]-~]{0,48})'
    r'|"thread_id":"[^"]*+","turn_id":"[^"]*+","item":\{"type":"([^"]++)","id":"(exec-)?)?)?'
)
_BODILESS = {"reasoning", "exec_command_end", "mcp_tool_call_end", *PASSED_OVER}
_OUTPUTS = ("function_call_output", "custom_tool_call_output")
_DISPLAY_ITEMS = ("AgentMessage", "Reasoning", "CommandExecution", "FileChange", "McpToolCall")
_AFTER_COMMAND = b'],"cwd":"'


def skim(line: bytes) -> Row | None:
    head = _HEAD.match(line[:_HEAD_BYTES].decode("latin-1"))
    if head is None:
        return None
    time, ordinal, envelope, kind, call, output, item, is_inner = head.groups()
    payload: Row | None = None
    if call and kind in _OUTPUTS and not NOTABLE.match(output):
        payload = {"type": kind, "call_id": call, "output": output}
    elif (kind or envelope) in _BODILESS:
        payload = {"type": kind}
    elif envelope == "turn_context":
        # Older versions repeat their instructions in one for each request. Few are needed.
        payload = {"line": line}
    elif item in _DISPLAY_ITEMS and not is_inner:
        payload = {"type": kind, "item": {"type": item}}
    elif item != "CommandExecution":
        return None
    # A line that was cut has no such end, or has the next record joined to it.
    if not line.endswith(b"}}\n") or line.rfind(_ROW_START, -_TAIL_BYTES) >= 0:
        return None
    if payload is None:
        end = line.find(_AFTER_COMMAND)
        row: Row = orjson.loads(line[:end] + b"]}}}" if end > 0 else line)
        return row
    return {"timestamp": time, "ordinal": ordinal and int(ordinal), "type": envelope, "payload": payload}


def whole_context(payload: Row) -> Row:
    """A `turn_context`, even if it was skimmed."""
    line = payload.get("line")
    whole: Row = orjson.loads(line)["payload"] if type(line) is bytes else payload
    return whole

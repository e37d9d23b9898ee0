"""Reads a long line by its two ends where no event needs its body. Half of a rollout's bytes are such."""

import re

import orjson

from turnflow.sources.codex.outputs import NOTABLE
from turnflow.sources.codex.vocabulary import PASSED_OVER
from turnflow.sources.rows import Row

_ROW_START = b'{"timestamp":"'
_TAIL_BYTES = 600
# Only what Codex itself writes. A line with other spacing or key order is parsed, to the same effect.
_HEAD = re.compile(
    r'\{"timestamp":"([-+:.\w]*+)",(?:"ordinal":(\d{1,18}),)?"type":"(\w++)","payload":\{(?:"type":"(\w++)",'
    r'(?:(?:"id":"[-\w]*+",)?"call_id":"([-\w]++)","output":(?:\[\{"type":"input_text","text":)?'
    r'"([ !#-\[\]-~]{0,48})'
    r'|"thread_id":"[-\w]*+","turn_id":"[-\w]*+","item":\{"type":"(\w++)","id":"(exec-)?)?)?',
    re.ASCII,
)
_HEAD_BYTES = 400
_BODILESS = {"reasoning", "exec_command_end", *PASSED_OVER}
_OUTPUTS = ("function_call_output", "custom_tool_call_output")
_DISPLAY_ITEMS = ("AgentMessage", "Reasoning", "CommandExecution", "FileChange", "McpToolCall")
_AFTER_COMMAND = b'],"cwd":"'


def skim(line: bytes) -> Row | None:
    head = _HEAD.match(line[:_HEAD_BYTES].decode("latin-1"))
    # A line that was cut has no such end, or has the next record joined to it.
    if head is None or not line.endswith(b"}}\n") or line.find(_ROW_START, -_TAIL_BYTES) >= 0:
        return None
    time, ordinal, envelope, kind, call, output, item, is_inner = head.groups()
    payload: Row
    if call and kind in _OUTPUTS and not NOTABLE.match(output):
        payload = {"type": kind, "call_id": call, "output": output}
    elif (kind or envelope) in _BODILESS:
        payload = {"type": kind}
    elif item in _DISPLAY_ITEMS and not is_inner:
        payload = {"type": kind, "item": {"type": item}}
    elif item == "CommandExecution" and (end := line.find(_AFTER_COMMAND)) > 0:
        row: Row = orjson.loads(line[:end] + b"]}}}")
        return row
    else:
        return None
    return {"timestamp": time, "ordinal": ordinal and int(ordinal), "type": envelope, "payload": payload}

"""Reads a long line by its two ends where no event needs its body. Half of a rollout's bytes are such."""

import re

from turnflow.sources.codex.outputs import NOTABLE
from turnflow.sources.codex.vocabulary import PASSED_OVER
from turnflow.sources.rows import Row

_ROW_START = b'{"timestamp":"'
_TAIL_BYTES = 600
# Only what Codex itself writes. A line with other spacing or key order is parsed, to the same effect.
_HEAD = re.compile(
    rb'\{"timestamp":"([-+:.\w]*+)",(?:"ordinal":(\d{1,18}),)?"type":"(\w++)","payload":\{(?:"type":"(\w++)",'
    rb'(?:(?:"id":"[-\w]*+",)?"call_id":"([-\w]++)","output":'
    rb'(?:\[\{"type":"input_text","text":)?"([ !#-\[\]-~]{0,48})'
    rb'|"thread_id":"[-\w]*+","turn_id":"[-\w]*+","item":\{"type":"(\w++)","id":"(?!exec-))?)?'
)
_BODILESS = {b"reasoning", b"world_state", *(kind.encode() for kind in PASSED_OVER)}
_OUTPUTS = (b"function_call_output", b"custom_tool_call_output")
_DISPLAY_ITEMS = (b"AgentMessage", b"Reasoning", b"CommandExecution", b"FileChange", b"McpToolCall")


def skim(line: bytes) -> Row | None:
    head = _HEAD.match(line)
    if head is None:
        return None
    time, ordinal, envelope, kind, call, output, item = head.groups()
    payload: Row
    if call and kind in _OUTPUTS:
        payload = {"type": kind.decode(), "call_id": call.decode(), "output": output.decode()}
        if NOTABLE.match(payload["output"]):
            return None
    elif item in _DISPLAY_ITEMS and kind == b"item_completed":
        payload = {"type": "item_completed", "item": {"type": item.decode()}}
    elif (kind or envelope) in _BODILESS or kind == b"exec_command_end":
        payload = {"type": kind and kind.decode()}
    else:
        return None
    # A line that was cut has no such end, or has the next record joined to it.
    if not line.endswith(b"}}\n") or line.find(_ROW_START, -_TAIL_BYTES) >= 0:
        return None
    return {
        "timestamp": time.decode(),
        "ordinal": ordinal and int(ordinal),
        "type": envelope.decode(),
        "payload": payload,
    }

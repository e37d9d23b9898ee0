"""Which program wrote a file, judged by its first records."""

import re
from codecs import BOM_UTF8
from collections.abc import Iterable
from os import PathLike
from typing import NamedTuple

from turnflow.lifecycle.events import Program
from turnflow.log.blocks import Unreadable
from turnflow.sources.bulk import thinned
from turnflow.sources.problems import NotASessionError
from turnflow.sources.rows import Row, mapping, salvage, string

_MAX_LINES = 1000
_MAX_BYTES = 32 * 2**20
_LOG_START = b'{"seq":1,"type":"LogStarted"'
_LONE_CARRIAGE_RETURN = re.compile(rb"\}\s*\r\s*\{")
_PRETTY_START = re.compile(rb'\{(?:\Z|\r\s*")')
_WIDE_ENCODINGS = ("UTF-32LE", "UTF-32BE", "UTF-16LE", "UTF-16BE")
_CODEX_ENVELOPES = {"session_meta", "response_item", "event_msg", "turn_context", "compacted"}
_CODEX_STREAM_KEYS = {
    "thread.started": "thread_id",
    "turn.started": "type",
    "item.started": "item",
    "item.completed": "item",
}
# The key that marks each type of row as Claude Code's.
_CLAUDE_CODE_KEYS = {
    "attachment": "isSidechain",
    "system": "isSidechain",
    "queue-operation": "sessionId",
    "summary": "leafUuid",
    "file-history-snapshot": "messageId",
}


class Head(NamedTuple):
    program: Program
    row: Row
    """The record that told."""


def recognise(path: str | PathLike[str], lines: Iterable[bytes]) -> Head:
    size, first = 0, b""
    for number, line in enumerate(lines, 1):
        if not first and (first := line.removeprefix(BOM_UTF8).strip()):
            _refuse_other_text(path, number, first)
        for row in salvage(thinned(line))[0]:
            if program := _program_of(row):
                return Head(program, row)
        if line.startswith(_LOG_START):
            return Head("turnflow", {})
        size += len(line)
        if number >= _MAX_LINES or size > _MAX_BYTES:
            first = first or line
            break
    if not first:
        raise NotASessionError(f"{path}: the file is empty")
    why = f" (line {number}: {line.decode()})" if isinstance(line, Unreadable) else ""
    raise NotASessionError(f"{path}: not a session file: {_what_it_holds(first)}{why}")


def _refuse_other_text(path: str | PathLike[str], number: int, first: bytes) -> None:
    """Some records could be salvaged from such text, and would pass for the whole session."""
    for encoding in _WIDE_ENCODINGS if b"\0" in first[:8] else ():
        has_mark = first.startswith(mark := "\ufeff".encode(encoding))
        if first.removeprefix(mark).startswith(("{".encode(encoding), "[".encode(encoding))):
            name = encoding[:-2] if has_mark else encoding
            raise NotASessionError(
                f"{path}: the text is {name}, and a session file is UTF-8. "
                f"Convert it with `iconv -f {name} -t UTF-8`."
            )
    if first.startswith(b"{") and b"\r" in first and _LONE_CARRIAGE_RETURN.search(first):
        raise NotASessionError(
            f"{path}: line {number} holds several records, as lines end in a carriage return (CR) alone. "
            "Convert it with `tr '\\r' '\\n'`."
        )


def _what_it_holds(first: bytes) -> str:
    if any(row.get("type") == "result" and "session_id" in row for row in salvage(thinned(first))[0]):
        return (
            "it holds only the result of a run of Claude Code, without its steps. "
            "Run that with `--output-format stream-json --verbose`, or give the session's id."
        )
    if _PRETTY_START.match(first):
        return (
            "its JSON is pretty-printed over several lines, and a session has one record on each line. "
            "If it is a session, convert it with `jq -c .`."
        )
    return "it holds no turnflow log, and no session or stream of Codex or Claude Code"


def is_bare_header(row: Row) -> bool:
    """The first line of Codex's oldest rollouts, which have no envelope."""
    return "id" in row and "timestamp" in row and "instructions" in row and "type" not in row


def _program_of(row: Row) -> Program | None:
    kind = string(row.get("type"))
    if "seq" in row and "sum" in row and kind:
        return "turnflow"
    if kind in _CODEX_ENVELOPES and isinstance(row.get("payload"), dict):
        return "codex"
    if is_bare_header(row) or row.get("record_type") == "state":
        return "codex"
    if _CODEX_STREAM_KEYS.get(kind) in row:
        return "codex-stream"
    if kind in ("user", "assistant") and "content" in mapping(row.get("message")):
        if "sessionId" in row or "parentUuid" in row:
            return "claude-code"
        return "claude-code-stream" if "session_id" in row else None
    if kind == "system" and row.get("subtype") == "init" and "session_id" in row:
        return "claude-code-stream"
    return "claude-code" if _CLAUDE_CODE_KEYS.get(kind) in row else None

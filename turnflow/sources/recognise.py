"""Which program wrote a file, judged by its first records."""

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
_CODEX_ENVELOPES = {"session_meta", "response_item", "event_msg", "turn_context", "compacted"}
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
    size, blank = 0, True
    for number, line in enumerate(lines, 1):
        rows, problem = salvage(thinned(line))
        for row in rows:
            if program := _program_of(row):
                return Head(program, row)
        if line.startswith(_LOG_START):
            return Head("turnflow", {})
        blank = blank and not rows and not problem
        size += len(line)
        if number >= _MAX_LINES or size > _MAX_BYTES:
            blank = False
            break
    if blank:
        raise NotASessionError(f"{path}: the file is empty")
    why = f" (line {number}: {line.decode()})" if isinstance(line, Unreadable) else ""
    raise NotASessionError(
        f"{path}: not a session file: it holds no turnflow log, Codex rollout or Claude Code transcript{why}"
    )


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
    if kind in ("user", "assistant") and "content" in mapping(row.get("message")):
        return "claude-code" if "sessionId" in row or "parentUuid" in row else None
    return "claude-code" if _CLAUDE_CODE_KEYS.get(kind) in row else None

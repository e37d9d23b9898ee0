"""Redacts the lines of a file of Codex or Claude Code. Each stays the line that it was."""

from collections.abc import Iterable, Iterator

import orjson

from turnflow.analysis.redact.excerpt import Excerpt
from turnflow.analysis.redact.values import ValueRedactor
from turnflow.analysis.redact.vocabulary import RECORD
from turnflow.sources.rows import Row, salvage, string, text_of

_DAMAGED = b"damaged"


def redacted_lines(lines: Iterable[bytes], redactor: ValueRedactor, excerpt: Excerpt) -> Iterator[bytes]:
    rows = _RowRedactor(redactor)
    for number, line in enumerate(lines, 1):
        if number > excerpt.last:
            return
        if number >= excerpt.first or number == excerpt.opening:
            found, problem = salvage(line)
            copy = b"".join([orjson.dumps(rows.redact(row)) for row in found])
            yield (_DAMAGED if problem and not found else copy) + b"\n"


class _RowRedactor:
    """A few of Codex's values can be understood only from those around them."""

    def __init__(self, redactor: ValueRedactor) -> None:
        self._redactor = redactor
        self._reply = ""

    def redact(self, row: Row) -> Row:
        redactor = self._redactor
        copy: Row = redactor.value(row, RECORD)
        holder = next((key for key in ("payload", "item") if type(row.get(key)) is dict), None)
        body, new = (row[holder], copy[holder]) if holder else (row, copy)
        if body.get("name") == "exec" and (script := string(body.get("input"))):
            new["input"] = redactor.script(script)
        elif body.get("type") == "command_execution" and (line := string(body.get("command"))):
            new["command"] = redactor.shell_line(line)
        elif body.get("role") == "assistant":
            self._reply = text_of(body.get("content")).strip()
        elif row.get("type") == "compacted" and self._reply and (summary := string(body.get("message"))):
            # That the summary holds the last reply shows that the reply was no model step.
            new["message"] = "".join(map(redactor.text, summary.partition(self._reply)))
        return copy

"""Redacts a JSON value by the allow-list."""

import shlex
from collections.abc import Container
from contextlib import suppress
from typing import Any

import orjson

from turnflow.analysis.redact import vocabulary
from turnflow.analysis.redact.placeholders import Placeholders
from turnflow.analysis.redact.texts import TextRedactor, padded
from turnflow.analysis.redact.vocabulary import PAYLOAD, RECORD, FieldKind, Fields
from turnflow.hosts.codex.tools import is_mcp
from turnflow.sources.claude.queue import QUEUED_TASK
from turnflow.sources.codex.javascript import tool_calls
from turnflow.sources.codex.outputs import JSON_WRAPPING, json_object
from turnflow.sources.codex.scripts import PRINTED_RESULT
from turnflow.sources.codex.tools import command_line

_MAX_DEPTH = 200
"""orjson writes little more, and no reader looks as deep."""
_UNKNOWN: Fields = {}
_TABLES: dict[FieldKind, Fields] = {"payload": PAYLOAD, "record": RECORD}
_KEPT_WORDS = {"word": vocabulary.WORDS, "tool": vocabulary.TOOLS}
_READ_AS_JSON = (JSON_WRAPPING, PRINTED_RESULT, QUEUED_TASK, '{"agent_id"', '{"agent_path"')
_HOOK_ANSWER = '"hookSpecificOutput"'


class ValueRedactor:
    def __init__(self, placeholders: Placeholders, spared: Container[int]) -> None:
        self._placeholders = placeholders
        self.text = TextRedactor(placeholders, spared, self._embedded).redact

    def value(self, value: Any, fields: Fields, kind: FieldKind = "text", depth: int = 0) -> Any:
        """`fields` are the keys that are known here, and `kind` is that of the key which holds the value."""
        form = type(value)
        if form is str:
            return self.text(value) if kind == "text" else self.string(value, kind)
        if form is int or form is float:
            return value if kind == "count" else self._placeholders.number(value)
        if value is None or form is bool:
            return value
        if depth > _MAX_DEPTH:
            return None
        fields = _TABLES.get(kind, fields)
        if form is not dict:
            if kind == "argv":
                return [self._argument(item, fields, depth + 1) for item in value]
            return [self.value(item, fields, kind, depth + 1) for item in value]
        redacted = {}
        for key, item in value.items():
            if not (known := fields.get(key)):
                redacted[self.text(key)] = self.value(item, _UNKNOWN, "text", depth + 1)
            elif known == "count" and type(item) is int:  # The most common value is spared a call.
                redacted[key] = item
            else:
                redacted[key] = self.value(item, fields, known, depth + 1)
        return redacted

    def string(self, text: str, kind: FieldKind) -> str:
        if text in _KEPT_WORDS.get(kind, ()):
            return text
        if (form := vocabulary.FORMS.get(kind)) and form.fullmatch(text):
            return text
        if kind == "word" and (word := vocabulary.WORD_ENDS.fullmatch(text)) and word[1]:
            return word[1] + self.text(word[2]) + (word[3] or "")
        return (kind == "payload" and self._json_text(text)) or self.text(text)

    def script(self, source: str) -> str:
        """A code-mode script that makes the same calls. A comment makes up for the rest of its code."""
        script = ""
        for name, args in tool_calls(source):
            tool = "__".join(
                self.string(part, "tool") for part in ([name] if is_mcp(name) else name.split("__"))
            )
            member = f".{tool}" if tool.isidentifier() else f"[{_javascript(tool)}]"
            script += f"tools{member}({'_' if args is None else _javascript(self.value(args, PAYLOAD))});"
        room = len(source.encode()) - len(script.encode()) - len("/**/")
        if room <= 0:
            return padded(script, source)
        filler = self._placeholders.text(source).encode()[-room:].decode(errors="ignore")
        return padded(f"{script}/*{filler}*/", source)

    def shell_line(self, line: str) -> str:
        """Codex's stream joins the words that start a shell, and its reader splits them again."""
        with suppress(ValueError):
            words = shlex.split(line)
            if len(words) > 1 and command_line(words) == words[-1]:
                return padded(shlex.join(self.value(words, _UNKNOWN, "argv")), line)
        return self.text(line)

    def _argument(self, word: Any, fields: Fields, depth: int) -> Any:
        is_known = type(word) is str and word in vocabulary.ARGV_WORDS
        return word if is_known else self.value(word, fields, "text", depth)

    def _embedded(self, text: str) -> str | None:
        is_read = text[0] == "{" and (text.startswith(_READ_AS_JSON) or _HOOK_ANSWER in text)
        return self._json_text(text) if is_read else None

    def _json_text(self, text: str) -> str | None:
        if not (parsed := json_object(text)) and text != "{}":
            return None
        return padded(orjson.dumps(self.value(parsed, PAYLOAD)).decode(), text)


def _javascript(value: Any) -> str:
    """Keys go without quotes, so that the script is no longer than one that a model writes."""
    if type(value) is dict:
        keys = (key if key.isascii() and key.isidentifier() else _javascript(key) for key in value)
        return "{" + ",".join(map("{}:{}".format, keys, map(_javascript, value.values()))) + "}"
    if type(value) is list:
        return f"[{','.join(map(_javascript, value))}]"
    return orjson.dumps(value).decode()

"""Replaces a text's contents, and leaves the frames by which it is recognised."""

import re
from collections.abc import Callable, Container
from functools import lru_cache
from html import escape, unescape
from uuid import UUID

from turnflow.analysis.redact.frames import cuts_in
from turnflow.analysis.redact.placeholders import Placeholders
from turnflow.analysis.redact.vocabulary import NAMES_IN_FRAMES
from turnflow.hosts import split_hook_id
from turnflow.hosts.codex.tools import is_mcp
from turnflow.sources.codex.calls import INNER_CALL
from turnflow.sources.codex.messages import HOOK_PROMPT
from turnflow.sources.codex.threads import UUID_V7

_MAX_FRAMES_DEEP = 24
_REMEMBERED_TEXTS = 4096
_LONGEST_REMEMBERED = 500
_UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_TOKEN = re.compile(r"[\w+/=.-]+", re.ASCII)
"""No frame fits an id, a path or encoded data, and such texts are the most common."""


class TextRedactor:
    def __init__(
        self, placeholders: Placeholders, spared: Container[int], embedded: Callable[[str], str | None]
    ) -> None:
        """`spared` has the hashes of texts to leave. `embedded` redacts a text if it is JSON that is read."""
        self._placeholders = placeholders
        self._spared = spared
        self._embedded = embedded
        self._remembered = lru_cache(_REMEMBERED_TEXTS)(self._redact)

    def redact(self, text: str) -> str:
        return self._remembered(text) if len(text) <= _LONGEST_REMEMBERED else self._redact(text)

    def _redact(self, text: str, depth: int = 0) -> str:
        """Space at the ends stays, since readers strip it before they compare."""
        content = text.strip()
        if not content or (self._spared and hash(content) in self._spared):
            return text
        if depth and content in NAMES_IN_FRAMES:
            return text
        start = len(text) - len(text.lstrip()) if len(content) < len(text) else 0
        hidden = self._name(content) or self._embedded(content)
        may_be_framed = not hidden and depth < _MAX_FRAMES_DEEP and not _TOKEN.fullmatch(content)
        # A frame may end in space.
        if may_be_framed and (framed := self._framed(text[start:], depth + 1)):
            return text[:start] + framed
        return text[:start] + (hidden or self._placeholders.text(content)) + text[start + len(content) :]

    def _name(self, text: str) -> str | None:
        """An id or a name whose form tells a reader what it names."""
        if len(text) > _LONGEST_REMEMBERED or "\n" in text:
            return None
        if _UUID.fullmatch(text):
            hidden = str(UUID(bytes=self._placeholders.noise(text, 16), version=4))
            # Such an id starts with a time, by which a fork's own turns are told from copied ones.
            timed = UUID_V7.match(text)
            return timed[0] + hidden[timed.end() :] if timed else hidden
        if text.startswith(INNER_CALL):
            return INNER_CALL + self._placeholders.text(text.removeprefix(INNER_CALL))
        if is_mcp(text):
            prefix, *names = text.split("__", 2)
            return "__".join([prefix, *map(self._placeholders.text, names)])
        if ":" in text and (parts := split_hook_id(text)):
            return text.removesuffix(parts[2]) + self._placeholders.text(parts[2])
        return None

    def _framed(self, text: str, depth: int) -> str | None:
        if "&" in text and (prompt := HOOK_PROMPT.fullmatch(text)):
            # The reason is the same text as elsewhere in the file only without its escapes.
            hook, reason = (self._redact(unescape(part), depth) for part in prompt.groups())
            between = text[prompt.end(1) : prompt.start(2)]
            body = escape(hook) + between + escape(reason, quote=False)
            return padded(text[: prompt.start(1)] + body + text[prompt.end(2) :], text)
        pieces, done = [], 0
        for start, end in cuts_in(text):
            if start > done:
                pieces.append(self._redact(text[done:start], depth))
            pieces.append(text[max(start, done) : end])
            done = max(done, end)
        return "".join(pieces) + self._redact(text[done:], depth) if pieces else None


def padded(text: str, original: str) -> str:
    """Code or JSON, with the spaces that make it as long as the original, which had more escapes."""
    return text + " " * (len(original.encode()) - len(text.encode()))

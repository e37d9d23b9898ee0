"""Tells whether a text in a rollout is what a hook said."""

import re

_SPILLED = re.compile(r"Warning: truncated output \(original token count: \d+\)\nTotal output lines: \d+\n\n")
_COMPARED_CHARACTERS = 1000


def gist(text: str) -> str:
    """The start of a text, which is the same in its preview if it was too long for the model."""
    preview = _SPILLED.match(text)
    return text[preview.end() if preview else 0 :].strip()[:_COMPARED_CHARACTERS].rstrip(".")


def is_quoted(words: str, text: str) -> bool:
    """Codex escapes a denial's message as it wraps it, so only letters and digits are compared."""
    return _letters(gist(words)) in _letters(text[: 8 * _COMPARED_CHARACTERS])


def _letters(text: str) -> str:
    return re.sub(r"\\+(?:[nrt]|u\{\w+\})|\W", "", text)

"""The texts of an item. Structured values are taken apart, so that an edit reads as text and not as JSON."""

from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

import orjson

from turnflow.hooks.values import MAX_NESTING, nesting

TextForm = Literal["story", "fact", "prose", "said", "code", "patch", "old", "new"]
"""A story is a line of our own. The user `said` a thing about a call. `old` and `new` are an edit's sides."""

_SIDES: dict[str, TextForm] = {"old_string": "old", "new_string": "new"}
_OWN_BLOCKS = frozenset({"cmd", "command", "content", "prompt", "message", *_SIDES})
_LONGEST_INLINE = 200
_LONGEST_NAME = 100


class Text(NamedTuple):
    name: str
    text: str | None
    """None if the file does not hold it."""
    form: TextForm = "code"
    cut: int = 0
    """How many characters were cut from its middle."""


def texts_of(name: str, value: Any) -> list[Text]:
    """Short fields share one text under `name`, a field on each line. Each long one has its own."""
    if value is None or isinstance(value, str):
        return [Text(name, value, _form_of("", value or ""))]
    if nesting(value) > MAX_NESTING:
        return [Text(name, "[… nested too deeply to show …]")]
    lines, blocks = [], []
    for path, key, leaf in _leaves(value, "", ""):
        if not isinstance(leaf, str):
            lines.append(f"{path}: {orjson.dumps(leaf).decode()}".removeprefix(": "))
        elif key in _OWN_BLOCKS or "\n" in leaf or len(leaf) > _LONGEST_INLINE:
            blocks.append(Text(path[-_LONGEST_NAME:], leaf, _form_of(key, leaf)))
        else:
            lines.append(f"{path}: {leaf}")
    blocks = _with_sides_in_order(blocks)
    return [Text(name, "\n".join(lines)), *blocks] if lines else blocks


def texts_of_output(name: str, output: str) -> list[Text]:
    """Some tools give one line of JSON, with the text that matters escaped inside it."""
    if output.startswith(("{", "[")) and "\\n" in output and "\n" not in output.rstrip():
        try:
            value = orjson.loads(output)
        except orjson.JSONDecodeError:
            return [Text(name, output)]
        if nesting(value) <= MAX_NESTING:
            return [
                text if text.name == name else text._replace(name=f"{name}: {text.name}")
                for text in texts_of(name, value)
            ]
    return [Text(name, output, _form_of("", output))]


def _leaves(value: Any, path: str, key: str) -> Iterator[tuple[str, str, Any]]:
    if value and isinstance(value, dict):
        for name, inner in value.items():
            yield from _leaves(inner, f"{path}.{name[:_LONGEST_NAME]}".removeprefix("."), name)
    elif value and isinstance(value, list):
        for place, inner in enumerate(value):
            yield from _leaves(inner, f"{path}[{place}]", "")
    else:
        yield path, key, value


def _form_of(key: str, text: str) -> TextForm:
    return _SIDES.get(key) or ("patch" if text.startswith(("*** Begin Patch", "diff --git ")) else "code")


def _with_sides_in_order(blocks: list[Text]) -> list[Text]:
    """Our logs sort their keys, which puts the new side of an edit before the old."""
    for at in range(len(blocks) - 1):
        one, other = blocks[at : at + 2]
        is_pair = one.name.removesuffix("new_string") == other.name.removesuffix("old_string")
        if (one.form, other.form) == ("new", "old") and is_pair:
            blocks[at : at + 2] = other, one
    return blocks

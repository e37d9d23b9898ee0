"""What a redacted copy still shows."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from turnflow.places import path_text
from turnflow.render.text import plural, safe, wrapped

if TYPE_CHECKING:
    from turnflow.analysis.redact import Redaction

_ALWAYS_LEFT = (
    "times, durations, token counts and exit codes",
    "the length of each text, and which texts are equal",
    "the order and the types of records, and flags that are true or false",
    "the names of built-in tools and public models, and the program's version",
    "the fixed wording around hooks' blocks, errors and results",
)


def left_in(redaction: "Redaction") -> list[str]:
    left = list(_ALWAYS_LEFT)
    if redaction.keeps_shapes:
        left.append(
            "where texts had line breaks and numbers, and which lines are equal: a runaway needs that"
        )
    if redaction.keeps_hooks:
        left.append("the commands and reasons of hooks, word for word. Read them before you share it.")
    return left


def redaction_lines(redaction: "Redaction") -> Iterator[str]:
    holds = plural(redaction.turns, "turn")
    if redaction.turn is not None:
        holds = f"turn {redaction.turn}"
        if redaction.turns > 1:
            holds = f"turns 1 to {redaction.turn}, as turn {redaction.turn} cannot be read without the others"
        elif redaction.turn > 1:
            holds += ", which is turn 1 in it"
    where = f" {safe(redaction.output)}:" if redaction.output else ""
    size = plural(redaction.size, "byte")
    yield f"Wrote{where} a redacted {redaction.kind.title} of {size} with {holds}."
    scope = "in it" if redaction.turn is None else "for that turn"
    yield f"`why` finds the same turns, causes, tokens, endings and runaways {scope}."
    yield "What is left:"
    for item in left_in(redaction):
        yield from wrapped(item)


def redaction_json(redaction: "Redaction") -> dict[str, Any]:
    facts = ("size", "turns", "turn", "keeps_hooks", "keeps_shapes")
    return {
        "file": path_text(redaction.path),
        "output": redaction.output and path_text(redaction.output),
        **{name: getattr(redaction, name) for name in facts},
        "left": left_in(redaction),
    }

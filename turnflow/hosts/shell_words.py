"""The commands in a shell line, word by word, as a host's policy reads them. Nothing is expanded."""

import re
from collections.abc import Iterator
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tree_sitter import Node, Parser

Words = tuple[str, ...]

_PLAIN_NODES = frozenset(
    {"program", "list", "pipeline", "command", "command_name", "&&", "||", ";", "|", '"'}
    | {"word", "number", "string", "string_content", "raw_string", "concatenation"}
)
_SHELL_WOULD_CHANGE = re.compile(r"[*?\[\]{}~\\]")


def parse_shell(script: str) -> "Node | None":
    """None if the line is malformed."""
    root = _parser().parse(script.encode(errors="surrogateescape")).root_node
    return None if root.has_error else root


def text_of_node(node: "Node") -> str:
    return (node.text or b"").decode(errors="surrogateescape")


def nodes_in(root: "Node") -> Iterator["Node"]:
    """In the order of the text, however deep they lie."""
    waiting = [root]
    while waiting:
        yield (node := waiting.pop())
        waiting += reversed(node.children)


def plain_commands(script: str) -> list[Words] | None:
    """The commands of a line that has only literal words, joined by `&&`, `||`, `;` and `|`. Else None."""
    root = parse_shell(script)
    if root is None or any(node.type not in _PLAIN_NODES for node in nodes_in(root)):
        return None
    commands = [node for node in nodes_in(root) if node.type == "command"]
    words = [_literal_words(command) for command in commands]
    is_whole = all(len(found) == node.named_child_count for found, node in zip(words, commands, strict=True))
    return words if is_whole else None


def literal_commands(script: str) -> list[Words]:
    """Each command with a literal name, wherever it stands, without the words that are not literal."""
    root = parse_shell(script)
    commands = (node for node in nodes_in(root) if node.type == "command") if root else ()
    return list(filter(None, map(_literal_words, commands)))


def _literal_words(command: "Node") -> Words:
    name = command.child_by_field_name("name")
    words = [_literal(node) for node in (*(name.children if name else ()), *arguments_of(command))]
    return tuple(word for word in words if word is not None) if name and words[0] is not None else ()


def arguments_of(command: "Node") -> list["Node"]:
    return command.children_by_field_name("argument")


def _literal(node: "Node") -> str | None:
    text = text_of_node(node)
    if node.type in ("word", "number"):
        return None if _SHELL_WOULD_CHANGE.search(text) else text
    if node.type in ("string", "raw_string"):
        return text[1:-1] if all(part.type == "string_content" for part in node.named_children) else None
    parts = [_literal(part) for part in node.children] if node.type == "concatenation" else [None]
    return None if None in parts else "".join(filter(None, parts))


@cache
def _parser() -> "Parser":
    import tree_sitter_bash
    from tree_sitter import Language, Parser

    return Parser(Language(tree_sitter_bash.language()))

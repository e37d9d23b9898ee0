"""Syntax in a command that bash has and a plain /bin/sh lacks."""

import re

from attrs import frozen
from tree_sitter import Node

from turnflow.hosts.shell_words import nodes_in, parse_shell, text_of_node

_REFUSED = "the command exits 2 with a syntax error"
_NOT_FOUND = "that part fails as an unknown command"
_BY_NODE_TYPE = {
    "[[": ("[[", _NOT_FOUND),
    "&>": ("&>", "it sends what precedes it to the background, and redirects nothing"),
    "&>>": ("&>>", "it sends what precedes it to the background, and redirects nothing"),
    "ansi_c_string": ("$'...'", "its escapes may stay as they are written"),
    "<<<": ("<<<", _REFUSED),
    "|&": ("|&", _REFUSED),
    "process_substitution": ("<(...)", _REFUSED),
    "array": ("NAME=(...)", _REFUSED),
    "function": ("function", _REFUSED),
}
_BUILT_INS = ("source", "declare", "shopt", "pushd", "popd", "mapfile", "disown")
_EXPANSION = re.compile(r"\$\{(?:!\w|\w+(?:[/^,\[]|:[\d ]))")


@frozen
class Bashism:
    text: str
    effect: str
    """What dash makes of it."""

    @property
    def is_fatal(self) -> bool:
        return self.effect == _REFUSED


def bashism_in(command: str) -> Bashism | None:
    """The worst one. Text in quotes, as after `bash -c`, is not this shell's to read."""
    root = parse_shell(command)
    found = [bashism for node in (nodes_in(root) if root else ()) if (bashism := _bashism(node))]
    return max(found, key=lambda bashism: bashism.is_fatal, default=None)


def _bashism(node: Node) -> Bashism | None:
    if node.type in _BY_NODE_TYPE:
        return Bashism(*_BY_NODE_TYPE[node.type])
    if node.type in ("command_name", "declare") and text_of_node(node) in _BUILT_INS:
        return Bashism(text_of_node(node), _NOT_FOUND)
    if node.type == "expansion" and _EXPANSION.match(text_of_node(node).strip()):
        return Bashism(text_of_node(node).strip()[:60], "the command exits 2 if it gets there")
    if (
        node.type == "test_command"
        and node.children[0].type == "["
        and any(part.type == "==" for part in nodes_in(node))
    ):
        return Bashism("[ A == B ]", "the test always fails")
    return None

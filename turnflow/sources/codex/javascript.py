"""Finds the tool calls in a code-mode script without running it. Only literal arguments can be known."""

import re
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any

from turnflow.hooks.values import MAX_NESTING, encodable, inexact_part

if TYPE_CHECKING:
    from tree_sitter import Node, Parser, Query

_CALLS_AND_CONSTANTS = """
    (call_expression
        function: [(member_expression object: (identifier) @owner property: (_) @tool)
                   (subscript_expression object: (identifier) @owner index: (string) @tool)]
        arguments: (arguments) @arguments
        (#eq? @owner "tools"))
    (lexical_declaration kind: "const" (variable_declarator name: (identifier) @constant value: (_) @value))
"""
_ESCAPE = r"(?s)\\(?:u\{([0-9a-fA-F]{1,5})\}|u([0-9a-fA-F]{4})|x([0-9a-fA-F]{2})|(.))"
_ESCAPED = {"n": "\n", "t": "\t", "r": "\r", "b": "\b", "f": "\f", "v": "\v", "0": "\0", "\n": ""}
_KEYWORDS = {"true": True, "false": False, "null": None}


class _ComputedError(Exception):
    """Only running the script would tell this value."""


@lru_cache(maxsize=512)  # The views ask about a script again, once the reader is through its block.
def tool_calls(script: str) -> list[tuple[str, Any]]:
    """Each `tools.name(argument)` in the order of the text. An argument that is computed gives None."""
    from tree_sitter import QueryCursor

    parser, query = _grammar()
    matches = QueryCursor(query).matches(parser.parse(script.encode()).root_node)
    found = [{name: nodes[0] for name, nodes in captures.items()} for _, captures in matches]
    calls: list[tuple[str, Any]] = []
    constants: dict[str, Node] = {}
    for parts in sorted(found, key=lambda parts: (parts.get("tool") or parts["value"]).start_byte):
        if "constant" in parts:
            constants[_text(parts["constant"])] = parts["value"]
        else:
            calls.append((_name(parts["tool"]), _argument(parts["arguments"], constants)))
    return calls


@cache
def _grammar() -> "tuple[Parser, Query]":
    import tree_sitter_javascript
    from tree_sitter import Language, Parser, Query

    language = Language(tree_sitter_javascript.language())
    return Parser(language), Query(language, _CALLS_AND_CONSTANTS)


def _argument(arguments: "Node", constants: "dict[str, Node]") -> Any:
    given = _members(arguments)
    try:
        return None if arguments.has_error else _value(given[0], constants, 0) if given else {}
    except _ComputedError:
        return None


def _value(node: "Node", constants: "dict[str, Node]", depth: int) -> Any:
    kind = node.type
    if kind == "string" or (kind == "template_string" and not _is_interpolated(node)):
        return _string(node)
    if kind == "object" and depth < MAX_NESTING:
        return dict(_pair(member, constants, depth + 1) for member in _members(node))
    if kind == "array" and depth < MAX_NESTING:
        return [_value(member, constants, depth + 1) for member in _members(node)]
    if kind in ("identifier", "shorthand_property_identifier") and (value := constants.get(_text(node))):
        # A constant that holds an object may have been changed since.
        if value.type not in ("object", "array"):
            return _value(value, {}, depth)
    elif kind in ("number", "unary_expression"):
        return _number(_text(node))
    elif kind in _KEYWORDS:
        return _KEYWORDS[kind]
    raise _ComputedError


def _pair(member: "Node", constants: "dict[str, Node]", depth: int) -> tuple[str, Any]:
    key = member.child_by_field_name("key") or member
    if key.type not in ("property_identifier", "shorthand_property_identifier", "string", "number"):
        raise _ComputedError
    return _name(key), _value(member.child_by_field_name("value") or member, constants, depth)


def _number(text: str) -> int | float:
    try:
        number = int(text) if text.lstrip("-").replace("_", "").isdecimal() else float(text)
    except ValueError:
        raise _ComputedError from None
    if inexact_part(number):
        raise _ComputedError
    return number


def _members(node: "Node") -> "list[Node]":
    return [child for child in node.named_children if child.type != "comment"]


def _is_interpolated(template: "Node") -> bool:
    return any(child.type == "template_substitution" for child in template.named_children)


def _name(node: "Node") -> str:
    return _string(node) if node.type == "string" else _text(node)


def _string(node: "Node") -> str:
    text = _text(node)[1:-1]
    return encodable(re.sub(_ESCAPE, _unescape, text)) if "\\" in text else text


def _unescape(found: re.Match[str]) -> str:
    code = found[1] or found[2] or found[3]
    return chr(int(code, 16)) if code else _ESCAPED.get(found[4], found[4])


def _text(node: "Node") -> str:
    return (node.text or b"").decode()

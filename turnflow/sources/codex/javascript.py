"""Finds the tool calls in a code-mode script without running it. Only literal arguments can be known."""

import re
from typing import Any

import orjson

_STRING = r""""(?:[^"\\\n]++|\\.)*+"?|'(?:[^'\\\n]++|\\.)*+'?|`(?:[^`\\]++|\\.)*+`?"""
_LANDMARK = re.compile(
    rf"tools\.(\w++)\s*+\(|(?:const|let|var)\s++(\w++)\s*+=\s*+({_STRING})(?=\s*+;|[ \t]*+\n(?!\s*+[+.]))"
    rf"|{_STRING}|//[^\n]*+|/\*.*?(?:\*/|\Z)",
    re.DOTALL,
)
_TOKEN = re.compile(rf"\s*+(?:({_STRING})|([\w.$-]++)(\s*+:)?|([][{{}}:,)]))", re.DOTALL)
_ESCAPE = re.compile(r"\\(?:u\{([0-9a-fA-F]{1,5})\}|u([0-9a-fA-F]{4})|x([0-9a-fA-F]{2})|(.))", re.DOTALL)
_ESCAPED = {"n": "\n", "t": "\t", "r": "\r", "b": "\b", "f": "\f", "v": "\v", "0": "\0", "\n": ""}
_INTERPOLATION = re.compile(r"(?<!\\)(?:\\\\)*+\$\{")


def tool_calls(script: str) -> list[tuple[str, Any]]:
    """Each `tools.name(argument)` in the order of the text. An argument that is computed gives None."""
    calls = []
    constants: dict[str, str] = {}
    for found in _LANDMARK.finditer(script):
        if found[1]:
            calls.append((found[1], _argument(script, found.end(), constants)))
        elif found[2]:
            constants[found[2]] = found[3]
    return calls


def _argument(script: str, position: int, constants: dict[str, str]) -> Any:
    """Writes the literal again as JSON. What is no literal then fails to parse."""
    json: list[str] = []
    while token := _TOKEN.match(script, position):
        position = token.end()
        quoted, word, colon, mark = token.groups()
        if mark:
            if mark in "]})" and json and json[-1] == ",":
                json.pop()
            if mark == ")":
                try:
                    return orjson.loads(" ".join(json) or "{}")
                except orjson.JSONDecodeError:
                    return None
            json.append(mark)
        elif colon:
            json.append(f'"{word}":')
        elif quoted or word in constants:
            if word and json and json[-1] in ("{", ",") and json[0] == "{" and "[" not in json[-64:]:
                json.append(f'"{word}":')  # {cmd} is short for {cmd: cmd}
            json.append(_as_json(quoted or constants[word]))
        else:
            json.append(word.replace("_", ""))
    return None


def _as_json(literal: str) -> str:
    if literal[0] == '"' and "\\" not in literal:
        return literal
    if literal[0] == "`" and _INTERPOLATION.search(literal):
        return "computed"
    text = _ESCAPE.sub(_unescape, literal[1:-1])
    whole_pairs = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return orjson.dumps(whole_pairs).decode()


def _unescape(found: re.Match[str]) -> str:
    code = found[1] or found[2] or found[3]
    return chr(int(code, 16)) if code else _ESCAPED.get(found[4], found[4])

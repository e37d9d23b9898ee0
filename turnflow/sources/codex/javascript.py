"""Finds the tool calls in a code-mode script without running it. Only literal arguments can be known."""

import re
from functools import lru_cache
from itertools import count
from typing import Any, NamedTuple

import orjson

_COMMENT = re.compile(r"//[^\n]*+|/\*.*?(?:\*/|\Z)", re.DOTALL)
_STRING = "|".join(
    rf"{quote}[^{ends}\\]*+(?:\\.[^{ends}\\]*+)*+{quote}?"
    for quote, ends in (('"', '"\n'), ("'", "'\n"), ("`", "`"))
)
_CODE_THEN_STRING = re.compile(rf"""((?:[^"'`/]++|{_COMMENT.pattern}|/)*+)({_STRING}|\Z)""", re.DOTALL)
_ESCAPE = re.compile(r"\\(?:u\{([0-9a-fA-F]{1,5})\}|u([0-9a-fA-F]{4})|x([0-9a-fA-F]{2})|(.))", re.DOTALL)
_ESCAPED = {"n": "\n", "t": "\t", "r": "\r", "b": "\b", "f": "\f", "v": "\v", "0": "\0", "\n": ""}
_INTERPOLATION = re.compile(r"(?<!\\)(?:\\\\)*+\$\{")
_COMPUTED = "computed"  # which is no JSON

# The patterns below see a script's outline, in which the nth string stands as "n".
_CALL_OR_CONSTANT = re.compile(
    r'\btools\.(\w++)\s*+\((?=([^()]*+)\)|)|\bconst\s++(\w++)\s*+=\s*+("\d++")(?=\s*+;|[ \t]*+\n(?!\s*+[+.]))'
)
_TOKEN = re.compile(r'"\d++"|[\w.$-]++|\S')
_MAX_OUTLINE = 20_000


class _Template(NamedTuple):
    tool: str
    json: str
    """Its argument, with %s in place of each string."""
    strings: list[int]


def tool_calls(script: str) -> list[tuple[str, Any]]:
    """Each `tools.name(argument)` in the order of the text. An argument that is computed gives None."""
    code, strings = zip(*_CODE_THEN_STRING.findall(script), strict=True)
    calls = []
    for tool, json, numbers in _templates('"'.join(code)[:_MAX_OUTLINE]):
        calls.append((tool, _fill(json, tuple(map(strings.__getitem__, numbers)))))
    return calls


@lru_cache(maxsize=256)  # Models write the same few scripts over and over.
def _templates(code: str) -> list[_Template]:
    """`code` has a quotation mark in place of each string."""
    numbers = count()
    outline = re.sub('"', lambda _: f'"{next(numbers)}"', _COMMENT.sub(" ", code))
    calls = []
    constants: dict[str, str] = {}
    for found in _CALL_OR_CONSTANT.finditer(outline):
        name, argument, constant, value = found.groups()
        if constant:
            constants[constant] = value
        else:
            calls.append(_template(name, _COMPUTED if argument is None else argument, constants))
    return calls


def _template(tool: str, argument: str, constants: dict[str, str]) -> _Template:
    tokens = _TOKEN.findall(argument) or ["{", "}"]
    pieces: list[str] = []
    strings: list[int] = []
    brackets = [""]
    for before, token, after in zip(["", *tokens], tokens, [*tokens[1:], ""], strict=False):
        if token in ("{", "["):
            brackets.append(token)
        elif token in ("}", "]") and brackets[-1]:
            brackets.pop()
        elif token == "," and after in ("}", "]", ""):
            continue
        elif brackets[-1] == "{" and before in ("{", ",") and token[0] != '"':
            pieces.append(f'"{token}"'.replace("%", "%%"))
            if after == ":":
                continue
            pieces.append(":")  # {cmd} is short for {cmd: cmd}
        token = constants.get(token, token)
        if len(token) > 2 and token[0] == '"':
            pieces.append("%s")
            strings.append(int(token[1:-1]))
        else:
            pieces.append(token.replace("_", "").replace("%", "%%") + " ")
    return _Template(tool, "".join(pieces), strings)


def _fill(json: str, strings: tuple[str, ...]) -> Any:
    try:
        return orjson.loads(json % strings)  # Most strings are JSON as they stand.
    except orjson.JSONDecodeError:
        return _parse(json % tuple(map(_as_json, strings)))


def _parse(json: str) -> Any:
    try:
        return orjson.loads(json)
    except orjson.JSONDecodeError:
        return None


def _as_json(literal: str) -> str:
    if literal[0] == "`" and _INTERPOLATION.search(literal):
        return _COMPUTED
    text = _ESCAPE.sub(_unescape, literal[1:-1])
    whole_pairs = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return orjson.dumps(whole_pairs).decode()


def _unescape(found: re.Match[str]) -> str:
    code = found[1] or found[2] or found[3]
    return chr(int(code, 16)) if code else _ESCAPED.get(found[4], found[4])

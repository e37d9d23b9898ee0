"""Finds the line of every key and item in valid JSON, TOML or YAML."""

import json
import re
from collections import deque
from collections.abc import Iterator

Place = tuple[str | int, ...]
"""The keys and indexes that lead to a value."""

_TOKEN = re.compile(
    r'"""(?:\\.|[^\\])*?"{3,5}|\'\'\'.*?\'{3,5}|"(?:\\.|[^"\\])*+"|\'[^\']*\''
    r"|#[^\n]*|[\[\]{},=:.\n]|[^\s\[\]{},=:.\"'#]+",
    re.DOTALL,
)


def locate(text: str, *, is_toml: bool) -> dict[Place, int]:
    walk = _Walk(text.removeprefix("\ufeff"))
    if is_toml:
        walk.tables()
    else:
        walk.reach(("",))
        walk.value(())
    return walk.lines


def locate_in_yaml(text: str) -> dict[Place, int]:
    """Empty if the text is no strict YAML."""
    import yaml

    def walk(node: yaml.Node | None, place: Place) -> Iterator[tuple[Place, int]]:
        children: list[tuple[str | int, yaml.Node, yaml.Node]] = []
        if isinstance(node, yaml.MappingNode):
            children = [(str(key.value), key, value) for key, value in node.value]
        elif isinstance(node, yaml.SequenceNode):
            children = [(index, item, item) for index, item in enumerate(node.value)]
        for step, start, value in children:
            yield (*place, step), start.start_mark.line + 1
            yield from walk(value, (*place, step))

    try:
        return dict(walk(yaml.compose(text, yaml.SafeLoader), ()))
    except yaml.YAMLError:
        return {}


class _Walk:
    """A JSON value reads like an inline TOML value, with `:` for `=`."""

    def __init__(self, text: str) -> None:
        self.tokens = deque(token for token in _TOKEN.findall(text) if token[0] != "#")
        self.line = 1
        self.lines: dict[Place, int] = {}

    def take(self) -> str:
        token = self.tokens.popleft() if self.tokens else ""
        self.line += token.count("\n")
        return token

    def next_is(self, *tokens: str) -> bool:
        return bool(self.tokens) and self.tokens[0] in tokens

    def reach(self, ends: tuple[str, ...]) -> bool:
        """Move to the next entry. False if one of `ends` comes first."""
        while self.next_is("\n", ","):
            self.take()
        return bool(self.tokens) and not self.next_is(*ends)

    def tables(self) -> None:
        table: Place = ()
        last_item: dict[Place, int] = {}
        while self.reach(()):
            if not self.next_is("["):
                self.pair(table)
                continue
            self.take()
            is_item = self.next_is("[") and bool(self.take())
            names, table = self.key(), ()
            for steps, name in enumerate(names, 1):
                table += (name,)
                self.lines.setdefault(table, self.line)
                if is_item and steps == len(names):
                    last_item[table] = last_item.get(table, -1) + 1
                if table in last_item:
                    table += (last_item[table],)
                    self.lines.setdefault(table, self.line)
            while self.next_is("]"):
                self.take()

    def key(self) -> list[str]:
        names = [_unquoted(self.take())]
        while self.next_is("."):
            self.take()
            names.append(_unquoted(self.take()))
        return names

    def pair(self, place: Place) -> None:
        for name in self.key():
            place += (name,)
            self.lines.setdefault(place, self.line)
        self.lines[place] = self.line  # of a repeated key, the last
        self.take()
        self.reach(())
        self.value(place)

    def value(self, place: Place) -> None:
        opening = self.take()
        if opening == "{":
            while self.reach(("}",)):
                self.pair(place)
            self.take()
        elif opening == "[":
            index = 0
            while self.reach(("]",)):
                self.lines[*place, index] = self.line
                self.value((*place, index))
                index += 1
            self.take()
        else:
            while self.tokens and not self.next_is(",", "]", "}", "\n"):
                self.take()


def _unquoted(token: str) -> str:
    try:
        return str(json.loads(token)) if token.startswith('"') else token.strip("'")
    except ValueError:  # an escape that only TOML has
        return token

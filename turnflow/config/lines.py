"""Finds where every key and item stands in valid JSON, TOML or YAML."""

import json
import re
from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

Place = tuple[str | int, ...]
"""The keys and indexes that lead to a value."""

_TOKEN = re.compile(
    r'"""(?:\\.|[^\\])*?"{3,5}|\'\'\'.*?\'{3,5}|"(?:\\.|[^"\\])*+"|\'[^\']*\''
    r"|#[^\n]*|[\[\]{},=:.\n]|[^\s\[\]{},=:.\"'#]+",
    re.DOTALL,
)


class Extent(NamedTuple):
    """The offsets of a value, or of a TOML header, in its text."""

    place: Place
    within: Place | None
    """The brackets or the TOML table that it is written in. None for a header, and for all of a JSON file."""
    start: int
    """That of its key, if it has one."""
    value_start: int
    end: int


def locate(text: str, *, is_toml: bool) -> dict[Place, int]:
    return _Walk(text.removeprefix("\ufeff"), is_toml).lines


def extents_in(text: str, *, is_toml: bool) -> list[Extent]:
    """In the order in which they end."""
    return _Walk(text, is_toml).extents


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

    def __init__(self, text: str, is_toml: bool) -> None:
        self.tokens = deque(token for token in _TOKEN.finditer(text) if token[0][0] != "#")
        self.line = 1
        self.end = 0
        self.lines: dict[Place, int] = {}
        self.extents: list[Extent] = []
        if is_toml:
            self.tables()
        elif self.reach(()):
            self.value((), None, self.offset)

    @property
    def offset(self) -> int:
        return self.tokens[0].start() if self.tokens else self.end

    def take(self) -> str:
        if not self.tokens:
            return ""
        token = self.tokens.popleft()
        self.line += token[0].count("\n")
        self.end = token.end()
        return token[0]

    def next_is(self, *tokens: str) -> bool:
        return bool(self.tokens) and self.tokens[0][0] in tokens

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
            start = self.offset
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
            self.extents.append(Extent(table, None, start, start, self.end))

    def key(self) -> list[str]:
        names = [_unquoted(self.take())]
        while self.next_is("."):
            self.take()
            names.append(_unquoted(self.take()))
        return names

    def pair(self, within: Place) -> None:
        place, start = within, self.offset
        for name in self.key():
            place += (name,)
            self.lines.setdefault(place, self.line)
        self.lines[place] = self.line  # of a repeated key, the last
        self.take()
        self.reach(())
        self.value(place, within, start)

    def value(self, place: Place, within: Place | None, start: int) -> None:
        value_start, opening = self.offset, self.take()
        if opening == "{":
            while self.reach(("}",)):
                self.pair(place)
            self.take()
        elif opening == "[":
            index = 0
            while self.reach(("]",)):
                self.lines[*place, index] = self.line
                self.value((*place, index), place, self.offset)
                index += 1
            self.take()
        else:
            while self.tokens and not self.next_is(",", "]", "}", "\n"):
                self.take()
        self.extents.append(Extent(place, within, start, value_start, self.end))


def _unquoted(token: str) -> str:
    try:
        return str(json.loads(token)) if token.startswith('"') else token.strip("'")
    except ValueError:  # an escape that only TOML has
        return token

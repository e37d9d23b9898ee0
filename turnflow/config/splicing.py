"""Sets and removes values in the text of a JSON or TOML file, and leaves every other byte where it is."""

import copy
import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

from turnflow.config.documents import ConfigError, Document, parse_json, parse_toml
from turnflow.config.lines import Extent, Place, extents_in
from turnflow.errors import InputError

Values = Mapping[Place, Any]
"""The new value at each place, in turn. None removes one, and the index after a list's last appends."""

_BOM = "\ufeff"


def spliced(document: Document, values: Values) -> Document:
    """Raises InputError unless the new text means what the old one did, apart from `values`."""
    wanted = copy.deepcopy(document.data)
    for place, value in values.items():
        _put(wanted, place, value)
    if wanted == document.data or not values:
        return document
    splicer = _Splicer(document)
    for place, value in values.items():
        if value is None:
            splicer.remove(place)
        else:
            splicer.put(place, value)
    result = with_text(document, splicer.result())
    if result is None or essence(result.data) != essence(wanted):
        place = next(iter(values))
        raise InputError(
            f"{document.path}:{document.line(place)}: {_dotted(place)} is written in a form that cannot be "
            "edited safely, so nothing was changed. Give each key once, and each TOML table its own header."
        )
    return result


def with_text(document: Document, text: str) -> Document | None:
    """None if `text` does not parse."""
    parse, body = parse_toml if document.is_toml else parse_json, text.removeprefix(_BOM)
    try:
        return Document(document.path, text, parse(document.path, body) if body.strip() else {})
    except ConfigError:
        return None


def essence(value: Any) -> Any:
    """What a config means: an empty table or list under a key says nothing, and NaN equals NaN."""
    if isinstance(value, dict):
        items = ((key, essence(item)) for key, item in value.items())
        return {key: item for key, item in items if item not in ({}, [])}
    if isinstance(value, list):
        return list(map(essence, value))
    return value if value == value else "nan"


def _put(data: Any, place: Place, value: Any) -> None:
    step, *rest = place
    is_there = step < len(data) if isinstance(step, int) else step in data
    if is_there and rest:
        _put(data[step], place[1:], value)
    elif value is None:
        if is_there:
            del data[step]
    elif isinstance(step, int) and not is_there:
        data.append(_nested(place[1:], copy.deepcopy(value)))
    else:
        data[step] = _nested(place[1:], copy.deepcopy(value))


def _nested(place: Place, value: Any) -> Any:
    for step in reversed(place):
        value = [value] if isinstance(step, int) else {step: value}
    return value


class _Splicer:
    """What it adds, it can remove again without a trace. Edits that cannot meet share one pass."""

    def __init__(self, document: Document) -> None:
        text = document.text.removeprefix(_BOM)
        self._is_toml = document.is_toml
        self._mark = _BOM * document.text.startswith(_BOM)
        self._newline = "\r\n" if text.count("\r\n") * 2 > text.count("\n") else "\n"
        # With a line break in front, the first line is like any other.
        self._text = self._newline + (text if self._is_toml or text.strip() else "{}\n")
        self._pending: list[tuple[int, int, str]] = []
        self._survey()

    def result(self) -> str:
        self._apply()
        return self._mark + re.sub(r"\A\r?\n", "", self._text)

    def put(self, place: Place, value: Any) -> None:
        if (old := self._values.get(place)) is not None:
            self._splice(old.value_start, old.end, self._inline(value))
        elif self._brackets_around(place):
            self._add_member(place, value)
        elif isinstance(value, dict):
            self._add_tables(place, value)
        elif last := self._last_line_of(place[:-1]):
            table = last.place if last.within is None else last.within
            end = self._line_end(last.end)
            self._splice(end, end, f"\n{_dotted(place[len(table) :])} = {self._inline(value)}")
        else:
            self._add_tables(place[:-1], {place[-1]: value})

    def remove(self, place: Place) -> None:
        if self._brackets_around(place):
            self._remove_members(place)
            return
        for line in self._extents:
            if line.place[: len(place)] == place and line.within not in self._values:
                self._remove_line(line)

    # Between brackets

    def _brackets_around(self, place: Place) -> Extent | None:
        around = (self._values.get(place[:steps]) for steps in reversed(range(len(place))))
        return next(filter(None, around), None)

    def _members(self, place: Place) -> tuple[Extent, list[Extent]]:
        """The innermost brackets around `place`, and what stands in them now."""
        if self._apply():
            self._survey()
        outer = self._brackets_around(place)
        assert outer
        inner = (each for each in self._extents if outer.value_start < each.start < outer.end)
        return outer, [each for each in inner if each.within == outer.place]

    def _add_member(self, place: Place, value: Any) -> None:
        outer, members = self._members(place)
        depth = len(outer.place) + 1
        while any(each.place[:depth] == place[:depth] for each in members):  # TOML's dotted keys
            depth += 1
        key, value = place[len(outer.place) : depth], _nested(place[depth:], value)
        text, opening = self._text, outer.value_start + 1
        if self._is_toml:
            member = (f"{_dotted(key)} = " if isinstance(key[0], str) else "") + self._inline(value)
            at = members[-1].end if members else opening
            self._splice(at, at, ", " * bool(members) + member)
        elif members:
            gap = text[len(text[: members[-1].start].rstrip()) : members[-1].start].replace("\r", "")
            member = self._json(_nested(key, value), gap)[1:-1].strip()
            self._splice(members[-1].end, members[-1].end, f",{gap or ' '}{member}")
        else:
            margin = re.findall(r"\n[ \t]*", text[:opening])[-1]
            is_one_line = outer.place and "\n" not in text.strip()
            whole = self._json(_nested(key, value), "" if is_one_line else margin, is_whole=True)
            self._splice(outer.value_start, outer.end, whole)

    def _remove_members(self, place: Place) -> None:
        while True:
            outer, members = self._members(place)
            at = next((at for at, each in enumerate(members) if each.place[: len(place)] == place), None)
            if at is None:
                return
            member = members[at]
            before = members[at - 1].end if at else outer.value_start + 1
            comma = re.compile(r"\s*,\s*|").match(self._text, member.end)
            if at and "#" not in self._text[before : member.start]:
                self._splice(before, member.end, "")
            elif len(members) == 1 and not self._is_toml:
                self._splice(before, outer.end - 1, "")
            else:
                self._splice(member.start, comma.end() if comma else member.end, "")
            if isinstance(place[-1], int):  # The next item has its index now.
                return

    def _json(self, value: Any, margin: str, *, is_whole: bool = False) -> str:
        """Indented as the file is, from `margin`: that of its brackets if `is_whole`, else of its members."""
        if "\n" not in margin:
            return self._inline(value)
        unit = found[1] if (found := re.search(r"\n([ \t]+)\S", self._text)) else "  "
        text = json.dumps(value, indent=unit, ensure_ascii=False)
        return text.replace("\n" if is_whole else f"\n{unit}", margin[margin.rindex("\n") :])

    def _inline(self, value: Any) -> str:
        if self._is_toml and isinstance(value, dict):
            pairs = (f"{_dotted((key,))} = {self._inline(item)}" for key, item in value.items())
            return f"{{ {', '.join(pairs)} }}"
        if self._is_toml and isinstance(value, list):
            return f"[{', '.join(map(self._inline, value))}]"
        return _literal(value)

    # TOML's lines

    def _last_line_of(self, table: Place) -> Extent | None:
        """Its header, or a pair that is written there or reaches it with a dotted key."""
        for line in reversed(self._extents):
            is_own = line.place == table if line.within is None else len(line.within) <= len(table)
            if is_own and line.place[: len(table)] == table:
                return line
        return None

    def _line_end(self, offset: int) -> int:
        found = re.compile(r"[\r\n]").search(self._text, offset)
        return found.start() if found else len(self._text)

    def _add_tables(self, place: Place, table: Mapping[Any, Any]) -> None:
        end = len(self._text.removesuffix("\n").removesuffix("\r"))
        is_first = not (end or self._pending)
        self._splice(end, end, "\n" * (2 - is_first) + "\n\n".join(self._tables(place, table)))

    def _tables(self, place: Place, table: Mapping[str, Any]) -> Iterator[str]:
        header = f"[[{_dotted(place)}]]" if isinstance(place[-1], int) else f"[{_dotted(place)}]"
        lists = {key: items for key, items in table.items() if isinstance(items, list)}
        pairs = (f"{_dotted((key,))} = {self._inline(table[key])}" for key in table if key not in lists)
        yield "\n".join((header, *pairs))
        for key, items in lists.items():
            for index, item in enumerate(items):
                yield from self._tables((*place, key, index), item)

    def _remove_line(self, line: Extent) -> None:
        """A comment beside it stays. A header takes the blank line above it along."""
        end = self._line_end(line.end)
        if comment := self._text[line.end : end].lstrip():
            self._splice(line.start, end - len(comment), "")
            return
        before = self._text[: line.start].rstrip(" \t")
        for _ in range(2 if line.within is None else 1):
            before = before.removesuffix("\n").removesuffix("\r")
        self._splice(len(before), end, "")

    # The text

    def _survey(self) -> None:
        self._extents = extents_in(self._text, is_toml=self._is_toml)
        self._values: dict[Place | None, Extent] = {
            each.place: each for each in self._extents if each.within is not None or not self._is_toml
        }

    def _splice(self, start: int, end: int, text: str) -> None:
        self._pending.append((start, end, text.replace("\n", self._newline)))

    def _apply(self) -> bool:
        """Whether there was anything to apply."""
        pieces, position = [], 0
        # A pair that is added to the last table goes before the tables that are added after it.
        for start, end, text in sorted(self._pending, key=lambda each: (each[0], "\n[" in each[2])):
            pieces += [self._text[position:start], text]
            position = max(position, end)
        self._text, self._pending = "".join(pieces) + self._text[position:], []
        return bool(pieces)


def _literal(value: Any) -> str:
    """JSON's strings are TOML's too, but for one control character."""
    return json.dumps(value, ensure_ascii=False).replace("\x7f", r"\u007f")


def _dotted(place: Place) -> str:
    names = (step for step in place if isinstance(step, str))
    return ".".join(name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else _literal(name) for name in names)

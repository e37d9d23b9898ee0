"""Reads a JSON or TOML file as strictly as a host does, and says on which line a value stands."""

import json
import re
import tomllib
from collections import Counter
from collections.abc import Callable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, NoReturn, Self

from attrs import field, frozen

from turnflow.config.lines import Place, locate, locate_in_yaml
from turnflow.errors import InputError

MAX_BYTES = 8 * 2**20
"""Our own limit; Codex has none."""
_MAX_DEPTH = 127
_TOO_DEEP = f"it is nested more than {_MAX_DEPTH} levels deep"
_SURROGATE = re.compile("[\ud800-\udfff]")


class ConfigError(InputError):
    """A file that the host would refuse, or drop whole."""

    def __init__(self, path: Path, line: int, cause: str, fix: str, place: Place = ()) -> None:
        super().__init__(path, line, cause, fix, place)
        self.path = path
        self.line = line
        self.cause = cause
        self.fix = fix
        self.place = place

    def __str__(self) -> str:
        return f"{self.path}:{self.line}: {self.cause}. {self.fix}"


class ShapeError(Exception):
    """A value that the host does not accept. `Document.blame` adds the file and the line."""

    def __init__(self, place: Place, cause: str, fix: str) -> None:
        self.place = place
        self.cause = cause
        self.fix = fix


class Number(float):
    """A JSON number that is no 64-bit integer. It keeps its spelling, which trust hashes cover."""

    text: str

    def __new__(cls, text: str) -> Self:
        number = super().__new__(cls, text)
        number.text = text
        return number


class Table(dict[str, Any]):
    """A JSON object that knows which keys it was given twice."""

    def __init__(self, pairs: list[tuple[str, Any]]) -> None:
        super().__init__(pairs)
        counts = Counter(key for key, _ in pairs) if len(pairs) > len(self) else {}
        self.repeated = [key for key, count in counts.items() if count > 1]


@frozen(eq=False)
class Document:
    path: Path
    text: str = field(default="", repr=False)
    data: Any = field(factory=dict, repr=False)

    @property
    def is_toml(self) -> bool:
        return self.path.suffix.lower() == ".toml"

    @cached_property
    def _lines(self) -> Mapping[Place, int]:
        if self.path.suffix == ".md":
            return locate_in_yaml(self.text)
        return locate(self.text, is_toml=self.is_toml)

    def line(self, place: Place) -> int:
        """The line of the value at `place`, or of the nearest one around it."""
        return self._lines.get(place[: self.depth(place)], 1)

    def depth(self, place: Place) -> int:
        """How many steps of `place` this file has."""
        return next((steps for steps in range(len(place), 0, -1) if place[:steps] in self._lines), 0)

    def blame(self, error: ShapeError) -> ConfigError:
        return ConfigError(self.path, self.line(error.place), error.cause, error.fix, error.place)


def read_document(path: Path) -> Document:
    """TOML if the name ends in .toml, else JSON. Raises ConfigError."""
    text = read_text(path)
    return Document(path, text, _parsed(parse_toml if Document(path).is_toml else _parse_json, path, text))


def parse_json(path: Path, text: str) -> Any:
    """Raises ConfigError."""
    return _parsed(_parse_json, path, text)


def _parsed(parse: Callable[[Path, str], Any], path: Path, text: str) -> Any:
    try:
        data = parse(path, text)
    except RecursionError:
        raise ConfigError(path, 1, _TOO_DEEP, "Flatten it.") from None
    _check_values(path, data, 1)
    return data


def read_if_present(path: Path) -> Document:
    return read_document(path) if is_file(path) else Document(path)


def is_file(path: Path) -> bool:
    """`Path.is_file`, with no error for a folder that we may not enter."""
    try:
        return path.is_file()
    except OSError:
        return False


def read_bytes(path: Path, limit: int = MAX_BYTES) -> bytes:
    try:
        with path.open("rb") as file:
            raw = file.read(limit + 1)
    except OSError as error:
        raise ConfigError(path, 1, f"it cannot be read ({error.strerror})", "Check the path.") from None
    if len(raw) > limit:
        raise ConfigError(path, 1, f"it is larger than {limit >> 20} MiB", "Make it smaller.")
    return raw


def read_text(path: Path) -> str:
    raw = read_bytes(path)
    try:
        return raw.decode()
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        raise ConfigError(path, line, "it is not UTF-8 text", "Save it as UTF-8, with no BOM.") from None


def _parse_json(path: Path, text: str) -> Any:
    def refuse(constant: str) -> NoReturn:
        raise json.JSONDecodeError(f"{constant} is no JSON value", text, text.find(constant))

    if text.startswith("\ufeff"):
        cause = "it starts with a byte order mark (BOM), which Codex's JSON reader refuses"
        raise ConfigError(path, 1, cause, "Save it as UTF-8, with no BOM.")
    try:
        return json.loads(
            text, object_pairs_hook=Table, parse_float=Number, parse_int=_integer, parse_constant=refuse
        )
    except json.JSONDecodeError as error:
        cause = f"it is not valid JSON ({error.msg.removesuffix(' at')} at column {error.colno})"
        if not text.strip():
            raise ConfigError(path, 1, "it is empty", 'Write {"hooks": {}}, or remove the file.') from None
        fix = "Correct it there: JSON takes no comments and no trailing commas."
        raise ConfigError(path, error.lineno, cause, fix) from None


def _integer(text: str) -> int | Number:
    return int(text) if len(text) <= 20 and text != "-0" and -(2**63) <= int(text) < 2**63 else Number(text)


def parse_toml(path: Path, text: str) -> Any:
    text = text.removeprefix("\ufeff").replace("\r\n", "\n")
    try:
        return tomllib.loads(text)
    except ValueError as error:
        problem = str(error)
    # Codex reads TOML 1.1, where an inline table may span lines. tomllib stops at 1.0.
    import tomlkit

    try:
        return tomlkit.parse(text).unwrap()
    except (ValueError, tomlkit.exceptions.TOMLKitError):
        found = re.search(r"\(at line (\d+)", problem)
        line = int(found[1]) if found else text.rstrip().count("\n") + 1
        raise ConfigError(path, line, f"it is not valid TOML: {problem}", "Correct it there.") from None


def _check_values(path: Path, value: Any, depth: int) -> None:
    if isinstance(value, str) and _SURROGATE.search(value):
        raise ConfigError(path, 1, f"{value[:60]!a} holds half a surrogate pair", "Remove that escape.")
    if isinstance(value, dict | list):
        if depth > _MAX_DEPTH:
            raise ConfigError(path, 1, _TOO_DEEP, "Flatten it.")
        for item in (*value, *value.values()) if isinstance(value, dict) else value:
            _check_values(path, item, depth + 1)

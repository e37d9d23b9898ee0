"""What the commands share: options, output and questions."""

import argparse
import os
import shlex
import sys
from collections.abc import Iterable, Iterator, Sequence
from types import GeneratorType

from turnflow.errors import InputError
from turnflow.render.text import safe


def add_json_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print one JSON value and nothing else")


def add_cache_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--no-cache", dest="cache", action="store_false", help="neither read nor write the cache"
    )


def add_host_option(parser: argparse.ArgumentParser, *, both: bool = False) -> None:
    parser.add_argument(
        "--host",
        choices=("codex", "claude", "both") if both else ("codex", "claude"),
        help="whose rules apply; by default that of the hooks' file or the project, and else Codex",
    )


def add_yes_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-y", "--yes", action="store_true", help="do not ask; needed without a terminal")


def positive(text: str) -> int:
    """An argparse type."""
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def seconds(text: str) -> float:
    """An argparse type."""
    if not text.replace(".", "", 1).isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is not a number of seconds, such as 5 or 0.5")
    return float(text)


def refuse_folder(path: str | None) -> None:
    """For a command that reads one session at a time."""
    if path and os.path.isdir(path):
        scan = f"turnflow scan {shlex.quote(path)}"
        raise InputError(f"{path}: it is a folder. Name a file in it, or rank its sessions: {scan}")


def print_json(value: object) -> None:
    """A generator in it is printed as a list, item by item, so that a long one is never held whole."""
    import orjson

    def pieces(value: object) -> Iterator[bytes]:
        if isinstance(value, GeneratorType):
            brackets, members = b"[]", ((b"", item) for item in value)
        elif isinstance(value, dict) and GeneratorType in map(type, value.values()):
            brackets, members = b"{}", ((orjson.dumps(key) + b":", item) for key, item in value.items())
        else:
            yield orjson.dumps(value, option=indent)
            return
        yield brackets[:1]
        for number, (label, item) in enumerate(members):
            yield b"," + label if number else label
            yield from pieces(item)
        yield brackets[1:]

    indent = orjson.OPT_INDENT_2 if sys.stdout.isatty() else 0
    sys.stdout.flush()
    sys.stdout.buffer.writelines(pieces(value))
    sys.stdout.buffer.write(b"\n")


def print_lines(lines: Iterable[str]) -> None:
    sys.stdout.writelines(f"{line}\n" for line in lines)


def warn(message: object) -> None:
    print(f"turnflow: {safe(message)}", file=sys.stderr)


def warn_of_damage(path: object, problems: Sequence[tuple[int, str]], count: int) -> None:
    for line, message in problems:
        warn(f"{path}:{line}: {message}")
    if more := count - len(problems):
        warn(f"{path}: {more:,} more damaged lines were passed over")


def confirm(question: str, *, yes: bool) -> None:
    """Go on only with the user's consent: `--yes`, or a yes at the terminal."""
    if yes:
        return
    if not sys.stdin.isatty():
        raise InputError("there is no terminal to ask on, so nothing was done. Pass --yes to go ahead.")
    print(f"{question} [y/N] ", end="", file=sys.stderr, flush=True)
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        raise InputError("nothing was done")

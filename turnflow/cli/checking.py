"""What the commands that check hooks share: which hooks, which findings fail, and the output for CI."""

import argparse
import io
import sys
from typing import TYPE_CHECKING, TextIO

from turnflow.cli.common import add_json_option, warn
from turnflow.errors import InputError

if TYPE_CHECKING:
    from turnflow.config.ignores import Ignores


def add_path_arguments(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(takes_paths_anywhere=True)
    parser.add_argument(
        "paths",
        nargs="*",
        metavar="PATH",
        help="files of hooks, or folders of a project or of plugins; their hooks need no stored trust",
    )
    parser.add_argument(
        "--hooks", action="append", default=[], metavar="FILE", help="the same as PATH; may be repeated"
    )


def named_paths(args: argparse.Namespace) -> list[str]:
    return [*args.hooks, *args.paths]


def add_gate_options(parser: argparse.ArgumentParser, *, strict: str) -> None:
    """Adds `--strict`, with `strict` as its help, `--ignore`, `--format` and `--json`."""
    parser.add_argument("--strict", action="store_true", help=strict)
    parser.add_argument(
        "--ignore",
        action="append",
        default=[],
        metavar="CODE[:HOOK]",
        help="accept this finding, for hooks of that event or with that in their command; may be repeated",
    )
    parser.add_argument(
        "--format",
        choices=("text", "json", "github"),
        help="github prints annotations for GitHub Actions (default: text)",
    )
    add_json_option(parser)


def choose_format(args: argparse.Namespace) -> str:
    """Call it before anything is printed: GitHub reads commands from stderr too, so that is guarded here."""
    if args.json and args.format not in (None, "json"):
        raise InputError(f"give either --json or --format {args.format}")
    if args.format == "github":
        sys.stderr = _WithoutCommands(sys.stderr)
    return "json" if args.json else args.format or "text"


def warn_of_unused(ignores: "Ignores") -> None:
    for rule in ignores.unused:
        warn(f"--ignore {rule} matched no finding")


class _WithoutCommands(io.TextIOBase):
    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        from turnflow.render.github import defused

        self._stream.write(defused(text))
        return len(text)

    def flush(self) -> None:
        if not self._stream.closed:
            self._stream.flush()

"""What the commands that run hooks share: the platform, the user's consent, and an orderly stop."""

import argparse
import os
import signal
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING

from turnflow.cli.common import confirm
from turnflow.errors import InputError
from turnflow.render.text import plural, safe

if TYPE_CHECKING:
    from turnflow.hooks.handler import Handler
    from turnflow.runtime.scratch import Venue


def require_posix() -> None:
    if os.name != "posix":
        raise InputError("running hooks needs Linux or macOS; on Windows, use WSL")


def stop_in_order_on_signals() -> None:
    """Each hook has a process group of its own, and only an orderly exit kills it and removes the copy."""
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) is signal.SIG_DFL:
            signal.signal(number, signal.default_int_handler)


def add_in_place_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--in-place",
        action="store_true",
        help="run the hooks in this folder and with your home, not in a scratch copy",
    )


def add_network_option(parser: "argparse._ActionsContainer") -> None:
    parser.add_argument(
        "--allow-network",
        action="store_true",
        help="also run hooks that call a URL beyond this machine; otherwise they are reported as not tested",
    )


def add_setup_option(parser: "argparse._ActionsContainer") -> None:
    parser.add_argument(
        "--setup",
        metavar="CMD",
        help="run this in the scratch copy first, to make the state that hooks look for",
    )


def ask_to_run(handlers: Sequence["Handler"], venue: "Venue", *more: str, yes: bool) -> None:
    """Hooks have side effects: show what will run and where. Raises InputError unless the user agrees."""
    from turnflow.render.venue import venue_lines

    width = max((len(handler.event) for handler in handlers), default=0)
    lines = [
        f"{plural(len(handlers), 'hook')} will run many times, for real. No tool call is executed.",
        *(f"  {handler.event:<{width}}  {safe(_what_runs(handler))}" for handler in handlers),
        *venue_lines(venue),
        *more,
    ]
    print("\n".join(lines), file=sys.stderr, flush=True)
    confirm("Go ahead?", yes=yes)


def _what_runs(handler: "Handler") -> str:
    return (
        f"the MCP tool {handler.label}"
        if handler.mcp
        else " ".join((handler.shell_line or handler.label, *(handler.args or ())))
    )

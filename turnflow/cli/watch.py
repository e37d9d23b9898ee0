"""Follow all live sessions of Codex and Claude Code, those that start later too, and warn of each runaway
while it happens. It changes nothing, and runs nothing but --exec. Ctrl-C ends it."""

import argparse
import sys
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from typing import TYPE_CHECKING

from turnflow.cli.common import add_cache_option, warn
from turnflow.cli.running import stop_in_order_on_signals

if TYPE_CHECKING:
    from turnflow.analysis.watch import WatchUpdate


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "paths",
        nargs="*",
        metavar="FOLDER",
        help="where the sessions are (default: the folders of both agents)",
    )
    parser.set_defaults(takes_paths_anywhere=True)
    parser.add_argument(
        "--exec",
        metavar="CMD",
        help="run this shell command for each runaway, with the finding as JSON on stdin",
    )
    parser.add_argument("--json", action="store_true", help="print one JSON object a line")
    add_cache_option(parser)


def execute(args: argparse.Namespace) -> int:
    from turnflow.analysis.watch import LiveSessions, Runaway, Unfollowed
    from turnflow.render.footer import Footer
    from turnflow.render.watch import board, pinned_line, runaway_json
    from turnflow.runtime.alerts import AlertCommand

    live = LiveSessions(args.paths, cache=args.cache)
    alert = AlertCommand(args.exec) if args.exec else None
    stop_in_order_on_signals()
    with (
        suppress(KeyboardInterrupt),
        Footer(sys.stdout, pins=not args.json) as footer,
        closing(live.follow()) as ticks,
    ):
        for tick, updates in enumerate(ticks):
            if tick == 0:
                warn(f"watching {' and '.join(map(str, live.folders))}; Ctrl-C ends it")
            for update in updates:
                if isinstance(update, Unfollowed):
                    warn(f"{update.message}; it is not watched")
                elif alert and isinstance(update, Runaway):
                    alert.start(runaway_json(update))
            footer.say(_json_lines(updates) if args.json else _text_lines(updates, has_board=footer.can_pin))
            for remark in alert.remarks() if alert else ():
                warn(f"--exec {remark}")
            if footer.can_pin:
                footer.pin([*map(pinned_line, live.runaways)], board(live.sessions))
    return 0


def _json_lines(updates: Iterable["WatchUpdate"]) -> Iterator[str]:
    import orjson

    from turnflow.analysis.watch import Runaway, SessionStatus
    from turnflow.render.watch import runaway_json

    for update in updates:
        if isinstance(update, Runaway | SessionStatus):
            yield orjson.dumps(
                runaway_json(update) if isinstance(update, Runaway) else update.to_json()
            ).decode()


def _text_lines(updates: Iterable["WatchUpdate"], *, has_board: bool) -> Iterator[str]:
    from turnflow.analysis.watch import Runaway, SessionStatus
    from turnflow.render.watch import status_line, warning_lines

    warned = {update.session.path for update in updates if isinstance(update, Runaway)}
    for update in updates:
        if isinstance(update, Runaway):
            yield from warning_lines(update)
        elif isinstance(update, SessionStatus) and not has_board:
            # A runaway's own steps would push its warning out of sight.
            is_looping = update.is_running_away and (update.is_working or update.turn.chain)
            if not is_looping or update.path in warned:
                yield status_line(update)

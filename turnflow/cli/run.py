"""Play a scenario (prompts, the model's replies, the user's answers) through your real hooks, show the turn
as it unfolds, and log it. The scripted tool calls are not executed unless you ask for that."""

import argparse
import os
import shlex
import sys
from typing import TYPE_CHECKING

from turnflow.cli.common import add_json_option, positive, print_json, warn
from turnflow.errors import InputError

if TYPE_CHECKING:
    from turnflow.lifecycle.events import Record
    from turnflow.runtime.player import Played, Player


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("scenario", metavar="SCENARIO", help="a JSON file; docs/scenarios.md has the format")
    parser.add_argument(
        "--hooks",
        metavar="FILE",
        help="run this file's hooks, without stored trust, in place of those that Codex would run here",
    )
    parser.add_argument(
        "--log", metavar="PATH", help="a new file for the log (default: in your state folder)"
    )
    add_json_option(parser)
    parser.add_argument(
        "--await-async",
        type=positive,
        default=0,
        metavar="SECONDS",
        help="after each turn, give async hooks this long to finish; closing the session kills them",
    )
    parser.add_argument(
        "--execute-tools",
        action="store_true",
        help="really run the scripted commands, patches, MCP calls and shell steps, with no sandbox",
    )
    parser.add_argument(
        "--dangerously-bypass-hook-trust",
        action="store_true",
        dest="bypass_hook_trust",
        help="also run discovered hooks that are untrusted or modified",
    )


def execute(args: argparse.Namespace) -> int:
    if os.name != "posix":
        raise InputError("running hooks needs Linux or macOS")
    import asyncio

    from turnflow.render.summary import summarize
    from turnflow.render.text import safe
    from turnflow.render.timeline import Timeline
    from turnflow.runtime.player import Player

    timeline = Timeline()

    def show(record: "Record") -> None:
        try:
            if (line := timeline.line(record)) is not None:
                print(line, flush=True)
        except BrokenPipeError:
            player.stop()

    player = Player(
        args.scenario,
        hooks=args.hooks,
        log=args.log,
        execute_tools=args.execute_tools,
        bypass_hook_trust=args.bypass_hook_trust,
        await_async=args.await_async,
        on_record=None if args.json else show,
    )
    for warning in () if args.json else player.session.hooks.warnings:
        warn(warning)
    played = asyncio.run(_play(player))
    if args.json:
        print_json(summarize(played))
    else:
        log = safe(played.log)
        print(f"\nLog: {log}\nTo learn why a turn continued: turnflow why {shlex.quote(log)}")
        if any(handler.is_async for handler in played.hooks.handlers) and not args.await_async:
            print("A scripted turn outruns async hooks. To see them finish, pass --await-async SECONDS.")
        if played.hooks.withheld:
            print("Some hooks were withheld, as Codex would withhold them. See `turnflow hooks list`.")
    if played.stopped_early:
        sys.stdout.flush()
        warn("interrupted before the scenario's end; the log is whole")
    return 130 if played.stopped_early else 0


async def _play(player: "Player") -> "Played":
    import asyncio
    import signal

    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(number, player.stop)
    return await player.play()

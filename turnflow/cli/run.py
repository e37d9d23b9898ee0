"""Play a scenario (prompts, the model's replies, the user's answers) through your
real hooks, show the turn as it unfolds, and log it. The scripted tool calls are
not executed unless you ask for that.

Given a session file, or a scenario that `turnflow extract` made of one, it says what
would have happened with these hooks. They run in a scratch copy, and no call is executed."""

import argparse
import shlex
import sys
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

from turnflow.cli.common import (
    add_host_option,
    add_json_option,
    positive,
    print_json,
    print_lines,
    refuse_folder,
    seconds,
    warn,
)
from turnflow.cli.running import add_network_option, add_setup_option, require_posix, stop_in_order_on_signals
from turnflow.render.text import safe

if TYPE_CHECKING:
    from turnflow.analysis.rerun import RecordedScenario
    from turnflow.lifecycle.events import Record
    from turnflow.runtime.player import Played
    from turnflow.runtime.scenario import Scenario
    from turnflow.runtime.scratch import Workspace

EXAMPLE = """\
  {"steps": [{"prompt": "Clean up.", "model": [
    {"call": "exec_command", "args": {"cmd": "rm -rf build"}},
    {"say": "Done.", "repeat": 30}]}]}"""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    parser.epilog = f"a scenario (docs/reference/scenarios.md has the whole format):\n{EXAMPLE}"
    parser.add_argument(
        "scenario", metavar="SCENARIO", help="a JSON file like the one below, a session file, or a session id"
    )
    parser.add_argument(
        "--hooks",
        metavar="FILE",
        help="run this file's hooks, without stored trust, in place of those that the host would run here",
    )
    add_host_option(parser)
    parser.add_argument(
        "--log", metavar="PATH", help="a new file for the log (default: in your state folder)"
    )
    add_json_option(parser)
    parser.add_argument(
        "--await-async",
        type=seconds,
        default=0,
        metavar="SECONDS",
        help="after each turn, give async hooks this long to finish; closing the session kills them",
    )
    parser.add_argument(
        "--scratch",
        action="store_true",
        help="run in a throwaway copy of the project, with a scratch home, as probe does",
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
    recorded = parser.add_argument_group("for a recorded session")
    recorded.add_argument(
        "--as-recorded",
        action="store_true",
        help="play the answers that its hooks gave, and start no process",
    )
    recorded.add_argument("--turn", type=positive, metavar="N", help="play only this turn")
    add_setup_option(recorded)
    add_network_option(recorded)


def execute(args: argparse.Namespace) -> int:
    from turnflow.analysis.playing import load_playable
    from turnflow.runtime.scenario import Scenario

    refuse_folder(args.scenario)
    scenario = load_playable(args.scenario, args.turn, as_recorded=args.as_recorded)
    if not args.as_recorded:
        require_posix()
    if not isinstance(scenario, Scenario):
        return _play_again(args, scenario)
    if not (args.scratch or args.setup):
        return _play(args, scenario, None)
    from turnflow.render.venue import missing_lines
    from turnflow.runtime.blocking import run_blocking
    from turnflow.runtime.player import chosen_hooks
    from turnflow.runtime.scratch import Venue

    stop_in_order_on_signals()
    hooks = chosen_hooks(args.hooks, Path.cwd(), args.bypass_hook_trust, args.host or scenario.host)
    with closing(Venue(Path.cwd(), hooks, in_place=False)) as venue, venue.lend() as workspace:
        for line in missing_lines(venue.layout):
            warn(line)
        if args.setup:
            run_blocking(lambda: workspace.set_up(args.setup))
        return _play(args, scenario, workspace)


def _play_again(args: argparse.Namespace, recording: "RecordedScenario") -> int:
    from turnflow.analysis.rerun import rerun
    from turnflow.render.rerun import rerun_lines
    from turnflow.render.summary import summarize
    from turnflow.render.timeline import Timeline

    stop_in_order_on_signals()
    timeline = Timeline()
    result = rerun(
        recording,
        as_recorded=args.as_recorded,
        hooks=args.hooks,
        host=args.host,
        setup=args.setup,
        allow_network=args.allow_network,
        bypass_hook_trust=args.bypass_hook_trust,
        log=args.log,
        on_record=None if args.json else lambda record: print_lines(timeline.lines([record])),
    )
    for warning in () if args.json else result.hooks.warnings:
        warn(warning)
    if args.json:
        print_json(summarize(result) | result.to_json())
    else:
        print_lines(["", *rerun_lines(result), "", *_about_log(result), *_about_hooks(result, args)])
    return 0


def _play(args: argparse.Namespace, scenario: "Scenario", workspace: "Workspace | None") -> int:
    from turnflow.render.summary import summarize
    from turnflow.render.timeline import Timeline
    from turnflow.runtime.blocking import run_blocking
    from turnflow.runtime.player import Player

    timeline = Timeline()
    failed_writes: list[OSError] = []

    def show(record: "Record") -> None:
        try:
            if (line := timeline.line(record)) is not None:
                print(line, flush=True)
        except OSError as error:
            failed_writes.append(error)
            player.stop()

    player = Player(
        scenario,
        name=args.scenario,
        hooks=args.hooks,
        host=args.host,
        log=args.log,
        execute_tools=args.execute_tools,
        bypass_hook_trust=args.bypass_hook_trust,
        await_async=args.await_async,
        workspace=workspace,
        on_record=None if args.json else show,
    )
    hooks = player.session.hooks
    for warning in () if args.json else hooks.warnings:
        warn(warning)
    if hooks.setup.rules_error and not args.json:
        warn(f"no rule for commands applies, because of {hooks.setup.rules_error}")
    played = run_blocking(player.play, player.stop)
    if failed_writes:
        raise failed_writes[0]
    if args.json:
        print_json(summarize(played))
    else:
        print_lines(["", *_next_steps(played, args)])
    if played.stopped_early:
        sys.stdout.flush()
        warn("interrupted before the scenario's end; the log is whole")
    return 130 if played.stopped_early else 0


def _about_log(played: "Played") -> Iterator[str]:
    log = safe(played.log)
    yield f"Log: {log}"
    yield f"To learn why a turn continued: turnflow why {shlex.quote(log)}"


def _next_steps(played: "Played", args: argparse.Namespace) -> Iterator[str]:
    from turnflow.analysis.untested import unmodelled
    from turnflow.lifecycle.events import ModelFailed
    from turnflow.render.hooks import describe_untested
    from turnflow.runtime.scripted import NO_REPLY_LEFT

    yield from _about_log(played)
    events = (record.event for record in played.records)
    if any(isinstance(event, ModelFailed) and event.error == NO_REPLY_LEFT.error for event in events):
        yield 'The model ran out of replies. Add some, or give the last one "repeat": 30.'
    if played.lacked_answers:
        yield 'The user had no answer left, and so denied a call. Add "approvals": ["approve"] to the step.'
    if any(handler.is_async for handler in played.hooks.handlers) and not args.await_async:
        yield "A scripted turn outruns slow async hooks. To see them finish, pass --await-async SECONDS."
    yield from (safe(describe_untested(hook)) for hook in unmodelled(played.hooks))
    yield from _about_hooks(played, args)


def _about_hooks(played: "Played", args: argparse.Namespace) -> Iterator[str]:
    from turnflow.hosts import HOSTS
    from turnflow.render.listing import skipped_lines

    hooks, host = played.hooks, HOSTS[played.hooks.host].title
    yield from skipped_lines(hooks)
    if hooks.withheld:
        yield f"Some hooks were withheld, as {host} would withhold them. See `turnflow hooks list`."
    elif not (hooks.listed or args.hooks or args.as_recorded):
        yield f"{host} would run no hook here. `turnflow hooks doctor` says why; --hooks FILE needs no trust."

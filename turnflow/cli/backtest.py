"""Run new hooks at each point of past sessions where the host would have run them, and list what would
change. The hooks really run, in a scratch copy of this project. No recorded tool call is executed."""

import argparse

from turnflow.cli.common import (
    add_host_option,
    add_json_option,
    add_yes_option,
    positive,
    print_json,
    print_lines,
    warn,
)
from turnflow.cli.running import (
    add_in_place_option,
    add_network_option,
    add_setup_option,
    ask_to_run,
    require_posix,
    stop_in_order_on_signals,
)
from turnflow.errors import InputError


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "paths",
        nargs="+",
        metavar="SESSION_OR_FOLDER",
        help="session files of any kind, folders of them, session ids, or - for stdin",
    )
    parser.add_argument(
        "--hooks",
        required=True,
        metavar="FILE",
        help="the new hooks, as hooks.json, config.toml or Claude Code's settings.json; they need no trust",
    )
    parser.add_argument(
        "--against",
        metavar="OLD",
        help="compare with these older hooks, not with the recording: a file, or a checkout that has FILE",
    )
    parser.add_argument("--fail-on-change", action="store_true", help="exit 1 if any point would change")
    parser.add_argument(
        "--event",
        action="append",
        metavar="NAME",
        help="judge this event, such as Stop; may be repeated (default: those that FILE has hooks for)",
    )
    parser.add_argument(
        "--jobs", type=positive, metavar="N", help="sessions to judge at a time (default: one per core)"
    )
    add_host_option(parser)
    add_setup_option(parser)
    add_network_option(parser)
    add_in_place_option(parser)
    add_yes_option(parser)
    add_json_option(parser)


def execute(args: argparse.Namespace) -> int:
    require_posix()
    from turnflow.analysis.backtest import BacktestPlan
    from turnflow.render.backtest import backtest_json, render_backtest
    from turnflow.render.progress import progress_bar

    stop_in_order_on_signals()
    plan = BacktestPlan(
        args.hooks,
        args.paths,
        event=args.event,
        in_place=args.in_place,
        host=args.host,
        allow_network=args.allow_network,
        setup=args.setup,
        against=args.against,
    )
    recorded = ["Their stdin names the real folder and files of each recorded session."] * args.in_place
    for name, version in zip((args.hooks, args.against), plan.versions, strict=False):
        for warning in version.hooks.warnings:
            warn(warning)
        if version.handlers:
            ask_to_run(version.handlers, version.venue, *recorded, yes=args.yes)
        elif not plan.untested:
            warn(f"{name} has no hooks{' for that event' * bool(args.event)}, so none will run")
    with progress_bar("Backtesting") as progress:
        result = plan.run(jobs=args.jobs, progress=progress)
    for problem in result.problems:
        warn(problem)
    if args.json:
        print_json(backtest_json(result))
    else:
        print_lines(render_backtest(result))
    if args.fail_on_change and not result.evaluated:
        raise InputError("no point was judged, so --fail-on-change has shown nothing")
    if (
        args.fail_on_change
        and not result.changed
        and any(hook.cause == "network" for hook in result.untested)
    ):
        raise InputError("a hook that calls another machine was not run, so a change cannot be ruled out")
    return int(args.fail_on_change and bool(result.changed))

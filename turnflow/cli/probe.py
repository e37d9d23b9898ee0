"""Drive your real hooks through generated sessions, to find Stop loops that never end, guards that fail open
and output that Codex rejects or ignores. The hooks really run, in a scratch copy of the project;
no generated tool call does. It exits 1 on a finding."""

import argparse

from turnflow.cli.common import add_json_option, add_yes_option, print_json, print_lines, warn
from turnflow.cli.running import (
    add_in_place_option,
    ask_to_run,
    require_posix,
    stop_in_order_on_signals,
)


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--hooks",
        metavar="FILE",
        help="probe this file's hooks, without stored trust, in place of those that Codex would run here",
    )
    parser.add_argument(
        "--seed", type=int, default=0, metavar="N", help="another seed draws other inputs (default: 0)"
    )
    parser.add_argument(
        "--budget", type=float, default=30.0, metavar="SECONDS", help="the most time to spend (default: 30)"
    )
    parser.add_argument(
        "--out",
        default="turnflow-findings",
        metavar="DIR",
        help="where to save each finding's scenario (default: turnflow-findings)",
    )
    add_in_place_option(parser)
    add_yes_option(parser)
    add_json_option(parser)


def execute(args: argparse.Namespace) -> int:
    require_posix()
    from turnflow.render.progress import progress_bar
    from turnflow.render.text import plural
    from turnflow.runtime.blocking import run_blocking
    from turnflow.testing.probe import Search, hooks_to_probe
    from turnflow.testing.probe.render import render_probe

    hooks = hooks_to_probe(args.hooks)
    for warning in hooks.warnings:
        warn(warning)
    if hooks.withheld:
        warn(f"Codex would not run {plural(len(hooks.withheld), 'hook')} here. See `turnflow hooks list`.")
    stop_in_order_on_signals()
    search = Search(hooks, seed=args.seed, budget=args.budget, out=args.out, in_place=args.in_place)
    ask_to_run(hooks.handlers, search.venue, yes=args.yes)
    with progress_bar("Probing") as on_progress:
        report = run_blocking(lambda: search.run(on_progress), search.stop)
    if args.json:
        print_json(report.to_json())
    else:
        print_lines(render_probe(report, args.hooks))
    return 130 if report.interrupted else 1 if report.findings else 0

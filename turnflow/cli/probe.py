"""Drive your real hooks through generated sessions, to find Stop loops that never end, guards that fail open
and output that the host rejects or ignores. With --host both, it also finds where Codex and Claude Code treat
a hook differently. The hooks really run, in a scratch copy of the project; no generated tool call
does. It exits 1 on a finding."""

import argparse

from turnflow.cli.common import (
    add_host_option,
    add_json_option,
    add_yes_option,
    print_json,
    print_lines,
    warn,
)
from turnflow.cli.running import (
    add_in_place_option,
    add_network_option,
    ask_to_run,
    require_posix,
    stop_in_order_on_signals,
)


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--hooks",
        metavar="FILE",
        help="probe this file's hooks, without stored trust, in place of those that the host would run here",
    )
    add_host_option(parser, both=True)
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
    add_network_option(parser)
    add_in_place_option(parser)
    add_yes_option(parser)
    add_json_option(parser)


def execute(args: argparse.Namespace) -> int:
    require_posix()
    from turnflow.hosts import HOSTS
    from turnflow.render.progress import progress_bar
    from turnflow.render.text import plural
    from turnflow.runtime.blocking import run_blocking
    from turnflow.testing.probe import search_for
    from turnflow.testing.probe.render import render_probe

    stop_in_order_on_signals()
    options = {name: getattr(args, name) for name in ("seed", "budget", "out", "in_place", "allow_network")}
    search = search_for(args.hooks, args.host, **options)
    for warning in search.hooks.warnings:
        warn(warning)
    if withheld := len(search.hooks.withheld):
        title = HOSTS[search.hooks.host].title
        warn(f"{title} would not run {plural(withheld, 'hook')} here. See `turnflow hooks list`.")
    if search.handlers:
        ask_to_run(search.handlers, search.venue, yes=args.yes)
    with progress_bar("Probing") as on_progress:
        report = run_blocking(lambda: search.run(on_progress), search.stop)
    if args.json:
        print_json(report.to_json())
    else:
        print_lines(render_probe(report, args.hooks))
    return 130 if report.interrupted else 1 if report.findings else 0

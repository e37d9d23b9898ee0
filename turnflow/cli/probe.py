"""Drive your real hooks through generated sessions, to find Stop loops that never end, guards that fail open
and output that the host rejects or ignores. With --host both, it also finds where Codex and Claude Code treat
a hook differently. The hooks really run, in a scratch copy of the project; no generated tool call
does. Each hook is sound, faulty or not shown. It exits 1 on a finding."""

import argparse
from collections.abc import Iterator
from contextlib import chdir
from pathlib import Path
from typing import TYPE_CHECKING

from turnflow.cli.checking import (
    add_gate_options,
    add_path_arguments,
    choose_format,
    named_paths,
    warn_of_unused,
)
from turnflow.cli.common import (
    add_host_option,
    add_yes_option,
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
from turnflow.render.text import plural, safe

if TYPE_CHECKING:
    from turnflow.config.hookset import HookSet
    from turnflow.testing.probe import ProbeReport


def configure(parser: argparse.ArgumentParser) -> None:
    add_path_arguments(parser)
    add_host_option(parser, both=True)
    parser.add_argument(
        "--seed", type=int, default=0, metavar="N", help="another seed draws other inputs (default: 0)"
    )
    parser.add_argument(
        "--budget",
        type=float,
        default=30.0,
        metavar="SECONDS",
        help="the most time to spend on each project, plugin or file (default: 30)",
    )
    parser.add_argument(
        "--out",
        default="turnflow-findings",
        metavar="DIR",
        help="where to save each finding's scenario (default: turnflow-findings)",
    )
    add_setup_option(parser)
    add_network_option(parser)
    add_in_place_option(parser)
    add_yes_option(parser)
    add_gate_options(parser, strict="exit 1 also if a hook was not shown to be sound")


def execute(args: argparse.Namespace) -> int:
    require_posix()
    form = choose_format(args)
    from turnflow.config.ignores import Ignores
    from turnflow.testing.probe.gate import Gated, gated_json
    from turnflow.testing.probe.render import render_probe

    ignores, results = Ignores(args.ignore), list[Gated]()
    for hooks, cwd in _chosen(args):
        stop_in_order_on_signals()
        result = Gated.of(_probe(hooks, cwd, args), ignores)
        if form == "github":
            print_lines(result.annotation_lines(strict=args.strict))
        elif form == "text":
            print_lines([""] * bool(results) + [f"In {safe(cwd)}:"] * (cwd != Path.cwd()))
            file = hooks if isinstance(hooks, str) else None
            with chdir(cwd):  # The commands that it prints are to be run there.
                shown = result.report.findings
                print_lines(render_probe(result.whole, file, is_named=hooks is not None, shown=shown))
        print_lines(result.closing_lines(strict=args.strict) if form != "json" else ())
        results.append(result)
        if result.report.interrupted:
            break
    warn_of_unused(ignores)
    if form == "json":
        print_json(gated_json(results))
    if results[-1].report.interrupted:
        return 130
    return int(any(result.fails(strict=args.strict) for result in results))


def _chosen(args: argparse.Namespace) -> Iterator[tuple["str | HookSet | None", Path]]:
    """Each set of hooks, and the folder of its sessions. One file is tried on the project around here."""
    from turnflow.config.targets import find_targets, session_target
    from turnflow.testing.probe.gate import sets_to_probe

    paths, here = named_paths(args), Path.cwd()
    if len(paths) == 1 and not Path(paths[0]).is_dir():
        yield paths[0], here
    elif not (targets := find_targets(paths, args.host))[0].files:
        yield None, here
    else:
        sets = sets_to_probe(targets, on_both=args.host == "both")
        if not paths and session_target(args.host, here).load().handlers:
            yield None, here
        for target, hooks in sets:
            yield hooks, here if here.is_relative_to(target.cwd) else target.cwd


def _probe(hooks: "str | HookSet | None", cwd: Path, args: argparse.Namespace) -> "ProbeReport":
    from turnflow.hosts import HOSTS
    from turnflow.render.progress import progress_bar
    from turnflow.runtime.blocking import run_blocking
    from turnflow.testing.probe import search_for

    options = {name: getattr(args, name) for name in ("seed", "budget", "in_place", "allow_network", "setup")}
    search = search_for(hooks, args.host, cwd, out=Path(args.out).resolve(), **options)
    for warning in search.hooks.warnings:
        warn(warning)
    if withheld := len(search.hooks.withheld):
        title = HOSTS[search.hooks.host].title
        warn(f"{title} would not run {plural(withheld, 'hook')} here. See `turnflow hooks list`.")
    if search.handlers:
        ask_to_run(search.handlers, search.venue, yes=args.yes)
    with progress_bar("Probing") as on_progress:
        return run_blocking(lambda: search.run(on_progress), search.stop)

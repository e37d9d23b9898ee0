"""Explain why a turn continued, what that cost, and why it ended. Reads turnflow's logs, Codex's rollouts
and Claude Code's transcripts. It runs nothing and changes nothing."""

import argparse
import sys
from pathlib import Path

from turnflow.cli.common import add_json_option, positive, print_lines, warn
from turnflow.errors import InputError

_POLL_SECONDS = 0.2


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", nargs="?", metavar="FILE", help="a session (default: the newest one found)")
    which = parser.add_mutually_exclusive_group()
    which.add_argument("--turn", type=positive, metavar="N", help="explain turn N (default: the last)")
    which.add_argument("--all", action="store_true", help="explain every turn")
    which.add_argument(
        "--follow", action="store_true", help="watch the session grow, and warn of a runaway; Ctrl-C ends it"
    )
    add_json_option(parser)


def execute(args: argparse.Namespace) -> int:
    from contextlib import closing

    from turnflow.analysis.why import why
    from turnflow.analysis.why.listeners import Choice, JsonSpool
    from turnflow.render.why import choose_turn, render_why

    if args.follow:
        return _follow(args)
    if not args.json:
        explanation = why(args.file, listener=Choice(args.turn, every=args.all))
        warn_of_damage(explanation.path, explanation.problems, explanation.problem_count)
        print_lines(render_why(explanation, args.turn, args.all))
        return 0
    with closing(JsonSpool(args.turn, every=args.all)) as spool:
        explanation = why(args.file, listener=spool)
        warn_of_damage(explanation.path, explanation.problems, explanation.problem_count)
        if args.turn:
            choose_turn(explanation, args.turn)
        if explanation.found_as_newest:
            warn(f"the newest session is {explanation.path}")
        sys.stdout.flush()
        spool.write(explanation, sys.stdout.buffer)
    return 0


def _follow(args: argparse.Namespace) -> int:
    import time

    from turnflow.analysis.why.explanation import newest, why
    from turnflow.render.why import render_why
    from turnflow.render.why.live import Commentary

    if args.json:
        raise InputError("--follow prints as it goes, so it cannot give the one value of --json")
    path = args.file or newest()
    commentary = Commentary(print_lines)

    def wait() -> bool:
        try:
            commentary.catch_up()
            sys.stdout.flush()
            time.sleep(_POLL_SECONDS)
        except KeyboardInterrupt:
            return False
        return True

    warn(f"following {path}; Ctrl-C ends it")
    explanation = why(path, listener=commentary, follow=wait)
    commentary.catch_up()
    warn_of_damage(explanation.path, explanation.problems, explanation.problem_count)
    print_lines(["", *render_why(explanation)])
    return 0


def warn_of_damage(path: Path | None, problems: list[tuple[int, str]], count: int) -> None:
    for line, message in problems:
        warn(f"{path}:{line}: {message}")
    if more := count - len(problems):
        warn(f"{path}: {more:,} more damaged lines were passed over")

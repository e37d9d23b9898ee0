"""Explain why a turn continued, what that cost, and why it ended. Reads turnflow's logs, Codex's rollouts
and Claude Code's transcripts. It runs nothing, and changes none of your files."""

import argparse
import os
import sys
from contextlib import closing
from typing import TYPE_CHECKING

from turnflow.cli.common import (
    add_cache_option,
    add_json_option,
    positive,
    print_json,
    print_lines,
    refuse_folder,
    warn,
    warn_of_damage,
)

if TYPE_CHECKING:
    from turnflow.analysis.why import Explanation
    from turnflow.analysis.why.listeners import Choice

_POLL_SECONDS = 0.2


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file",
        nargs="?",
        metavar="FILE",
        help="one session's file (default: the newest in the folders of Codex, Claude Code and turnflow)",
    )
    which = parser.add_mutually_exclusive_group()
    which.add_argument(
        "--turn", type=positive, metavar="N", help="explain turn N (default: the last with a model step)"
    )
    which.add_argument("--all", action="store_true", help="explain every turn")
    which.add_argument(
        "--session",
        action="store_true",
        help="explain the whole session and its subagents: costs and findings",
    )
    which.add_argument(
        "--follow", action="store_true", help="watch the session grow, and warn of a runaway; Ctrl-C ends it"
    )
    add_cache_option(parser)
    add_json_option(parser)


def execute(args: argparse.Namespace) -> int:

    from turnflow.analysis.why.listeners import Choice, JsonChoice
    from turnflow.render.why import choose_turn, render_why
    from turnflow.render.why.session import render_session

    refuse_folder(args.file)
    if not args.json:
        explanation = _read(args, Choice(args.turn, every=args.all))
        lines = render_session(explanation) if args.session else render_why(explanation, args.turn, args.all)
        print_lines([*([""] if args.follow else []), *lines])
        return 0
    with closing(JsonChoice(args.turn, every=args.all)) as choice:
        explanation = _read(args, choice)
        if args.turn:
            choose_turn(explanation, args.turn)
        if explanation.found_as_newest:
            warn(f"the newest session is {explanation.path}")
        session = {"session": explanation.session.to_json()} if args.session else {}
        print_json({"turns": choice.turns(), **explanation.summary_json(), **session})
    return 0


def _read(args: argparse.Namespace, choice: "Choice") -> "Explanation":
    from turnflow.analysis.why import why

    if args.follow:
        explanation = _follow(args, choice)
    else:
        explanation = why(args.file, listener=choice, subagents=args.session, cache=args.cache)
    for file, reason in explanation.session.unread:
        warn(f"{file}: {reason}")
    warn_of_damage(explanation.path, explanation.problems, explanation.problem_count)
    return explanation


def _follow(args: argparse.Namespace, choice: "Choice") -> "Explanation":
    import time

    from turnflow.analysis.why.explanation import newest, why
    from turnflow.render.footer import Footer
    from turnflow.render.why.live import Commentary

    def wait() -> bool:
        try:
            commentary.catch_up()
            footer.pin(commentary.pinned)
            time.sleep(_POLL_SECONDS)
        except KeyboardInterrupt:
            return False
        return True

    # Under --json, stdout is kept for the one value at the end.
    footer = Footer(sys.stderr if args.json else sys.stdout)
    path, commentary = args.file or newest(), Commentary(footer.say, choice)
    if os.path.exists(path):
        warn(f"following {path}; Ctrl-C ends it")
    with footer:
        explanation = why(path, listener=commentary, follow=wait, cache=args.cache)
        commentary.catch_up()
    return explanation

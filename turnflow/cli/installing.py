"""`hooks breaker`, `hooks wrap` and `hooks unwrap`: the commands that change a file of hooks."""

import argparse
import sys
from collections.abc import Iterable

from turnflow.cli.common import add_yes_option, confirm, positive, print_json, print_lines, warn
from turnflow.errors import InputError
from turnflow.render.text import plural


def configure_breaker(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--max-blocks",
        type=positive,
        metavar="N",
        help="how often hooks may send one turn back (default: 25)",
    )
    parser.add_argument(
        "--max-tokens",
        type=positive,
        metavar="N",
        help="end a turn that has spent this many, cached input included (default: no limit)",
    )
    parser.add_argument("--remove", action="store_true", help="take the breaker out again")
    add_yes_option(parser)


def configure_wrap(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "files",
        nargs="*",
        metavar="FILE",
        help="only these files, even if git tracks them; by default those of this folder that it does not",
    )
    add_yes_option(parser)


def run_breaker(args: argparse.Namespace) -> int:
    from turnflow.config.breaker import DEFAULT_MAX_BLOCKS, BreakerChange, install_breaker, remove_breaker
    from turnflow.hosts import HOSTS
    from turnflow.render.installing import breaker_json, breaker_lines, change_lines

    def review(plan: BreakerChange) -> None:
        title = HOSTS[plan.host].title
        question = f"Remove the breaker from {title}?" if args.remove else f"Let {title} run this breaker?"
        show_and_ask(args, change_lines(plan.changes, program=plan.program), question)

    if args.remove and (args.max_blocks or args.max_tokens):
        raise InputError("--remove takes no limits. To change them, run the command again without it.")
    if args.remove:
        done = remove_breaker(host=args.host, review=review)
    else:
        done = install_breaker(
            args.max_blocks or DEFAULT_MAX_BLOCKS, args.max_tokens, host=args.host, review=review
        )
    if done.switched_off:
        warn(f"the breaker will not run here, as your hooks are switched off by {done.switched_off}")
    if args.json:
        print_json(breaker_json(done))
    else:
        print_lines(breaker_lines(done))
    return 0


def run_wrap(args: argparse.Namespace) -> int:
    from turnflow.config.wrapping import Wrapping, unwrap_hooks, wrap_hooks
    from turnflow.render.installing import change_lines, wrapping_json, wrapping_lines

    def review(plan: Wrapping) -> None:
        question = (
            f"{args.action.title()} {plural(len(plan.changed), 'hook')}? Each keeps its trust, or lack of it."
        )
        show_and_ask(args, change_lines(plan.changes), question)

    if args.host == "claude":
        raise InputError(
            f"`hooks {args.action}` is for Codex's hooks. Claude Code's transcripts tell of their runs."
        )
    done = (wrap_hooks if args.action == "wrap" else unwrap_hooks)(args.files, review=review)
    for warning in done.warnings:
        warn(warning)
    if args.json:
        print_json(wrapping_json(done, args.action))
    else:
        print_lines(wrapping_lines(done, args.action))
    return 0


def show_and_ask(args: argparse.Namespace, subject: Iterable[str], question: str) -> None:
    # The question must not come without its subject, wherever stdout goes.
    print(*subject, sep="\n", file=sys.stdout if args.yes and not args.json else sys.stderr)
    confirm(question, yes=args.yes)

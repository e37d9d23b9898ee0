"""Write a copy of a session that can be attached to a bug report. Every text, key and number is replaced
unless it is known to be structure. The copy is written only if `why` finds the same turns, causes, tokens,
endings and runaways in it."""

import argparse
import sys

from turnflow.cli.common import (
    add_json_option,
    positive,
    print_json,
    print_lines,
    refuse_folder,
    warn_of_damage,
)
from turnflow.errors import InputError


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file", metavar="FILE", help="a session file of any kind, a session id, or - for stdin"
    )
    parser.add_argument(
        "-o", "--output", required=True, metavar="OUT", help="the new file to write, or - for stdout"
    )
    parser.add_argument(
        "--turn", type=positive, metavar="N", help="copy only this turn, as `why` numbers them"
    )
    parser.add_argument("--keep-hooks", action="store_true", help="leave the commands and reasons of hooks")
    add_json_option(parser)


def execute(args: argparse.Namespace) -> int:
    from turnflow.analysis.redact import redact
    from turnflow.render.redact import redaction_json, redaction_lines

    refuse_folder(args.file)
    to_stdout = args.output == "-"
    if to_stdout and args.json:
        raise InputError("--json and -o - would both write to stdout. Name a file for the copy.")
    output = sys.stdout.buffer if to_stdout else args.output
    redaction = redact(args.file, output, turn=args.turn, keep_hooks=args.keep_hooks)
    warn_of_damage(redaction.path, redaction.problems, redaction.problem_count)
    if args.json:
        print_json(redaction_json(redaction))
    elif to_stdout:
        print(*redaction_lines(redaction), sep="\n", file=sys.stderr)
    else:
        print_lines(redaction_lines(redaction))
    return 0

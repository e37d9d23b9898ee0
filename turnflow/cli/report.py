"""Draw a session as one self-contained HTML page: the answer of `why`, tokens by cause, and a timeline. Reads
turnflow's logs, Codex's rollouts and Claude Code's transcripts. The page holds prompts and tool output."""

import argparse
import sys

from turnflow.cli.common import positive, print_lines, refuse_folder, warn_of_damage
from turnflow.render.text import safe


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="one session's file")
    parser.add_argument(
        "-o",
        "--output",
        required=True,
        metavar="OUT.html",
        help="the page to write, or - for stdout; it replaces nothing but an earlier report",
    )
    parser.add_argument(
        "--turn", type=positive, metavar="N", help="the turn to explain at the top (default: the last)"
    )


def execute(args: argparse.Namespace) -> int:
    from turnflow.render.report import report

    refuse_folder(args.file)
    to_stdout = args.output == "-"
    page = report(args.file, None if to_stdout else args.output, turn=args.turn)
    explanation = page.explanation
    warn_of_damage(explanation.path, explanation.problems, explanation.problem_count)
    if to_stdout:
        sys.stdout.buffer.write(page.html.encode())
    else:
        print_lines([f"Wrote {safe(args.output)}.", *(f"  cut to keep it small: {cut}" for cut in page.cuts)])
    return 0
